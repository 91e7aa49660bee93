"""Carry a node's attrs over to another op, for an assignment to `node.op`."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING

from tfmsg.errors import FailedPreconditionError
from tfmsg.ops import attrs_equal, describe_attr, describe_node
from tfmsg.schema import DataType, pb

if TYPE_CHECKING:
    from tfmsg.graph._node import Node

_SYNONYMS = (
    ("transpose_a", "transpose_x", "adj_x", "adjoint_a"),
    ("transpose_b", "transpose_y", "adj_y", "adjoint_b"),
    ("keep_dims", "keepdims"),
    ("epsilon", "variance_epsilon"),
)
_COMPLEX = (DataType.DT_COMPLEX64, DataType.DT_COMPLEX128)

# These attrs only choose a kernel or the text of an error, and do not affect the op's result.
_HINTS = {
    *("a_is_sparse", "b_is_sparse", "grad_a", "grad_b", "grad_x", "grad_y"),
    *("message", "summarize", "use_cudnn_on_gpu", "validate_indices"),
}


def carried_attrs(node: Node, op: pb.OpDef) -> dict[str, pb.AttrValue]:
    """Return the node's attrs under the names that `op` has for them.

    Raises:
        FailedPreconditionError: An attr bears on the result, and `op` has none that means the same.
    """
    old, stored = node.op_def or pb.OpDef(), node._proto.attr
    defaults = {a.name: a.default_value for a in old.attr if a.HasField("default_value")}
    declared = {attr.name: attr for attr in op.attr}
    carried = {}
    for name, value in sorted({**defaults, **stored}.items()):
        is_default = name in defaults and attrs_equal(value, defaults[name])
        if (new_name := _name_in(declared, name, node)) is not None:
            # An attr that the file omits as a default must be written out if the new op's default
            # differs.
            is_implied = is_default and attrs_equal(value, declared[new_name].default_value)
            if (name in stored and name == new_name) or not (is_implied or _is_type(value)):
                carried[new_name] = value
        elif not (is_default or _can_go(name, value, old, node, op)):
            raise FailedPreconditionError(
                f"{describe_node(node._name, node._op)} has {name}={describe_attr(value)}, which "
                f"{op.name} has no attr for. To do without it, delete the attr first, or use "
                "graph.replace with a new node"
            )
    # The new op may need an attr for its output type, such as BatchMatMulV3's `Tout`. Set that attr
    # to the type of the old op's output.
    for arg, output in zip(op.output_arg, node.outputs, strict=False):
        attr = declared.get(arg.type_attr)
        if attr and output.dtype and not attr.HasField("default_value"):
            carried.setdefault(attr.name, pb.AttrValue(type=output.dtype))
    return carried


def _name_in(declared: Container[str], name: str, node: Node) -> str | None:
    """Return the name of the declared attr that means the same as this one."""
    if name in declared:
        return name
    others = [other for group in _SYNONYMS if name in group for other in group]
    # For complex inputs, `adj_x` also conjugates, so it is no synonym of `transpose_a`.
    if any(value.dtype in _COMPLEX for value in node._inputs):
        others = [other for other in others if other.startswith("adj") == name.startswith("adj")]
    return next((other for other in others if other in declared), None)


def _can_go(name: str, value: pb.AttrValue, old: pb.OpDef, node: Node, op: pb.OpDef) -> bool:
    """Return whether an attr can be dropped when the node gets another op.

    That is so if it does not affect the result, or can be inferred from the inputs and outputs.
    """
    if name.startswith("_") or name in _HINTS or _is_type(value):
        return True
    # A call whose new op is the function's own name no longer needs the attr `f`.
    if name == "f" and op.name in node._graph._library:
        return True
    args = (*old.input_arg, *old.output_arg)
    return any(name in (arg.number_attr, arg.type_attr, arg.type_list_attr) for arg in args)


def _is_type(value: pb.AttrValue) -> bool:
    return bool(value.type or value.list.type)
