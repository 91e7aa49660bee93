"""NumPy kernels for cheap ops. A kernel gives TensorFlow's result, or else declines.

Shape inference and constant folding share this table. Importing it imports NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfmsg.shapes._attrs import NodeAttrs, Undecided
from tfmsg.shapes._kernels import _arrays, _math  # noqa: F401 (they fill KERNELS)
from tfmsg.shapes._kernels._table import KERNELS, Array


def can_evaluate(op: str) -> bool:
    """Return whether the op has a kernel here."""
    return op in KERNELS


def is_exact(op: str) -> bool:
    """Return whether the op's kernel matches TensorFlow bit for bit, rounding included."""
    return op not in _math.ROUNDED


def run_kernel(attrs: NodeAttrs, inputs: Sequence[Array]) -> list[Array] | None:
    """Compute a node's outputs, or return None if its kernel declines.

    The caller must have checked that the outputs are small enough to compute.
    """
    if (kernel := KERNELS.get(attrs.node.op)) is None:
        return None
    try:
        with np.errstate(all="ignore"):
            found = kernel(attrs, *inputs)
    except (Undecided, ValueError, IndexError, TypeError, ArithmeticError):
        return None
    outputs = found if isinstance(found, list) else [found]
    return [_as_array(each) for each in outputs]


def _as_array(output: object) -> Array:
    """Wrap a kernel's output, since NumPy gives a bare element for a tensor of rank 0."""
    if isinstance(output, np.ndarray | np.number | np.bool_):
        return np.asarray(output)
    return np.asarray(output, object)
