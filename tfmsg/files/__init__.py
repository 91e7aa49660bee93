"""Reading files on disk, in archives and behind URLs, and writing files atomically."""

import lazy_loader

# __init__.pyi lists what this layer offers. Each name is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
