"""BVIB's latency model: the formulas, an event simulation to hold them against, and the figures."""
