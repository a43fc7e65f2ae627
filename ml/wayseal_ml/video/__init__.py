"""Video compression, and the comparison of encoders."""
