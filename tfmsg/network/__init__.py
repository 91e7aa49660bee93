"""Find which nodes run between a graph's inputs and outputs, and group them into layers.

This package also counts their FLOPs and weights, and looks up tensors by name.
"""

import lazy_loader

# __init__.pyi lists what this layer offers. Each name is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
