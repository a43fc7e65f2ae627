"""Raft as a pure state machine: messages and ticks go in, writes and messages come out."""
