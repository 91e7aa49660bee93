"""Cache what each node needs from its OpDef, such as attr defaults and output types."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property

from tfmsg.ops import OpenType, has_effect, is_list_arg, to_node_name
from tfmsg.schema import REF_OFFSET, DataType, pb

_TENSOR_TYPES = {int(dtype): OpenType(dtype) for dtype in DataType if dtype}


class OpLayout:
    """An op's attr defaults and, if none of its outputs is a list, their ports and types.

    Attributes:
        ports: The port of each output as a function names it, such as `y:0`, or `y` for short.
        types: Each output's data type, or the attr that holds it. None if the attrs decide how
            many outputs there are, or the op is unknown.
        only_list: If the only output is a list, such as that of a call: its name and its attr.
        checked: For each use of the op that has passed `graph.add`'s checks, a NodeDef with the
            attrs that its inputs imply. `_build._usage` makes the keys.
    """

    def __init__(self, op: pb.OpDef | None) -> None:
        self.op = op or pb.OpDef()
        self.name = self.op.name
        attrs, args = self.op.attr[:], self.op.output_arg[:]
        self.declared = {attr.name: attr for attr in attrs}
        self.checked: dict[Hashable, pb.NodeDef] = {}
        self._ref_offsets = [REF_OFFSET if arg.is_ref else 0 for arg in args]
        self.defaults = {a.name: a.default_value for a in attrs if a.HasField("default_value")}
        self.ports: dict[str, int] = {}
        self.types: list[int | str] | None = None
        is_one_list = len(args) == 1 and not args[0].number_attr
        self.only_list = (args[0].name, args[0].type_list_attr) if is_one_list else ("", "")
        if op and not any(is_list_arg(arg) for arg in args):
            self.types = [arg.type_attr or arg.type for arg in args]
            for port, arg in reversed(list(enumerate(args))):
                self.ports[arg.name] = self.ports[f"{arg.name}:0"] = port

    def plain_type(self, port: int, attrs: Mapping[str, pb.AttrValue]) -> OpenType | None:
        """Return an output's data type, or None if it is a list, unknown or an attr like `$T`."""
        if self.types is None or port >= len(self.types):
            return None
        dtype = self.types[port]
        if isinstance(dtype, str):
            attr = attrs[dtype] if dtype in attrs else self.defaults.get(dtype)
            dtype = 0 if attr is None else attr.type
        return _TENSOR_TYPES.get(dtype + self._ref_offsets[port]) if dtype else None

    @cached_property
    def node_name(self) -> str:
        """The default name for a new node of this op."""
        return to_node_name(self.name.lstrip("_"))

    @cached_property
    def port_attrs(self) -> frozenset[str]:
        """The attrs that decide the types and the number of inputs and outputs."""
        args = [*self.op.input_arg, *self.op.output_arg]
        return frozenset(n for a in args for n in (a.type_attr, a.number_attr, a.type_list_attr))

    @cached_property
    def is_pure(self) -> bool:
        """Whether the op has no state and no effect, and no attr of it names a function."""
        takes_function = any("func" in attr.type for attr in self.op.attr)
        return not (takes_function or self.op.is_stateful or has_effect(self.op))
