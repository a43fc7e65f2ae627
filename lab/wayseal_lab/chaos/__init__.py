"""Faults for a local cluster of real nodes, a load to run under them, and the checks that follow."""
