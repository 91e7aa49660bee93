"""Making the graph of a TensorFlow.js model one that TensorFlow runs."""

from __future__ import annotations

from typing import Any

from tfmsg.errors import DecodeError, FailedPreconditionError, NotFoundError
from tfmsg.formats import read_table_initializer
from tfmsg.graph import Graph, graph_on, message_of, unchecked, upstream
from tfmsg.models._parts import ModelParts
from tfmsg.ops import PLACEHOLDER_OPS, TABLE_OPS, TABLE_WRITE_OPS
from tfmsg.passes import expand_fused_ops, import_into
from tfmsg.schema import DataType
from tfmsg.tensors import lacks_weights
from tfmsg.wire import copy_of

_SCOPE = "initializer"


class AbsentWeightsError(NotFoundError, FailedPreconditionError):
    """A constant's value is in a shard that was not found."""


def adapt_tfjs(graph: Graph, parts: ModelParts) -> None:
    """Expand TensorFlow.js's fused ops, and make the graph fill its tables before using them."""
    expand_fused_ops(graph)
    add_table_initializer(graph, parts)


def with_table_initializer(parts: ModelParts) -> Any:
    """Return the root message to save, with a TensorFlow.js table initializer merged into it."""
    if parts.format != "tfjs" or parts.file is None or not read_table_initializer(parts.file):
        return parts.root
    graph = graph_on(copy_of(parts.root), parts.op_registry())
    add_table_initializer(graph, parts)
    return message_of(graph)


def add_table_initializer(graph: Graph, parts: ModelParts) -> None:
    """Merge a TensorFlow.js model's initializer graph, which fills its tables, into `graph`."""
    if parts.format != "tfjs" or parts.file is None:
        return
    if (initializer := read_table_initializer(parts.file)) is None:
        return
    other, old = graph_on(initializer.graph, parts.op_registry()), set(graph)
    # Newer TensorFlow.js models feed each table's handle to a Placeholder of the main graph. In
    # older ones, both graphs have a table node of the same name.
    tables = {node.name: node.name for node in other.find(TABLE_OPS)} | initializer.feeds
    renames, _ = import_into(graph, other, _SCOPE)
    fills = [node for node in graph.find(TABLE_WRITE_OPS) if node not in old]
    for name, source in tables.items():
        if name in graph and graph[name] in old:
            table = graph[renames.get(source, source)]
            node = graph[name]
            unchecked.set_inputs(node, [unchecked.output(table)])
            unchecked.add_control_inputs(node, fills)
            unchecked.make_identity(node, [DataType.DT_RESOURCE])
    for node in graph.find(PLACEHOLDER_OPS):
        handle = unchecked.output(node)
        if handle.dtype == DataType.DT_RESOURCE and handle.consumers:
            raise DecodeError(
                f"{parts.file} is damaged: its signature gives {node.name!r} no table from "
                "modelInitializer; convert the model again"
            )
    needed = upstream(old)
    unchecked.remove(graph, [node for node in graph if node not in needed])


def require_weights(graph: Graph) -> None:
    """Raise if the shards that hold some of the graph's constants are missing."""
    for body in graph.bodies():
        for node in body.find("Const"):
            if lacks_weights(node.proto):
                raise AbsentWeightsError(
                    f"the weights of {node.name!r} are absent; put the model's .bin shards beside "
                    "it"
                )
