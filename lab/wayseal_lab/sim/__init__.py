"""The deterministic simulator: real replicas and stores over a seeded clock, network and disk."""
