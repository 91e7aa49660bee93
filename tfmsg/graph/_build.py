"""Add a node to a graph: infer its attrs from its inputs, and turn arrays into constants."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmsg import tensors
from tfmsg._wording import within
from tfmsg.errors import Error, InvalidArgumentError, WrongTypeError
from tfmsg.graph import _calls, _edits, _flow, unchecked
from tfmsg.graph._attrs import write_given_attr
from tfmsg.graph._edge_list import EdgeList
from tfmsg.graph._effects import note_state
from tfmsg.graph._infer import AttrInference, group_inputs
from tfmsg.graph._library import PRODUCER
from tfmsg.graph._node import Missing, Node
from tfmsg.graph._recorded import OUTPUT_SHAPES, forget_unproved_arguments
from tfmsg.graph._types import check_node
from tfmsg.graph._value import Value
from tfmsg.ops import (
    BRANCH_OPS,
    CALL_OPS,
    MERGE_OPS,
    AttrPlaceholder,
    as_text,
    check_declared_attr,
    describe_node,
    is_list_arg,
)
from tfmsg.schema import DataType, pb
from tfmsg.wire import copy_of

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._op_layout import OpLayout

_LISTS = (list, tuple, EdgeList)
_TENSORS = (Value, Node)


def add_node(
    graph: Graph,
    op_name: str,
    inputs: Sequence[object],
    attrs: Mapping[str, object],
    name: str | None = None,
    device: str = "",
    controls: object = (),
) -> Node:
    """Add a node with the attrs that its inputs imply, and the constants that it needs."""
    library = graph._library
    op_name = as_text("an op's name", op_name)
    op = library._require(op_name)
    layout = library._layout(op_name)
    pending = _PendingNode(graph, name, op_name, layout.node_name)
    try:
        pending.check_name()
        written = _written_attrs(layout, attrs) if attrs else {}
        # Attr inference and `check_node` are skipped if an earlier node with the same op, input
        # types and attrs has passed them. `usage` is the key of that cache.
        usage, values = _usage(graph, layout, inputs, written)
        checked = layout.checked.get(usage)
        if checked is None:
            values = pending.connect(op, inputs, written)
            is_call = op_name in CALL_OPS or op_name in BRANCH_OPS
            if is_call and (types := _calls.result_types(written, graph)) is not None:
                written.setdefault("Tout", pb.AttrValue(list=pb.AttrValue.ListValue(type=types)))
            proto = pb.NodeDef(op=op_name, attr=written)
        elif written or device != "":
            proto = _with_attrs(checked, layout, written)
        else:
            # Sharing the cached NodeDef is safe: the graph copies it when it adds the node.
            proto = checked
        if device != "":
            proto.device = as_text("a device", device)
        waits_for = (
            [] if isinstance(controls, tuple) and not controls else graph._own_sources(controls)
        )
    except Error as error:
        raise pending.explain(error) from None
    node = pending.node(proto, values, pending.name)
    if checked is None:
        check_node(node, op, written, values)
        _calls.check_call(node)
        if usage is not None:
            implied = {key: attr for key, attr in written.items() if key not in attrs}
            layout.checked[usage] = pb.NodeDef(op=op_name, attr=implied)
    pending.attach(waits_for, has_shapes=OUTPUT_SHAPES in written)
    if not layout.is_pure or op_name in library._functions:
        note_state(node)
        forget_unproved_arguments(node)
    return node


def _usage(
    graph: Graph, layout: OpLayout, inputs: Sequence[object], attrs: Mapping[str, pb.AttrValue]
) -> tuple[Hashable, list[Value]]:
    """Return a key under which the checks of a new node can be cached, and the node's inputs.

    The key holds the input types, the names of the given attrs, and the values of the attrs that
    set the types or the number of inputs and outputs. It is None, so nothing is cached, for a
    Const, an op with state or a function attr, and an input that is plain data, a list or of a type
    such as `$T`.
    """
    if not layout.is_pure or layout.name == "Const":
        return None, []
    usage: list[Hashable] = []
    values: list[Value] = []
    for given in inputs:
        if not isinstance(given, _TENSORS):
            return None, []
        try:
            value = graph._own_value(given)
        # `_PendingNode.connect` raises the same error later, and names the faulty input.
        except Error:
            return None, []
        kind = value._type
        if kind.is_list or not isinstance(kind.dtype, int):
            return None, []
        values.append(value)
        usage.append(kind.dtype)
    for name, attr in attrs.items():
        usage.append((name, attr.SerializeToString()) if name in layout.port_attrs else name)
    return tuple(usage), values


def _with_attrs(
    checked: pb.NodeDef, layout: OpLayout, attrs: Mapping[str, pb.AttrValue]
) -> pb.NodeDef:
    """Return a copy of an already validated NodeDef, with `attrs` validated and added."""
    proto = copy_of(checked)
    for name, attr in attrs.items():
        if name in layout.declared:
            check_declared_attr(attr, layout.declared[name])
        proto.attr[name].CopyFrom(attr)
    return proto


def add_constant(graph: Graph, value: object, dtype: Any, name: str | None = None) -> Node:
    """Add and return a Const. If `dtype` is an attr such as `$T`, return a Cast of the Const."""
    op = "Cast" if isinstance(dtype, AttrPlaceholder) else "Const"
    pending = _PendingNode(graph, name, op, op)
    try:
        pending.check_name()
        node = pending.constant(value, dtype)._producer
    except Error as error:
        raise pending.explain(error) from None
    node._name = pending.name
    pending.attach()
    return node


def attr_dict(attrs: Mapping[str, object] | None) -> dict[str, object]:
    """Check the `attrs=` argument of `Graph.add`, and return a copy of it."""
    if attrs is None:
        return {}
    if not isinstance(attrs, Mapping):
        raise WrongTypeError(f"attrs must be a dict, not {type(attrs).__name__}")
    return {as_text("an attr's name", name): value for name, value in attrs.items()}


class _PendingNode:
    """A new node and its constants, which join the graph only when all checks have passed."""

    def __init__(self, graph: Graph, name: str | None, op: str, default_name: str) -> None:
        self._graph, self._op = graph, op
        self._is_named = name is not None
        self.name = default_name if name is None else as_text("a node's name", name)
        self._nodes: list[Node] = []

    def check_name(self) -> None:
        """Raise if the caller gave a name that is invalid or belongs to another node."""
        if self._is_named and not isinstance(self._graph._named.get(self.name), Missing):
            _edits.check_name(self._graph, self.name)

    def explain(self, error: Error) -> Error:
        """Return the error with the name of the node that it is about."""
        return within(describe_node(self.name, self._op), error)

    def node(self, proto: pb.NodeDef, inputs: list[Value], name: str) -> Node:
        """Create a Node outside the graph, and queue it for the `attach` method to add."""
        node = Node(self._graph, proto)
        node._name, node._inputs = name, inputs
        node._has_shapes = node._decides_shapes = False
        self._nodes.append(node)
        return node

    def attach(self, controls: Sequence[Node] = (), *, has_shapes: bool = False) -> None:
        """Add the pending nodes to the graph.

        `has_shapes` says that the last of them has an `_output_shapes` attr.
        """
        graph, last = self._graph, self._nodes[-1]
        missing = graph._named.get(self.name) if self._is_named else None
        if scopes := _flow.scopes_of(graph):
            inputs = [value for value in last._inputs if value._producer not in self._nodes]
            scope = scopes.joined(inputs, controls).without_branches()
            try:
                _flow.check_fit(scopes, scope, inputs, controls)
                if last._op not in MERGE_OPS:
                    _flow.check_can_meet(scopes, inputs, controls)
            except Error as error:
                raise self.explain(error) from None
        if graph._function is None and not graph._protos:
            versions = graph._library._graph_def.versions
            # Give a new graph a producer version. At version 0, TensorFlow would read a scalar
            # Placeholder's shape as unknown.
            versions.producer = versions.producer or PRODUCER
        for node in self._nodes:
            is_clash = node is not last and node._name == self.name and self._is_named
            inputs, node._inputs = node._inputs, []
            graph._attach(node, f"{node._name}/value" if is_clash else None)
            waits_for = controls if node is last else ()
            if scopes:
                inputs, waits_for = _flow.fit_edges(node, inputs, waits_for)
            unchecked.set_inputs(node, inputs, waits_for or None)
        if has_shapes:
            last._remember_shapes()
        if missing is not None:
            try:
                _edits.replace(missing, last)
            except Error:
                unchecked.remove(graph, self._nodes[::-1])
                raise

    def constant(self, value: Any, dtype: Any) -> Value:
        """Make a Const and return its output, or a Cast of it if `dtype` is an attr like `$T`."""
        tensor = pb.TensorProto()
        if not isinstance(dtype, AttrPlaceholder):
            tensors.write_tensor(value, tensor, dtype)
        else:
            # Python numbers must not lose precision, since a type such as `$T` may turn out to be
            # float64. A number that is too large for 32 bits fails here, and is written as float64
            # below.
            with contextlib.suppress(InvalidArgumentError):
                tensors.write_tensor(value, tensor)
            if tensor.dtype in (DataType.DT_INVALID, DataType.DT_FLOAT):
                tensor.Clear()
                tensors.write_tensor(value, tensor, DataType.DT_DOUBLE)
        held = pb.AttrValue(type=tensor.dtype)
        proto = pb.NodeDef(op="Const", attr={"dtype": held, "value": pb.AttrValue(tensor=tensor)})
        result = self.node(proto, [], "Const")._value(0)
        if isinstance(dtype, AttrPlaceholder):
            attrs = {"SrcT": held, "DstT": pb.AttrValue(placeholder=dtype.name)}
            result = self.node(pb.NodeDef(op="Cast", attr=attrs), [result], "Cast")._value(0)
        return result

    def connect(
        self, op: pb.OpDef, inputs: Sequence[object], attrs: dict[str, pb.AttrValue]
    ) -> list[Value]:
        """Convert the inputs to Values, and add the attrs they imply (`T`, `N`) to `attrs`."""
        inference = AttrInference(op, attrs)
        groups = list(zip(op.input_arg, _groups(op, inputs, attrs), strict=True))
        found = []
        try:
            # Inputs that are already tensors are looked at first, since their types decide the
            # types of the constants that are made from the other inputs.
            for arg, parts in groups:
                for part in parts:
                    if isinstance(part, Value | Node):
                        inference.learn_type(arg, self._graph._own_value(part))
            for arg, parts in groups:
                values = [self._value(part, arg, inference) for part in parts]
                inference.learn_list(arg, values)
                found += values
        except Error as error:
            raise within(f"input {arg.name!r}", error) from None
        return found

    def _value(self, part: object, arg: pb.OpDef.ArgDef, inference: AttrInference) -> Value:
        """Return one given input as a Value, making a constant of an array or a number."""
        if isinstance(part, Value | Node):
            return self._graph._own_value(part)
        if isinstance(part, _LISTS) and any(isinstance(each, Value | Node) for each in part):
            raise InvalidArgumentError("expected one tensor, got a list of them; Pack joins them")
        dtype = inference.expected_type(arg)
        try:
            value = self.constant(part, dtype or inference.default_type(arg))
        except Error:
            if dtype is not None:
                raise
            # The data does not fit the default of the op's type attr, so infer its type.
            value = self.constant(part, None)
        inference.learn_type(arg, value)
        return value


def _groups(
    op: pb.OpDef, inputs: Sequence[Any], attrs: dict[str, pb.AttrValue]
) -> Iterable[Sequence[object]]:
    """Group the given inputs by the op's input args.

    The tensors of a list arg may be given as one list, or as separate inputs.
    """
    if len(inputs) != len(op.input_arg):
        return group_inputs(op, inputs, attrs)
    pairs = zip(op.input_arg, inputs, strict=True)
    return [
        given if is_list_arg(arg) and isinstance(given, _LISTS) else [given] for arg, given in pairs
    ]


def _written_attrs(layout: OpLayout, attrs: Mapping[str, object]) -> dict[str, pb.AttrValue]:
    """Convert Python values to AttrValues. A Const's `dtype` follows from its value."""
    written = {}
    for name, value in attrs.items():
        written[name] = pb.AttrValue()
        write_given_attr(layout, name, value, written[name])
    if "value" in written and layout.name == "Const":
        written.setdefault("dtype", pb.AttrValue(type=written["value"].tensor.dtype))
    return written
