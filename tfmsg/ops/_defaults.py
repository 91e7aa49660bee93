"""Add, strip and read a node's default attrs, which most files leave out."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg._wording import within
from tfmsg.errors import Error
from tfmsg.messages import unwrap, wrap
from tfmsg.ops._attr_types import attrs_equal
from tfmsg.ops._attrs import AttrReader
from tfmsg.ops._lookup import Ops, find_node_op
from tfmsg.ops._names import describe_node
from tfmsg.schema import pb
from tfmsg.wire import copy_of

# Attrs that never change the result of a run that succeeds.
ATTRS_WITHOUT_EFFECT = {
    "debug_name",  # This attr only appears in error messages.
    "metadata",  # A dataset's name, for the profiler.
    "validate_shape",  # This attr only makes it an error to assign a value of another shape.
    # This attr only chooses between IndexedSlices and a dense tensor for the same gradient.
    "sparse_gradient",
    # These attrs only tell XLA that an operand is a gradient.
    *("grad_a", "grad_b", "grad_x", "grad_y"),
}


def with_default_attrs(node: messages.NodeDef | Message, ops: Ops = None) -> messages.NodeDef:
    """Return a copy of a node, with every missing attr for which its op has a default.

    Args:
        node: A NodeDef, ours or TensorFlow's.
        ops: Where to find the op: an OpRegistry, a FunctionLibrary, an OpDef or a function from a
            name to an OpDef. By default, among TensorFlow's own.
    """
    result = copy_of(unwrap(pb.NodeDef, node))
    add_defaults(result, find_node_op(result, ops))
    return wrap(messages.NodeDef, result)


def without_default_attrs(node: messages.NodeDef | Message, ops: Ops = None) -> messages.NodeDef:
    """Return a copy of a node, without the attrs that equal their defaults.

    Args:
        node: A NodeDef, ours or TensorFlow's.
        ops: Where to find the op, as for `with_default_attrs`.
    """
    result = copy_of(unwrap(pb.NodeDef, node))
    strip_defaults(result, find_node_op(result, ops))
    return wrap(messages.NodeDef, result)


def node_attrs(node: messages.NodeDef | Message, ops: Ops = None) -> dict[str, Any]:
    """Return a node's attrs as a new dict of Python values, defaults included, sorted by name.

    Args:
        node: A NodeDef, ours or TensorFlow's.
        ops: Where to find the op, as for `with_default_attrs`.

    >>> import tfmsg
    >>> node = tfmsg.NodeDef()
    >>> node.set_op("LeakyRelu")
    >>> node_attrs(node)["alpha"]
    0.2000...
    """
    message = unwrap(pb.NodeDef, node)
    op = find_node_op(message, ops)
    lists = {attr.name for attr in op.attr if attr.type.startswith("list(")}
    values, reader = {}, AttrReader()
    for name, attr in sorted(attrs_with_defaults(message, op).items()):
        try:
            value = reader.read(attr)
        except Error as error:
            place = f"{describe_node(message.name, message.op)}, attr {name!r}"
            raise within(place, error) from None
        values[name] = [] if value is None and name in lists else value
    return values


def attrs_with_defaults(node: pb.NodeDef, op: pb.OpDef) -> dict[str, pb.AttrValue]:
    """Return the node's attrs and its op's defaults. The values are not copies: only read them."""
    attrs = dict(node.attr)
    for attr in op.attr:
        if attr.name not in attrs and attr.HasField("default_value"):
            attrs[attr.name] = attr.default_value
    return attrs


def add_defaults(node: pb.NodeDef, op: pb.OpDef) -> None:
    """Give the node, in place, each missing attr for which its op has a default."""
    attrs = node.attr
    for attr in op.attr:
        if attr.HasField("default_value") and attr.name not in attrs:
            attrs[attr.name].CopyFrom(attr.default_value)


def strip_defaults(node: pb.NodeDef, op: pb.OpDef) -> None:
    """Remove from the node, in place, each attr that equals its op's default."""
    attrs = node.attr
    for attr in op.attr:
        has_both = attr.name in attrs and attr.HasField("default_value")
        if has_both and attrs_equal(attrs[attr.name], attr.default_value):
            del attrs[attr.name]
