"""Making a node from an op and its inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from tfmsg.graph._recorded import forget_unproved_arguments
from tfmsg.graph._types import check_node
from tfmsg.graph._value import Value
from tfmsg.ops import (
    BRANCH_OPS,
    CALL_OPS,
    MERGE_OPS,
    AttrPlaceholder,
    as_text,
    describe_node,
    is_list_arg,
    to_node_name,
)
from tfmsg.schema import DataType, pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph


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
    op = graph._library._require(as_text("an op's name", op_name))
    draft = _Draft(graph, name, op.name)
    with draft.explained():
        written = _written_attrs(op, attrs)
        values = draft.connect(op, inputs, written)
        is_call = op.name in CALL_OPS or op.name in BRANCH_OPS
        if is_call and (types := _calls.result_types(written, graph)) is not None:
            written.setdefault("Tout", pb.AttrValue(list=pb.AttrValue.ListValue(type=types)))
        proto = pb.NodeDef(op=op.name, device=as_text("a device", device), attr=written)
        waits_for = graph._own_sources(controls)
    node = draft.node(proto, values, draft.name)
    check_node(node, op, written, values)
    _calls.check_call(node)
    draft.attach(waits_for)
    note_state(node)
    forget_unproved_arguments(node)
    return node


def add_constant(graph: Graph, value: object, dtype: Any, name: str | None = None) -> Node:
    """Add a Const. If `dtype` is a placeholder, a Cast follows it, and is returned."""
    draft = _Draft(graph, name, "Cast" if isinstance(dtype, AttrPlaceholder) else "Const")
    with draft.explained():
        node = draft.constant(value, dtype)._producer
    node._name = draft.name
    draft.attach()
    return node


def attr_dict(attrs: Mapping[str, object] | None) -> dict[str, object]:
    """Return the attrs that a caller gave in one argument."""
    if attrs is not None and not isinstance(attrs, Mapping):
        raise WrongTypeError(f"attrs must be a dict, not {type(attrs).__name__}")
    return {as_text("an attr's name", name): value for name, value in (attrs or {}).items()}


class _Draft:
    """A new node and its constants, which join the graph only when all checks have passed."""

    def __init__(self, graph: Graph, name: str | None, op: str) -> None:
        self._graph, self._op = graph, op
        self._is_named = name is not None
        self.name = to_node_name(op.lstrip("_")) if name is None else as_text("a node's name", name)
        self._nodes: list[Node] = []

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Check the name, and let any error say which node it is about."""
        try:
            if self._is_named and not isinstance(self._graph._named.get(self.name), Missing):
                _edits.check_name(self._graph, self.name)
            yield
        except Error as error:
            raise within(describe_node(self.name, self._op), error) from None

    def node(self, proto: pb.NodeDef, inputs: list[Value], name: str) -> Node:
        proto.name = name
        node = Node(self._graph, proto)
        node._inputs = inputs
        node._has_shapes = node._decides_shapes = False
        self._nodes.append(node)
        return node

    def attach(self, controls: Sequence[Node] = ()) -> None:
        graph, last = self._graph, self._nodes[-1]
        missing = graph._named.get(self.name) if self._is_named else None
        if scopes := _flow.scopes_of(graph):
            inputs = [value for value in last._inputs if value._producer not in self._nodes]
            scope = scopes.joined(inputs, controls).without_branches()
            with self.explained():
                _flow.check_fit(scopes, scope, inputs, controls)
                if last._op not in MERGE_OPS:
                    _flow.check_can_meet(scopes, inputs, controls)
        whole = graph._library._graph_def
        if not (whole.node or whole.versions.producer or graph._function):
            whole.versions.producer = PRODUCER  # In version 0, no input can be a scalar.
        for node in self._nodes:
            is_clash = node is not last and node._name == self.name and self._is_named
            inputs, node._inputs = node._inputs, []
            graph._attach(node, f"{node._name}/value" if is_clash else None)
            unchecked.set_inputs(
                node, *_flow.fit_edges(node, inputs, controls if node is last else ())
            )
            if "_output_shapes" in node._proto.attr:
                node._remember_shapes()
        if missing is not None:
            try:
                _edits.replace(missing, last)
            except Error:
                unchecked.remove(graph, self._nodes[::-1])
                raise

    def constant(self, value: Any, dtype: Any) -> Value:
        tensor = pb.TensorProto()
        if not isinstance(dtype, AttrPlaceholder):
            tensors.write_tensor(value, tensor, dtype)
        else:
            # Python's numbers are kept whole, since the placeholder may turn out to be float64.
            with contextlib.suppress(InvalidArgumentError):  # They may be too large for 32 bits.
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
        """Return the node's inputs, and add the attrs that they imply."""
        inference = AttrInference(op, attrs)
        groups = list(zip(op.input_arg, _groups(op, inputs, attrs), strict=True))
        found = []
        try:
            # Values go first, since they decide the types of the constants.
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
            value = self.constant(part, None)  # It does not fit the default type.
        inference.learn_type(arg, value)
        return value


_LISTS = (list, tuple, EdgeList)


def _groups(
    op: pb.OpDef, inputs: Sequence[Any], attrs: dict[str, pb.AttrValue]
) -> Iterable[Sequence[object]]:
    """Return what was given for each arg, whether its lists came whole or spread out."""
    if len(inputs) != len(op.input_arg):
        return group_inputs(op, inputs, attrs)
    pairs = zip(op.input_arg, inputs, strict=True)
    return [
        given if is_list_arg(arg) and isinstance(given, _LISTS) else [given] for arg, given in pairs
    ]


def _written_attrs(op: pb.OpDef, attrs: Mapping[str, object]) -> dict[str, pb.AttrValue]:
    written = {name: pb.AttrValue() for name in attrs}
    for name, value in attrs.items():
        write_given_attr(op, name, value, written[name])
    if op.name == "Const" and "value" in written:
        written.setdefault("dtype", pb.AttrValue(type=written["value"].tensor.dtype))
    return written
