"""Infer the attrs that follow from a node's inputs: data types, and the lengths of lists.

This is NodeDefBuilder's inference, extended to inputs whose type or length is an attr of the
enclosing function, such as `$T` or `$N`.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from tfmsg._wording import count, within
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.graph._types import check_node
from tfmsg.ops import (
    Open,
    arg_ports,
    base_type,
    describe_attr,
    describe_node,
    is_list_arg,
    port_count,
    read_attr,
    type_name,
    write_attr,
)
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value

T = TypeVar("T")


class AttrInference:
    """Fills in `attrs` from a node's inputs, and raises if an input contradicts a given attr."""

    def __init__(self, op: pb.OpDef, attrs: dict[str, pb.AttrValue]) -> None:
        self._attrs = attrs
        self._given: Container[str] = set(attrs)
        self._declared = {attr.name: attr for attr in op.attr}

    def expected_type(self, arg: pb.OpDef.ArgDef) -> Open:
        """Return the type of the arg's tensors, as far as it is known yet."""
        if arg.type_attr in self._attrs:
            dtype: Open = read_attr(self._attrs[arg.type_attr])
            return dtype
        return arg.type or None

    def default_type(self, arg: pb.OpDef.ArgDef) -> int | None:
        """Return the default of the arg's type attr, if it has one."""
        attr = self._declared.get(arg.type_attr)
        return None if attr is None else attr.default_value.type or None

    def learn_type(self, arg: pb.OpDef.ArgDef, value: Value) -> None:
        """Set the arg's type attr from one input, or check the input against a fixed type."""
        for dtype in _types(value):
            if arg.type_attr:
                self._learn(arg.type_attr, dtype)
            elif arg.type and isinstance(dtype, int) and dtype != arg.type:
                raise InvalidArgumentError(f"expected {type_name(arg.type)}, got {typed(value)}")

    def learn_list(self, arg: pb.OpDef.ArgDef, values: Sequence[Value]) -> None:
        """Set a list arg's length or types from its inputs. Refuse a list for any other arg."""
        kinds = [value._type for value in values]
        if not is_list_arg(arg):
            if kinds[0].is_list:
                raise InvalidArgumentError(f"expected one tensor, got the list {typed(values[0])}")
            return
        is_open = [not isinstance(kind.length, int) for kind in kinds]
        if is_open == [True]:
            length, dtypes = kinds[0].length, kinds[0].dtypes
        elif any(is_open):
            length = dtypes = None
        else:
            types = [dtype for value in values for dtype in _types(value)]
            known = [dtype for dtype in types if isinstance(dtype, int)]
            length, dtypes = len(types), known if known == types else None
        name, found = (arg.number_attr, length) if arg.number_attr else (arg.type_list_attr, dtypes)
        if found is None and name not in self._attrs:
            raise InvalidArgumentError(
                f"no value of attr {name!r} describes [{', '.join(map(typed, values))}]; pass it. "
                f"A polymorphic function declares an attr for it, and passes {name}='$...'"
            )
        self._learn(name, found)

    def _learn(self, name: str, value: object) -> None:
        """Set an attr, or raise if it has another value already."""
        if value is None or name not in self._declared:
            return
        attr = pb.AttrValue()
        write_attr(value, attr, self._declared[name].type)
        old = self._attrs.setdefault(name, attr)
        # An attr such as `$T` may turn out to equal the other value, so the mismatch is not an
        # error if the caller set this attr explicitly.
        is_trusted = name in self._given and (old.placeholder or attr.placeholder)
        if old != attr and not is_trusted:
            was, now = describe_attr(old), describe_attr(attr)
            raise InvalidArgumentError(f"attr {name!r} is {was} already, but this makes it {now}")


def implied_attrs(
    node: Node, op: pb.OpDef, inputs: Sequence[Value], stored: Mapping[str, pb.AttrValue]
) -> dict[str, pb.AttrValue]:
    """Return the `stored` attrs, updated for this op and these inputs. Raise if they do not fit."""
    old = {attr.name: stored[attr.name] for attr in op.attr if attr.name in stored}
    implied = {arg.number_attr for arg in op.input_arg}
    if all(isinstance(value._type.dtype, int) for value in inputs):
        implied.update(name for arg in op.input_arg for name in (arg.type_attr, arg.type_list_attr))
    attrs = {name: attr for name, attr in old.items() if name not in implied}
    inference = AttrInference(op, attrs)
    try:
        for arg, values in zip(op.input_arg, group_inputs(op, inputs, old), strict=True):
            for value in values:
                inference.learn_type(arg, value)
            inference.learn_list(arg, values)
    except Error as error:
        raise within(describe_node(node._name, op.name), error) from None
    check_node(node, op, old | attrs, inputs)
    return old | attrs


def group_inputs(
    op: pb.OpDef, inputs: Sequence[T], attrs: dict[str, pb.AttrValue]
) -> list[list[T]]:
    """Split a flat list of inputs into one group for each of the op's input args.

    If the op has list args of different lengths, their length attrs decide the split.
    """
    lists = [arg for arg in op.input_arg if is_list_arg(arg)]
    spare = len(inputs) - (len(op.input_arg) - len(lists))
    if len({arg.number_attr or arg.type_list_attr for arg in lists}) == 1:
        sizes = [max(0, spare) // len(lists) if is_list_arg(arg) else 1 for arg in op.input_arg]
    else:
        args = arg_ports(op.input_arg, attrs)
        is_told = port_count(args) is not None
        sizes = [len(each.ports or ()) if is_told else 1 for each in args]
    if sum(sizes) != len(inputs):
        names = ", ".join(arg.name for arg in op.input_arg) or "none"
        needed = count(len(op.input_arg), "input")
        raise InvalidArgumentError(f"the op takes {needed} ({names}), and got {len(inputs)}")
    rest = iter(inputs)
    return [[next(rest) for _ in range(size)] for size in sizes]


def typed(value: Value) -> str:
    """Return a value's name and type, for an error's message."""
    return f"<{value.name.removesuffix(':0')}: {value._type}>"


def _types(value: Value) -> list[Open]:
    """Return the data type of a tensor, or of each element of a list of known length."""
    kind = value._type
    kinds = (
        [kind.element(i) for i in range(kind.length)] if isinstance(kind.length, int) else [kind]
    )
    return [base_type(k.dtype) if isinstance(k.dtype, int) else k.dtype for k in kinds]
