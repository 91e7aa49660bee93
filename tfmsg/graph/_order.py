"""Search a graph upstream, sort its nodes topologically, and refuse edges that close a cycle."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Container, Iterable
from typing import TYPE_CHECKING

from tfmsg.errors import InvalidArgumentError
from tfmsg.ops import BACK_EDGE_OPS

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def upstream(roots: Iterable[Node], stops: Collection[Value] = ()) -> set[Node]:
    """Return `roots` and every node needed to run them when the tensors `stops` are fed.

    It follows data and control edges, so it goes round a TensorFlow 1 loop. As in TensorFlow, a
    node with an output that is fed is not run for a control edge alone.
    """
    fed, fed_nodes = set(stops), {value._producer for value in stops}
    pending = list(roots)
    found = set(pending)
    for node in pending:
        for value in node._inputs:
            if value._producer not in found and value not in fed:
                found.add(value._producer)
                pending.append(value._producer)
        for other in node._controls:
            if other not in found and other not in fed_nodes:
                found.add(other)
                pending.append(other)
    return found


def sorted_nodes(graph: Iterable[Node]) -> list[Node]:
    """Sort nodes topologically, ignoring the back edges of loops. A sorted list keeps its order."""
    # Most files are already sorted, and checking is quicker than sorting.
    if _is_sorted(nodes := list(graph)):
        return nodes
    nodes, on_cycle = _after_their_sources(nodes, _goes_forward)
    if on_cycle is not None:
        raise InvalidArgumentError(f"node {on_cycle._name!r} depends on itself")
    return nodes


def sorted_by(nodes: list[Node], sources_of: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Sort nodes topologically by the edges that `sources_of` gives, ignoring back edges."""
    return _after_their_sources(nodes, _goes_forward, sources_of)[0]


def written_order(graph: Graph) -> list[Node]:
    """Return the nodes in the order of the file, with each new one before its first user."""
    nodes = list(graph)
    if not any(node._is_new for node in nodes):
        return nodes
    return _after_their_sources(nodes, lambda node: node._is_new and _goes_forward(node))[0]


def reorder(graph: Graph, nodes: Iterable[Node]) -> None:
    """Put all of the graph's nodes in this order."""
    for position, node in enumerate(nodes):
        node._position, node._is_new = position, False
    graph._is_reordered = True


def upstream_among(source: Node, nodes: Collection[Node]) -> set[Node]:
    """Return the members of `nodes` that `source` depends on, counting `source` itself.

    Each node has a `_level`, a topological rank that is never below its inputs' ranks. So the
    search skips nodes ranked below all of `nodes`, and usually ends at once. Visited nodes get the
    lowest rank in `nodes`, which keeps the ranks valid if the caller then adds edges from `source`
    to `nodes`.
    """
    graph = source._graph
    if not nodes or not _goes_forward(source):
        return set()
    if not graph._has_levels:
        in_order, _ = _after_their_sources(
            [*graph, *graph._results, *graph._held_results, graph._control_result], _goes_forward
        )
        for level, node in enumerate(in_order, 1):
            node._level = level
        graph._has_levels = True
    lowest = min(node._level for node in nodes)
    pending = [source] if source._level >= lowest else []
    found = set(pending)
    for node in pending:
        node._level = lowest
        for other in node.predecessors:
            if other._level >= lowest and other not in found and _goes_forward(other):
                found.add(other)
                pending.append(other)
    return found.intersection(nodes)


def refuse_cycle(source: Node, nodes: Collection[Node]) -> None:
    """Raise if an edge from `source` to one of `nodes` would close a cycle."""
    if on_cycle := upstream_among(source, nodes):
        node = on_cycle.pop()
        reason = "itself" if node is source else f"{source._name!r}, which depends on it"
        raise InvalidArgumentError(f"node {node._name!r} cannot depend on {reason}")


def _is_sorted(nodes: list[Node]) -> bool:
    later = set(nodes)
    for node in nodes:
        for value in node._inputs:
            if value._producer in later:
                return False
        if node._controls and not later.isdisjoint(node._controls):
            return False
        later.remove(node)
    return True


def _goes_forward(node: Node) -> bool:
    return node._op not in BACK_EDGE_OPS


def _after_their_sources(
    nodes: list[Node],
    must_precede: Callable[[Node], bool],
    sources_of: Callable[[Node], Iterable[Node]] = operator.attrgetter("predecessors"),
) -> tuple[list[Node], Node | None]:
    """Sort nodes topologically, counting only edges from nodes for which `must_precede` is true.

    Returns:
        The sorted nodes, and a node that lies on a cycle, or None if there is no cycle.
    """
    members: Container[Node] = {node for node in nodes if must_precede(node)}
    done: dict[Node, None] = {}
    started: set[Node] = set()
    on_cycle = None
    pending = nodes[::-1]
    while pending:
        if (node := pending.pop()) in done:
            continue
        missing = [other for other in sources_of(node) if other in members and other not in done]
        if missing and node not in started:
            started.add(node)
            pending += node, *reversed(missing)
        else:
            on_cycle = node if missing else on_cycle
            done[node] = None
    return list(done), on_cycle
