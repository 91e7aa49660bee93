"""Merging runs of reshapes and of transposes, and giving a Reshape a constant shape."""

from __future__ import annotations

from typing import Any

from tfmsg.graph import Node, Value, unchecked
from tfmsg.ops import RESHAPE_OPS
from tfmsg.passes._simplify._sweep import Sweep, only_user
from tfmsg.schema import DataType

_LARGEST_SIZE = 2**31 - 1


def merge_reshapes(sweep: Sweep) -> None:
    """Make one step of each run of steps that only rearrange a tensor."""
    for node in sweep.nodes(RESHAPE_OPS | {"Transpose"}):
        if not (node.inputs and unchecked.output(node).dtype):
            continue
        if node.op == "Transpose":
            _merge_transposes(sweep, node)
        else:
            _merge_reshapes(sweep, node)


def _merge_reshapes(sweep: Sweep, node: Node) -> None:
    value, *rest = node.inputs
    inner, dtype = value.producer, unchecked.output(node).dtype or 0
    is_run = inner.op in RESHAPE_OPS and can_skip(sweep, inner)
    origin = inner.inputs[0] if is_run else value
    shape = sweep.facts.fact(unchecked.output(node)).shape
    sizes = _as_argument(shape)
    if shape is not None and shape == sweep.facts.fact(origin).shape:
        reconnect(sweep, node, [origin])
        unchecked.make_identity(node, [dtype])
    elif node.op == "Reshape" and rest and (sizes is None or rest[0].producer.op == "Const"):
        if is_run:
            reconnect(sweep, node, [origin, *rest])
    elif sizes is not None and (node.op == "Reshape" or (is_run and only_user(inner))):
        reconnect(sweep, node, [origin, constant_for(sweep, node, "shape", sizes, "int32")])
        unchecked.set_op(node, "Reshape", T=dtype, Tshape=DataType.DT_INT32)


def _merge_transposes(sweep: Sweep, node: Node) -> None:
    inner, second = node.inputs[0].producer, sweep.facts.fact(node.inputs[-1]).items
    if inner.op != "Transpose" or not can_skip(sweep, inner) or second is None:
        return
    first = sweep.facts.fact(inner.inputs[-1]).items
    axes = set(range(len(second)))
    if first is not None and len(first) == len(second) and set(first) == set(second) == axes:
        order = constant_for(sweep, node, "perm", [first[axis] for axis in second], "int32")
        reconnect(sweep, node, [inner.inputs[0], order])
        node.proto.attr["Tperm"].type = DataType.DT_INT32


def _as_argument(shape: tuple[Any, ...] | None) -> list[int] | None:
    """Return the argument that makes Reshape give this shape. One size may be left to it."""
    if shape is None:
        return None
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    is_ambiguous = sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes)
    return None if is_ambiguous or max(sizes, default=0) > _LARGEST_SIZE else sizes


def can_skip(sweep: Sweep, node: Node) -> bool:
    """Return whether the node's users could take its input, and miss nothing that it waits for."""
    guards = sweep.guards
    return (
        node not in sweep.pinned
        and bool(node.inputs)
        and guards.covers(guards.of(node.inputs[0]), guards.of(node))
    )


def constant_for(sweep: Sweep, node: Node, role: str, items: Any, dtype: str) -> Value:
    """Add a constant that the node can take as an input."""
    import numpy as np

    after = sweep.anchors(node.inputs[:1])  # In a TensorFlow 1 loop, it must be there too.
    name = f"{node.name}/{role}"
    return unchecked.output(sweep.constants.add(sweep.graph, name, np.array(items, dtype), after))


def reconnect(sweep: Sweep, node: Node, inputs: list[Value]) -> None:
    """Give the node other inputs. The first must come from the old first one by `can_skip`."""
    old = list(node.inputs)
    dropped = [value for value in old[1:] if value not in inputs]
    unchecked.set_inputs(node, inputs, [*node.control_inputs, *sweep.anchors(dropped)])
    sweep.release(value.producer for value in old)
