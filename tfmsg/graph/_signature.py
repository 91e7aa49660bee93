"""Add and remove a function's arguments, results and control outputs.

Nodes that call the function directly are updated at once. An If or a While has other functions that
must change too, so the user updates it, and it is checked when the graph is written.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from tfmsg._wording import brief, suggestion
from tfmsg.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)
from tfmsg.graph import _edits, unchecked
from tfmsg.graph._calls import callers, is_plain_call
from tfmsg.graph._edge_list import EdgeList
from tfmsg.graph._node import Argument, Node, Result
from tfmsg.graph._recorded import INPUT_SHAPES, OUTPUT_SHAPES
from tfmsg.ops import is_arg_name
from tfmsg.schema import pb
from tfmsg.tensors import DataTypeLike, ShapeLike, as_data_type, write_shape

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._value import Value


class Results(EdgeList["Graph", "Value"]):
    """A function's results, as a list whose elements can be assigned."""

    __slots__ = ()

    def _items(self) -> list[Value]:
        return [result._inputs[0] for result in self._owner._results]

    def _put(self, items: list[Value]) -> NoReturn:
        raise InvalidArgumentError("assign one result at a time, or use add_result, remove_result")

    def _put_one(self, index: int, item: Value) -> None:
        _edits.set_input(self._owner._results[index], 0, self._owner._own_value(item))


class ControlOutputs(EdgeList["Graph", Node]):
    """The nodes that run whenever a function is called."""

    __slots__ = ()

    def _items(self) -> list[Node]:
        return list(self._owner._control_result._controls)

    def _put(self, items: list[Node]) -> None:
        set_control_outputs(self._owner, items)


def set_control_outputs(graph: Graph, nodes: Iterable[Node]) -> None:
    """Make these the nodes that run whenever the function is called."""
    _function(graph)
    controls = [graph._own_node(node) for node in graph._own_sources(nodes)]
    unchecked.set_inputs(graph._control_result, (), controls)


def add_argument(graph: Graph, name: str, dtype: DataTypeLike, shape: ShapeLike) -> Value:
    """Append an argument to the function."""
    function, recorded = _function(graph), pb.TensorShapeProto()
    _edits.check_name(graph, name, is_arg=True)
    arg = pb.OpDef.ArgDef(name=name, type=as_data_type(dtype))
    write_shape(shape, recorded)
    _plain_calls(graph)

    if INPUT_SHAPES in function.attr:
        function.attr[INPUT_SHAPES].list.shape.append(recorded)
    if not recorded.unknown_rank:
        function.arg_attr[len(graph._arguments)].attr[OUTPUT_SHAPES].list.shape.append(recorded)
    function.signature.input_arg.append(arg)
    graph._named[name] = argument = Argument(graph, function.signature.input_arg[-1])
    graph._arguments.append(argument)
    unchecked.note_change(argument)
    return argument._whole


def remove_argument(graph: Graph, argument: Node) -> None:
    """Remove an unused argument from the function, and the input from its direct calls."""
    function = _function(graph)
    if not isinstance(argument, Argument):
        raise InvalidArgumentError(f"{argument._name!r} is a node, not an argument")
    _edits.refuse_if_used(argument)
    position = graph._arguments.index(argument)

    for call in _plain_calls(graph):
        # After `add_argument`, a call may not have been given the new input yet.
        if len(call._inputs) == len(graph._arguments):
            unchecked.set_inputs(call, call._inputs[:position] + call._inputs[position + 1 :])
            _drop(call._proto.attr, "Tin", "type", position)
            _renumber_read_only(call._proto.attr, position)
    _drop(function.attr, INPUT_SHAPES, "shape", position)
    for later in sorted(key for key in function.arg_attr if key >= position):
        if later > position:
            function.arg_attr[later - 1].CopyFrom(function.arg_attr[later])
        del function.arg_attr[later]
    ids = dict(function.resource_arg_unique_id)
    function.resource_arg_unique_id.clear()
    function.resource_arg_unique_id.update(
        {key - (key > position): value for key, value in ids.items() if key != position}
    )
    del function.signature.input_arg[position], graph._arguments[position]
    del graph._named[argument._name]
    unchecked.note_change(argument)


def add_result(graph: Graph, name: str, value: Value) -> None:
    """Append a result to the function, and an output to each node that calls it directly."""
    signature = _function(graph).signature
    if not is_arg_name(name):
        raise InvalidArgumentError(f"an arg's name must be like 'x_1', unlike {name!r}")
    if any(name == end._name for end in (*graph._arguments, *graph._results)):
        raise AlreadyExistsError(f"an argument or a result is already named {name!r}")
    if (dtype := value.dtype) is None or value._type.is_list:
        raise InvalidArgumentError(f"{value.name!r} is not one tensor of a known type")

    for call in _plain_calls(graph):
        attrs = call._proto.attr
        if "Tout" in attrs:
            attrs["Tout"].list.type.append(dtype)
        if OUTPUT_SHAPES in attrs:
            attrs[OUTPUT_SHAPES].list.shape.add(unknown_rank=True)
        call._proto.ClearField("experimental_type")
    result = Result(graph, name, signature.output_arg.add(name=name, type=dtype))
    graph._results.append(result)
    unchecked.set_inputs(result, [value])


def remove_result(graph: Graph, which: int | str) -> None:
    """Remove a result from the function, and the unused output from its direct calls."""
    function, names = _function(graph), [result._name for result in graph._results]
    if isinstance(which, int) and -len(names) <= which < len(names):
        which = names[which]
    if not isinstance(which, str) or which not in names:
        advice = suggestion(str(which), names)
        raise NotFoundError(f"the function {graph.name!r} has no result {brief(which)}.{advice}")
    position, calls = names.index(which), _plain_calls(graph)
    for call in calls:
        if position in call._values and call._values[position]._uses:
            raise FailedPreconditionError(
                f"cannot remove the result {which!r}: '{call._name}:{position}' is in use"
            )

    for call in calls:
        outputs = call.outputs
        unchecked.renumber(call, dict(enumerate(outputs[:position] + outputs[position + 1 :])))
        _drop(call._proto.attr, "Tout", "type", position)
        _drop(call._proto.attr, OUTPUT_SHAPES, "shape", position)
        call._proto.ClearField("experimental_type")
    unchecked.set_inputs(graph._results.pop(position), ())
    function.ret.pop(which, None)
    del function.signature.output_arg[position]


def _function(graph: Graph) -> pb.FunctionDef:
    """Return the graph's FunctionDef, or raise if it is a GraphDef."""
    if graph._function is None:
        raise FailedPreconditionError("only a function has arguments, results and control outputs")
    return graph._function


def _plain_calls(function: Graph) -> list[Node]:
    """Return the nodes that call a function directly, and not as a branch or a loop.

    The function is about to change, so every node that names it is marked to be checked again.
    """
    calls = callers(function)
    function._library._unchecked_calls.update(dict.fromkeys(calls))
    return [call for call in calls if is_plain_call(call, function)]


def _drop(attrs: Any, name: str, field: str, position: int) -> None:
    """Delete one element of a list attr, if the attr has it."""
    if name in attrs and position < len(items := getattr(attrs[name].list, field)):
        del items[position]


def _renumber_read_only(attrs: Any, removed: int) -> None:
    """Update a call's positions of read-only resources after one of its inputs was removed."""
    if "_read_only_resource_inputs" in attrs:
        positions = attrs["_read_only_resource_inputs"].list.i
        positions[:] = [each - (each > removed) for each in positions if each != removed]
