"""The message classes with the C++ API, such as `NodeDef`. `_classes.pyi` lists their methods."""

from tfmsg.messages._build import build_classes
from tfmsg.schema import top_level_messages

_classes = build_classes(top_level_messages())
globals().update(_classes)
__all__ = sorted(_classes)
