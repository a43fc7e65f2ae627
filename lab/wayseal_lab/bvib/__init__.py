"""Split learning on a local cluster: starting servers and vehicles, killing them, and comparing methods."""
