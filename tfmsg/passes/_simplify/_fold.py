"""Computing once what is the same in every run: ops on constants, and shapes that are known."""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg import shapes
from tfmsg.graph import Node, Value, unchecked
from tfmsg.ops import (
    IDENTITY_OPS,
    OLD_CONTROL_FLOW_OPS,
    STEP_OPS,
)
from tfmsg.passes._simplify._constants import Array
from tfmsg.passes._simplify._sweep import Sweep, only_user

# These decide what runs, or cost nothing and are left to the pass that removes them.
_LEFT_ALONE = OLD_CONTROL_FLOW_OPS | IDENTITY_OPS | {"Const"}
# For these, the last digit of an input can change the result by a whole step.
_ROUNDING_MATTERS = STEP_OPS | {"Range"}
_SMALL_BYTES = 64  # Less than the nodes that compute it, once they are gone too.
_NEARBY_NODES = 16


def fold_constants(sweep: Sweep) -> None:
    """Replace each node whose outputs are known by constants, unless the file would grow."""
    for node in sweep.nodes():
        if node.op in _LEFT_ALONE or not node.inputs:
            continue
        wanted = [*node.used_outputs, *(node.outputs[:1] if sweep.must_stay(node) else ())]
        if not wanted:
            continue
        known = {value: sweep.facts.array(value) for value in wanted}
        if any(array is None for array in known.values()):
            known = dict(zip(node.outputs, _evaluate(sweep, node) or (), strict=False))
        arrays = {v: a for v in wanted if (a := known.get(v)) is not None}
        if arrays.keys() == set(wanted) and _may_fold(sweep, node, arrays):
            _replace(sweep, node, arrays)


def _evaluate(sweep: Sweep, node: Node) -> list[Array] | None:
    origins = [_behind_identities(sweep, value) for value in node.inputs]
    if not shapes.can_evaluate(node.op) or any(v.producer.op != "Const" for v in origins):
        return None
    arrays = [array for value in origins if (array := sweep.array(value)) is not None]
    return shapes.evaluate(node, arrays) if len(arrays) == len(origins) else None


def _behind_identities(sweep: Sweep, value: Value) -> Value:
    """Step over one Identity, such as the read of what was a variable."""
    node = value.producer
    is_plain = node.op == "Identity" and node not in sweep.pinned and node.inputs
    return node.inputs[0] if is_plain else value


def _may_fold(sweep: Sweep, node: Node, arrays: Mapping[Value, Array]) -> bool:
    if sweep.is_impure(node) or (sweep.trainable and node.op == "StopGradient"):
        return False
    if any(value.dtype is None or value.dtype.is_quantized for value in arrays):
        return False
    if shapes.can_evaluate(node.op) and not shapes.is_exact(node.op) and _leads_to_a_step(node):
        return False
    needed = sum(_SMALL_BYTES if _is_uniform(a) else _bytes_of(a) for a in arrays.values())
    return needed <= _SMALL_BYTES or needed <= sweep.constants.room + _freed(sweep, node)


def _freed(sweep: Sweep, node: Node) -> int:
    """Return the bytes of the node, and of the constants that only it uses."""
    freed = [node]
    for each in freed:
        for source in dict.fromkeys(each.predecessors):
            is_free = source.op in ("Const", "Identity") and not sweep.must_stay(source)
            freed += [source] if is_free and only_user(source) else []
    return sum(map(sweep.constants.size, freed))


def _replace(sweep: Sweep, node: Node, arrays: Mapping[Value, Array]) -> None:
    constants, before = sweep.constants, node.predecessors
    after = [*node.control_inputs, *sweep.anchors(node.inputs)]
    freed, first = _freed(sweep, node), None
    for value, array in arrays.items():
        if value.port == 0:
            first = array
            continue
        other = constants.add(sweep.graph, f"{node.name}_{value.port}", array, after)
        unchecked.replace_all_uses_with(value, other.outputs[0])
    if first is not None:
        # Some converters cannot read one stored element as many, so weights are spelled out.
        is_compact = _bytes_of(first) > max(freed, _SMALL_BYTES) and _is_uniform(first)
        constants.write(node, first, after, compact=is_compact)
    sweep.release([node, *before])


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
    """Return whether a few cheap ops lead from the node to one that rounds or compares."""
    nearby = [node]
    for each in nearby:
        users = each.successors[:_NEARBY_NODES]
        if any(user.op in _ROUNDING_MATTERS for user in users):
            return True
        if len(nearby) < _NEARBY_NODES:
            nearby += [user for user in users if shapes.can_evaluate(user.op)]
    return False
