"""Watching a cabin: key frames, behaviour models and the monitor."""
