"""Rewriting two layers that Keras spells in ways that OpenCV or tf2onnx cannot read."""

from __future__ import annotations

import math
from typing import Any

from tfmsg.graph import Node, Value, unchecked
from tfmsg.ops import RESHAPE_OPS
from tfmsg.passes._simplify._reshapes import can_skip, constant_for, reconnect
from tfmsg.passes._simplify._sweep import Sweep, only_user
from tfmsg.schema import DataType, pb

_LONGEST_SIDE = 2**14  # Resizing finds each pixel in floats. Up to here, it cannot miss.
_NARROW_FLOATS = DataType.DT_HALF, DataType.DT_BFLOAT16


def rewrite_keras_layers(sweep: Sweep) -> None:
    """Rewrite each GELU and each upsampling."""
    if sweep.trainable:
        return
    for node in sweep.nodes({"Erfc", "Reshape"}):
        if not node.inputs:
            continue
        if node.op == "Erfc":
            _use_erf(sweep, node)
        elif unchecked.output(node).dtype == DataType.DT_FLOAT:
            _use_resize(sweep, node)


def _use_erf(sweep: Sweep, erfc: Node) -> None:
    """Turn GELU's erfc(-x / √2) into erf(x / √2) + 1, as TensorFlow itself used to compute it.

    The sum rounds the far tail to zero. That is harmless in an activation, but not in a
    probability, whose logarithm may be taken. So the rest of the GELU must be there too.
    """
    scaled, dtype = erfc.inputs[0].producer, unchecked.output(erfc).dtype
    negated = _multiplied_by(sweep, unchecked.output(scaled), math.sqrt(0.5))
    if negated is None or negated.producer.op != "Neg" or not can_skip(sweep, negated.producer):
        return
    x = negated.producer.inputs[0]
    if dtype is None or not _sole_user(sweep, scaled) or not _ends_gelu(sweep, erfc, x):
        return
    unchecked.set_inputs(scaled, [x if value is negated else value for value in scaled.inputs])

    def add(op: str, *inputs: Value, **types: int) -> Value:
        proto = pb.NodeDef(name=f"{erfc.name}/{op}", device=erfc.device)
        unchecked.set_op(node := unchecked.add(sweep.graph, proto, inputs), op, (), **types)
        return unchecked.output(node)

    if dtype in _NARROW_FLOATS:  # In these, the sum would lose most digits of a negative result.
        wide = DataType.DT_FLOAT
        erf = add("Erf", add("Cast", unchecked.output(scaled), SrcT=dtype, DstT=wide), T=wide)
        unchecked.set_inputs(
            erfc, [add("AddV2", erf, constant_for(sweep, erfc, "one", 1, "float32"), T=wide)]
        )
        unchecked.set_op(erfc, "Cast", SrcT=wide, DstT=dtype)
    else:
        one = constant_for(sweep, erfc, "one", 1, dtype.numpy_dtype.name)
        unchecked.set_inputs(erfc, [add("Erf", unchecked.output(scaled), T=dtype), one])
        unchecked.set_op(erfc, "AddV2", T=dtype)
    sweep.release([negated.producer])


def _ends_gelu(sweep: Sweep, erfc: Node, x: Value) -> bool:
    """Return whether the node's result is only multiplied by `x` and by a half, in any order."""
    product = _sole_user(sweep, erfc)
    if product is None or product.op != "Mul":
        return False
    if any(_multiplied_by(sweep, factor, 0.5) is x for factor in product.inputs):
        return True
    last = _sole_user(sweep, product)
    if last is None or last.op != "Mul":
        return False
    if x in product.inputs:
        return _multiplied_by(sweep, unchecked.output(last), 0.5) is unchecked.output(product)
    return x in last.inputs and _multiplied_by(
        sweep, unchecked.output(product), 0.5
    ) is unchecked.output(erfc)


def _sole_user(sweep: Sweep, node: Node) -> Node | None:
    return None if sweep.must_stay(node) else only_user(node)


def _multiplied_by(sweep: Sweep, product: Value, number: float) -> Value | None:
    """Return the other factor of a Mul by this number, as nearly as a 16-bit float holds it."""
    node, factors = product.producer, product.producer.inputs
    if node.op != "Mul" or len(factors) != 2 or node in sweep.pinned:
        return None
    for value, other in factors, factors[::-1]:
        found = _float_constant(sweep, other)
        if found is not None and abs(found - number) < 1e-4:
            return value
    return None


def _float_constant(sweep: Sweep, value: Value) -> float | None:
    """Return the one number in a Const, even behind the Cast that mixed precision adds."""
    node = value.producer
    is_cast = node.op == "Cast" and node not in sweep.pinned and node.inputs
    origin = node.inputs[0] if is_cast else value
    if not all(each.dtype and each.dtype.is_floating for each in (origin, value)):
        return None
    array = sweep.array(origin)
    return float(array.flat[0]) if array is not None and array.size == 1 else None


def _use_resize(sweep: Sweep, reshape: Node) -> None:
    """Turn the repeating of an image's rows and then its columns into ResizeNearestNeighbor."""
    steps = [unchecked.output(reshape)]
    for ops in {"Tile"}, RESHAPE_OPS, {"Tile"}, RESHAPE_OPS, ():
        node = steps[-1].producer
        if not (node is reshape or can_skip(sweep, node)):
            return
        steps.append(node.inputs[0])
        if ops and steps[-1].producer.op not in ops:
            return
    # The batch needs no comparing: a Reshape keeps the number of elements.
    shapes: list[Any] = [sweep.facts.fact(value).shape or () for value in reversed(steps)]
    sizes = [shape[1:] for shape in shapes]
    if [*map(len, shapes)] != [4, 5, 5, 5, 5, 4]:
        return
    if not all(isinstance(size, int) and 0 < size <= _LONGEST_SIDE for size in sum(sizes, ())):
        return
    (h, w, c), p, q = sizes[0], sizes[2][1], sizes[4][2]
    rows, columns = [(h, 1, w, c), (h, p, w, c)], [(h * p, w, 1, c), (h * p, w, q, c)]
    keeps_batch = shapes[1][0] == shapes[2][0] and shapes[3][0] == shapes[4][0]
    if keeps_batch and sizes[1:] == [*rows, *columns, (h * p, w * q, c)]:
        size = constant_for(sweep, reshape, "size", [h * p, w * q], "int32")
        reconnect(sweep, reshape, [steps[-1], size])
        unchecked.set_op(reshape, "ResizeNearestNeighbor", T=DataType.DT_FLOAT)
        reshape.proto.attr["half_pixel_centers"].b = True
