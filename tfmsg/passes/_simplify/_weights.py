"""Fold batch norm, and Mul and Add by constants, into a convolution or a MatMul.

A run of such steps scales and shifts each channel. The scale goes into the weights, and the run's
last node becomes one BiasAdd. A step is folded only if that changes no more than the rounding: not
the sign of a zero, and not whether ordinary inputs overflow or underflow.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from tfmsg.graph import OUTPUT_SHAPES, Node, Value, string_attr, unchecked
from tfmsg.ops import ADD_OPS, BATCH_NORM_OPS, RESHAPE_OPS
from tfmsg.passes._simplify._constants import Array
from tfmsg.passes._simplify._simplifier import Simplifier, only_user
from tfmsg.schema import DataType

# The rank of each op's weights. The op's output has the same rank, except for BatchMatMulV2.
_RANKS = {
    **dict.fromkeys(["Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative"], 4),
    **dict.fromkeys(["MatMul", "BatchMatMulV2"], 2),
    "Conv3D": 5,
}
_REARRANGING_OPS = RESHAPE_OPS | {"BatchToSpaceND"}
_FLOATS = DataType.DT_FLOAT, DataType.DT_DOUBLE  # Scaling 16-bit weights would round them too much.
_MOST_CHANNELS = 2**24  # A Const can repeat one value over a huge shape, so cap what is expanded.
# The largest weight or scale that is folded. Folding reorders multiplications, and with larger
# numbers a product could overflow in one order and not in the other.
_LARGEST_FACTOR = 2.0**20
# In a chain of additions of constants, the largest allowed ratio of a partial sum to the total. `(x
# + big) - big` rounds x, perhaps on purpose, so such a chain is not folded into one bias.
_MOST_CANCELLED = 2.0**10


class _Channels(NamedTuple):
    """Which axis of a tensor holds the output channels of a convolution or a MatMul.

    Attributes:
        size: How many channels there are.
        axis: 1 or -1.
        rank: The tensor's rank. Unless `is_rank_known`, the least that it can be.
    """

    size: int
    axis: int
    rank: int
    is_rank_known: bool = True

    def are_at(self, axis: int) -> bool:
        """Return whether the channels are known to be on `axis`, which is 1 or -1."""
        return axis == self.axis or (self.is_rank_known and self.rank == 2)


class _AffineStep(NamedTuple):
    """A node that gives `value * scale + shift`, with one number or one for each channel."""

    node: Node
    value: Value
    scale: Any = 1.0
    # The default is -0, since adding it changes no float. Adding +0 would turn -0 into +0.
    shift: Any = -0.0


def fold_into_weights(body: Simplifier) -> None:
    """Fold the constant scales and shifts around each convolution or MatMul into its weights.

    FusedBatchNorm(Conv2D(x, w))    ->  BiasAdd(Conv2D(x, w * scale), shift)
    MatMul(x, w) * a + b            ->  BiasAdd(MatMul(x, w * a), b)
    MatMul(x * a, w)                ->  MatMul(x, w * a)
    """
    import numpy as np

    for layer in body.nodes(_RANKS):
        inputs = layer.inputs
        if len(inputs) < 2 or inputs[1].producer.op != "Const" or inputs[1].dtype not in _FLOATS:
            continue
        if not _has_constant_steps(layer):
            continue
        dims = body.facts.fact(inputs[1]).shape
        if dims is None or len(dims) != _RANKS[layer.op] or not all(type(d) is int for d in dims):
            continue
        # TensorFlow would fuse a convolution that has groups with its new BiasAdd, and fail.
        if _may_have_groups(body, layer, dims):
            continue
        layout = _scale_layout(layer, dims)
        if math.prod(layout) > _MOST_CHANNELS:
            continue
        with np.errstate(all="ignore"):
            steps = _safe_steps(_steps_after(body, layer, math.prod(layout)), inputs[1].dtype)
            before = _factor_before(body, layer)
            if before or [step.node.op for step in steps] not in ([], ["BiasAdd"]):
                _fold(body, layer, layout, before, steps)


def _has_constant_steps(layer: Node) -> bool:
    """Return whether a Mul before the layer, or a node after it, might be folded into it.

    This is a quick test that reads no constant's value.
    """
    if layer.inputs[0].op == "Mul":
        return True
    user = only_user(layer)
    if user is not None and user.op == "BiasAdd":
        user = only_user(user)
    if user is None:
        return False
    return user.op in _REARRANGING_OPS or any(value.op == "Const" for value in user.inputs)


def _axis(node: Node) -> int:
    """Return the axis of the node's channels: 1 or -1."""
    return 1 if string_attr(node.proto.attr, "data_format").startswith("NC") else -1


def _may_have_groups(body: Simplifier, layer: Node, dims: tuple[Any, ...]) -> bool:
    """Return whether a convolution may be grouped: its input has more channels than its filter."""
    if not layer.op.startswith("Conv"):
        return False
    image = unchecked.output(layer) if "Backprop" in layer.op else layer.inputs[0]
    shape = body.facts.fact(image).shape or ()
    channels = shape[_axis(layer)] if len(shape) == len(dims) else None
    return bool(channels != dims[-2])


def _scale_layout(layer: Node, dims: tuple[Any, ...]) -> tuple[int, ...]:
    """Return the shape that per-channel scales need to broadcast over the layer's weights."""
    if layer.op == "DepthwiseConv2dNative":
        return dims[-2:]
    attrs = layer.proto.attr
    flags = (attrs[name].b for name in ("transpose_b", "adj_y") if name in attrs)
    is_transposed = any(flags) or "Backprop" in layer.op
    return (dims[-2], 1) if is_transposed else (dims[-1],)


def _steps_after(body: Simplifier, layer: Node, count: int) -> list[_AffineStep]:
    """Return the chain of scales and shifts after a layer that has `count` channels."""
    shape = body.facts.fact(unchecked.output(layer)).shape
    is_rank_known = bool(shape) or layer.op != "BatchMatMulV2"
    channels = _Channels(count, _axis(layer), len(shape or ()) or _RANKS[layer.op], is_rank_known)
    node, steps = layer, []
    while not body.must_stay(node) and (user := only_user(node)) and user in body.graph:
        if user in body.pinned or unchecked.output(node) not in user.inputs:
            break
        if step := _as_step(body, user, unchecked.output(node), channels):
            steps.append(step)
        elif rank := _rank_after_reshape(body, user, unchecked.output(node), channels):
            channels = channels._replace(rank=rank, is_rank_known=True)
        else:
            break
        node = user
    return steps


def _safe_steps(steps: list[_AffineStep], dtype: DataType) -> list[_AffineStep]:
    """Return the longest prefix of a chain of scales and shifts that is safe to fold into weights.

    Folding is safe if it changes the layer's results by no more than rounding.
    """
    import numpy as np

    count, largest = 0, np.finfo(dtype.numpy_dtype).max
    scale, shift, peak_shift, flips_zero = 1.0, 0.0, 0.0, np.False_
    for position, step in enumerate(steps, 1):
        scale, shift = scale * step.scale, shift * step.scale + step.shift
        peak_shift = np.maximum(peak_shift * np.abs(step.scale), np.abs(shift))
        is_moderate = np.maximum(np.abs(scale), np.abs(step.scale)) <= _LARGEST_FACTOR
        keeps_digits = peak_shift <= _MOST_CANCELLED * np.maximum(np.abs(shift), 1)
        if not np.all(is_moderate & keeps_digits & (peak_shift <= largest)):
            break
        # Folding a negative scale can flip the sign of a zero: an output of 0 times -1 is -0, but
        # with negated weights the layer gives +0. A later addition removes the difference.
        flips_zero = (flips_zero | (step.scale <= 0)) & _is_minus_zero(step.shift)
        if not np.any(flips_zero):
            count = position
    return steps[:count]


def _is_minus_zero(numbers: Any) -> Any:
    import numpy as np

    return (numbers == 0) & np.signbit(numbers)


def _rank_after_reshape(body: Simplifier, node: Node, value: Value, channels: _Channels) -> int:
    """Return the output rank of a reshaping node that keeps the channels last, or 0 for others."""
    shape = body.facts.fact(unchecked.output(node)).shape or ()
    is_kept = channels.axis == -1 and len(shape) > 1 and shape[-1] == channels.size
    # A dilated convolution is often written as SpaceToBatchND, Conv2D and BatchToSpaceND. The last
    # keeps the channels last, if its blocks cover only the spatial axes.
    if node.op == "BatchToSpaceND" and len(node.inputs) == 3:
        is_kept &= body.facts.fact(node.inputs[1]).shape == (channels.rank - 2,)
    elif node.op not in RESHAPE_OPS:
        return 0
    return len(shape) if is_kept and node.inputs[0] is value else 0


def _as_step(body: Simplifier, node: Node, value: Value, channels: _Channels) -> _AffineStep | None:
    """Return the node as a scale and a shift of `value` for each channel, if it is one."""
    op, inputs = node.op, node.inputs
    arrays: list[Any] = [_operand(body, each) for each in inputs if each is not value]
    if not arrays or any(array is None for array in arrays):
        return None
    is_first = inputs[0] is value
    if op == "BiasAdd" or op in BATCH_NORM_OPS:
        fits = all(array.shape == (channels.size,) for array in arrays)
        if not (is_first and fits and channels.are_at(_axis(node))):
            return None
        if op == "BiasAdd":
            return _AffineStep(node, value, shift=arrays[0])
        return _batch_norm_step(node, value, arrays)
    if len(arrays) != 1 or (numbers := _for_each_channel(arrays[0], channels)) is None:
        return None
    if op in ADD_OPS:
        return _AffineStep(node, value, shift=numbers)
    if op == "Sub":
        return (
            _AffineStep(node, value, 1.0, -numbers)
            if is_first
            else _AffineStep(node, value, -1.0, numbers)
        )
    if op == "Mul" or (op == "RealDiv" and is_first):
        return _AffineStep(node, value, numbers if op == "Mul" else 1 / numbers)
    return None


def _batch_norm_step(node: Node, value: Value, arrays: list[Array]) -> _AffineStep | None:
    """Return the scale and the shift of a batch norm in inference mode."""
    is_inference = node.attrs["is_training"] is False and len(arrays) == 4
    epsilon = node.attrs["epsilon"]
    gives_statistics = any(statistic.uses for statistic in node.outputs[1:])
    if gives_statistics or not (is_inference and isinstance(epsilon, float)):
        return None
    gamma, beta, mean, variance = arrays
    scale = gamma / (variance + epsilon) ** 0.5
    # Folding could change the sign of a zero result.
    if (_is_minus_zero(beta) & (scale <= 0)).any():
        return None
    return _AffineStep(node, value, scale, beta - mean * scale)


def _operand(body: Simplifier, value: Value) -> Array | None:
    """Return a Const as float64, if it has no control input and at most one axis longer than 1."""
    dims = body.facts.fact(value).shape if value.producer.op == "Const" else None
    if dims is None or sum(size != 1 for size in dims) > 1 or value.producer.control_inputs:
        return None
    array = body.array(value)
    if array is None or array.dtype.kind != "f" or array.size > _MOST_CHANNELS:
        return None
    return array.astype("float64")


def _for_each_channel(array: Array, channels: _Channels) -> Array | None:
    """Return the array flattened, if it broadcasts as one number or as one for each channel."""
    if array.ndim > channels.rank:
        return None
    dims = (1,) * (channels.rank - array.ndim) + array.shape
    fits = array.size == 1 or array.size == dims[channels.axis] == channels.size
    return array.reshape(-1) if fits else None


def _factor_before(body: Simplifier, layer: Node) -> _AffineStep | None:
    """Return the Mul by a scalar that produces the layer's input, if it can be folded.

    That is safe with padding too, since the padded zeros are the same at any scale.
    """
    node = layer.inputs[0].producer
    if node.op != "Mul" or len(node.inputs) != 2 or not only_user(node):
        return None
    if body.must_stay(node) or body.is_impure(node):
        return None
    for value, other in node.inputs, node.inputs[::-1]:
        factor = _operand(body, other)
        if factor is not None and factor.ndim == 0 and abs(factor) <= _LARGEST_FACTOR:
            return _AffineStep(node, value, factor)
    return None


def _fold(
    body: Simplifier,
    layer: Node,
    layout: tuple[int, ...],
    before: _AffineStep | None,
    steps: list[_AffineStep],
) -> None:
    """Fold the constant scales and shifts around a convolution or a MatMul into that layer.

    The scales go into the weights, and the shifts become one BiasAdd. `before` is a Mul that feeds
    the layer, and `steps` are the nodes that follow the layer.
    """
    import numpy as np

    scale, shift = np.ones(layout).reshape(-1), np.full(layout, -0.0).reshape(-1)
    for step in steps:
        scale, shift = scale * step.scale, shift * step.scale + step.shift
    scale = scale * before.scale if before else scale
    dtype = layer.inputs[1].dtype or DataType.DT_FLOAT
    bias = shift.astype(dtype.numpy_dtype)
    if not _scale_weights(body, layer, scale.reshape(layout)):
        return
    # Replace the folded scale and shift nodes from last to first, so that each one's input still
    # exists when its turn comes.
    for step in reversed([before, *steps] if before else steps):
        has_bias = bool(steps) and step is steps[-1] and not _is_minus_zero(bias).all()
        rule = functools.partial(_after_folding, body, layer, step, bias if has_bias else None)
        body.apply_rule(rule, unchecked.output(step.node))


def _after_folding(
    body: Simplifier, layer: Node, step: _AffineStep, bias: Array | None, value: Value
) -> Value | Node:
    """Return the replacement for a scale or shift node that was folded into a layer's weights.

    That is the node's input, or a BiasAdd of that input if `bias` is given.
    """
    node = value.producer
    node.proto.attr.pop(OUTPUT_SHAPES, None)
    if bias is None:
        return step.value
    constant = body.add_constant(f"{node.name}/bias", bias, bias.dtype, unchecked.output(layer))
    bias_add = unchecked.add_variant(node, "BiasAdd", [step.value, constant], T=constant.dtype or 0)
    bias_add.proto.attr["data_format"].s = b"NCHW" if _axis(layer) == 1 else b"NHWC"
    return bias_add


def _scale_weights(body: Simplifier, layer: Node, scale: Array) -> bool:
    """Multiply the layer's weights, unless they cannot hold the products or the file would grow."""
    if (scale == 1).all():
        return True
    x, value, *rest = layer.inputs
    node, constants = value.producer, body.constants
    is_own = only_user(node) and not body.must_stay(node)
    if (old := body.array(value)) is None:
        return False
    if old.nbytes > max(constants.room, 0) + (constants.size(node) if is_own else 0):
        return False
    if (new := _scaled(old, scale)) is None:
        return False
    if is_own:
        constants.write(node, new, node.control_inputs[:])
        body.changes += 1
    else:
        copy = constants.add(body.graph, node.name, new, node.control_inputs)
        inputs, attrs = [x, unchecked.output(copy), *rest], list(layer.proto.attr)
        body.apply_rule(
            lambda _: unchecked.add_variant(layer, layer.op, inputs, keep=attrs),
            unchecked.output(layer),
        )
    return True


def _scaled(weights: Array, scale: Array) -> Array | None:
    """Return the weights times the scale, or None if a weight is huge or would underflow."""
    import numpy as np

    # TensorFlow flushes smaller (denormal) numbers to zero.
    smallest = np.finfo(weights.dtype).smallest_normal
    sizes, least_scale = np.abs(weights), np.abs(scale).min(initial=1, where=scale != 0)
    if not sizes.max(initial=0) <= _LARGEST_FACTOR or least_scale < smallest:
        return None
    # Usually true: no product is small enough to underflow.
    is_safe = sizes.min(initial=1) * least_scale > 2 * smallest
    products: Array = np.multiply(weights, scale.astype(weights.dtype), out=sizes)
    if is_safe:
        return products
    was_zero = np.abs(weights) < smallest
    if ((np.abs(products) < smallest) & ~was_zero & (scale != 0)).any():
        return None
    products[was_zero] *= 0
    return products
