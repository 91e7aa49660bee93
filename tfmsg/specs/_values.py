"""Classes for the values in a StructuredValue that have no Python type, such as TensorSpec."""

from __future__ import annotations

import collections
import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any, NoReturn, Self

from tfmsg import messages
from tfmsg.errors import Error, InvalidArgumentError, ReadOnlyError, WrongTypeError
from tfmsg.messages import view
from tfmsg.schema import DataType, pb
from tfmsg.tensors import (
    DataTypeLike,
    ShapeLike,
    TensorLike,
    TensorShape,
    as_data_type,
    from_numpy,
    nested_values,
    read_shape,
    to_numpy,
    write_shape,
)
from tfmsg.wire import BytePointerBase, parse, pointer_as_text, serialize

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DATA_TYPES = {member.value: member for member in DataType}
_MOST_ELEMENTS_SHOWN = 8


def if_imported(name: str) -> Any:
    """Return a module such as NumPy if the program has imported it already, or else None.

    No value can be of the types of a module that is not imported, so the slow import is spared.
    `import_module` waits if another thread is still in the middle of importing the module.
    """
    return importlib.import_module(name) if sys.modules.get(name) else None


def stored_dtype(number: int) -> DataType:
    """Return the DataType of a stored enum number, or the number itself if it is unknown."""
    return _DATA_TYPES.get(number, number)  # type: ignore[arg-type]


def dtype_name(dtype: int) -> str:
    """Return a type's Python name, or "dtype 77" for a number that is newer than the schema."""
    return _DATA_TYPES[dtype].python_name if dtype in _DATA_TYPES else f"dtype {dtype}"


class EncodedValue:
    """An immutable value that carries its own StructuredValue bytes.

    A decoded one keeps the bytes that it came from, so that encoding it again loses nothing:
    not unknown fields, nor the way that a tensor was written.
    """

    _encoded: bytes

    @classmethod
    def _decoded(cls, encoded: bytes, **attributes: Any) -> Self:
        """Return an instance with these bytes and attributes, without running `__init__`."""
        value = object.__new__(cls)
        vars(value).update(attributes, _encoded=encoded)
        return value

    def _key(self) -> object:
        """Return the value that `==` compares and `hash` hashes."""
        return self._encoded

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise ReadOnlyError(f"a {type(self).__name__} is immutable; make a new one")

    __delattr__ = __setattr__


class OpaqueValue(EncodedValue):
    """A StructuredValue that is kept encoded, because decoding it would lose information.

    An example is a kind of value that a newer TensorFlow added.
    """

    @property
    def message(self) -> messages.StructuredValue:
        """The StructuredValue itself, read-only."""
        return view(messages.StructuredValue, parse(pb.StructuredValue, self._encoded))

    def __repr__(self) -> str:
        return f"<OpaqueValue {self.message!r}>"


class StoredShape(TensorShape):
    """A TensorShape that keeps its TensorShapeProto, which has extras such as dimension names."""

    __slots__ = ("_encoded",)

    def __init__(self, dims: ShapeLike, encoded: bytes) -> None:
        super().__init__(dims)
        self._encoded = encoded

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredShape, (self.dims, self._encoded)


class TensorValue(EncodedValue):
    """A constant `tf.Tensor` in a structure, such as a default argument.

    A NumPy array in a structure is stored as another kind of value, and stays an array.

    Args:
        value: The elements, as `from_numpy` takes them.
        dtype: The type to convert them to.

    >>> TensorValue([1, 2], "int64")
    TensorValue([1, 2], 'int64')
    """

    def __init__(self, value: TensorLike, dtype: DataTypeLike | None = None) -> None:
        tensor = from_numpy(value, dtype).proto
        vars(self).update(_encoded=serialize(pb.StructuredValue(tensor_value=tensor)))

    @property
    def tensor(self) -> messages.TensorProto:
        """A copy of the stored tensor."""
        return view(messages.TensorProto, stored_tensor(self))

    @property
    def dtype(self) -> DataType:
        """The type of the elements."""
        return stored_dtype(stored_tensor(self).dtype)

    @property
    def shape(self) -> TensorShape:
        """The tensor's shape."""
        return read_shape(stored_tensor(self).tensor_shape)

    def numpy(self) -> NDArray[Any]:
        """Return the elements in a new array."""
        return to_numpy(self.tensor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:  # The caller means to share memory, and perhaps to write to it.
            raise InvalidArgumentError("a TensorValue is immutable, so its array is always a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def _key(self) -> object:
        try:
            return from_numpy(self.numpy(), self.dtype).SerializeAsString()
        except Error:  # A tensor with no array form, such as a variant.
            return self._encoded

    def _elements(self) -> str:
        """Return the elements as text for `repr`, or only the shape if there are many."""
        try:
            if (self.shape.num_elements() or 0) <= _MOST_ELEMENTS_SHOWN:
                return repr(nested_values(stored_tensor(self)))
            return f"<shape {shape_text(self.shape)}>"
        except Error:
            return "<unreadable>"

    def __repr__(self) -> str:
        return f"TensorValue({self._elements()}, {dtype_name(self.dtype)!r})"


def tensor_value(tensor: pb.TensorProto) -> TensorValue:
    """Return a TensorValue that holds a generated TensorProto as it is."""
    return TensorValue._decoded(pb.StructuredValue(tensor_value=tensor).SerializeToString())


def stored_tensor(value: TensorValue) -> pb.TensorProto:
    """Return a copy of the generated TensorProto in a TensorValue."""
    message = pb.StructuredValue.FromString(value._encoded)
    return message.numpy_value if message.HasField("numpy_value") else message.tensor_value


def shape_text(shape: TensorShape) -> str:
    return "None" if shape.dims is None else repr(list(shape.dims))


class TensorSpec(EncodedValue):
    """The shape and type of a tensor. Equal specs may differ in name, as in TensorFlow.

    Args:
        shape: The dimensions, with None for an unknown one, or None for an unknown rank.
        dtype: The type of the elements.
        name: A name for the tensor.

    >>> TensorSpec([None, 3], "float32", name="x")
    TensorSpec([None, 3], 'float32', name='x')
    """

    shape: TensorShape
    dtype: DataType
    name: str | None

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DataTypeLike = "float32",
        name: str | BytePointerBase | None = None,
    ) -> None:
        message = pb.StructuredValue()
        self._describe(message.tensor_spec_value, shape, dtype, name)
        vars(self).update(_encoded=serialize(message))

    def _describe(
        self, out: Any, shape: ShapeLike, dtype: DataTypeLike, name: str | BytePointerBase | None
    ) -> None:
        """Set the shape, dtype and name, both on this spec and in its message `out`."""
        name = pointer_as_text(name)
        if not isinstance(name, str | None):
            raise WrongTypeError(f"a spec's name must be a str or None, not {type(name).__name__}")
        vars(self).update(shape=TensorShape(shape), dtype=as_data_type(dtype), name=name or None)
        write_shape(self.shape, out.shape)
        out.dtype, out.name = self.dtype, name or ""

    def _key(self) -> object:
        return self.shape, self.dtype

    def _extra_arguments(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        arguments = [shape_text(self.shape), repr(dtype_name(self.dtype)), *self._extra_arguments()]
        if self.name:
            arguments.append(f"name={self.name!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"


class BoundedTensorSpec(TensorSpec):
    """A TensorSpec with inclusive bounds on the elements.

    Args:
        shape: The dimensions, with None for an unknown one, or None for an unknown rank.
        dtype: The type of the elements.
        minimum: The lowest value, which must broadcast to the shape.
        maximum: The highest value, likewise.
        name: A name for the tensor.
    """

    _bounds: tuple[TensorValue, TensorValue]

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DataTypeLike,
        minimum: TensorLike,
        maximum: TensorLike,
        name: str | BytePointerBase | None = None,
    ) -> None:
        message = pb.StructuredValue()
        spec = message.bounded_tensor_spec_value
        self._describe(spec, shape, dtype, name)
        bounds = TensorValue(minimum, self.dtype), TensorValue(maximum, self.dtype)
        for bound, out in zip(bounds, (spec.minimum, spec.maximum), strict=True):
            sizes = zip(reversed(bound.shape), reversed(self.shape.dims or ()), strict=False)
            if any(ours != theirs and not {ours, theirs} & {1, None} for ours, theirs in sizes):
                raise InvalidArgumentError(
                    f"a bound of shape {bound.shape} does not fit {self.shape}"
                )
            out.CopyFrom(bound.tensor.proto)
        vars(self).update(_bounds=bounds, _encoded=serialize(message))

    @property
    def minimum(self) -> NDArray[Any]:
        """The lowest values allowed, as a read-only array."""
        return to_numpy(self._bounds[0].tensor, writable=False)

    @property
    def maximum(self) -> NDArray[Any]:
        """The highest values allowed, as a read-only array."""
        return to_numpy(self._bounds[1].tensor, writable=False)

    def _key(self) -> object:
        return self.shape, self.dtype, self._bounds

    def _extra_arguments(self) -> list[str]:
        return [f"minimum={self._bounds[0]._elements()}", f"maximum={self._bounds[1]._elements()}"]


@functools.lru_cache(maxsize=1024)
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    # A file may hold field names that namedtuple() refuses. `rename=True` replaces those names, and
    # the subclass below restores the stored names in `_fields`.
    base = collections.namedtuple("Fields", fields, rename=True)  # type: ignore[misc]
    members = {
        "__slots__": (),
        "__reduce__": lambda self: (named_tuple, (name, fields, tuple(self))),
        "_fields": fields,
    }
    return type(name, (base,), members)


def named_tuple(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    """Return a namedtuple of a class that is created at run time, but can still be pickled."""
    return _named_tuple_class(name, fields)(*values)
