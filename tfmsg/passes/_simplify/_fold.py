"""Constant folding: compute ops on constants, and shapes that are known, ahead of time."""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg import shapes
from tfmsg.graph import Node, Replacement, Value, unchecked
from tfmsg.ops import (
    IDENTITY_OPS,
    OLD_CONTROL_FLOW_OPS,
    STEP_OPS,
)
from tfmsg.passes._simplify._constants import Array
from tfmsg.passes._simplify._simplifier import Simplifier, only_user

# Ops that are never folded. Control flow ops decide what runs, and `remove_identities` handles
# Identity ops.
_LEFT_ALONE = OLD_CONTROL_FLOW_OPS | IDENTITY_OPS | {"Const"}
# Ops such as Floor, where a rounding difference in an input can change the result by a whole unit.
_ROUNDING_MATTERS = STEP_OPS | {"Range"}
_SMALL_BYTES = 64  # A constant this small always takes less room than the nodes that compute it.
# How many nodes to search downstream of a foldable node for an op that rounds or compares, such as
# Floor.
_NEARBY_NODES = 16


def fold_constants(body: Simplifier) -> None:
    """Replace each node whose outputs are known by constants, unless the file would grow.

    Mul(2, 3)                     ->  6
    Shape(x), if that is known    ->  [1, 224, 224, 3]
    """
    body.rewrite(_fold, {node.op for node in body.nodes()} - _LEFT_ALONE)


def _fold(body: Simplifier, first: Value) -> Replacement | None:
    """Return a constant for each needed output of the node, if all of them are known."""
    node = first.producer
    wanted = [*node.used_outputs, *(node.outputs[:1] if body.must_stay(node) else ())]
    if not (wanted and node.inputs):
        return None
    known = {value: body.facts.array(value) for value in wanted}
    if any(array is None for array in known.values()):
        known = dict(zip(node.outputs, _evaluate(body, node) or (), strict=False))
    arrays = {value: array for value in wanted if (array := known.get(value)) is not None}
    if arrays.keys() != set(wanted) or not _may_fold(body, node, arrays):
        return None
    # A Const can store one element for a whole tensor of equal ones, but some converters cannot
    # read that. So store every element, as long as that fits in the bytes that folding frees.
    spelled_out_bytes = max(_freed(body, node), _SMALL_BYTES)
    constants = {}
    for value, array in arrays.items():
        is_compact = _bytes_of(array) > spelled_out_bytes and _is_uniform(array)
        name = f"{node.name}_{value.port}"
        constant = body.constants.add(body.graph, name, array, compact=is_compact)
        constants[value] = unchecked.output(constant)
    return [constants.get(value) for value in node.outputs]


def _evaluate(body: Simplifier, node: Node) -> list[Array] | None:
    """Compute the node's outputs with NumPy, if all its inputs are constants."""
    origins = [_behind_identities(body, value) for value in node.inputs]
    if not shapes.can_evaluate(node.op) or any(v.producer.op != "Const" for v in origins):
        return None
    arrays = [array for value in origins if (array := body.array(value)) is not None]
    return shapes.evaluate(node, arrays) if len(arrays) == len(origins) else None


def _behind_identities(body: Simplifier, value: Value) -> Value:
    """Return the input of the Identity that produces `value`, or else `value` itself."""
    node = value.producer
    is_plain = node.op == "Identity" and node not in body.pinned and node.inputs
    return node.inputs[0] if is_plain else value


def _may_fold(body: Simplifier, node: Node, arrays: Mapping[Value, Array]) -> bool:
    """Return whether the node can safely become these constants without enlarging the file."""
    if body.is_impure(node) or (body.options.trainable and node.op == "StopGradient"):
        return False
    if any(value.dtype is None or value.dtype.is_quantized for value in arrays):
        return False
    if shapes.can_evaluate(node.op) and not shapes.is_exact(node.op) and _leads_to_a_step(node):
        return False
    needed = sum(_SMALL_BYTES if _is_uniform(a) else _bytes_of(a) for a in arrays.values())
    return needed <= _SMALL_BYTES or needed <= body.constants.room + _freed(body, node)


def _freed(body: Simplifier, node: Node) -> int:
    """Return the bytes of the node, and of the constants that only it uses."""
    freed = [node]
    for each in freed:
        for source in dict.fromkeys(each.predecessors):
            is_free = source.op in ("Const", "Identity") and not body.must_stay(source)
            if is_free and only_user(source):
                freed.append(source)
    return sum(map(body.constants.size, freed))


def _bytes_of(array: Array) -> int:
    return sum(len(each) + 2 for each in array.flat) if array.dtype == object else array.nbytes


def _is_uniform(array: Array) -> bool:
    """Return whether all elements have the same bits."""
    if array.dtype == object or array.size < 2:
        return False
    bits = array.view(f"V{array.itemsize}")
    first, last = bits[(0,) * array.ndim], bits[(-1,) * array.ndim]
    return bool(first == last and (not any(array.strides) or (bits == first).all()))


def _leads_to_a_step(node: Node) -> bool:
    """Return whether a few cheap ops lead from the node to one that rounds or compares.

    Such an op is a step function: it can turn a last-bit difference between NumPy's result and
    TensorFlow's into a large one.
    """
    nearby = [node]
    for each in nearby:
        users = each.successors[:_NEARBY_NODES]
        if any(user.op in _ROUNDING_MATTERS for user in users):
            return True
        if len(nearby) < _NEARBY_NODES:
            nearby += [user for user in users if shapes.can_evaluate(user.op)]
    return False
