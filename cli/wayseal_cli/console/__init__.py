"""The web console: pages on loopback that parse a request, call the SDK or the lab, and show the result."""
