"""Freezing: turning a model into one GraphDef of constants. Start reading at `_steps.py`."""

from tfmsg.transforms._freeze._result import FrozenGraph
from tfmsg.transforms._freeze._steps import freeze

__all__ = ["FrozenGraph", "freeze"]
