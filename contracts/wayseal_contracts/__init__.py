"""Contracts: the interface that all of them share, and the built-in ones."""
