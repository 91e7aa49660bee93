"""`summary`: `_count` counts a network's parameters and FLOPs, and `_result` presents them."""
