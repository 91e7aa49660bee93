"""Run instantiation on the C engine if it is built, and otherwise on the Python engine.

This module does the work that both engines share: it encodes the attrs of the call, caches the
signatures of ops, and turns an engine's faults into errors. It also builds the table of the
FunctionDef schema by which the C engine validates its input.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tfmsg import limits
from tfmsg._wording import within
from tfmsg.errors import Error, WrongTypeError
from tfmsg.functions import _index
from tfmsg.functions._attr_uses import signature_attr_types
from tfmsg.functions._contents import Contents
from tfmsg.functions._engine import _twin
from tfmsg.functions._engine._faults import EngineFault, explain
from tfmsg.functions._engine._scope import compile_signature
from tfmsg.functions._index import Encoded
from tfmsg.ops import as_text, check_attr_type, registry_revision, write_attr
from tfmsg.schema import is_map_entry, is_repeated, pb
from tfmsg.wire import DELIMITED, VARINT, parse, serialize

Finder = Callable[[str], bytes | None]


class _SignatureCache(dict[str, Any]):
    """Compiled signatures by op name, each made on first use. An unknown op gives None."""

    def __init__(self, find: Finder, compile_op: Callable[[bytes], object]) -> None:
        self._find, self._compile = find, compile_op

    def __missing__(self, name: str) -> object:
        op_def = self._find(name)
        return None if op_def is None else self.setdefault(name, self._compile(op_def))


class Instantiator:
    """Instantiates functions. Ops are looked up with `find`, or by default in `contents`."""

    def __init__(self, contents: Contents, find: Finder | None = None) -> None:
        self.revision = registry_revision(contents.ops)
        self.contents = contents
        self._find = find or contents.find_op
        self._native = _index.native
        self._plain = _SignatureCache(self._find, compile_signature)
        if self._native:
            self._compiled = _SignatureCache(self._find, self._native.compile_signature)

    def run(self, function: Encoded, attrs: Mapping[str, object] | None) -> _twin.Outcome:
        """Instantiate a function, and return its nodes, argument types and return types."""
        try:
            call = b"" if attrs is None else _encode_call(function, attrs)
            outcome: _twin.Outcome | None = None
            if self._native:
                outcome = self._native.instantiate(
                    function,
                    call,
                    self._compiled,
                    function_layout(),
                    EngineFault,
                    limits.MAX_NESTING,
                    limits.MAX_LIST_LENGTH,
                    limits.MAX_EXPANSION + len(function),
                    limits.MAX_MESSAGE_BYTES - len(function),
                )
            # The C engine returns None for damaged or unusually encoded bytes. The Python engine
            # then lets protobuf decide whether they are valid.
            if outcome is None:
                outcome = _twin.instantiate(function, call, self._plain)
            if len(outcome[0]) > limits.MAX_MESSAGE_BYTES:
                raise EngineFault("too_large", "function", "", ())
        except EngineFault as fault:
            raise explain(fault, function, self._find, self.contents.op_names) from None
        return outcome


def _encode_call(function: Encoded, attrs: Mapping[str, object]) -> bytes:
    """Return the attrs as a NameAttrList, each converted to the type that the function declares."""
    if not isinstance(attrs, Mapping):
        raise WrongTypeError(f"attrs must map names to values, unlike {type(attrs).__name__}")
    if not attrs:
        return b""
    try:
        signature = parse(pb.OpDef, _index.signature_bytes(function))
    except Error:
        # The engine will report the damage, with its position.
        return b""
    values = {as_text("an attr's name", name): value for name, value in attrs.items()}
    call, types = pb.NameAttrList(), signature_attr_types(signature)
    try:
        for declared in signature.attr:
            if (name := declared.name) in values:
                call.attr[name].Clear()
                write_attr(values[name], call.attr[name], declared.type)
                check_attr_type(call.attr[name], declared.type)
            elif not declared.HasField("default_value"):
                raise EngineFault("missing", "attr", name, ())
        for name in sorted(values.keys() - set(call.attr)):
            write_attr(values[name], call.attr[name], types.get(name))
    except Error as error:
        raise within(f"function {signature.name!r}, attr {name!r}", error) from None
    return serialize(call, deterministic=True)


_TABLE_SIDE = 32
_OPAQUE, _TEXT, _VARINTS, _FIXED32S, _FIXED64S = range(_TABLE_SIDE, _TABLE_SIDE + 5)
_PACKED = {FieldDescriptor.TYPE_FLOAT: _FIXED32S, FieldDescriptor.TYPE_DOUBLE: _FIXED64S}


@functools.cache
def function_layout() -> bytes:
    """Return the FunctionDef schema as the table that `engine_check.h` describes.

    The table has a row for each message type and a column for each field number. It is built from
    the descriptors, so it cannot go stale.
    """
    messages: list[Descriptor] = [pb.FunctionDef.DESCRIPTOR]  # type: ignore[list-item]
    table = bytearray()
    # The loop appends to `messages` whenever a field has a message type not yet seen.
    for message in messages:
        row = bytearray([_OPAQUE]) * _TABLE_SIDE
        for field in message.fields:
            if field.message_type and field.message_type not in messages:
                messages.append(field.message_type)
            row[field.number] = _kind(field, messages)
        key_tag = 1 << 3 | (DELIMITED if row[1] == _TEXT else VARINT)
        row[0] = key_tag if is_map_entry(message) else 0
        table += row
    return bytes(table.ljust(_TABLE_SIDE * _TABLE_SIDE, b"\0"))


def _kind(field: FieldDescriptor, messages: list[Descriptor]) -> int:
    """Return a field's cell in the table: its message type's row, or a code for its encoding."""
    if field.message_type:
        return messages.index(field.message_type)
    if field.type == FieldDescriptor.TYPE_STRING:
        return _TEXT
    if field.type == FieldDescriptor.TYPE_BYTES or not is_repeated(field):
        return _OPAQUE
    return _PACKED.get(field.type, _VARINTS)
