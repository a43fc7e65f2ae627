"""Synthetic crashes, staged on a real cluster."""
