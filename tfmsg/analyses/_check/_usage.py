"""Group a model's similar nodes and duplicate functions, so that each is checked only once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tfmsg import limits
from tfmsg.analyses._check._report import Place
from tfmsg.errors import Error, ResourceExhaustedError
from tfmsg.ops import CALL_OPS, ArgPorts, OpenType, arg_ports, base_type, check_attr_type
from tfmsg.schema import pb
from tfmsg.wire import copy_of

ANY = 0
"""Stands for an unknown dtype. It matches every type, so that one fault causes no others."""

Types: TypeAlias = list[int] | None
"""The types of some tensors; None if not even their number is known."""

_FREE_TEXT = "shared_name", "debug_name"
"""Attrs that differ for each variable and accept any text, so grouping ignores their values."""


class OpUse:
    """The nodes that have one op and the same attrs, apart from free text and tensor elements.

    Attributes:
        example: The first of the nodes.
        attrs: The example's attrs, without the internal ones whose names start with "_".
        definition: The OpDef that gives the types of its tensors. None if the op is unknown.
        nodes: For each node, its function's name (None in the graph) and its own name.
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
        """The node's well-formed type, list(type) and int attrs, with defaults filled in.

        These attrs determine the dtypes and the number of the node's inputs and outputs.
        """
        if self.definition is None:
            return {}
        usable = {}
        for attr in self.definition.attr:
            if attr.type in ("type", "list(type)", "int"):
                value = self.attrs.get(attr.name, attr.default_value)
                if attr.name in self.attrs or attr.HasField("default_value"):
                    with contextlib.suppress(Error):
                        check_attr_type(value, attr.type)
                        usable[attr.name] = value
        return usable

    def list_lengths(self) -> int:
        """Return the sum of the node's attrs that give list lengths, such as AddN's `N`.

        A damaged file can make these numbers huge.
        """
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
    """Concatenate lists of types. The result is None if any of them is unknown."""
    whole: list[int] = []
    for part in parts:
        if part is None:
            return None
        whole += part
    return whole


class TypedBody(NamedTuple):
    """The nodes of the main graph or of one function, with the dtypes of their tensors.

    For the main graph, `name` and `function` are None.
    """

    name: str | None
    function: pb.FunctionDef | None
    nodes: list[tuple[str, OpUse, pb.NodeDef]]
    arguments: list[tuple[str, Types]]
    results: list[tuple[str, Types]]


class OpUsage:
    """A model's graph and functions as TypedBodies, and its nodes grouped into OpUses."""

    def __init__(
        self,
        graph: pb.GraphDef,
        functions: Mapping[str, pb.FunctionDef],
        define: Callable[[str], pb.OpDef | None],
    ) -> None:
        self._define = define
        self._uses: dict[tuple[object, ...], OpUse] = {}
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
                use = self._uses[key] = OpUse(node, self._define(node.op))
            node_name = node.name
            use.nodes.append((name, node_name))
            body.nodes.append((node_name, use, node))
        return body

    def _declared_types(self, arg: pb.OpDef.ArgDef) -> Types:
        key = arg.type, arg.is_ref, arg.type_attr, arg.type_list_attr, arg.number_attr
        if key not in self._arg_types:
            self._arg_types[key] = types_of(arg_ports([arg], {})[0].type)
        return self._arg_types[key]


def _key(node: pb.NodeDef) -> tuple[object, ...]:
    """Return a key that is equal for nodes whose ops and attrs get the same findings."""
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


# Functions with more nodes than this seldom have duplicates, so `find_twins` skips them.
_MOST_NODES = 100


def find_twins(functions: Mapping[str, TypedBody]) -> dict[str, str]:
    """Map each duplicate function to the first one that is identical apart from names.

    Callees are handled before their callers. Duplicates are common, since Keras saves several
    functions for each layer: of ResNet50's 695 functions, about a hundred are distinct.
    """
    calls = {name: _calls(body) for name, body in functions.items()}
    twins: dict[str, str] = {}
    firsts: dict[object, str] = {}
    started, pending = set(), list(functions)
    while pending:
        if (name := pending.pop()) in functions and name not in started:
            started.add(name)
            pending += [name, *(callee for callee in calls[name].values() if callee not in started)]
        elif name in started and name not in twins:
            renamed = {position: twins.get(f, f) for position, f in calls[name].items()}
            twins[name] = firsts.setdefault(_without_names(functions[name], renamed), name)
    return twins


def _calls(body: TypedBody) -> dict[int, str]:
    """Map the index of each (Stateful)PartitionedCall node to the function that it calls."""
    return {
        position: use.attrs["f"].func.name
        for position, (_, use, _) in enumerate(body.nodes)
        if use.op in CALL_OPS and "f" in use.attrs
    }


def _without_names(body: TypedBody, callees: Mapping[int, str]) -> object:
    """Return a key that is equal for functions that differ only in generated names."""
    if body.function is None or len(body.nodes) > _MOST_NODES:
        return body.name
    copy = copy_of(body.function)
    copy.signature.name = ""
    for holder in copy.arg_attr.values():
        holder.attr.pop("_user_specified_name", None)
    for position, callee in callees.items():
        copy.node_def[position].attr["f"].func.name = callee
    return copy.SerializeToString(deterministic=True)
