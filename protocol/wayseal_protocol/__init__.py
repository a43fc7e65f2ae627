"""What nodes, clients and verifiers must agree on, byte for byte. Nothing here does I/O."""
