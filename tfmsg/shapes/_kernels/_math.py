"""Kernels of arithmetic, comparisons, casts and reductions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfmsg.shapes._attrs import NodeAttrs
from tfmsg.shapes._kernels._table import KERNELS, Array, Kernel, kernel, require, scalar, type_attr


def _is_plain(x: Array) -> bool:
    """Return whether NumPy's arithmetic on this array gives the same results as TensorFlow's.

    It does not for denormal numbers, which TensorFlow treats as zero, or for float16 and bfloat16,
    which TensorFlow rounds in its own way.
    """
    if x.dtype in (np.float32, np.float64):
        return not np.any((x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny))
    return x.dtype.kind in "biu"


def _elementwise(function: Callable[..., Any], kinds: str) -> Kernel:
    """Return a kernel that applies `function` elementwise, for the NumPy dtype kinds `kinds`.

    For example, "iuf" allows signed integers, unsigned integers and floats.
    """

    def apply(_: NodeAttrs, *inputs: Array) -> Any:
        dtype = inputs[0].dtype
        require(dtype.kind in kinds and all(x.dtype == dtype and _is_plain(x) for x in inputs))
        result = np.asarray(function(*inputs))
        require(_is_plain(result))
        return result

    return apply


def _division(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    """Wrap an integer division so that it declines a zero divisor or an overflow."""

    def divide(x: Array, y: Array) -> Any:
        overflows = x.dtype.kind == "i" and np.any((x == np.iinfo(x.dtype).min) & (y == -1))
        require(np.all(y != 0) and not overflows)
        return function(x, y)

    return divide


def _truncated(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y


def _extreme(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    """Wrap a maximum or a minimum so that it declines to choose between 0.0 and -0.0."""

    def choose(x: Array, y: Array) -> Any:
        # Which of 0.0 and -0.0 wins depends on the processor.
        require(not np.any((x == y) & (np.signbit(x) != np.signbit(y))))
        return function(x, y)

    return choose


def _rounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it computes in float64, and declines very large or small values."""

    def compute(x: Array) -> Any:
        result = np.asarray(function(x.astype(np.float64))).astype(x.dtype)
        # Near overflow and underflow, TensorFlow's approximations differ from NumPy's results.
        require(np.all((np.abs(x) < 1e30) & (np.abs(result) < 1e30)))
        require(np.all((np.abs(result) > 1e-30) | (x == 1)))
        return result

    return compute


def _power(x: Array, y: Array) -> Any:
    require(np.all((y >= 0) & (y < 64)))
    return np.power(x, y)


# TensorFlow approximates these. Its results are within 4 units in the last place of ours.
ROUNDED: dict[str, Callable[..., Any]] = {
    "Exp": np.exp,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sqrt": np.sqrt,
}

# Maps each elementwise op to its NumPy function, and to the dtype kinds (`dtype.kind`, such as "f"
# for floats) for which that function gives TensorFlow's result.
_ELEMENTWISE: dict[str, tuple[Callable[..., Any], str]] = {
    "Abs": (np.abs, "if"),
    "Add": (np.add, "iuf"),
    "AddV2": (np.add, "iuf"),
    "Ceil": (np.ceil, "f"),
    "Div": (_division(_truncated), "iu"),
    "Equal": (np.equal, "biuf"),
    "Floor": (np.floor, "f"),
    "FloorDiv": (_division(np.floor_divide), "iu"),
    "FloorMod": (_division(np.mod), "iu"),
    "Greater": (np.greater, "iuf"),
    "GreaterEqual": (np.greater_equal, "iuf"),
    "Less": (np.less, "iuf"),
    "LessEqual": (np.less_equal, "iuf"),
    "LogicalAnd": (np.logical_and, "b"),
    "LogicalNot": (np.logical_not, "b"),
    "LogicalOr": (np.logical_or, "b"),
    "Maximum": (_extreme(np.maximum), "iuf"),
    "Minimum": (_extreme(np.minimum), "iuf"),
    "Mod": (_division(np.fmod), "iu"),
    "Mul": (np.multiply, "iuf"),
    "Neg": (np.negative, "if"),
    "NotEqual": (np.not_equal, "biuf"),
    "RealDiv": (np.divide, "f"),
    "Round": (np.rint, "f"),
    "Pow": (_power, "i"),
    "Sign": (np.sign, "i"),
    "Square": (np.square, "if"),
    "SquaredDifference": (lambda x, y: np.square(x - y), "if"),
    "Sub": (np.subtract, "iuf"),
    "TruncateDiv": (_division(_truncated), "iu"),
    **{op: (_rounded(function), "f") for op, function in ROUNDED.items()},
}
KERNELS.update({op: _elementwise(*row) for op, row in _ELEMENTWISE.items()})


@kernel("Cast")
def _cast(attrs: NodeAttrs, x: Array) -> Array:
    dtype = type_attr(attrs, "DstT")
    require(_is_plain(x) and not attrs.flag("Truncate"))
    # A cast of an out-of-range float gives different results on different processors.
    if x.dtype.kind == "f" and dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        require(np.all((x >= bounds.min) & (x.astype(np.float64) < float(bounds.max))))
    result = x.astype(dtype)
    require(_is_plain(result))
    return result


# Floats are not reduced, since their rounding depends on the order of the sum. Prod also takes
# object arrays, in which shape inference passes symbolic sizes.
_REDUCTIONS: dict[str, tuple[np.ufunc, str]] = {
    "All": (np.logical_and, "b"),
    "Any": (np.logical_or, "b"),
    "Max": (np.maximum, "iu"),
    "Min": (np.minimum, "iu"),
    "Prod": (np.multiply, "iuO"),
    "Sum": (np.add, "iu"),
}


@kernel(" ".join(_REDUCTIONS))
def _reduce(attrs: NodeAttrs, x: Array, axes: Array) -> Any:
    function, kinds = _REDUCTIONS[attrs.node.op]
    require(x.dtype.kind in kinds and axes.ndim <= 1 and (x.ndim or not axes.size))
    return function.reduce(
        x, tuple(axes.ravel().tolist()), x.dtype, keepdims=attrs.flag("keep_dims")
    )


@kernel("Cumsum")
def _cumsum(attrs: NodeAttrs, x: Array, axis: Array) -> Array:
    require(x.dtype.kind in "iu" and x.ndim)
    along = scalar(axis)
    flipped = (along,) if attrs.flag("reverse") else ()
    sums = np.flip(np.cumsum(np.flip(x, flipped), along, x.dtype), flipped)
    return sums - x if attrs.flag("exclusive") else sums


@kernel("TopKV2")
def _top_k(attrs: NodeAttrs, x: Array, k: Array) -> list[Array]:
    require(x.dtype.kind == "i" and attrs.flag("sorted") and 0 <= scalar(k) <= x.shape[-1])
    # The sort is stable because TopKV2 puts the lower index first among equal elements.
    order = np.argsort(~x, -1, kind="stable")[..., : scalar(k)]
    return [np.take_along_axis(x, order, -1), order.astype(type_attr(attrs, "index_type"))]


@kernel("Range")
def _range(_: NodeAttrs, start: Array, limit: Array, delta: Array) -> Array:
    first = scalar(start)
    last = scalar(limit)
    step = scalar(delta)
    require(start.dtype.kind == "i" and step and (last - first) * step >= 0)
    return np.array(range(first, last, step), start.dtype)
