"""Reads a message from any source. `_files` finds the bytes, and `_recognize` parses them."""
