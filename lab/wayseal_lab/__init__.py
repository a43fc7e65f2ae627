"""Local clusters and what runs on them. Everything here stays on loopback and touches only what it started."""
