"""Sizes that may be unknown, and shapes made of them.

An unknown size is a symbol, so that two of them can be known to be equal. Arithmetic keeps track of
products, such as 49 times the batch size. Any other result is UNKNOWN.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from typing import TypeAlias

from tfmsg.schema import pb
from tfmsg.tensors import TensorShape

MAX_RANK = 254
MAX_SIZE = 2**63 - 1
# The most unknown sizes that one symbolic product, such as batch * height, may have as factors.
# Without a limit, a graph that squares a size again and again would fill memory.
_MAX_SYMBOLS = 8
_serial_numbers = itertools.count()


class Size:
    """A number that is unknown but not negative: a factor times some symbols.

    `Size()` is a new symbol. Sizes that are surely equal are the same object.
    """

    __slots__ = ("_products", "_serial", "factor", "symbols")

    def __init__(self, factor: int = 1, symbols: tuple[Size, ...] | None = None) -> None:
        self.factor = factor
        self.symbols: tuple[Size, ...] = (self,) if symbols is None else symbols
        self._serial = next(_serial_numbers)
        self._products: dict[tuple[int, tuple[Size, ...]], Size] = {}

    @staticmethod
    def _product(factor: int, symbols: Iterable[Size]) -> Dim:
        """Return the one object that stands for `factor` times these symbols."""
        ordered = tuple(sorted(symbols, key=lambda symbol: symbol._serial))
        if not (factor and ordered):
            return factor
        if not 0 < factor <= MAX_SIZE or len(ordered) > _MAX_SYMBOLS:
            return UNKNOWN
        if factor == 1 and len(ordered) == 1:
            return ordered[0]
        return ordered[0]._products.setdefault((factor, ordered), Size(factor, ordered))

    def __mul__(self, other: Dim) -> Dim:
        if self is UNKNOWN or other is UNKNOWN:
            return 0 if other == 0 else UNKNOWN
        if isinstance(other, Size):
            return self._product(self.factor * other.factor, self.symbols + other.symbols)
        return self if other == 1 else self._product(self.factor * other, self.symbols)

    __rmul__ = __mul__

    def __add__(self, other: Dim) -> Dim:
        return self._plus(other, 1)

    __radd__ = __add__

    def __sub__(self, other: Dim) -> Dim:
        return self._plus(other, -1)

    def _plus(self, other: Dim, sign: int) -> Dim:
        if isinstance(other, Size) and self.symbols and self.symbols == other.symbols:
            return self._product(self.factor + sign * other.factor, self.symbols)
        return self if other == 0 else UNKNOWN

    def __floordiv__(self, other: Dim) -> Dim:
        factor, symbols = (other.factor, other.symbols) if isinstance(other, Size) else (other, ())
        if self is UNKNOWN or other is UNKNOWN or factor <= 0 or self.factor % factor:
            return UNKNOWN
        left = list(self.symbols)
        for symbol in symbols:
            if symbol not in left:
                return UNKNOWN
            left.remove(symbol)
        return self._product(self.factor // factor, left)

    def __mod__(self, other: Dim) -> Dim:
        return UNKNOWN if self // other is UNKNOWN else 0

    def __rsub__(self, other: int) -> Dim:
        return UNKNOWN

    __rfloordiv__ = __rmod__ = __rsub__

    def __repr__(self) -> str:
        names = [f"s{symbol._serial}" for symbol in self.symbols] or ["?"]
        return "*".join(names if self.factor == 1 else [str(self.factor), *names])


UNKNOWN = Size(1, ())
"""A number of which nothing is known. It may be negative, and two of them need not be equal."""

Dim: TypeAlias = int | Size
Dims: TypeAlias = tuple[Dim, ...]
Shape: TypeAlias = Dims | None
"""None stands for an unknown rank."""


def of_rank(rank: Dim | None) -> Shape:
    """Return a shape of this rank with unknown sizes, or None if the rank itself is unknown."""
    return (UNKNOWN,) * rank if isinstance(rank, int) and 0 <= rank <= MAX_RANK else None


def product(sizes: Iterable[Dim] | None) -> Dim:
    """Return the number of elements that a shape has."""
    return UNKNOWN if sizes is None else math.prod(sizes)


def ceil_div(size: Dim, divisor: Dim) -> Dim:
    """Divide, and round up."""
    are_known = isinstance(size, int) and isinstance(divisor, int)
    return (size + divisor - 1) // divisor if are_known else size // divisor


def smaller(a: Dim, b: Dim) -> Dim:
    """Return the smaller of two sizes."""
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    if a is b:
        return a
    return 0 if 0 in (a, b) else UNKNOWN


def may_wrap(number: object) -> bool:
    """Return whether `number` is a symbolic product, like 49 * batch, which may overflow.

    After an integer overflow, sums and products are still right modulo the type's range. Quotients,
    remainders and comparisons are not, so callers must not simplify them.
    """
    return isinstance(number, Size) and (number.factor > 1 or len(number.symbols) > 1)


def is_known(sizes: Iterable[object] | None) -> bool:
    """Return whether a shape, or a tensor's elements, are all known."""
    return sizes is not None and Size not in map(type, sizes)


def concatenate(*shapes: Shape) -> Shape:
    """Return the sizes of these shapes, one after the other."""
    return None if None in shapes else sum(shapes, ())  # type: ignore[type-var]


def replaced(shape: Dims, axis: int, *sizes: Dim) -> Dims:
    """Return the shape with these sizes in place of the one at `axis`, which is not negative."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def without_symbols(shape: Shape) -> Shape:
    """Replace a shape's symbols with UNKNOWN, so that they claim no equality with other sizes."""
    return shape and tuple([size if isinstance(size, int) else UNKNOWN for size in shape])


def common(a: Shape, b: Shape) -> Shape:
    """Return the most specific shape that covers both `a` and `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple([x if x == y else UNKNOWN for x, y in zip(a, b, strict=True)])


def are_compatible(a: Shape, b: Shape) -> bool:
    """Return whether a tensor could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(
        x == y or isinstance(x, Size) or isinstance(y, Size) for x, y in zip(a, b, strict=True)
    )


def refined(a: Shape, b: Shape) -> Shape:
    """Return `a`, with the sizes that only `b` knows. If the two disagree, return `a`."""
    if a is None or b is None or a == b or not are_compatible(a, b):
        return b if a is None else a
    return tuple([y if x is UNKNOWN or type(y) is int else x for x, y in zip(a, b, strict=True)])


def from_proto(shape: pb.TensorShapeProto) -> Shape:
    """Return the shape that a message describes."""
    return _from_bytes(shape.SerializeToString())


@functools.lru_cache(4096)  # A model repeats a few shapes, and reading a message's lists is slow.
def _from_bytes(data: bytes) -> Shape:
    shape = pb.TensorShapeProto.FromString(data)
    if shape.unknown_rank:
        return None
    return tuple([size if (size := dim.size) >= 0 else UNKNOWN for dim in shape.dim[:]])


def from_tensor_shape(shape: TensorShape) -> Shape:
    """Convert a TensorShape to inference's Shape, with UNKNOWN for each None."""
    return None if shape.dims is None else tuple(UNKNOWN if d is None else d for d in shape.dims)


def to_tensor_shape(shape: Shape) -> TensorShape:
    """Convert inference's Shape to a TensorShape, with None for each symbol."""
    return TensorShape(
        None if shape is None else [s if isinstance(s, int) else None for s in shape]
    )


def describe(shape: Shape) -> str:
    """Return a shape as messages show it, such as `[?,3]`."""
    if shape is None:
        return "[...]"
    return f"[{','.join(str(size) if isinstance(size, int) else '?' for size in shape)}]"
