"""One chain on one node, with no I/O of its own: a `Host` gives it time, a network and a thread for the disk."""
