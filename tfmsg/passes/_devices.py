"""Removing what pins nodes to devices."""

from tfmsg.graph import COLOCATION, Graph


def clear_devices(graph: Graph, *, keep_colocation: bool = False) -> None:
    """Clear each node's device and, unless that is to stay, its colocation. Functions too."""
    for body in graph.bodies():
        for node in body:
            node.proto.ClearField("device")
            if not keep_colocation:
                node.proto.attr.pop(COLOCATION, None)
