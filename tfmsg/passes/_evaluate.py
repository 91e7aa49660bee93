"""Computing one tensor that comes from constants alone."""

from __future__ import annotations

from typing import Any

from tfmsg import shapes, tensors
from tfmsg.graph import Value, sorted_nodes, upstream
from tfmsg.schema import pb


def evaluate_upstream(value: Value) -> pb.TensorProto | None:
    """Return a tensor's value, if cheap ops compute it from constants."""
    needed = upstream([value.producer])
    facts = shapes.infer(value.producer.graph, recorded=False)
    known: dict[Value, Any] = {}
    for node in filter(needed.__contains__, sorted_nodes(value.producer.graph)):
        inputs = [known.get(each) for each in node.inputs]
        arrays = [
            each.constant if node.op == "Const" else facts.array(each) for each in node.outputs
        ]
        if all(each is not None for each in inputs) and any(each is None for each in arrays):
            arrays = [*(shapes.evaluate(node, inputs) or ())]  # type: ignore[arg-type]
        known.update(zip(node.outputs, arrays, strict=False))
    if known.get(value) is None:
        return None
    tensors.write_tensor(known[value], tensor := pb.TensorProto(), value.dtype)
    return tensor
