"""Jobs that return a new model or graph: freeze, simplify, slim, export and the rest."""

import lazy_loader

# __init__.pyi lists what this layer offers. Each name is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
