"""Misbehaving members, played against a temporary cluster on this machine."""
