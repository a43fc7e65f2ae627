"""Looking at a network a page at a time. No call costs more because the chain is long."""
