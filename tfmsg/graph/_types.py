"""Find the data types of values, and check them against the inputs that take them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tfmsg import limits
from tfmsg._wording import count, within
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.ops import (
    ArgPorts,
    OpenType,
    arg_ports,
    base_type,
    check_attrs,
    describe_node,
    find_port,
    port_count,
    type_name,
)
from tfmsg.schema import REF_OFFSET, pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def require_op(graph: Graph, name: str) -> pb.OpDef:
    """Return the signature of an op, or of a function of the graph, or raise NotFoundError."""
    return graph._library._require(name)


def wanted_dtype(node: Node, position: int) -> int | None:
    """Return the dtype that the OpDef and attrs require of input `position`, or None."""
    found = find_port(node._input_args() or [], position)
    dtype = found[0].type.element(found[1]).dtype if found else None
    return base_type(dtype) if isinstance(dtype, int) else None


def type_of(value: Value) -> OpenType:
    """Return a value's type as its op declares it: maybe a ref type, a list or an attr (`$T`)."""
    return value._type


def fits(given: OpenType, wanted: OpenType) -> bool:
    """Return False if the types surely differ. A ref type fits where its base type is wanted."""
    if given is wanted:
        return True
    if given.is_list != wanted.is_list:
        return False
    if isinstance(given.dtype, int) and isinstance(wanted.dtype, int):
        return wanted.dtype in (given.dtype, base_type(given.dtype))
    return None in (given.dtype, wanted.dtype) or given.dtype == wanted.dtype


def check_input(node: Node, index: int, value: Value) -> None:
    """Raise unless the value can take the place of one of the node's inputs."""
    found = find_port(node._input_args() or [], index)
    wanted = found[0].type.element(found[1]) if found else _as_value(node._inputs[index]._type)
    if not fits(value._type, wanted):
        raise InvalidArgumentError(
            f"{describe_node(node._name, node._op)} takes {wanted} as input {index}, "
            f"but {value.name!r} is {value._type}"
        )


def check_uses(old: Value, new: Value, uses: Sequence[tuple[Node, int]]) -> None:
    """Raise unless `new` can take the place of `old` in these uses."""
    kind = old._type
    # If `new` has the type of `old`, it fits wherever `old` did, so no use needs checking.
    if kind.dtype is None or not fits(new._type, kind):
        for node, index in uses:
            check_input(node, index, new)


def check_node(
    node: Node, op: pb.OpDef, attrs: Mapping[str, pb.AttrValue], inputs: Sequence[Value]
) -> None:
    """Raise unless the node would be valid with this op, these attrs and these inputs.

    Each output that is in use must also still exist, with the same dtype.
    """
    defaults = {a.name: a.default_value for a in op.attr if a.HasField("default_value")}
    attrs = {**defaults, **attrs}
    try:
        check_attrs(attrs, op)
        _check_inputs(arg_ports(op.input_arg, attrs), inputs)
        _check_outputs(arg_ports(op.output_arg, attrs), node)
        _check_lengths(op, attrs)
        held = attrs["value"].tensor.dtype if op.name == "Const" else None
        if held and held != attrs["dtype"].type:
            raise InvalidArgumentError(
                f"the value is {type_name(held)}, unlike the dtype; constant() converts it"
            )
    except Error as error:
        raise within(describe_node(node._name, op.name), error) from None


def _check_lengths(op: pb.OpDef, attrs: Mapping[str, pb.AttrValue]) -> None:
    """Raise if an attr gives an output list a negative or a huge length."""
    for name in (arg.number_attr for arg in op.output_arg if arg.number_attr in attrs):
        if not 0 <= attrs[name].i <= limits.MAX_LIST_LENGTH:
            raise InvalidArgumentError(
                f"attr {name!r} is a list's length, so must be from 0 to {limits.MAX_LIST_LENGTH}"
            )


def _check_inputs(args: list[ArgPorts], inputs: Sequence[Value]) -> None:
    """Raise unless the inputs have the number and the types that the args declare."""
    if (needed := port_count(args)) is None or any(value._type.is_list for value in inputs):
        return
    if needed != len(inputs):
        raise InvalidArgumentError(f"it needs {count(needed, 'input')}, and has {len(inputs)}")
    for arg, ports, kind in args:
        for element, index in enumerate(ports or ()):
            if not fits((value := inputs[index])._type, wanted := kind.element(element)):
                raise InvalidArgumentError(
                    f"its input {arg.name!r} would be {wanted}, but {value.name!r} is {value._type}"
                )


def _check_outputs(args: list[ArgPorts], node: Node) -> None:
    """Raise if an output that is in use would vanish, or change its type, under these args."""
    if port_count(args) is None or not node._values:
        return
    for position, value in enumerate(node.outputs):
        if not value._uses:
            continue
        found = find_port(args, position if value.port is None else value.port)
        kind = found and found[0].type.element(found[1])
        if kind is None or not fits(kind, value._type):
            raise InvalidArgumentError(
                f"{value.name!r} is in use as {value._type}, and would be {kind or 'gone'}"
            )


def _as_value(kind: OpenType) -> OpenType:
    """Return the base type of a ref type, such as float32 for float32_ref."""
    return kind._replace(dtype=base_type(kind.dtype)) if isinstance(kind.dtype, int) else kind


def output_dtypes(node: Node) -> list[tuple[Value, int]]:
    """Return each output with its data type: from its op, or else from its users, or else 0."""
    layout, attrs = node._layout, node._proto.attr
    found = []
    for port, kind in enumerate(layout.types or ()):
        if type(kind) is str:
            attr = attrs[kind] if kind in attrs else layout.defaults.get(kind)
            kind = 0 if attr is None else attr.type
        value = node._value(port)
        found.append((value, int(kind) % REF_OFFSET or _dtype_in_use(value)))
    if layout.types is None:
        args = node._output_args() or []
        for value in node.outputs:
            dtype = node._type_of(value._key, args).dtype
            found.append(
                (value, base_type(dtype) if isinstance(dtype, int) else _dtype_in_use(value))
            )
    return found


def default_attrs(node: Node) -> Mapping[str, pb.AttrValue]:
    """Return the defaults of the node's op."""
    return node._layout.defaults


def _dtype_in_use(value: Value) -> int:
    """Return the data type that some user of the value requires, or 0."""
    return next(filter(None, (wanted_dtype(*use) for use in value._uses)), 0)
