"""The Wayseal node. `store` keeps a chain on disk, `replica` runs it, and `server` connects it to the world."""
