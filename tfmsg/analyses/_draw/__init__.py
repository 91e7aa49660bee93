"""`draw`: pictures of a model's layers, calls or nodes.

`_choose` decides which picture to draw. `_network`, `_calls` and `_nodes` make the boxes, `_blocks`
and `_fold` merge boxes until the picture is readable, and `_drawing` renders it.
"""
