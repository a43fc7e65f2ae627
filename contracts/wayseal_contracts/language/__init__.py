"""The contract language's own tokenizer and parser, so that what is accepted owes nothing to the host's Python."""
