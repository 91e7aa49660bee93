"""The descriptor pool. It is private, so TensorFlow's classes of the same names can coexist."""

import os
from collections.abc import Iterable, Iterator

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor, OneofDescriptor

POOL = descriptor_pool.DescriptorPool()

_WELL_KNOWN = "google.protobuf"
_SERVING_FOLDERS = ("tensorflow/core/example/", "tensorflow_serving/")


def _load_files() -> list[FileDescriptor]:
    # Importing pathlib or importlib.resources would take longer than all of this module.
    path = os.path.join(os.path.dirname(__file__), "descriptors.binpb")  # noqa: PTH118, PTH120
    with open(path, "rb") as stream:  # noqa: PTH123
        files = descriptor_pb2.FileDescriptorSet.FromString(stream.read()).file
    for file in files:
        POOL.AddSerializedFile(file.SerializeToString())
    return [POOL.FindFileByName(file.name) for file in files]


_ALL_FILES = _load_files()
# No model holds tf.Example or Serving messages, so they take no part in recognising a file.
SERVING_FILES = [file for file in _ALL_FILES if file.name.startswith(_SERVING_FOLDERS)]
FILES = [file for file in _ALL_FILES if file not in SERVING_FILES]


def with_nested(messages: Iterable[Descriptor]) -> Iterator[Descriptor]:
    """Yield messages and their nested types, innermost first, in the order C++ numbers them."""
    for message in messages:
        yield from with_nested(message.nested_types)
        yield message


def is_map_entry(message: Descriptor) -> bool:
    """Return whether this is the hidden key-value message that protoc makes for a map field."""
    return bool(message.has_options and message.GetOptions().map_entry)


def is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and is_map_entry(field.message_type)


def is_repeated(field: FieldDescriptor) -> bool:
    # protobuf 7 has only is_repeated, and protobuf 4 only label.
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(getattr(field, "label") == FieldDescriptor.LABEL_REPEATED)  # noqa: B009


def local_name(full_name: str) -> str:
    """Return a type's name without its package: `OpDef.ArgDef` for `tensorflow.OpDef.ArgDef`."""
    name = full_name.removeprefix("tensorflow.serving.")
    return name.removeprefix("tensorflow.").removeprefix("google.protobuf.")


def real_oneofs(message: Descriptor) -> list[OneofDescriptor]:
    """Return the oneofs, without the hidden one that protoc makes for each `optional` field."""
    return [oneof for oneof in message.oneofs if oneof.name != f"_{oneof.fields[0].name}"]


def top_level_messages() -> list[Descriptor]:
    """Return the messages that make up models, with the well-known ones that they use."""
    return _messages_of(FILES)


def serving_messages() -> list[Descriptor]:
    """Return the messages of tf.Example and TensorFlow Serving, and well-known ones they add."""
    in_models = set(top_level_messages())
    return [message for message in _messages_of(SERVING_FILES) if message not in in_models]


def _messages_of(files: list[FileDescriptor]) -> list[Descriptor]:
    """Return the top-level messages of the files, after the well-known types that they use."""
    ours = [
        message
        for file in files
        if file.package != _WELL_KNOWN
        for message in file.message_types_by_name.values()
    ]
    used = {field.message_type for message in with_nested(ours) for field in message.fields}
    well_known = [message for message in used if message and message.file.package == _WELL_KNOWN]
    return sorted(well_known, key=lambda message: message.name) + ours


def proto_path() -> str:
    """Return the folder of tfmsg's `.proto` files, to pass to protoc as `--proto_path`.

    They have TensorFlow's own import paths, such as `tensorflow/core/framework/tensor.proto`.
    """
    from pathlib import Path

    return str(Path(__file__).parents[1] / "protos")
