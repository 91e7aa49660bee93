"""Find nodes and tensors by the names that users give, and suggest a name if none matches."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from tfmsg._wording import count, listing
from tfmsg.errors import InvalidArgumentError, NotFoundError
from tfmsg.graph._node import Argument, Missing, Node, is_index
from tfmsg.graph._write import spelling
from tfmsg.ops import describe_node, parse_input, port_count

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._value import Value


def find_node(graph: Graph, name: str, label: str = "", *, endings: bool = False) -> Node:
    """Return a node, or a function's argument.

    Args:
        graph: Where to look.
        name: The node's name.
        label: What an error calls the graph.
        endings: Also accept the end of a name, from after a "/", if only one node has it.
    """
    node = graph._named.get(name)
    if node is not None and not isinstance(node, Missing):
        return node
    found = [node for node in graph if node._name.endswith(f"/{name}")] if endings else []
    if len(found) == 1:
        return found[0]
    if found:
        names = listing([repr(node._name) for node in found], 4)
        raise InvalidArgumentError(f"{name!r} could be {names}; give more of the name")
    label = label or ("the graph" if graph.name is None else f"the function {graph.name!r}")
    raise NotFoundError(f"{label} has no node named {name!r}.{advice(graph, name)}")


def find_value(graph: Graph, name: str, label: str = "", *, endings: bool = False) -> Value:
    """Return the tensor `node`, `node:1` or, in a function, `node:output:0`. See `find_node`."""
    node_name, _, suffix = name.partition(":")
    if graph._function is None and parse_input(name).is_control:
        raise InvalidArgumentError(f"{name!r} is a control input, not a tensor")
    node = find_node(graph, node_name, label, endings=endings)
    if isinstance(node, Argument) and not suffix:
        return node._whole
    if not suffix or (is_index(suffix) and not isinstance(node, Argument)):
        return find_output(node, int(suffix or 0))
    for value in node.outputs:
        if name in (value.name, spelling(value)):
            return value
    raise NotFoundError(f"{describe_node(node._name, node._op)} has no output {name!r}")


def find_target(graph: Graph, name: str, label: str = "", *, endings: bool = False) -> Value | Node:
    """Resolve a name as `Session.run` resolves a fetch: to a tensor, or to a node to run.

    The result is a Node for `^node`, and for the bare name of a node without outputs.
    """
    node = find_node(graph, parse_input(name).node, label, endings=endings)
    if name.startswith("^") or (":" not in name and not node.outputs):
        return node
    return find_output(node, parse_input(name).port)


def find_output(node: Node, port: int) -> Value:
    """Return output `port` of the node. Raise if the node is known to have fewer outputs."""
    args = node._output_args()
    size = None if args is None else port_count(args)
    # In a function, inputs read `node:output_arg:0` and give no port number. So if the OpDef does
    # not give the number of outputs, count the outputs that the node is known to have.
    if size is None and node._graph._function is not None:
        if port < len(outputs := node.outputs):
            return outputs[port]
        size = len(outputs)
    if size is not None and port >= size:
        raise InvalidArgumentError(
            f"{describe_node(node._name, node._op)} has {count(size, 'output')}, "
            f"so there is no '{node._name}:{port}'"
        )
    return node._value(port)


def missing_nodes(graph: Graph) -> list[Node]:
    """Return a stand-in for each node that an input names but the graph lacks."""
    return [node for node in graph._named.values() if isinstance(node, Missing)]


def refuse_missing(nodes: Iterable[Node]) -> None:
    """Raise if one of these nodes is a stand-in for a missing node that is still in use."""
    for node in sorted((n for n in nodes if isinstance(n, Missing)), key=lambda n: n._name):
        if users := node.successors:
            raise InvalidArgumentError(
                f"node {users[0]._name!r} has the input {node._name!r}, which the graph lacks"
            )


def advice(graph: Graph, name: str) -> str:
    """Return a hint such as " Did you mean 'x'?" for a name that was not found, or ""."""
    names = [node._name for node in graph]
    # Users often leave out name scopes, as in `Relu` for `model/dense/Relu`. Fuzzy matching would
    # miss that, so first look for names that contain the given one.
    near = [other for other in names if _has_part(other, name)][-3:]
    if not near and graph._function is None:
        for owner, function in graph._library._functions.items():
            if inner := [node.name for node in function.node_def if _has_part(node.name, name)]:
                return (
                    f" The function {owner!r} has {inner[-1]!r}: inline the graph first, or look "
                    "in that function."
                )
    near = near or _alike(name, names)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def _has_part(name: str, part: str) -> bool:
    """Return whether `name` has `part` between slashes, as `a/b/c` has `b/c`, ignoring case."""
    return f"/{part}/".lower() in f"/{name}/".lower()


def _alike(name: str, candidates: Iterable[str]) -> list[str]:
    """Return the candidates that are spelled most like `name`.

    If `name` has n components between slashes, only each candidate's last n are compared.
    """
    import difflib

    depth = name.count("/") + 1
    tails = {"/".join(other.split("/")[-depth:]): other for other in candidates}
    return [tails[tail] for tail in difflib.get_close_matches(name, tails)]


def bodies_with(graph: Graph, ops: Container[str]) -> list[Graph]:
    """Return the graph, and each function that may contain one of these ops.

    The other functions are not loaded as Graphs, which saves time.
    """
    library = graph._library
    functions = [
        library[name]
        for name, function in list(library._functions.items())
        if any(node.op in ops for node in function.node_def)
    ]
    return [graph, *(body for body in functions if body is not graph)]
