"""Finds the constants that hard-code an input's old size after a resize, and how to fix them."""
