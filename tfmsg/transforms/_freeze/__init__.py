"""Freezing a signature of a SavedModel. `_steps` has the order of the work."""

from tfmsg.transforms._freeze._result import FrozenGraph
from tfmsg.transforms._freeze._steps import freeze

__all__ = ["FrozenGraph", "freeze"]
