"""One chain's files. Everything here blocks, so a running node calls it from threads."""
