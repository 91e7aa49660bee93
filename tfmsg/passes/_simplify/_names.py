"""Dropping the scopes that calls left in names, and putting each node after its inputs."""

import re

from tfmsg.graph import reorder, shared_name, sorted_nodes, unchecked
from tfmsg.ops import INPUT_OPS, is_node_name
from tfmsg.passes._simplify._sweep import Sweep

_WRAPPER = re.compile(r"(?:^|(?<=/))(?:Func|(?:Stateful)?PartitionedCall(?:_\d+)?)/")


def shorten_names(sweep: Sweep) -> None:
    """Rename each node whose shorter name is free, unless anything goes by its name."""
    graph = sweep.graph
    taken = {value.producer.name for value in graph.arguments}
    for node in sweep.nodes():
        name = _WRAPPER.sub("", node.name)
        if name in graph or name in taken or not is_node_name(name) or sweep.must_stay(node):
            continue
        if node.op not in INPUT_OPS and shared_name(node.proto) != node.name:
            unchecked.set_name(node, name)
    reorder(graph, sorted_nodes(graph))
