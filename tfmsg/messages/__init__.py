"""Every message of the schema, behind the C++ MessageLite API.

The classes are built when the first of them is asked for. Code that only reads generated messages,
such as `tfmsg show`, spares that time by writing `messages.NodeDef` where it needs one.
"""

import lazy_loader

from tfmsg.schema._pool import top_level_messages

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "_arena": ["Arena"],
        "_classes": [message.name for message in top_level_messages()],
        "_map": ["Map"],
        "_message": ["MessageLite"],
        "_pointer": ["Pointer"],
        "_reflection": ["Reflection"],
        "_repeated": ["RepeatedField"],
    },
)
