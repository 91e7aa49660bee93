"""Making a graph run on a machine that has only a CPU."""

from __future__ import annotations

from collections import Counter

from tfmsg.graph import COLOCATION, Graph
from tfmsg.passes._layout import to_channels_last
from tfmsg.passes._xla import allow_xla_on_cpu


def fit_to_cpu(graph: Graph) -> Counter[str]:
    """Rewrite what a CPU cannot run, in functions too, and count each kind of change in words.

    The rules:
        A node that is pinned to a device -> the node without the pin.
        An XLA module for another platform -> one that a CPU may compile; see `_xla`.
        A channels-first layer -> a channels-last one between transposes; see `_layout.py`.

    What no rule mends stays as it is; `check(device="cpu")` names it.
    """
    changes = allow_xla_on_cpu(graph)
    changes["dropped a device pin"] = sum(bool(n.device) for body in graph.bodies() for n in body)
    clear_devices(graph, keep_colocation=True)
    changes += to_channels_last(graph)
    return +changes


def clear_devices(graph: Graph, *, keep_colocation: bool = False) -> None:
    """Clear each node's device and, unless that is to stay, its colocation. Functions too."""
    for body in graph.bodies():
        for node in body:
            node.proto.ClearField("device")
            if not keep_colocation:
                node.proto.attr.pop(COLOCATION, None)
