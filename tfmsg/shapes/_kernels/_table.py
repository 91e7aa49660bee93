"""The table of kernels, and the helpers with which kernels read and check their inputs."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tfmsg.schema import DataType
from tfmsg.shapes._attrs import NodeAttrs, Undecided

Array: TypeAlias = NDArray[Any]
Kernel: TypeAlias = Callable[..., Any]
"""Takes the node's NodeAttrs and its inputs. Returns an array, or a list for several outputs."""

K = TypeVar("K", bound=Kernel)

KERNELS: dict[str, Kernel] = {}


def kernel(ops: str) -> Callable[[K], K]:
    """Return a decorator that makes a function the kernel of these ops, separated by spaces."""

    def register(function: K) -> K:
        KERNELS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def require(condition: object) -> None:
    """Decline to evaluate a node unless `condition` holds.

    Kernels call this for inputs on which TensorFlow would fail, or might give another result.
    """
    if not condition:
        raise Undecided


def type_attr(attrs: NodeAttrs, name: str) -> np.dtype[Any]:
    """Return a type attr as NumPy's dtype."""
    return DataType(attrs.attr(name).type).numpy_dtype


def vector(array: Array) -> list[int]:
    """Return the elements of an input that must have rank 1."""
    require(array.ndim == 1)
    return list(array.tolist())


def scalar(array: Array) -> Any:
    """Return the element of an input that must have rank 0."""
    require(array.ndim == 0)
    return array.item()
