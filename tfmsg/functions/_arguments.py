"""Convert the arguments of this layer's public functions, which accept messages, bytes or lists."""

from collections.abc import Iterable
from itertools import chain

from google.protobuf.message import Message

from tfmsg.errors import AlreadyExistsError, InvalidArgumentError
from tfmsg.messages import Pointer, is_message, unwrap
from tfmsg.ops import OpRegistry
from tfmsg.schema import pb
from tfmsg.wire import BytesLike, byte_view, parse, serialize


def message_bytes(cls: type[Message], source: object, what: str) -> bytes:
    """Serialize a message, or copy a buffer, to `bytes`. `what` names the argument in errors."""
    if isinstance(source, BytesLike):
        return source if type(source) is bytes else bytes(byte_view(source))
    return serialize(unwrap(cls, source, what))


def named_function(function: object) -> tuple[str, pb.FunctionDef]:
    """Return the name and a copy of a FunctionDef, given as a message or as bytes."""
    message = parse(pb.FunctionDef, message_bytes(pb.FunctionDef, function, "the function"))
    if not message.signature.name:
        raise InvalidArgumentError("the function has no name; set its signature's name")
    return message.signature.name, message


def refuse_op_name(name: str, ops: OpRegistry | None = None) -> None:
    """Raise if one of `ops`, or by default a built-in op, has this name."""
    if name in (OpRegistry() if ops is None else ops):
        raise AlreadyExistsError(f"{name!r} is an op, so no function can have that name")


def one_or_many(value: object) -> Iterable[object]:
    """Return an argument as an iterable, wrapping a single value in a list.

    A JavaCPP-style Pointer gives its elements from its position up to its limit.
    """
    if isinstance(value, Pointer):
        cursor = value._cursor()
        return [value.getPointer(i) for i in range(cursor.limit - cursor.position)]
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def names_and_nodes(roots: Iterable[object]) -> tuple[list[str], list[pb.NodeDef]]:
    """Split the roots of a reachability search into function names and NodeDefs."""
    names: list[str] = []
    nodes: list[pb.NodeDef] = []
    for root in chain.from_iterable(map(one_or_many, roots)):
        if isinstance(root, str):
            names.append(root)
        elif is_message(pb.GraphDef, root):
            nodes += unwrap(pb.GraphDef, root).node
        else:
            nodes.append(unwrap(pb.NodeDef, root, "a root that is no name and no GraphDef"))
    return names, nodes
