"""The nodes of a graph or a function as boxes, and their inputs as arrows with types and shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfmsg.analyses._draw._drawing import Arrow, Box
from tfmsg.graph import Node, Value, node_references, type_of
from tfmsg.ops import ARG_OPS, HANDLE_OPS, INPUT_OPS, RETURN_OPS
from tfmsg.schema import DataType
from tfmsg.shapes import Inference
from tfmsg.specs import dtype_name, tensor_text

_DEEPEST_SCOPE = 12
_MOST_CALLEES = 3
_KINDS = {
    **dict.fromkeys(HANDLE_OPS, "value"),
    **dict.fromkeys(INPUT_OPS | ARG_OPS, "input"),
    **dict.fromkeys(RETURN_OPS, "output"),
}


class NodeBox(NamedTuple):
    """One node's box, before boxes are merged by name scope. `name` is the node's full name."""

    name: str
    box: Box


def node_picture(
    shapes: Inference, captures: Mapping[Value, str]
) -> tuple[list[NodeBox], list[Arrow]]:
    """Return a box for each node, argument and result, and an arrow for each input.

    `captures` has the arguments that are captured objects, each with its attribute path or "".
    """
    graph = shapes.graph
    boxes = {node: _node_box(node) for node in graph}
    boxes |= {value.producer: _argument_box(value, captures) for value in graph.arguments}
    results = (node for value in graph.results for node in value.consumers if node not in graph)
    boxes |= {node: Box((node.name, "result"), "output") for node in results}
    edges = []
    for node in boxes:
        edges += [(value.producer, node, edge_label(shapes, value), False) for value in node.inputs]
        edges += [(source, node, "", True) for source in node.control_inputs]
    for source, *_ in edges:
        boxes.setdefault(source, Box((source.name, "missing"), "outside"))
    index = {node: position for position, node in enumerate(boxes)}
    arrows = [Arrow(index[a], index[b], label, dashed) for a, b, label, dashed in edges]
    return [NodeBox(node.name, box) for node, box in boxes.items()], arrows


def _node_box(node: Node) -> Box:
    *scope, name = node.name.split("/", _DEEPEST_SCOPE)
    callees = [r.name for r in node_references(node.proto) if r.name in node.graph.functions]
    lines = [name] if name == node.op else [name, node.op]
    lines += [callee for callee in callees if callee != node.op][:_MOST_CALLEES]
    return Box(tuple(lines), "function" if callees else _KINDS.get(node.op, "op"), tuple(scope))


def _argument_box(argument: Value, captures: Mapping[Value, str]) -> Box:
    if path := captures.get(argument):
        return Box((path, "captured"), "value")
    is_value = argument.dtype == DataType.DT_RESOURCE or argument in captures
    return Box((argument.producer.name, "argument"), "value" if is_value else "input")


def edge_label(shapes: Inference, value: Value) -> str:
    """Return a tensor's type, with its shape if the rank is known."""
    # Omit the shape of a resource handle: it is a scalar whatever its variable's shape is.
    if value.dtype != DataType.DT_RESOURCE and (shape := shapes.shape(value)).rank is not None:
        return tensor_text(value.dtype, shape)
    if value.dtype is not None:
        return dtype_name(value.dtype)
    return "" if type_of(value).dtype is None else str(type_of(value))
