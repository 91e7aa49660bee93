"""Remove the nodes that change nothing: Identity, checks that hold, and dropout that is off."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from tfmsg import raw_ops
from tfmsg.graph import Node, Replacement, Value, unchecked
from tfmsg.ops import (
    ADD_OPS,
    CHECK_OPS,
    COMMUTATIVE_OPS,
    GRADIENT_BARRIER_OPS,
    IDENTITY_OPS,
    PAD_OPS,
    SLICE_OPS,
    UNIFORM_OPS,
)
from tfmsg.passes._simplify._simplifier import Simplifier
from tfmsg.tensors import read_shape

# These do nothing if their output has the shape of their first input.
_RESIZING_OPS = PAD_OPS | SLICE_OPS | {"BroadcastTo", "Tile"}
# For each op, the operand that leaves the other one unchanged, as in `x * 1`. Add is left out,
# since adding 0 to a float turns -0 into +0.
_NEUTRAL = {"Div": 1, "LogicalAnd": 1, "LogicalOr": 0, "Mul": 1, "Pow": 1, "RealDiv": 1, "Sub": 0}
_LONGEST_OPERAND = 4096
_SELECT_OPS = {"Select", "SelectV2"}
_MAY_DO_NOTHING = {
    *("AddN", "Cast", "ConcatV2", "NoOp", "Transpose"),
    *(*IDENTITY_OPS, *GRADIENT_BARRIER_OPS, *_RESIZING_OPS, *_SELECT_OPS, *_NEUTRAL, *ADD_OPS),
}


def remove_asserts(body: Simplifier) -> None:
    """Remove the assertions that cannot fail, or with `strip_asserts` all of them.

    Assert(True, ...)                       ->  nothing
    EnsureShape(x), if x has that shape     ->  x
    """
    if body.rewrite(_remove_assert, {"Assert", *CHECK_OPS}):
        body.forget_guards()


def _remove_assert(body: Simplifier, value: Value) -> Replacement | None:
    node = value.producer
    if not node.inputs or not (body.options.strip_asserts or _holds(body, node)):
        return None
    if node.op == "Assert":
        return ()
    return node.inputs[0] if value.dtype else None


def _holds(body: Simplifier, node: Node) -> bool:
    """Return whether an Assert or an EnsureShape is proved never to fail."""
    checked = node.inputs[0]
    if node.op == "Assert":
        return body.facts.fact(checked).items == (True,)
    if node.op == "EnsureShape" and "shape" in node.proto.attr:
        return body.facts.shape(checked).is_subtype_of(read_shape(node.proto.attr["shape"].shape))
    return False


def remove_identities(body: Simplifier) -> None:
    """Remove the nodes that only pass a value on.

    Identity(x), StopGradient(x), AddN([x]), ConcatV2([x], axis)    ->  x
    x * 1, x / 1, x - 0, x ** 1, and x + 0 for integers             ->  x
    Select(True, x, y)                                              ->  x
    A Cast, Transpose, Pad, Slice or Tile that changes nothing      ->  x
    """
    body.rewrite(_remove_identity, _MAY_DO_NOTHING)


def _remove_identity(body: Simplifier, value: Value) -> Replacement | None:
    node = value.producer
    inputs = list(node.inputs)
    if node.op == "NoOp":
        return ()
    if node.op not in IDENTITY_OPS:
        passed = _passed_on(body, node)
        # Keep a node that reads mutable state: TensorFlow 1 programs write `variable + 0` to copy a
        # variable.
        return passed if passed is not None and value.dtype and not body.is_impure(node) else None
    if not inputs or len(inputs) != len(node.outputs) or body.is_impure(node):
        return None
    # Constant folding turns a fetched node with several outputs into an IdentityN of constants.
    # Only that node's first output is fetched, so the other constants can be dropped.
    if all(each.producer.op == "Const" for each in inputs) and set(node.used_outputs) <= {value}:
        return inputs[:1]
    return inputs


def _passed_on(body: Simplifier, node: Node) -> Value | None:
    """Return the input that the node's output equals, if its op does nothing here."""
    op, inputs, facts = node.op, node.inputs, body.facts
    if not inputs:
        return None
    if op in GRADIENT_BARRIER_OPS and not body.options.trainable:
        return inputs[0]
    if (op, len(inputs)) in {("AddN", 1), ("ConcatV2", 2)}:
        return inputs[0]
    if op == "Cast":
        return inputs[0] if inputs[0].dtype == unchecked.output(node).dtype else None
    if op == "Transpose":
        order = facts.fact(inputs[-1]).items
        return inputs[0] if order is not None and order == tuple(range(len(order))) else None
    shape = facts.fact(unchecked.output(node)).shape
    for value in _candidates(body, node):
        # If the output's rank is unknown, an op such as `x * ones` is sure to keep the shape of x
        # only if the other operand is a scalar.
        is_scalar = all(facts.fact(other).shape == () for other in inputs if other is not value)
        if facts.fact(value).shape == shape and (shape is not None or is_scalar):
            return value
    return None


def _candidates(body: Simplifier, node: Node) -> list[Value]:
    """Return the inputs that the node passes on unchanged, provided that it keeps their shape.

    For example, `x * ones` gives x, which equals the output unless it is broadcast.
    """
    op, inputs = node.op, node.inputs
    if op in _RESIZING_OPS:
        is_forward = op != "StridedSlice" or _is_all(body, inputs[-1], 1)
        return [inputs[0]] if is_forward and body.facts.fact(inputs[0]).shape else []
    if op in _SELECT_OPS and len(inputs) == 3:
        return [inputs[2 - taken] for taken in (0, 1) if _is_all(body, inputs[0], taken)]
    if len(inputs) != 2 or not (op in _NEUTRAL or op in ADD_OPS):
        return []
    pairs = [inputs, inputs[::-1]] if op in COMMUTATIVE_OPS or op in ADD_OPS else [inputs]
    found = [value for value, other in pairs if _is_all(body, other, _NEUTRAL.get(op, 0))]
    dtype = found[0].dtype if found else None
    if dtype is None or dtype.is_complex or (op not in _NEUTRAL and not dtype.is_integer):
        return []
    return found


def _is_all(body: Simplifier, value: Value, number: int) -> bool:
    """Return whether every element is known to be this number. -0 does not count as zero."""
    import numpy as np

    array: Any = body.facts.array(value)
    if array is None and value.producer.op == "Const":
        count = body.facts.shape(value).num_elements()
        array = body.array(value) if count is not None and count <= _LONGEST_OPERAND else None
    if array is None or array.dtype.kind not in "biuf":
        return False
    return bool(array.size and (array == number).all() and not np.signbit(array).any())


def remove_dropout(body: Simplifier) -> None:
    """Remove dropout whose rate is zero. Its mask is made of random numbers u, with 0 <= u < 1.

    x * Cast(u >= 0)          ->  x
    SelectV2(u >= 0, x, 0)    ->  x
    x * Floor(1 + u)          ->  x
    """
    if body.nodes(UNIFORM_OPS):
        body.rewrite(_remove_dropout, {"Mul", *_SELECT_OPS})


def fill_dropout_masks(body: Simplifier) -> None:
    """Replace the masks that `remove_dropout` left, since they may broadcast x to their own shape.

    u >= 0          ->  Fill(shape, True)
    Floor(1 + u)    ->  Fill(shape, 1)
    """
    if body.nodes(UNIFORM_OPS):
        body.rewrite(_fill_mask, {"GreaterEqual", "Floor"})


def _remove_dropout(body: Simplifier, value: Value) -> Value | None:
    """Return x for `x * mask` or `Select(mask, x, 0)`, if the dropout mask changes nothing.

    The mask must keep every element, and must not broadcast x to a larger shape.
    """
    match value:
        case Value("Mul", [first, second]):
            choices = [(first, second), (second, first)]
        case Value("Select" | "SelectV2", [mask, x, other]) if body.facts.fact(other).shape == ():
            choices = [(x, mask)]
        case _:
            return None
    for x, mask in choices:
        sizes = _sizes_of_full_mask(body, mask)
        if sizes is None or body.is_impure(value.producer):
            continue
        shape = body.facts.fact(value).shape
        is_shape_of_x = sizes.op == "Shape" and sizes.producer not in body.pinned
        if is_shape_of_x and list(sizes.inputs) == [x]:
            return x
        if shape is not None and shape == body.facts.fact(x).shape:
            return x
    return None


def _fill_mask(body: Simplifier, mask: Value) -> Value | None:
    """Return a Fill of ones for a dropout mask that keeps every element."""
    import numpy as np

    sizes, dtype = _sizes_of_full_mask(body, mask), mask.dtype
    if sizes is None or sizes.dtype is None or dtype is None:
        return None
    filled: Value = raw_ops.Fill(sizes, np.ones((), dtype.numpy_dtype))
    return filled


def _sizes_of_full_mask(body: Simplifier, mask: Value) -> Value | None:
    """Return the tensor that gives a dropout mask its shape, if the mask keeps every element."""
    if mask.op == "Cast" and mask.inputs and mask.producer not in body.pinned:
        mask = mask.inputs[0]
    if mask.producer in body.pinned:
        return None
    match mask:
        case Value("GreaterEqual", [noise, rate]) if _is_scalar(body, rate, 0):
            return _sizes_of_noise(body, noise)
        # `Floor(1 + u)` is always 1. TensorFlow makes the uniform number u by drawing a float in
        # [1, 2) and subtracting 1, so `1 + u` never rounds up to 2.
        case Value("Floor", [total]):
            addend = _other_operand(body, total, ADD_OPS, 1)
            return None if addend is None else _sizes_of_noise(body, addend)
    return None


def _sizes_of_noise(body: Simplifier, noise: Value) -> Value | None:
    """Return the `shape` input of the uniform random op behind `noise`, or None if there is none.

    `noise` may be the op's output u, or `u * 1 + 0` as `tf.random.uniform` scales it.
    """
    for ops, neutral in (ADD_OPS, 0), ({"Mul"}, 1):
        if (inner := _other_operand(body, noise, ops, neutral)) is not None:
            noise = inner
    is_noise = noise.op in UNIFORM_OPS and noise.inputs and noise.producer not in body.pinned
    return noise.inputs[0] if is_noise else None


def _other_operand(
    body: Simplifier, value: Value, ops: Container[str], number: int
) -> Value | None:
    """Return x if `value` is `op(x, number)` or `op(number, x)` for one of `ops`, else None."""
    if value.op not in ops or len(value.inputs) != 2 or value.producer in body.pinned:
        return None
    first, second = value.inputs
    if _is_scalar(body, second, number):
        return first
    return second if _is_scalar(body, first, number) else None


def _is_scalar(body: Simplifier, value: Value, number: int) -> bool:
    array = body.array(value)
    return array is not None and array.shape == () and bool(array == number)
