"""Checking one node against its op's signature."""

from __future__ import annotations

from collections.abc import Mapping

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg._wording import count, suggestion, within
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.messages import unwrap
from tfmsg.ops._attr_types import check_attr
from tfmsg.ops._defaults import attrs_with_defaults
from tfmsg.ops._lookup import Ops, find_node_op
from tfmsg.ops._names import describe_node
from tfmsg.ops._node_types import signature_types
from tfmsg.schema import pb


def ValidateNodeDef(
    node: messages.NodeDef | Message, ops: Ops = None, *, add_defaults: bool = False
) -> None:
    """Check that a node's attrs and its number of inputs suit its op.

    Attrs that the op does not declare pass, and so do unbound attrs such as `$T`.

    Args:
        node: A NodeDef, ours or TensorFlow's.
        ops: Where to find the op, as for `with_default_attrs`.
        add_defaults: Whether an attr that has a default may be absent. TensorFlow requires it.

    Raises:
        InvalidArgumentError: The node does not suit the op.
        NotFoundError: There is no such op.

    >>> import tfmsg
    >>> node = tfmsg.NodeDefBuilder("n", "Neg").Input("x", 0, "float32").Finalize()
    >>> node.clear_input()
    >>> ValidateNodeDef(node)
    Traceback (most recent call last):
    tfmsg.errors.InvalidArgumentError: node 'n' (Neg): it has 0 inputs, but needs 1: x
    """
    message = unwrap(pb.NodeDef, node)
    validate(message, find_node_op(message, ops), add_defaults)


def validate(node: pb.NodeDef, op: pb.OpDef, add_defaults: bool = False) -> None:
    attrs = attrs_with_defaults(node, op) if add_defaults else node.attr
    try:
        given = _count_data_inputs(node)
        check_attrs(attrs, op)
        inputs, _ = signature_types(op, attrs)
        if given != (needed := sum(arg.size for arg in inputs)):
            names = [
                arg.name if types.size == 1 else f"{types.size} for {arg.name}"
                for arg, types in zip(op.input_arg, inputs, strict=True)
            ]
            raise InvalidArgumentError(
                f"it has {count(given, 'input')}, but needs {needed}: {', '.join(names) or 'none'}"
            )
    except Error as error:
        raise within(describe_node(node.name, node.op), error) from None


def _count_data_inputs(node: pb.NodeDef) -> int:
    data_inputs = 0
    for position, name in enumerate(node.input):
        if name.startswith("^"):
            if ":" in name:
                raise InvalidArgumentError(f"control input {name!r} must name a node, without ':'")
        elif position > data_inputs:
            raise InvalidArgumentError(f"input {name!r} must come before the control inputs")
        else:
            data_inputs += 1
    return data_inputs


def check_attrs(attrs: Mapping[str, pb.AttrValue], op: pb.OpDef) -> None:
    """Raise unless each attr that the op declares is set, to a valid value or to one like `$T`."""
    declared = {attr.name: attr for attr in op.attr}
    if len(declared) < len(op.attr):
        raise InvalidArgumentError("its op declares two attrs with one name")
    missing = []
    for name, definition in declared.items():
        if name not in attrs:
            missing.append(definition)
        else:
            check_declared_attr(attrs[name], definition)
    if missing:
        raise InvalidArgumentError(_describe_missing(missing, set(attrs) - set(declared)))


def check_declared_attr(attr: pb.AttrValue, definition: pb.OpDef.AttrDef) -> None:
    """Raise unless the attr has a value that its definition allows, or is unbound, like `$T`."""
    if not attr.placeholder:
        try:
            check_attr(attr, definition)
        except Error as error:
            raise within(f"attr {definition.name!r}", error) from None


def _describe_missing(missing: list[pb.OpDef.AttrDef], undeclared: set[str]) -> str:
    text = f"it lacks {', '.join(f'attr {attr.name!r} ({attr.type})' for attr in missing)}."
    if all(attr.HasField("default_value") for attr in missing):
        return f"{text} To use the op's defaults, pass add_defaults=True."
    for name in sorted(undeclared):
        if hint := suggestion(name, [attr.name for attr in missing]):
            return f"{text} The op has no attr {name!r}.{hint}"
    return text
