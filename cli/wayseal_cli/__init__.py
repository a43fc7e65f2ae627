"""The `wayseal` command. It only parses, calls the SDK or the lab, and shows the result."""
