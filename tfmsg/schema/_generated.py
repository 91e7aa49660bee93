"""Builds protobuf's generated classes from the descriptors, for the `pb` module to offer."""

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from tfmsg.schema._pool import serving_messages, top_level_messages


def _with_nested_classes(descriptor: Descriptor) -> type[Message]:
    """Return a message's generated class, with its nested classes as attributes."""
    cls = GetMessageClass(descriptor)
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _with_nested_classes(nested))
    return cls


CLASSES = {message.name: _with_nested_classes(message) for message in top_level_messages()}


def serving_class(name: str) -> type[Message]:
    """Return a class of tf.Example or TensorFlow Serving. These are made on first use."""
    for message in serving_messages():
        if message.name == name:
            return _with_nested_classes(message)
    raise AttributeError(f"the schema has no message {name!r}")
