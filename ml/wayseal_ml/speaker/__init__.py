"""Who gave a voice command, and whether it was a real voice."""
