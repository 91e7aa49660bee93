"""The shapes of a graph that is being edited, inferred on first need and kept until they change."""

from __future__ import annotations

import threading

from tfmsg.graph import Graph, Node, Value, sorted_nodes, unchecked
from tfmsg.shapes import _loops
from tfmsg.shapes._custom import CUSTOM_RULES
from tfmsg.shapes._engine import Budget, Run
from tfmsg.shapes._inference import NOTHING, Contradiction
from tfmsg.shapes._operands import Rule
from tfmsg.tensors import TensorShape


class ShapeTracker:
    """Answers `Value.shape` for a graph and its functions.

    A question infers only what the value comes from, and an edit drops only what follows from it.
    So a pass that asks and edits at each node stays linear.
    """

    def __init__(self) -> None:
        self._bodies: dict[Graph, _Body] = {}
        self._rules: dict[str, Rule] = {}
        self._lock = threading.RLock()  # To its callers, asking for a shape is only reading.

    def shape(self, value: Value) -> TensorShape:
        """Return a value's shape. Raise if a node that it comes from cannot take its inputs."""
        graph = value.producer.graph
        with self._lock:
            self._catch_up(graph)
            # If a user's rule raises, the body is left out, and so is inferred anew next time.
            body = self._bodies.pop(graph, None) or _Body(graph)
            body.infer(value.producer)
            self._bodies[graph] = body
            if found := body.blocked.get(value.producer):
                raise found.error()
            return body.run.result.shape(value)

    def _catch_up(self, graph: Graph) -> None:
        changed = unchecked.take_changes(graph)
        if changed is None or self._rules != CUSTOM_RULES:
            self._bodies, self._rules = {}, dict(CUSTOM_RULES)
            return
        functions = {node.graph for node in changed if node.graph.name is not None}
        for node in changed:
            if node.op == "_Arg":
                self._bodies.pop(node.graph, None)
            elif node.graph in self._bodies:
                self._bodies[node.graph].drop([node])
        for each, body in self._bodies.items():
            if functions - {each}:
                result = body.run.result
                body.drop([*result.calls, *result.without_rule])


class _Body:
    """What is known so far of one body. With each node, all that it comes from is known too."""

    def __init__(self, graph: Graph) -> None:
        self.run = Run(graph, Budget())
        self.run.bind([NOTHING] * len(graph.arguments))
        self.blocked: dict[Node, Contradiction] = {}
        self._known: set[Node] = {value.producer for value in graph.arguments}
        self._frames: _loops.Frames = {}

    def infer(self, root: Node) -> None:
        """Infer a node, and all that it comes from."""
        if root in self._known:
            return
        nodes = [root]
        self._known.add(root)
        for node in nodes:
            new = [s for s in dict.fromkeys(node.predecessors) if s not in self._known]
            self._known.update(new)
            nodes += new
        nodes, run = sorted_nodes(reversed(nodes)), self.run
        run.budget = Budget(len(nodes))
        run.visit_all(_loops.schedule(nodes, self._frames))
        run.demands.clear()
        for node in nodes if self.blocked or run.result.failures or run.result.calls else ():
            before = (self.blocked.get(value.producer) for value in node.inputs)
            if found := next(filter(None, before), None) or run.result.contradiction_at(node):
                self.blocked[node] = found

    def drop(self, nodes: list[Node]) -> None:
        """Forget these nodes, and all that follows from them."""
        for node in nodes:
            if node in self._known:
                self._known.remove(node)
                self.run.forget([node])
                self.run.stale.discard(node)
                self.blocked.pop(node, None)
                nodes += node.successors
