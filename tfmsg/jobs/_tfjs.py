"""Making the graph of a TensorFlow.js model one that TensorFlow runs."""

from __future__ import annotations

from tfmsg.errors import DecodeError, NotFoundError
from tfmsg.formats import read_table_initializer
from tfmsg.graph import Graph, add_controls, connect, discard, make_identity, output, upstream
from tfmsg.models import ModelParts, graph_on
from tfmsg.ops import PLACEHOLDER_OPS, TABLE_OPS, TABLE_WRITE_OPS
from tfmsg.passes import expand_fused_ops, import_into
from tfmsg.schema import DataType
from tfmsg.tensors import lacks_weights

_SCOPE = "initializer"


def make_runnable(graph: Graph, parts: ModelParts) -> None:
    """Spell out the fused ops, and let the graph fill its tables before it uses them."""
    expand_fused_ops(graph)
    if parts.format != "tfjs" or parts.file is None:
        return
    if (initializer := read_table_initializer(parts.file)) is None:
        return
    other, old = graph_on(initializer.graph, parts.op_registry()), set(graph)
    # Newer models feed each table to a Placeholder. Older ones share it by its node's name.
    tables = {node.name: node.name for node in other.find(TABLE_OPS)} | initializer.feeds
    renames, _ = import_into(graph, other, _SCOPE)
    fills = [node for node in graph.find(TABLE_WRITE_OPS) if node not in old]
    for name, source in tables.items():
        if name in graph and graph[name] in old:
            table = graph[renames.get(source, source)]
            connect(node := graph[name], [output(table)])
            add_controls(node, fills)
            make_identity(node, [DataType.DT_RESOURCE])
    for node in graph.find(PLACEHOLDER_OPS):
        if output(node).dtype == DataType.DT_RESOURCE and output(node).consumers:
            raise DecodeError(
                f"{parts.file} is damaged: its signature gives {node.name!r} no table from "
                "modelInitializer; convert the model again"
            )
    needed = upstream(old)
    discard(graph, [node for node in graph if node not in needed])


def require_weights(graph: Graph) -> None:
    """Raise if the shards that hold some of the graph's constants are missing."""
    for body in graph.bodies():
        for node in body:
            if lacks_weights(node.proto):
                raise NotFoundError(f"the weights of {node.name!r} are absent; fetch the shards")
