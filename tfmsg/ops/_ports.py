"""Work out which of a node's tensors belong to each arg of its op, and what their types are.

Nothing here raises. A type or a length is None if the node's attrs do not determine it, and an
AttrPlaceholder if it depends on an attr of the enclosing function.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tfmsg import limits
from tfmsg.ops._attr_values import AttrPlaceholder
from tfmsg.ops._dtypes import known_type, type_name
from tfmsg.schema import REF_OFFSET, pb

Open: TypeAlias = int | AttrPlaceholder | None
"""A data type or a length, or the attr of the function that will give it, or unknown."""


class OpenType(NamedTuple):
    """The type of a tensor or of a list of tensors. A list of mixed types has `dtypes`."""

    dtype: Open = None
    is_list: bool = False
    length: Open = 1
    dtypes: list[int] | AttrPlaceholder | None = None

    def element(self, index: int) -> "OpenType":
        """Return the type of one tensor of the list."""
        if isinstance(self.dtypes, list):
            return OpenType(known_type(self.dtypes[index]) if index < len(self.dtypes) else None)
        return OpenType(self.dtype)

    def __str__(self) -> str:
        if isinstance(self.dtypes, list):
            return f"[{', '.join(map(type_name, self.dtypes))}]"
        if self.dtypes or not self.is_list:
            return _type_text(self.dtypes or self.dtype)
        length = self.length if isinstance(self.length, int) else _type_text(self.length)
        return f"{length} * {_type_text(self.dtype)}"


class ArgPorts(NamedTuple):
    """The tensor positions (`ports`) and the type of one input or output arg of a node.

    `ports` is None for a list arg of unknown length, and for all the args after it.
    """

    arg: pb.OpDef.ArgDef
    ports: range | None
    type: OpenType


def arg_ports(args: Iterable[pb.OpDef.ArgDef], attrs: Mapping[str, pb.AttrValue]) -> list[ArgPorts]:
    """Return the positions and the types of each arg's tensors. `attrs` include the defaults."""
    found = []
    start: int | None = 0
    for arg in args:
        kind = _arg_type(arg, attrs)
        if start is not None and isinstance(kind.length, int):
            found.append(ArgPorts(arg, range(start, start + kind.length), kind))
            start += kind.length
        else:
            found.append(ArgPorts(arg, None, kind))
            start = None
    return found


def find_port(args: Iterable[ArgPorts], port: int) -> tuple[ArgPorts, int] | None:
    """Return the arg that holds the tensor at `port`, and the tensor's position within it."""
    for each in args:
        if each.ports is not None and port in each.ports:
            return each, port - each.ports.start
    return None


def port_count(args: list[ArgPorts]) -> int | None:
    """Return how many tensors the args have together, if that is known."""
    last = args[-1].ports if args else range(0)
    return None if last is None else last.stop


def _arg_type(arg: pb.OpDef.ArgDef, attrs: Mapping[str, pb.AttrValue]) -> OpenType:
    if arg.type_list_attr and not arg.number_attr:
        attr = attrs.get(arg.type_list_attr)
        if attr is None:
            return OpenType(None, True, None)
        if attr.placeholder:
            return OpenType(None, True, None, AttrPlaceholder(attr.placeholder))
        # A SaveV2 node can list thousands of dtypes, so keep them as plain ints. `element` converts
        # one to a DataType when it is needed.
        dtypes = attr.list.type[:]
        return OpenType(None, True, len(dtypes), dtypes)
    dtype = _open_value(attrs, arg.type_attr, "type") if arg.type_attr else arg.type
    if isinstance(dtype, int):
        offset = REF_OFFSET if arg.is_ref else 0
        dtype = known_type(dtype + offset) if dtype else None
    if not arg.number_attr:
        return OpenType(dtype)
    length = _open_value(attrs, arg.number_attr, "i")
    is_absurd = isinstance(length, int) and not 0 <= length <= limits.MAX_LIST_LENGTH
    return OpenType(dtype, True, None if is_absurd else length)


def _open_value(attrs: Mapping[str, pb.AttrValue], name: str, field: str) -> Open:
    attr = attrs.get(name)
    held = None if attr is None else attr.WhichOneof("value")
    if attr is not None and held == "placeholder":
        return AttrPlaceholder(attr.placeholder)
    return int(getattr(attr, field)) if held == field else None


def _type_text(dtype: Open) -> str:
    if isinstance(dtype, AttrPlaceholder):
        return f"${dtype.name}"
    return "unknown" if dtype is None else type_name(dtype)


def is_list_arg(arg: pb.OpDef.ArgDef) -> bool:
    """Return whether an op's argument is a list of tensors."""
    return bool(arg.number_attr or arg.type_list_attr)
