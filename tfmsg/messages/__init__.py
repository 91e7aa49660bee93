"""Every message of the schema, behind the C++ MessageLite API.

The classes are built when the first of them is asked for. Code that only reads generated messages,
such as `tfmsg show`, saves that time by writing `messages.NodeDef` where it needs one.

`__all__` lists the public names. The other names here are for tfmsg's own layers.
"""

import lazy_loader

from tfmsg.schema import serving_messages, top_level_messages

_CLASSES = [message.name for message in top_level_messages()]
_SERVING_CLASSES = [message.name for message in serving_messages()]
_ENUM_FUNCTIONS = [
    f"{enum}_{verb}"
    for enum in ("DataType", "FullTypeId", "VariableAggregation", "VariableSynchronization")
    for verb in ("Name", "Parse")
]
_OTHER_PUBLIC_NAMES = ["Arena", "Map", "MessageLite", "Pointer", "Reflection", "RepeatedField"]

__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "_cell": ["Arena", "Cell"],
        "_classes": _CLASSES,
        "_enum_names": _ENUM_FUNCTIONS,
        "_handle": ["Handle", "is_message", "unwrap", "view", "wrap"],
        "_json": ["format_json", "parse_json", "parse_json_value"],
        "_json_place": ["place_of_fault"],
        "_map": ["Map"],
        "_message": ["MessageLite"],
        "_pointer": ["Block", "Cursor", "Pointer", "Unusable"],
        "_reflection": ["Reflection"],
        "_repeated": ["RepeatedField"],
        "_serving_classes": _SERVING_CLASSES,
        "_text": ["format_text", "parse_text"],
    },
)
__all__ = sorted([*_CLASSES, *_SERVING_CLASSES, *_ENUM_FUNCTIONS, *_OTHER_PUBLIC_NAMES])


def __dir__() -> list[str]:
    return list(__all__)
