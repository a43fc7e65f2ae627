"""The bounds of the gas limits that a charter may set."""

DEFAULT_CALL_GAS = 2_000_000
DEFAULT_BLOCK_GAS = 2_000_000
NEWEST_SCHEDULE = 1
MIN_GAS = 10_000
MAX_GAS = 20_000_000
"""Gas bounds a call's memory too, and this much can take about 350 MB."""
