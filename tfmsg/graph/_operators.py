"""Python's operators for Values. Each adds the ops that TensorFlow's own operator would."""

from __future__ import annotations

import contextlib
import dataclasses
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tfmsg._wording import brief, within
from tfmsg.errors import Error, InvalidArgumentError, WrongTypeError
from tfmsg.graph._current import Builder, builder_for, current_builder
from tfmsg.schema import DataType

if TYPE_CHECKING:
    from tfmsg.graph._value import Value

_Method = Callable[[Any, Any], "Value"]

# As in Python, `/` of integers gives floats. These are the widths that TensorFlow chooses.
_QUOTIENT_TYPES: dict[DataType | None, str] = {
    **dict.fromkeys([DataType.DT_INT8, DataType.DT_UINT8], "float32"),
    **dict.fromkeys([DataType.DT_INT16, DataType.DT_UINT16], "float32"),
    **dict.fromkeys([DataType.DT_INT32, DataType.DT_UINT32], "float64"),
    **dict.fromkeys([DataType.DT_INT64, DataType.DT_UINT64], "float64"),
}
_MAGNITUDE_TYPES: dict[DataType | None, str] = {
    DataType.DT_COMPLEX64: "float32",
    DataType.DT_COMPLEX128: "float64",
}


def _builder(value: Any) -> Builder:
    return builder_for(value.producer.graph)


def packed(builder: Builder, given: Any) -> Any:
    """Join a list that holds Values, such as the shape `[batch, -1]`, into one tensor.

    Anything else is returned as it is.
    """
    if not isinstance(given, list | tuple):
        return given
    items = [packed(builder, item) for item in given]
    has_values = any(isinstance(item, Operators) for item in items)
    return builder.apply("Pack", items) if has_values else given


def _binary(
    op: str | Callable[[Builder, Value, Value], Value], *, reflected: bool = False
) -> _Method:
    """Return an operator method such as `__add__`, which applies `op` to its two operands.

    `op` is an op's name, or a function that adds the nodes. `reflected` swaps the operands, as
    `__radd__` does.
    """

    def method(self: Value, other: Any) -> Value:
        builder = _builder(self)
        other = _operand(builder, other, like=self)
        x, y = (other, self) if reflected else (self, other)
        return builder.apply(op, x, y) if isinstance(op, str) else op(builder, x, y)

    return method


def _both_ways(op: str | Callable[[Builder, Value, Value], Value]) -> tuple[_Method, _Method]:
    return _binary(op), _binary(op, reflected=True)


def _operand(builder: Builder, given: Any, like: Value) -> Value:
    """Return an operand as a Value. A number or an array becomes a Const of `like`'s dtype."""
    given = packed(builder, given)
    if isinstance(given, Operators):
        return cast("Value", given)
    try:
        return builder.constant(given, like._type.dtype if like.dtype is None else like.dtype)
    except Error as error:
        raise within(f"an operand takes the type of {like!r}", error) from None


def _add(builder: Builder, x: Value, y: Value) -> Value:
    return builder.apply("Add" if x.dtype == DataType.DT_STRING else "AddV2", x, y)


def _division(*, reflected: bool = False) -> _Method:
    """Return the method for `/`, which converts integers to floats first."""
    divide = _binary("RealDiv", reflected=reflected)

    def method(self: Value, other: Any) -> Value:
        builder, dtype = _builder(self), self.dtype
        other = packed(builder, other)
        if dtype not in _QUOTIENT_TYPES:
            return divide(self, other)
        if isinstance(other, Operators):
            if cast("Value", other).dtype != dtype:
                # Divide without the Cast, so that the error names the user's own two dtypes.
                return divide(self, other)
            other = builder.apply("Cast", other, DstT=_QUOTIENT_TYPES[dtype])
        # After the Cast, a Python number as the other operand becomes a float too. So `pixels /
        # 256` and `pixels / 127.5` work for uint8.
        return divide(builder.apply("Cast", self, DstT=_QUOTIENT_TYPES[dtype]), other)

    return method


def _logical_or_bitwise(logical: str, bitwise: str) -> tuple[_Method, _Method]:
    def build(builder: Builder, x: Value, y: Value) -> Value:
        return builder.apply(logical if x.dtype == DataType.DT_BOOL else bitwise, x, y)

    return _both_ways(build)


def _matmul(builder: Builder, x: Value, y: Value) -> Value:
    """Multiply matrices or batches of them. As in NumPy, a vector is a row or a column."""
    x_rank, y_rank = x.shape.rank, y.shape.rank
    if x_rank == 1:
        product = _matmul(builder, builder.apply("ExpandDims", x, 0), y)
        return builder.apply("Squeeze", product, squeeze_dims=[-1 if y_rank == 1 else -2])
    if y_rank == 1:
        product = _matmul(builder, x, builder.apply("ExpandDims", y, 1))
        return builder.apply("Squeeze", product, squeeze_dims=[-1])
    return builder.apply("MatMul" if x_rank == y_rank == 2 else "BatchMatMulV2", x, y)


class Operators:
    """The operators of a Value."""

    __slots__ = ()
    __array_ufunc__ = None  # Makes NumPy leave `array + value` to the Value.

    __add__, __radd__ = _both_ways(_add)
    __sub__, __rsub__ = _both_ways("Sub")
    __mul__, __rmul__ = _both_ways("Mul")
    __truediv__, __rtruediv__ = _division(), _division(reflected=True)
    __floordiv__, __rfloordiv__ = _both_ways("FloorDiv")
    __mod__, __rmod__ = _both_ways("FloorMod")
    __pow__, __rpow__ = _both_ways("Pow")
    __matmul__, __rmatmul__ = _both_ways(_matmul)
    __and__, __rand__ = _logical_or_bitwise("LogicalAnd", "BitwiseAnd")
    __or__, __ror__ = _logical_or_bitwise("LogicalOr", "BitwiseOr")
    __xor__, __rxor__ = _logical_or_bitwise("NotEqual", "BitwiseXor")
    __lt__ = _binary("Less")
    __le__ = _binary("LessEqual")
    __gt__ = _binary("Greater")
    __ge__ = _binary("GreaterEqual")

    def __neg__(self) -> Value:
        return _builder(self).apply("Neg", self)

    def __pos__(self) -> Value:
        return cast("Value", self)

    def __abs__(self) -> Value:
        if (dtype := cast("Value", self).dtype) in _MAGNITUDE_TYPES:
            return _builder(self).apply("ComplexAbs", self, Tout=_MAGNITUDE_TYPES[dtype])
        return _builder(self).apply("Abs", self)

    def __invert__(self) -> Value:
        is_bool = cast("Value", self).dtype == DataType.DT_BOOL
        return _builder(self).apply("LogicalNot" if is_bool else "Invert", self)

    def __getitem__(self, index: Any) -> Value:
        parts = index if isinstance(index, tuple) else (index,)
        return _index(_builder(self), cast("Value", self), parts)

    def __iter__(self) -> NoReturn:
        # Without this, Python would iterate by indexing, and never come to an end.
        raise WrongTypeError(
            f"{self!r} cannot be iterated over until the graph runs. Use tfmsg.map_fn, or "
            "raw_ops.Unpack for a known number of rows"
        )

    def __bool__(self) -> NoReturn:
        raise WrongTypeError(
            f"{self!r} has no truth value until the graph runs. Use tfmsg.cond for `if`, "
            "tfmsg.while_loop for `while`, and &, | and ~ for `and`, `or` and `not`"
        )

    def __len__(self) -> NoReturn:
        raise WrongTypeError(
            f"{self!r} has no len(). Use its shape[0], or raw_ops.Shape for a size that is known "
            "only when the graph runs"
        )

    def __float__(self) -> NoReturn:
        raise WrongTypeError(
            f"{self!r} is no Python number until the graph runs. Convert its type with "
            "raw_ops.Cast, or read a Const's value from its `constant`"
        )

    __int__ = __float__

    def __eq__(self, other: object) -> bool:
        return _compare(self, other, answer=self is other)

    def __ne__(self, other: object) -> bool:
        return _compare(self, other, answer=self is not other)

    __hash__ = object.__hash__


_NOT_ELEMENTWISE = (
    "== and != tell whether two Values are one object. Compare tensors with raw_ops.Equal or "
    "raw_ops.NotEqual"
)


@dataclasses.dataclass(frozen=True)
class _Identity:
    """The result of `==` or `!=` on two Values, which compares them as Python objects.

    It works as a bool, but raises if used as a tensor, since it is not an elementwise comparison.
    """

    answer: bool

    def __bool__(self) -> bool:
        return self.answer

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise WrongTypeError(_NOT_ELEMENTWISE)


def _compare(value: Operators, other: object, *, answer: bool) -> bool:
    """Return `answer`, the result of `==` or `!=`, which compare Values by identity.

    While a graph is being built, the user may have meant an elementwise comparison. So comparing
    with a number or an array raises, and so does using the result for two Values as a tensor.
    """
    if current_builder() is None:
        return answer
    if _is_data(other):
        raise WrongTypeError(f"{value!r} is compared with {brief(other)}, but {_NOT_ELEMENTWISE}")
    return cast("bool", _Identity(answer)) if isinstance(other, Operators) else answer


def _is_data(other: object) -> bool:
    return isinstance(other, numbers.Number | str | bytes | list) or hasattr(other, "__array__")


# The rest of this file turns `value[index]` into slice, gather and mask ops.


def _index(builder: Builder, value: Value, given: Sequence[Any]) -> Value:
    """Index as NumPy does: slices first, and then any arrays of positions and masks."""
    if sum(part is Ellipsis for part in given) > 1:
        raise InvalidArgumentError("an index can have only one ellipsis (...)")
    parts = [_index_part(builder, part) for part in given]
    if not any(map(_is_array, parts)):
        return _strided_slice(builder, value, parts) if parts else value

    # In NumPy's advanced indexing, an integer in the same index as an array acts as a 0-d array.
    chosen = [at for at, part in enumerate(parts) if isinstance(part, int | Operators)]
    rank = _known_rank(value)
    spare = rank - sum(map(_axes_taken, parts))
    if spare < 0:
        raise InvalidArgumentError(f"too many indices for {value.name!r}, of shape {value.shape}")
    slices: list[Any] = []
    # The index arrays, keyed by the axis of the sliced tensor that each one indexes.
    arrays: dict[int, Value] = {}
    for at, part in enumerate(parts):
        if at in chosen:
            for positions in _positions(builder, value, part, slices):
                arrays[len(slices)] = positions
                slices.append(slice(None))
        elif part is Ellipsis:
            slices += [slice(None)] * spare
        else:
            slices.append(part)
    if not all(isinstance(part, slice) and _is_whole(part) for part in slices):
        value = _strided_slice(builder, value, slices)
    is_adjacent = chosen[-1] - chosen[0] == len(chosen) - 1
    return _gather(builder, value, arrays, in_place=is_adjacent)


def _index_part(builder: Builder, part: Any) -> Any:
    """Return one part of an index as None, an ellipsis, a slice, an int or a Value."""
    if part is None or part is Ellipsis:
        return part
    if isinstance(part, slice):
        return slice(*map(_slice_bound, (part.start, part.stop, part.step)))
    if isinstance(part, numbers.Integral) and not isinstance(part, bool):
        return operator.index(part)
    if isinstance(part, list | tuple) and not part:
        return builder.constant(part, "int32")
    part = packed(builder, part)
    value = cast("Value", part) if isinstance(part, Operators) else builder.constant(part)
    is_mask = value.dtype == DataType.DT_BOOL and value.shape.rank != 0
    if not is_mask and value.dtype not in _QUOTIENT_TYPES:
        raise WrongTypeError(
            "an index is made of integers, slices, None, ..., and arrays of integers or bools, "
            f"not {brief(part)}"
        )
    return value


def _slice_bound(bound: Any) -> Any:
    """Return a slice's start, stop or step as None, an int or a scalar Value."""
    if bound is None:
        return None
    if isinstance(bound, Operators):
        value = cast("Value", bound)
        if value.dtype in _QUOTIENT_TYPES and not _is_array(value):
            return value
    with contextlib.suppress(TypeError):
        return operator.index(bound)
    raise WrongTypeError(f"a slice is made of single integers and None, not {brief(bound)}")


def _is_array(part: Any) -> bool:
    """Return whether one item of an index, as in `x[a, b]`, is an index array or a bool mask.

    As in TensorFlow, an integer tensor of unknown rank counts as a scalar.
    """
    if not isinstance(part, Operators):
        return False
    value = cast("Value", part)
    return value.dtype == DataType.DT_BOOL or value.shape.rank not in (0, None)


def _is_whole(part: slice) -> bool:
    return part.start is None and part.stop is None and part.step is None


def _known_rank(value: Value) -> int:
    if (rank := value.shape.rank) is None:
        raise InvalidArgumentError(
            f"indexing with arrays needs the rank of {value.name!r}; state it with "
            "raw_ops.EnsureShape, or use raw_ops.GatherV2"
        )
    return rank


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    is_mask = not isinstance(part, int | slice) and part.dtype == DataType.DT_BOOL
    return _known_rank(part) if is_mask else 1


def _positions(builder: Builder, value: Value, part: Any, earlier: list[Any]) -> list[Value]:
    """Return one item of an index (an int, an array or a mask) as int64 indices, one per axis."""
    if isinstance(part, int):
        return [builder.constant(part, "int64")]
    if part.dtype != DataType.DT_BOOL:
        return [_as_type(builder, part, DataType.DT_INT64)]
    rank, first = _known_rank(part), sum(each is not None for each in earlier)
    for axis in range(rank):
        sizes = part.shape[axis], value.shape[first + axis]
        if None not in sizes and sizes[0] != sizes[1]:
            raise InvalidArgumentError(
                f"a mask of shape {part.shape} does not fit axis {first + axis} of "
                f"{value.name!r}, whose shape is {value.shape}"
            )
    found = builder.apply("Where", part)
    return list(builder.add("Unpack", [found], {"num": rank, "axis": 1}).outputs)


def _gather(builder: Builder, value: Value, arrays: dict[int, Value], *, in_place: bool) -> Value:
    """Index `value` with an integer array on each of some axes, as NumPy's advanced indexing does.

    With `in_place`, the arrays' dimensions replace the indexed axes in the result. Otherwise they
    come first.
    """
    sizes = builder.apply("Shape", value, out_type="int64")
    positions = []
    for axis, array in arrays.items():
        # TensorFlow's gathers do not count negative positions from the end.
        positions.append(builder.apply("SelectV2", array < 0, array + sizes[axis], array))
    first = min(arrays)
    if len(arrays) == 1:
        return builder.apply("GatherV2", value, positions[0], first)

    # Flatten the indexed axes into one and use GatherV2, since GatherNd fails on an empty tensor.
    others = [axis for axis in range(_known_rank(value)) if axis not in arrays]
    flat, length = builder.constant(0, "int64"), builder.constant(1, "int64")
    for axis, chosen in zip(arrays, positions, strict=True):
        every = builder.apply("Range", 0, sizes[axis], 1)
        # Gathering from a Range is a bounds check: it fails at run time on an index out of range.
        checked = builder.apply("GatherV2", every, chosen, 0)
        flat, length = flat * sizes[axis] + checked, length * sizes[axis]
    shape = builder.apply("Pack", [length, *(sizes[axis] for axis in others)])
    rows = builder.apply("Reshape", builder.apply("Transpose", value, [*arrays, *others]), shape)
    picked = builder.apply("GatherV2", rows, flat, 0)
    if not in_place or first == 0:
        return picked
    new = _known_rank(flat)
    order = [*range(new, new + first), *range(new), *range(new + first, new + len(others))]
    return builder.apply("Transpose", picked, order)


@dataclasses.dataclass
class _Masks:
    """The attrs of a StridedSlice. Each has one bit for each part of the index."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0


def _strided_slice(builder: Builder, value: Value, parts: Sequence[Any]) -> Value:
    masks = _Masks()
    bounds: list[tuple[Any, Any, Any]] = []
    for position, part in enumerate(parts):
        bit = 1 << position
        if part is None:
            masks.new_axis_mask |= bit
            bounds.append((0, 0, 1))
        elif part is Ellipsis:
            masks.ellipsis_mask |= bit
            bounds.append((0, 0, 1))
        elif isinstance(part, slice):
            start, stop, step = part.start, part.stop, 1 if part.step is None else part.step
            if start is None:
                masks.begin_mask |= bit
                start = 0
            if stop is None:
                masks.end_mask |= bit
                stop = 0
            bounds.append((start, stop, step))
        else:
            masks.shrink_axis_mask |= bit
            bounds.append((part, part + 1, 1))
    is_wide = any(_needs_int64(bound) for row in bounds for bound in row)
    dtype = DataType.DT_INT64 if is_wide else DataType.DT_INT32
    vectors = [_vector(builder, column, dtype) for column in zip(*bounds, strict=True)]
    return builder.apply("StridedSlice", value, *vectors, **dataclasses.asdict(masks))


def _needs_int64(bound: Any) -> bool:
    if isinstance(bound, int):
        return not -(2**31) <= bound < 2**31
    return bool(bound.dtype != DataType.DT_INT32)


def _vector(builder: Builder, items: Sequence[Any], dtype: DataType) -> Value:
    if all(isinstance(item, int) for item in items):
        return builder.constant(list(items), dtype)
    typed = [item if isinstance(item, int) else _as_type(builder, item, dtype) for item in items]
    return builder.apply("Pack", typed)


def _as_type(builder: Builder, value: Value, dtype: DataType) -> Value:
    return value if value.dtype == dtype else builder.apply("Cast", value, DstT=dtype)
