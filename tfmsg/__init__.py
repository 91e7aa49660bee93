"""TensorFlow's message, function and graph layer, without TensorFlow."""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. A subpackage is imported on first use of one of its names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
