"""Demonstrations on a temporary cluster: the whole flow in a terminal, and a trip to look at in the console."""
