"""Finding the node that still holds an input's old size, after that size is changed or freed.

TensorFlow turns every size that it knows while tracing into a constant. Many such constants make a
node fail at another size. Others let it run and give wrong numbers: a Reshape to [1,-1,3] folds a
whole batch into one row.

So the graph is inferred twice, at the old sizes and at the new ones, and the two results are
compared node by node. A constant that might be the old size is assumed to be the old size.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfmsg.graph import Graph, Node, Value, sorted_nodes
from tfmsg.shapes._engine import infer
from tfmsg.shapes._inference import Contradiction, Inference
from tfmsg.shapes._resizing._checks import find_reason
from tfmsg.shapes._resizing._comparison import NodeComparison
from tfmsg.shapes._resizing._remedies import FreeShape, find_remedy, free_lists
from tfmsg.tensors import TensorShape

# An axis that is made dynamic is tested at this multiple of its old size. A multiple stays
# divisible by every stride that divided the old size.
_GROWTH = 11


class HeldSize(NamedTuple):
    """A node that hard-codes the size that an input had before it was resized.

    Attributes:
        found: The node, and how it holds the size.
        remedy: The shapes with which the node is right at any size, if that can be told.
    """

    found: Contradiction
    remedy: Sequence[FreeShape] = ()


def find_held_size(
    graph: Graph, changes: Mapping[Value, tuple[TensorShape, TensorShape]]
) -> HeldSize | None:
    """Return the first node that hard-codes an input's size before a resize, and the reason.

    Args:
        graph: The graph. Its recorded shapes are ignored.
        changes: The old and the new shape of each input whose shape changes.
    """
    before = {}
    after = {}
    old_sizes = set()
    for value, (old, new) in changes.items():
        if old.dims is None or new.rank not in (None, old.rank):
            continue
        pairs = list(zip(old.dims, new.dims or [None] * len(old.dims), strict=True))
        old_sizes |= {was for was, now in pairs if was is not None and was != now}
        before[value] = TensorShape([now if was is None else was for was, now in pairs])
        after[value] = TensorShape([_trial_size(was, now) for was, now in pairs])
    if not old_sizes:
        return None
    runs = infer(graph, before, recorded=False), infer(graph, after, recorded=False)
    return _search(*runs, old_sizes, {value.producer for value in before})


def _trial_size(old: int | None, new: int | None) -> int | None:
    """Return the size at which to test an axis: `new`, or a larger size if `new` is None."""
    return max(old, 1) * _GROWTH if new is None and old is not None else new


def _search(
    old: Inference, new: Inference, old_sizes: set[int], affected: set[Node]
) -> HeldSize | None:
    """Return the first node that hard-codes a size from before the resize, or None.

    Only the descendants of the `affected` nodes, and the functions that they call, are searched.
    """
    for node in sorted_nodes(new.graph):
        if affected.isdisjoint(node.predecessors) or node in new.dead:
            continue
        affected.add(node)
        if node in old.dead or node in old.failures:
            continue
        comparison = NodeComparison(node, old, new, old_sizes)
        if failure := new.failures.get(node):
            tried = Contradiction(failure.node, f"{failure.reason} (in a trial at another size)")
            return HeldSize(tried, find_remedy(comparison, failure.node))
        if reason := find_reason(comparison):
            remedy = free_lists(comparison) if node.op.startswith("TensorList") else []
            return HeldSize(Contradiction(node, reason), remedy)
        old_bodies = {body.graph: body for body in old.calls.get(node, ())}
        for body in new.calls.get(node, ()):
            arguments = {value.producer for value in body.graph.arguments}
            old_body = old_bodies.get(body.graph)
            if old_body and (found := _search(old_body, body, old_sizes, arguments)):
                return found
    return None
