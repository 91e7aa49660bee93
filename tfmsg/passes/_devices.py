"""Making a graph run on a machine that has only a CPU."""

from __future__ import annotations

from collections import Counter

from tfmsg.graph import COLOCATION, Graph, Node, Value
from tfmsg.ops import GRAPH_ONLY_OPS
from tfmsg.passes._layout import to_channels_last
from tfmsg.passes._xla import allow_xla_on_cpu


def fit_to_cpu(graph: Graph) -> Counter[str]:
    """Rewrite the nodes that a CPU cannot run, in functions too, and count each kind of change.

    The rules:
        A node that is pinned to a device -> the node without the pin.
        An XLA module for another platform -> one that a CPU may compile; see `_xla.py`.
        AccumulateNV2(xs) -> AddN(xs), and ParallelConcat(xs) -> ConcatV2(xs, 0).
        A channels-first layer -> a channels-last one between transposes; see `_layout.py`.

    A node that no rule matches stays as it is; `check(device="cpu")` names it.
    """
    changes = allow_xla_on_cpu(graph)
    changes["dropped a device pin"] = sum(bool(n.device) for body in graph.bodies() for n in body)
    clear_devices(graph, keep_colocation=True)
    replaced = graph.rewrite(_replace_graph_only_op, op=GRAPH_ONLY_OPS)
    changes["replaced an op that not every loader runs"] = replaced
    changes += to_channels_last(graph)
    return +changes


def _replace_graph_only_op(value: Value) -> Node:
    """Replace an AccumulateNV2 or a ParallelConcat with an op that has a kernel."""
    graph, parts = value.producer.graph, list(value.producer.inputs)
    if len(parts) == 1:  # ConcatV2 needs at least two tensors.
        return graph.add("Identity", parts[0])
    if value.op == "AccumulateNV2":
        return graph.add("AddN", parts)
    return graph.add("ConcatV2", parts, 0)


def clear_devices(graph: Graph, *, keep_colocation: bool = False) -> None:
    """Clear each node's device, in functions too, and its colocation unless `keep_colocation`."""
    for body in graph.bodies():
        for node in body:
            node.proto.ClearField("device")
            if not keep_colocation:
                node.proto.attr.pop(COLOCATION, None)
