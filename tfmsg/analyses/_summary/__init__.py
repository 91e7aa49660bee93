"""`summary`: `_count` makes the result of a network, and `_text` prints it."""
