"""A model's nodes, grouped by op and attrs, so that each group is checked only once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tfmsg import limits
from tfmsg.analyses._check._report import Place
from tfmsg.errors import Error, ResourceExhaustedError
from tfmsg.ops import ArgPorts, OpenType, arg_ports, base_type, check_attr_type
from tfmsg.schema import pb

ANY = 0
"""The type of a tensor that cannot be worked out. It fits all, so one fault is reported once."""

Types: TypeAlias = list[int] | None
"""The types of some tensors; None if not even their number is known."""

_FREE_TEXT = "shared_name", "debug_name"
"""Each variable has its own text in these attrs, and any text will do."""


class Use:
    """The nodes that have one op and the same attrs, apart from free text and tensor elements.

    Attributes:
        example: The first of the nodes.
        attrs: Its attrs, without the runtime's own, whose names start with "_".
        definition: What gives its tensors their types. None if the op is unknown.
        nodes: The function, or None, and the name of each node.
        tensors: The types behind each name that functions use for its outputs, such as "y:0".
    """

    def __init__(self, example: pb.NodeDef, definition: pb.OpDef | None) -> None:
        self.example, self.op, self.definition = example, example.op, definition
        self.attrs = {name: example.attr[name] for name in example.attr if name[:1] != "_"}
        self.nodes: list[tuple[str | None, str]] = []
        self.tensors: dict[str, Types] = {}

    @property
    def places(self) -> list[Place]:
        return [Place(*node) for node in self.nodes]

    @cached_property
    def _typing_attrs(self) -> dict[str, pb.AttrValue]:
        """The valid attrs that can give a type or a length. The others are reported elsewhere."""
        usable = {}
        for attr in self.definition.attr if self.definition else ():
            if attr.type in ("type", "list(type)", "int"):
                value = self.attrs.get(attr.name, attr.default_value)
                if attr.name in self.attrs or attr.HasField("default_value"):
                    with contextlib.suppress(Error):
                        check_attr_type(value, attr.type)
                        usable[attr.name] = value
        return usable

    def list_lengths(self) -> int:
        """Return how many tensors its attrs such as N ask for. A few bytes can ask for billions."""
        op, attrs = self.definition or pb.OpDef(), self.attrs
        names = [arg.number_attr for arg in op.input_arg[:] + op.output_arg[:]]
        return sum(max(attrs[name].i, 0) for name in names if name in attrs)

    @cached_property
    def inputs(self) -> Types:
        if self.definition is None:
            return None
        found = arg_ports(self.definition.input_arg, self._typing_attrs)
        return joined(types_of(each.type) for each in found)

    @cached_property
    def outputs(self) -> Types:
        args = self.output_args
        return None if args is None else joined(types_of(each.type) for each in args.values())

    @cached_property
    def output_args(self) -> dict[str, ArgPorts] | None:
        if self.definition is None:
            return None
        found = arg_ports(self.definition.output_arg, self._typing_attrs)
        return {each.arg.name: each for each in found}


def fits(found: int, wanted: int) -> bool:
    """Return whether a tensor can be used as a type. A reference can be read as a value."""
    return wanted in (found, base_type(found), ANY) or found == ANY


def types_of(kind: OpenType) -> Types:
    if isinstance(kind.dtypes, list):
        return kind.dtypes
    dtype = kind.dtype if isinstance(kind.dtype, int) else ANY
    return [dtype] * kind.length if isinstance(kind.length, int) else None


def joined(parts: Iterable[Types]) -> Types:
    whole: list[int] = []
    for part in parts:
        if part is None:
            return None
        whole += part
    return whole


class TypedBody(NamedTuple):
    """The graph, which has no name, or one function, with the types of its tensors."""

    name: str | None
    function: pb.FunctionDef | None
    nodes: list[tuple[str, Use, pb.NodeDef]]
    arguments: list[tuple[str, Types]]
    results: list[tuple[str, Types]]


class OpUsage:
    """All the bodies of a model, and the uses that their nodes fall into."""

    def __init__(
        self,
        graph: pb.GraphDef,
        functions: Mapping[str, pb.FunctionDef],
        define: Callable[[str], pb.OpDef | None],
    ) -> None:
        self._define = define
        self._uses: dict[tuple[object, ...], Use] = {}
        self._arg_types: dict[tuple[object, ...], Types] = {}
        self.graph = self._body(None, None, graph.node[:])
        self.functions = {name: self._body(name, f, f.node_def[:]) for name, f in functions.items()}
        self.bodies = [self.graph, *self.functions.values()]
        self.uses = list(self._uses.values())
        if (total := sum(use.list_lengths() for use in self.uses)) > limits.MAX_EXPANSION:
            raise ResourceExhaustedError(
                f"the nodes declare lists of {total:,} tensors in all; if that is meant, raise "
                f"tfmsg.limits.MAX_EXPANSION from {limits.MAX_EXPANSION:,}"
            )

    def _body(
        self, name: str | None, function: pb.FunctionDef | None, nodes: list[pb.NodeDef]
    ) -> TypedBody:
        signature = function.signature if function else pb.OpDef()
        arguments = [(arg.name, self._declared_types(arg)) for arg in signature.input_arg[:]]
        results = [(arg.name, self._declared_types(arg)) for arg in signature.output_arg[:]]
        body = TypedBody(name, function, [], arguments, results)
        for node in nodes:
            key = _key(node)
            if (use := self._uses.get(key)) is None:
                use = self._uses[key] = Use(node, self._define(node.op))
            use.nodes.append((name, node_name := node.name))
            body.nodes.append((node_name, use, node))
        return body

    def _declared_types(self, arg: pb.OpDef.ArgDef) -> Types:
        key = arg.type, arg.is_ref, arg.type_attr, arg.type_list_attr, arg.number_attr
        if key not in self._arg_types:
            self._arg_types[key] = types_of(arg_ports([arg], {})[0].type)
        return self._arg_types[key]


def _key(node: pb.NodeDef) -> tuple[object, ...]:
    """Return what the checks can tell of a node's op and attrs."""
    attrs = node.attr
    key: list[object] = [node.op]
    for name in attrs:
        if name[:1] == "_":
            continue
        value = attrs[name]
        if value.HasField("tensor"):
            tensor = value.tensor
            shape = tensor.tensor_shape.SerializeToString()
            key += name, tensor.dtype, shape, len(tensor.tensor_content)
        else:
            key += name, (name in _FREE_TEXT and bool(value.s)) or value.SerializeToString()
    return tuple(key)
