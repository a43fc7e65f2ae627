"""Evidence bundles: their layout, their export and their offline verification. `docs/bundles.md` has the format."""
