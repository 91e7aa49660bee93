"""Write a Graph's edits back to its message. Nodes that were not edited stay as they were."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tfmsg._wording import count
from tfmsg.errors import InvalidArgumentError
from tfmsg.graph._calls import check_edited_calls
from tfmsg.graph._effects import connect_effects
from tfmsg.graph._node import Argument, Node, Result
from tfmsg.graph._order import reorder, written_order
from tfmsg.ops import describe_node, find_port
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._value import Value

T = TypeVar("T")


def message_of(graph: Graph) -> Any:
    """Bring the graph's own GraphDef or FunctionDef up to date, and return it without copying."""
    _write_body(graph)
    if graph._function is None:
        for function in list(graph._library._bodies.values()):
            _write_body(function)
    return graph._message


def checked_message(graph: Graph) -> Any:
    """Check edited calls, connect new side effects, and return `message_of(graph)`."""
    if graph._function is None:
        check_edited_calls(graph)
    connect_effects(graph)
    return message_of(graph)


def edit_library(graph: Graph, change: Callable[[pb.GraphDef], T]) -> T:
    """Let `change` add, remove or replace whole functions in the GraphDef that holds the graph."""
    library = graph._library
    message_of(library._root)
    try:
        return change(library._graph_def)
    finally:
        library._index()


def spelling(value: Value) -> str:
    """Return the input string for a value: `node:1` in a graph, `node:output:0` in a function."""
    node, key = value._producer, value._key
    if isinstance(key, str):
        return value.name
    if node._graph._function is None or isinstance(node, Argument):
        return f"{node._name}:{key}" if key else node._name
    if found := find_port(node._output_args() or (), key):
        return f"{node._name}:{found[0].arg.name}:{found[1]}"
    raise InvalidArgumentError(
        f"{describe_node(node._name, node._op)} has {count(len(node.outputs), 'output')} that a "
        f"function could name, so there is no {value.name!r}"
    )


def _write_body(graph: Graph) -> None:
    for node in graph._rewired:
        if not isinstance(node, Result):
            _write_inputs(node)
    if graph._function is not None:
        _write_signature(graph, graph._function)
    graph._rewired.clear()
    if graph._is_reordered:
        _write_order(graph, written_order(graph))


def _write_inputs(node: Node) -> None:
    """Write the node's input strings. An explicit ":0" in the file is kept."""
    inputs = list(map(spelling, node._inputs))
    for index, old in enumerate(node._proto.input[: len(inputs)]):
        # The file wrote `node:0` rather than `node`, so keep that form.
        if old.partition(":")[2] == "0" and ":" not in inputs[index]:
            inputs[index] += ":0"
    node._proto.input[:] = [*inputs, *(f"^{other._name}" for other in node._controls)]


def _write_signature(graph: Graph, function: pb.FunctionDef) -> None:
    """Write a function's argument names, its `ret` and its `control_ret`."""
    for argument in graph._arguments:
        argument._arg.name = argument._name
    for result in graph._results:
        if result in graph._rewired:
            function.ret[result._name] = spelling(result._inputs[0])
    if graph._control_result in graph._rewired:
        effects = graph._control_result._controls
        names = [node._name for node in effects if not isinstance(node, Argument)]
        if set(names) != set(function.control_ret.values()):
            function.control_ret.clear()
            function.control_ret.update({name: name for name in names})
            function.signature.control_output[:] = names


def _write_order(graph: Graph, nodes: list[Node]) -> None:
    """Sort the NodeDefs, which copies none of them, and drop those of the removed nodes."""
    positions = {id(node._proto): position for position, node in enumerate(nodes)}
    graph._protos.sort(key=lambda proto: positions.get(id(proto), len(nodes)))
    del graph._protos[len(nodes) :]
    reorder(graph, nodes)
    graph._is_reordered = False
