"""Infers a tensor's shape backwards, from the nodes that consume the tensor.

If a MatMul takes a tensor of unknown shape and a [3,4] matrix, then that tensor is [?,3] whenever
the MatMul runs. A caller may fetch the tensor without running the MatMul, so only reports use these
shapes, and rewrites must not.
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
    """Infers unknown sizes and shapes from the nodes that require them to equal other ones.

    Sizes or shapes that must be equal form one group of a union-find. If two nodes require
    different values of a group, they are not meant to run together, and the value stays unknown.
    """

    def __init__(self, inference: Inference) -> None:
        self._parents: dict[Size | Fact, Size | Fact] = {}
        # For each group of sizes or shapes that must be equal, keyed by its union-find root: the
        # size or shape required of it, or None if two nodes require different ones.
        self._known: dict[Size | Fact, Any] = {}
        is_informative = any(
            Size not in (type(a), type(b)) or int in (type(a), type(b))
            for _, a, b in inference.demands
        )
        conditional = _conditional_nodes(inference.graph) if is_informative else set()
        pending = [(a, b) for node, a, b in inference.demands if node not in conditional]
        for a, b in pending:
            if NOTHING not in (a, b) and UNKNOWN not in (a, b):
                pending += self._join(a, b)

    def ranked(self, fact: Fact) -> Shape:
        """Return the shape that consumers require of a tensor of unknown rank, or None."""
        return self._known.get(self._root(fact))

    def dims(self, shape: Shape) -> tuple[int | None, ...] | None:
        """Return a shape with each symbol replaced by the size that consumers require, or None."""
        if shape is None:
            return None
        return tuple([s if type(s) is int else self._known.get(self._root(s)) for s in shape])

    def _root(self, member: Any) -> Any:
        """Return the representative of a member's group, and shorten the path to it."""
        path = []
        while member in self._parents:
            path.append(member)
            member = self._parents[member]
        self._parents.update(dict.fromkeys(path, member))
        return member

    def _join(self, a: Any, b: Any) -> Iterable[tuple[Any, Any]]:
        """Record that two sizes or two shapes must be equal.

        Return the pairs that must then be equal too, such as the matching sizes of two shapes.
        """
        if not isinstance(a, Size | Fact):
            a, b = b, a
        a, b = self._root(a), self._root(b)
        if a is b or not isinstance(a, Size | Fact):
            return ()
        if isinstance(b, Size | Fact):
            self._parents[b] = a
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


def _conditional_nodes(nodes: Iterable[Node]) -> set[Node]:
    """Return the nodes that may not run: those in a TensorFlow 1 branch or loop body."""
    if SWITCH_OPS.isdisjoint([node.op for node in nodes]):
        return set()
    depths: dict[Node, int] = {}
    for node in sorted_nodes(nodes):
        depth = max((depths.get(s, 0) + (s.op in SWITCH_OPS) for s in node.predecessors), default=0)
        ends_branch = node.op in MERGE_OPS and forward_inputs(node) == node.inputs
        if ends_branch or node.op in EXIT_OPS:
            depth = max(depth - 1, 0)
        depths[node] = depth
    return {node for node, depth in depths.items() if depth}
