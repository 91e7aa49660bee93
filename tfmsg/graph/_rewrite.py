"""Implement `graph.rewrite`: run a Rewriter on the graph and on each of its functions."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfmsg import limits
from tfmsg.errors import FailedPreconditionError, WrongTypeError
from tfmsg.graph import unchecked
from tfmsg.graph._guards import overwritten_nodes
from tfmsg.graph._interface import Kept
from tfmsg.graph._lookup import bodies_with
from tfmsg.graph._recorded import recorded_shape
from tfmsg.graph._rewriter import Rewriter, Rule
from tfmsg.ops import IN_PLACE_OPS, INPUT_OPS
from tfmsg.schema import pb
from tfmsg.tensors import write_shape

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def rewrite(
    graph: Graph,
    rules: Sequence[Rule],
    ops: Collection[str] | None = None,
    *,
    once: bool = False,
    exact: bool = False,
    keep_names: bool = False,
) -> int:
    """Apply the rules to a graph and its functions, or to one function. See `Graph.rewrite`."""
    for rule in rules:
        if not callable(rule):
            raise WrongTypeError(f"a rule must be a function of a Value, not {type(rule).__name__}")
    has_in_place_ops = _has_ops(graph, IN_PLACE_OPS)

    def rewrite_body(body: Graph) -> int:
        if ops is not None and not any(node._op in ops for node in body._nodes):
            return 0
        named, fed = _relied_on(body)
        with _hidden(fed) as screens:
            rewriter = Rewriter(
                body,
                named=named,
                pinned=screens,
                feedable={*screens, *(screen._inputs[0]._producer for screen in screens)},
                overwritten=overwritten_nodes(body) if has_in_place_ops else (),
                exact=exact,
                keep_names=keep_names,
            )
            return rewriter.run_once(rules, ops) if once else rewriter.run(rules, ops)

    seen = set(graph.functions)
    total = sum(map(rewrite_body, _bodies(graph, ops)))
    # Rules may add functions. Rewrite those too, and repeat until no new function appears.
    most_functions = len(graph.functions) + total * limits.MAX_REWRITES_PER_NODE
    while not once and (added := [name for name in graph.functions if name not in seen]):
        if len(graph.functions) > most_functions:
            raise FailedPreconditionError(
                f"rewriting does not end: the rules keep adding functions, such as {added[-1]!r}. "
                "Make sure that no rule matches in a function that it added, or pass once=True"
            )
        seen.update(added)
        total += sum(rewrite_body(graph.functions[name]) for name in added)
    return total


def _bodies(graph: Graph, ops: Collection[str] | None) -> list[Graph]:
    """Return the bodies to rewrite: one function alone, or the graph and its functions."""
    if graph.name is not None:
        return [graph]
    return graph.bodies() if ops is None else bodies_with(graph, ops)


def _has_ops(graph: Graph, ops: Collection[str]) -> bool:
    return any(node._op in ops for body in bodies_with(graph, ops) for node in body._nodes)


def _relied_on(body: Graph) -> tuple[Iterable[Node], list[Value]]:
    """Return the nodes that callers or the model refer to by name, and the feedable tensors."""
    if body.name is not None:
        return _named_in_function(body), []
    kept = _kept(body)
    fed = [*kept.fed, *body.inputs.values()]
    outputs = [result._inputs[0] for result in body._held_results]
    # A node that nothing uses may be an output that a caller fetches.
    unused = [node for node in body._nodes if not node.is_used]
    return [*kept.nodes, *unused, *(value._producer for value in (*fed, *outputs))], fed


def _kept(body: Graph) -> Kept:
    """Return the nodes, functions and feeds of `body` that the enclosing model refers to."""
    keeper = body._library._keeper
    return Kept() if keeper is None else keeper(body, set())


def _named_in_function(body: Graph) -> Iterator[Node]:
    """Yield the function's nodes that the model refers to. A generator defers the slow search."""
    yield from _kept(body).nodes


@contextlib.contextmanager
def _hidden(fed: Iterable[Value]) -> Iterator[list[Node]]:
    """Put a temporary PlaceholderWithDefault after each computed tensor that a caller may feed.

    Inside the `with` block, rewrite rules then cannot see the op or the constant that produces the
    tensor, which a feed would override.
    """
    screens = []
    for value in dict.fromkeys(fed):
        node = value._producer
        if node._op in INPUT_OPS or not value.dtype or value.is_reference:
            continue
        proto = pb.NodeDef(name=f"{node._name}/fed", op="PlaceholderWithDefault")
        proto.attr["dtype"].type = value.dtype
        write_shape(recorded_shape(value), proto.attr["shape"].shape)
        uses = [use for use in value._uses if use[0] in node._graph]
        screens.append(unchecked.add(node._graph, proto, [value]))
        for user, position in uses:
            unchecked.set_input(user, position, screens[-1]._value(0))
    try:
        yield screens
    finally:
        for screen in screens:
            unchecked.replace_all_uses_with(screen._value(0), screen._inputs[0])
            unchecked.replace_control_uses(screen, screen.predecessors)
            unchecked.remove(screen._graph, [screen])
