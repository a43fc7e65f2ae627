"""Benchmarks of a fresh local cluster, through the public SDK with default settings."""
