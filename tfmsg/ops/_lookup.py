"""Find the OpDef of a node's op in a registry, a library, or whatever else the caller gave."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Protocol, TypeAlias

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg._wording import within
from tfmsg.errors import InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.messages import is_message, unwrap
from tfmsg.ops._names import describe_node
from tfmsg.ops._registry import OpRegistry
from tfmsg.schema import pb


class SignatureSource(Protocol):
    """An OpRegistry or a FunctionLibrary."""

    def lookup(self, name: str, /) -> pb.OpDef: ...


Ops: TypeAlias = (
    "SignatureSource | messages.OpDef | messages.FunctionDef | Message"
    " | Callable[[str], messages.OpDef | messages.FunctionDef | Message | None] | None"
)
"""Where to find ops: a registry, a library, one OpDef, `get_function(name)`, or the built-ins."""


class _PerThread(threading.local):
    """The built-in ops, with a registry for each thread, as threads must not share messages."""

    def __init__(self) -> None:
        self.built_in = OpRegistry()


_this_thread = _PerThread()


def find_op(name: str, ops: Ops) -> pb.OpDef:
    """Return the signature of an op or a function. It may be shared, so do not modify it."""
    if ops is None:
        # Use a new registry, so that the OpDef is not shared: the caller may keep it and use it on
        # another thread.
        return OpRegistry().lookup(name)
    if hasattr(ops, "lookup"):
        return ops.lookup(name)
    if is_signature(ops):
        return signature_of(ops)
    if not callable(ops):
        raise WrongTypeError(
            "ops must be an OpRegistry, a FunctionLibrary, an OpDef or a function from a name to "
            f"an OpDef, not {type(ops).__name__}"
        )
    if (found := ops(name)) is None:
        raise NotFoundError(f"no op is named {name!r}: the look-up function returned None")
    return signature_of(found)


def find_node_op(node: pb.NodeDef, ops: Ops) -> pb.OpDef:
    """Return the signature of a node's op, for use within the current call. Do not keep it."""
    try:
        op = find_op(node.op, _this_thread.built_in if ops is None else ops)
    except NotFoundError as error:
        raise within(f"node {node.name!r}", error) from None
    if op.name != node.op:
        raise InvalidArgumentError(
            f"{describe_node(node.name, node.op)}: the signature given is that of {op.name!r}"
        )
    return op


def is_signature(value: object) -> bool:
    return is_message(pb.OpDef, value) or is_message(pb.FunctionDef, value)


def signature_of(value: object) -> pb.OpDef:
    if is_message(pb.FunctionDef, value):
        return unwrap(pb.FunctionDef, value).signature
    return unwrap(pb.OpDef, value)
