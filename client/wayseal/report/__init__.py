"""The report of a bundle: one HTML page, with no script, that loads nothing and prints."""
