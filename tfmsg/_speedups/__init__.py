"""Optional C extensions. Each speeds up one job, which tfmsg can also do in pure Python."""

import importlib
import os
from types import ModuleType

__all__ = ["NATIVE", "load"]


def load(name: str) -> ModuleType | None:
    """Return the extension `name`, or None if it was not built or TFMSG_PURE_PYTHON is set."""
    if os.environ.get("TFMSG_PURE_PYTHON", "") not in ("", "0"):
        return None
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ImportError:
        return None


NATIVE = all(map(load, ("engine", "strings", "text")))
"""Whether every extension is in use."""
