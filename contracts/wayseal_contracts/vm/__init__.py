"""The VM: a contract's syntax tree compiled to closures over a closed set of values, with every step metered."""
