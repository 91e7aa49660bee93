"""Parses a large binary file without its weights, which stay in the file until they are needed.

The result is called an outline: the same message, in which each large tensor has only its type and
shape. Only large fields that can contain nodes are searched. All others are copied.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from google.protobuf.descriptor import Descriptor

from tfmsg.errors import DecodeError, FailedPreconditionError
from tfmsg.files import Place, exists, release
from tfmsg.schema import pb
from tfmsg.tensors import ABSENT
from tfmsg.wire import DELIMITED, delimited, encode_tag, fields, parse, try_parse

_SMALLEST_WEIGHT = 1024
_MOST_MAPPED = 2**23
# The name of a temporary attr that marks each node whose large tensor was left in the file. Its
# value is an index into `spans`, the list of those nodes' byte ranges in the file.
_SPAN = "_tfmsg_span"

_FIELDS_WITH_NODES = {
    "SavedModel": {"meta_graphs"},
    "MetaGraphDef": {"graph_def"},
    "GraphDef": {"node", "library"},
    "FunctionDefLibrary": {"function"},
    "FunctionDef": {"node_def"},
}
# Field numbers.
_ATTR = 5  # NodeDef.attr
_ENTRY_VALUE = 2  # The value of a map entry.
_TENSOR = 8  # AttrValue.tensor
_SHAPE = 2  # TensorProto.tensor_shape, which follows dtype.
_NO_VALUES = pb.TensorProto(tensor_content=ABSENT).SerializeToString()


class Weights(Protocol):
    """Reads the large tensors that were left out of an outline, a message without its weights."""

    def whole(self, outline: Any) -> Any:
        """Return a new, complete message for `outline`, a message parsed without its weights."""

    def node(self, node: pb.NodeDef) -> pb.NodeDef:
        """Return a copy of `node` with its large tensors read from the file.

        If none of its tensors was left out, return `node` itself.
        """


def read_outline(cls: Any, data: mmap.mmap, path: Place | None) -> tuple[Any, Weights] | None:
    """Parse a message without its large tensors.

    Return None if it has none, or if it is damaged: a full parse can then say where.
    """
    if cls.DESCRIPTOR.name not in _FIELDS_WITH_NODES:
        return None
    weights = _InFile(data, path)
    try:
        outline = weights.skim(cls.DESCRIPTOR, 0, len(data))
    except DecodeError:
        return None
    release(data, 0, len(data))
    message = try_parse(cls, outline) if weights.spans else None
    return None if message is None else (message, weights)


class _InFile:
    """Reads large tensors on demand from a memory-mapped binary file. Implements `Weights`.

    `spans` has the byte range in the file of each node that holds a large tensor.
    """

    def __init__(self, data: mmap.mmap, path: Place | None) -> None:
        self._data = data
        self._released = 0
        self._path = path.absolute() if isinstance(path, Path) else None
        self._status = self._path and self._path.stat()
        self.spans: list[tuple[int, int]] = []

    def skim(self, descriptor: Descriptor, start: int, end: int) -> bytes:
        """Return the message's bytes without its large tensors."""
        kept = bytearray()
        for number, begin, payload, stop in self._fields(start, end):
            field = descriptor.fields_by_number.get(number)
            if not (field and field.name in _FIELDS_WITH_NODES[descriptor.name]):
                kept += self._data[begin:stop]
            elif field.message_type and field.message_type.name in _FIELDS_WITH_NODES:
                kept += delimited(encode_tag(number), self.skim(field.message_type, payload, stop))
            else:
                kept += delimited(encode_tag(number), self._skim_node(payload, stop))
        return bytes(kept)

    def _skim_node(self, start: int, end: int) -> bytes:
        """Return a NodeDef's bytes without its large tensors, and record where the node lies."""
        kept, is_whole = b"", True
        for number, begin, payload, stop in self._fields(start, end):
            if number == _ATTR and (entry := self._skim_attr(payload, stop)):
                kept += delimited(encode_tag(_ATTR), entry)
                is_whole = False
            else:
                kept += self._data[begin:stop]
        if is_whole:
            return kept
        self.spans.append((start, end))
        return (
            kept + pb.NodeDef(attr={_SPAN: pb.AttrValue(i=len(self.spans) - 1)}).SerializeToString()
        )

    def _skim_attr(self, start: int, end: int) -> bytes | None:
        """Return an attr's map entry without its tensor's values, or None if it is small."""
        key, tensor = b"", None
        for number, begin, payload, stop in self._fields(start, end):
            if number != _ENTRY_VALUE:
                key += self._data[begin:stop]
                continue
            for inner, _, first, last in self._fields(payload, stop):
                if inner == _TENSOR:
                    tensor = self._skim_tensor(first, last)
        if tensor is None:
            return None
        return key + delimited(encode_tag(_ENTRY_VALUE), delimited(encode_tag(_TENSOR), tensor))

    def _skim_tensor(self, start: int, end: int) -> bytes:
        """Return a TensorProto's type and shape, followed by a marker for the absent values."""
        head = b""
        for number, _, _, _, stop in fields(self._data, start, end):
            if number <= _SHAPE:
                head += self._data[start:stop]
            elif head:
                # Only values follow the type and the shape. Stop here, since a string tensor has
                # one field for each element and would be slow to scan.
                break
            start = stop
        return head + _NO_VALUES

    def _fields(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield each field's number, and the offsets of its tag, its payload and its end.

        A field that is too small to hold a weight gets the number 0, so that callers copy it.
        """
        for number, wire_type, _, payload, stop in fields(self._data, start, end):
            is_large = wire_type == DELIMITED and stop - payload >= _SMALLEST_WEIGHT
            yield (number if is_large else 0), start, payload, stop
            start = stop
            # The operating system also loads the pages around each byte that is read from the
            # mapped file, so free those pages regularly.
            if stop - self._released > _MOST_MAPPED:
                release(self._data, 0, len(self._data))
                self._released = stop
        # Yield any bytes that remain. There are some only if the last field is a protobuf group:
        # they are its end tag.
        yield 0, start, start, end

    def whole(self, outline: Any) -> Any:
        return self._parse(type(outline), 0, len(self._data))

    def node(self, node: pb.NodeDef) -> pb.NodeDef:
        span = node.attr.get(_SPAN)
        if span is None or not 0 <= span.i < len(self.spans):
            return node
        whole: pb.NodeDef = self._parse(pb.NodeDef, *self.spans[span.i])
        return whole

    def _parse(self, cls: Any, start: int, end: int) -> Any:
        self._check_unchanged()
        try:
            return parse(cls, memoryview(self._data)[start:end])
        finally:
            release(self._data, max(start - _MOST_MAPPED, 0), end + _MOST_MAPPED)

    def _check_unchanged(self) -> None:
        """Raise if the file was overwritten in place. Deleting or replacing it does no harm."""
        if not self._path or not self._status or not exists(self._path):
            return
        then = self._status
        now = self._path.stat()
        is_same = (then.st_mtime_ns, then.st_size) == (now.st_mtime_ns, now.st_size)
        if os.path.samestat(then, now) and not is_same:
            raise FailedPreconditionError(
                f"{self._path} was written over before its weights were read; load it again"
            )
