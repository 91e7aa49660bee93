"""Infers shapes on demand while a graph is edited, and caches them until an edit affects them."""

from __future__ import annotations

import threading

from tfmsg.graph import Graph, Node, Value, sorted_nodes, unchecked
from tfmsg.shapes import _loops
from tfmsg.shapes._custom import CUSTOM_RULES
from tfmsg.shapes._engine import Budget, InferenceRun
from tfmsg.shapes._inference import NOTHING, Contradiction
from tfmsg.shapes._operands import Rule
from tfmsg.tensors import TensorShape


class ShapeTracker:
    """Answers `Value.shape` for a graph and its functions.

    A query infers only the value's ancestors, and an edit invalidates only the descendants of the
    edited node. So a pass that queries and edits at each node takes linear time.
    """

    def __init__(self) -> None:
        self._bodies: dict[Graph, _CachedBody] = {}
        self._rules: dict[str, Rule] = {}
        # Maps a function's name to the cached call nodes whose inference reached that function,
        # directly or not. Editing the function invalidates those nodes.
        self._calls: dict[str, list[tuple[_CachedBody, list[Node]]]] = {}
        # Reading a shape updates the cache, yet callers may read from several threads at once.
        self._lock = threading.RLock()

    def shape(self, value: Value) -> TensorShape:
        """Return a value's shape. Raise if one of its ancestors cannot take its inputs."""
        graph = value.producer.graph
        with self._lock:
            self._catch_up(graph)
            # Take this graph's inferred shapes out of the cache while they are extended, so that a
            # shape rule that raises leaves no half-updated entry behind.
            body = self._bodies.pop(graph, None) or _CachedBody(graph)
            calls, functions = body.infer(value.producer)
            for name in functions:
                self._calls.setdefault(name, []).append((body, calls))
            self._bodies[graph] = body
            if found := body.blocked.get(value.producer):
                raise found.error()
            return body.run.result.shape(value)

    def _catch_up(self, graph: Graph) -> None:
        """Invalidate the cached results that edits since the last query may have changed."""
        changed = unchecked.take_changes(graph)
        if changed is None or self._rules != CUSTOM_RULES:
            self._bodies, self._calls = {}, {}
            self._rules = dict(CUSTOM_RULES)
            return
        for node in changed:
            if node.graph in self._bodies:
                self._bodies[node.graph].drop([node])
            if node.graph.name is not None:
                for body, calls in self._calls.pop(node.graph.name, ()):
                    body.drop(calls.copy())
                    # This list of call nodes is also stored under every other function that the
                    # calls reach. Empty it, so that editing those does not invalidate the nodes
                    # again.
                    calls.clear()


class _CachedBody:
    """The cached inference of one body. If a node is in the cache, so are all its ancestors."""

    def __init__(self, graph: Graph) -> None:
        self.run = InferenceRun(graph, Budget())
        self.blocked: dict[Node, Contradiction] = {}
        self._known: set[Node] = set()
        self._frames: _loops.Frames = {}

    def infer(self, root: Node) -> tuple[list[Node], set[str]]:
        """Infer `root` and its ancestors, and record in `blocked` the nodes that cannot run.

        Return the newly inferred nodes that may call functions, and the names of all the functions
        that those nodes reach.
        """
        if root in self._known:
            return [], set()
        nodes = [root]
        self._known.add(root)
        for node in nodes:
            new = [s for s in dict.fromkeys(node.predecessors) if s not in self._known]
            self._known.update(new)
            nodes += new
        run = self.run
        arguments = {node for node in nodes if node.op == "_Arg" and node not in node.graph}
        for argument in arguments:
            for value in argument.outputs:
                run.bind_one(value, NOTHING)
        nodes = sorted_nodes(node for node in reversed(nodes) if node not in arguments)
        run.budget = Budget(len(nodes))
        run.visit_all(_loops.schedule(nodes, self._frames))
        run.demands.clear()
        result = run.result
        if self.blocked or result.failures or result.calls:
            self._note_blocked(nodes)
        calls = [node for node in nodes if node in result.calls or node in result.without_rule]
        return calls, run.budget.called

    def _note_blocked(self, nodes: list[Node]) -> None:
        result = self.run.result
        for node in nodes:
            before = (self.blocked.get(value.producer) for value in node.inputs)
            if found := next(filter(None, before), None) or result.contradiction_at(node):
                self.blocked[node] = found

    def drop(self, nodes: list[Node]) -> None:
        """Remove these nodes and their descendants from the cache."""
        for node in nodes:
            if node in self._known:
                self._known.remove(node)
                self.run.forget([node])
                self.run.stale.discard(node)
                self.blocked.pop(node, None)
                nodes += node.successors
