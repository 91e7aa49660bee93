"""Turning Python functions into functions of a graph, by calling them once on Values."""

import lazy_loader

# __init__.pyi lists what this layer offers. Each name is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
