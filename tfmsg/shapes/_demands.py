"""Telling a tensor's shape from the nodes that use it.

If a MatMul takes a tensor of unknown shape and a [3,4] matrix, then that tensor is [?,3] in any run
of the MatMul. This holds for a run of the whole graph, and so no rewrite may rest on it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tfmsg.graph import Node, sorted_nodes
from tfmsg.ops import EXIT_OPS, MERGE_OPS, SWITCH_OPS
from tfmsg.shapes._facts import Fact
from tfmsg.shapes._inference import NOTHING, Inference
from tfmsg.shapes._loops import forward_inputs
from tfmsg.shapes._sizes import UNKNOWN, Shape, Size


class Demands:
    """Groups the unknown sizes, and the tensors of unknown rank, that nodes need to be equal.

    Where two nodes need different things, they are not meant for one run, and neither is believed.
    """

    def __init__(self, inference: Inference) -> None:
        self._leaders: dict[Size | Fact, Size | Fact] = {}
        self._known: dict[Size | Fact, Any] = {}  # For each group's leader: an int, sizes, or None.
        tells = any(
            Size not in (type(a), type(b)) or int in (type(a), type(b))
            for _, a, b in inference.demands
        )
        avoidable = _avoidable(inference.graph) if tells else set()
        pending = [(a, b) for node, a, b in inference.demands if node not in avoidable]
        for a, b in pending:
            if NOTHING not in (a, b) and UNKNOWN not in (a, b):
                pending += self._join(a, b)

    def ranked(self, fact: Fact) -> Shape:
        """Return the shape that its users need of a tensor of unknown rank."""
        return self._known.get(self._leader(fact))

    def dims(self, shape: Shape) -> tuple[int | None, ...] | None:
        """Return a shape with the size that is needed of each symbol, or else None."""
        if shape is None:
            return None
        return tuple([s if type(s) is int else self._known.get(self._leader(s)) for s in shape])

    def _leader(self, member: Any) -> Any:
        path = []
        while member in self._leaders:
            path.append(member)
            member = self._leaders[member]
        self._leaders.update(dict.fromkeys(path, member))
        return member

    def _join(self, a: Any, b: Any) -> Iterable[tuple[Any, Any]]:
        """Make two things equal, and return the pairs of sizes that then must be equal too."""
        if not isinstance(a, Size | Fact):
            a, b = b, a
        a, b = self._leader(a), self._leader(b)
        if a is b or not isinstance(a, Size | Fact):
            return ()
        if isinstance(b, Size | Fact):
            self._leaders[b] = a
            if b not in self._known:
                return ()
            b = self._known.pop(b)
        before = self._known.setdefault(a, b)
        if isinstance(before, tuple) and isinstance(b, tuple) and len(before) == len(b):
            self._known[a] = fresh = tuple(Size() if type(s) is int else s for s in before)
            return [*zip(fresh, before, strict=True), *zip(fresh, b, strict=True)]
        if before != b:
            self._known[a] = None
        return ()


def _avoidable(nodes: Iterable[Node]) -> set[Node]:
    """Return the nodes on a branch, or in the body of a loop, of TensorFlow 1."""
    if SWITCH_OPS.isdisjoint([node.op for node in nodes]):
        return set()
    depths: dict[Node, int] = {}
    for node in sorted_nodes(nodes):
        depth = max((depths.get(s, 0) + (s.op in SWITCH_OPS) for s in node.predecessors), default=0)
        ends_branch = node.op in MERGE_OPS and forward_inputs(node) == node.inputs
        depths[node] = max(depth - (ends_branch or node.op in EXIT_OPS), 0)
    return {node for node, depth in depths.items() if depth}
