"""The types of a node's inputs and outputs, which follow from its op and its attrs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from google.protobuf.message import Message

from tfmsg import limits, messages
from tfmsg._wording import within
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError, ResourceExhaustedError
from tfmsg.messages import unwrap
from tfmsg.ops._attr_types import check_attr_type
from tfmsg.ops._defaults import attrs_with_defaults
from tfmsg.ops._dtypes import is_ref, known_type, type_name
from tfmsg.ops._inputs import MAX_INDEX
from tfmsg.ops._lookup import Ops, find_node_op
from tfmsg.ops._names import describe_node
from tfmsg.schema import REF_OFFSET, pb


class NodeTypes(NamedTuple):
    """A DataType for each tensor; a plain int where a file has a number that names no type."""

    inputs: list[int]
    outputs: list[int]


class ArgTypes(NamedTuple):
    """The types of one arg's tensors, which are `types * repeats`.

    The list is not built, so that a huge N costs no memory.
    """

    types: list[int]
    repeats: int

    @property
    def size(self) -> int:
        return len(self.types) * self.repeats


def node_types(
    node: messages.NodeDef | Message, ops: Ops = None, *, add_defaults: bool = True
) -> NodeTypes:
    """Return the types of a node's inputs and outputs, as C++'s InOutTypesForNode does.

    It does not validate the node.

    Args:
        node: A NodeDef, ours or TensorFlow's.
        ops: Where to find the op, as for `with_default_attrs`.
        add_defaults: Whether an attr that the node lacks takes its op's default.

    >>> import tfmsg
    >>> node = tfmsg.NodeDefBuilder("size", "Shape").Input("x", 0, "float32").Finalize()
    >>> node_types(node).outputs[0].name
    'DT_INT32'
    """
    message = unwrap(pb.NodeDef, node)
    op = find_node_op(message, ops)
    attrs = attrs_with_defaults(message, op) if add_defaults else message.attr
    try:
        inputs, outputs = signature_types(op, attrs)
        return NodeTypes(flatten(inputs), flatten(outputs))
    except Error as error:
        raise within(describe_node(message.name, message.op), error) from None


def signature_types(
    op: pb.OpDef, attrs: Mapping[str, pb.AttrValue]
) -> tuple[list[ArgTypes], list[ArgTypes]]:
    inputs = [arg_types(arg, attrs) for arg in op.input_arg]
    return inputs, [arg_types(arg, attrs) for arg in op.output_arg]


def flatten(args: Iterable[ArgTypes]) -> list[int]:
    """Expand the types of each arg into one type for each tensor."""
    types: list[int] = []
    for arg in args:
        if arg.repeats > limits.MAX_LIST_LENGTH:
            raise ResourceExhaustedError(
                f"it has a list of {arg.repeats:,} tensors; if that is meant, raise "
                f"tfmsg.limits.MAX_LIST_LENGTH from {limits.MAX_LIST_LENGTH:,}"
            )
        types += [known_type(dtype) for dtype in arg.types] * arg.repeats
    return types


def arg_types(arg: pb.OpDef.ArgDef, attrs: Mapping[str, pb.AttrValue]) -> ArgTypes:
    """Return the types of one arg's tensors, or raise if the attrs do not determine them."""
    # As in TensorFlow, the kinds of the attrs are checked only if the arg has a `number_attr`.
    # Otherwise an unbound attr such as `$T` reads as DT_INVALID, which lets the nodes of a
    # polymorphic function pass validation.
    repeats = 1
    if arg.number_attr:
        repeats = _attr(arg, attrs, arg.number_attr, "int").i
        if not 0 <= repeats <= MAX_INDEX:
            raise InvalidArgumentError(
                f"attr {arg.number_attr!r} is {repeats}, but as the length of {arg.name!r} "
                f"it must be from 0 to {MAX_INDEX}"
            )
    if arg.type_attr:
        types = [_attr(arg, attrs, arg.type_attr, "type" if arg.number_attr else None).type]
    elif arg.type_list_attr and not arg.number_attr:
        types = list(_attr(arg, attrs, arg.type_list_attr).list.type)
    elif arg.type:
        types = [arg.type]
    else:
        raise InvalidArgumentError(f"the op gives no type for {arg.name!r}")
    if arg.is_ref and repeats:
        types = [_ref_to(dtype, arg) for dtype in types]
    return ArgTypes(types, repeats)


def _attr(
    arg: pb.OpDef.ArgDef, attrs: Mapping[str, pb.AttrValue], name: str, declared: str | None = None
) -> pb.AttrValue:
    if name not in attrs:
        raise NotFoundError(f"attr {name!r} is missing, and {arg.name!r} depends on it")
    if declared is not None:
        try:
            check_attr_type(attrs[name], declared)
        except Error as error:
            raise within(f"attr {name!r}", error) from None
    return attrs[name]


def _ref_to(dtype: int, arg: pb.OpDef.ArgDef) -> int:
    if is_ref(dtype):
        raise InvalidArgumentError(f"{arg.name!r} would be a reference to {type_name(dtype)}")
    return dtype + REF_OFFSET
