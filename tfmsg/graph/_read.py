"""Build a Graph's nodes and edges from the input strings of a GraphDef or a FunctionDef.

A graph writes `node:1`, and a function `node:output:0` or `argument`. Whatever cannot be resolved
is kept as it is spelled, so that reading fails only if two nodes share a name.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph._node import Argument, Missing, Node, Result, is_index
from tfmsg.ops import producer

if TYPE_CHECKING:
    from collections.abc import Iterable

    from tfmsg.graph._graph import Graph
    from tfmsg.graph._value import Value


def read_body(graph: Graph) -> None:
    """Make the nodes and edges of an empty Graph from its message."""
    function = graph._function
    nodes = [Node(graph, proto, position) for position, proto in enumerate(graph._protos[:])]
    if function is not None:
        graph._arguments += [Argument(graph, arg) for arg in function.signature.input_arg]
    graph._nodes.update(dict.fromkeys(nodes))
    for node in (*graph._arguments, *nodes):
        if graph._named.setdefault(node._name, node) is not node:
            place = "" if function is None else f" in the function {graph.name!r}"
            uses = sum(other._name == node._name for other in (*graph._arguments, *nodes))
            raise InvalidArgumentError(
                f"two nodes are named {node._name!r}{place}; in all, {uses} nodes have this name"
            )
    for node in nodes:
        _read_inputs(node, node._proto.input[:])
    if function is not None:
        for arg in function.signature.output_arg:
            result = Result(graph, arg.name, arg)
            graph._results.append(result)
            _read_inputs(result, [function.ret.get(arg.name, "")])
        controls = [f"^{name}" for _, name in sorted(function.control_ret.items())]
        _read_inputs(graph._control_result, controls)


def named_values(source: Node, suffix: str, *, whole: bool = False) -> list[Value]:
    """Return the outputs of `source` that an input string names after its first colon.

    That `suffix` is `1` in `node:1`, and `output:0` in `node:output:0`. If it names a list of
    tensors, the result has a Value for each, or with `whole` one Value for the entire list.
    """
    if whole:
        return [source._value(suffix)]
    if isinstance(source, Argument):
        is_tensor = not source._is_list and suffix in ("", "0")
        return [source._value(0 if is_tensor else suffix)]
    if source._graph._function is None:
        return [source._value(int(suffix) if is_index(suffix) else suffix or 0)]
    return _named_in_function(source, suffix)


def _named_in_function(source: Node, suffix: str) -> list[Value]:
    """Resolve the suffix `arg` or `arg:element` of an input in a function."""
    layout, (name, _, element) = source._layout, suffix.partition(":")
    if (port := layout.ports.get(suffix)) is not None:
        return [source._value(port)]
    if name == layout.only_list[0] and is_index(element):
        types = source._proto.attr.get(layout.only_list[1])
        if types is not None and int(element) < len(types.list.type):
            return [source._value(int(element))]
    for arg, ports, _ in source._output_args() or ():
        if arg.name == name and ports is not None:
            if not element:
                return [source._value(port) for port in ports]
            if is_index(element) and int(element) < len(ports):
                return [source._value(ports[int(element)])]
    return [source._value(suffix)]


def _read_inputs(node: Node, references: Iterable[str]) -> None:
    """Connect the node to the values and control inputs that these input strings name."""
    graph, inputs = node._graph, node._inputs
    for reference in references:
        if reference.startswith("^"):
            source = source_named(graph, producer(reference))
            node._controls[source] = source._waiters[node] = None
            continue
        name, _, suffix = reference.partition(":")
        # Fast path for the usual input string: a bare node name in a GraphDef, meaning output 0.
        if not suffix and graph._function is None and name in graph._named:
            value = graph._named[name]._value(0)
            value._uses[node, len(inputs)] = None
            inputs.append(value)
            continue
        source = source_named(graph, name)
        values = named_values(source, suffix)
        # An entry of `FunctionDef.ret` is one string, so a list of tensors stays one value.
        if len(values) != 1 and isinstance(node, Result):
            values = named_values(source, suffix, whole=True)
        for value in values:
            value._uses[node, len(inputs)] = None
            inputs.append(value)


def source_named(graph: Graph, name: str) -> Node:
    """Return the node or argument of this name, or else a node that stands for a missing one."""
    return graph._named.get(name) or graph._named.setdefault(name, Missing(graph, name))
