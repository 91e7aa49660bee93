"""Data types, shapes, TensorProto and NumPy, and TF_TString. See __init__.pyi."""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# Importing these names would import NumPy, so they are left out of `import *`.
_NEED_NUMPY = {"coerce", "full_dims", "read_tensor", "read_values", "write_tensor"}
__all__ = [name for name in _names if name not in _NEED_NUMPY]
