"""The public conversions between TensorProto and NumPy. They import NumPy on first use."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any, TypeAlias

from tfmsg import messages
from tfmsg.messages import unwrap, wrap
from tfmsg.schema import DataType, pb
from tfmsg.tensors._shape import read_shape

if TYPE_CHECKING:
    from collections.abc import Sequence

    from google.protobuf.message import Message
    from numpy.typing import ArrayLike, NDArray

    from tfmsg.tensors._shape import ShapeLike
    from tfmsg.tensors._types import DataTypeLike
    from tfmsg.wire import BytePointerBase

TensorLike: TypeAlias = (
    "ArrayLike | Sequence[TensorLike] | BytePointerBase | messages.TensorProto | Message"
)
"""What can become a tensor: an array, a number, a string, nested lists, or a TensorProto."""

# For the types that are read without NumPy: the TensorProto field that lists their values, and
# the `struct` code of a value in `tensor_content`.
_PLAIN_ENCODINGS: dict[int, tuple[str, str]] = {
    DataType.DT_STRING: ("string_val", ""),
    DataType.DT_FLOAT: ("float_val", "f"),
    DataType.DT_INT32: ("int_val", "i"),
    DataType.DT_INT64: ("int64_val", "q"),
}


def to_numpy(tensor: messages.TensorProto | Message, *, writable: bool = True) -> NDArray[Any]:
    """Return the elements of a TensorProto as an array, as `tf.make_ndarray` does.

    Args:
        tensor: A TensorProto, ours or TensorFlow's.
        writable: False gives a read-only array. That saves a copy, and a tensor that repeats one
            value then takes no memory, whatever its shape.

    Raises:
        InvalidArgumentError: The values do not fit the tensor's shape or type.
        UnimplementedError: It is a resource or variant tensor.

    >>> to_numpy(from_numpy([1, 2], shape=[4]))
    array([1, 2, 2, 2], dtype=int32)
    """
    from tfmsg.tensors._arrays import read_tensor

    return read_tensor(unwrap(pb.TensorProto, tensor), writable=writable)


def from_numpy(
    value: TensorLike, dtype: DataTypeLike | None = None, shape: ShapeLike = None
) -> messages.TensorProto:
    """Return a TensorProto that holds a value, as `tf.make_tensor_proto` does.

    Args:
        value: An array, a number, a string, nested lists of those, or a TensorProto.
        dtype: The type to convert to. By default it is an array's own, and float32 or int32 for
            Python's numbers.
        shape: A shape in place of the value's own. If it holds more elements, the last one repeats.

    Raises:
        InvalidArgumentError: Converting would change a value, other than by rounding a float.

    >>> to_numpy(from_numpy([["a", b"b"]]))
    array([[b'a', b'b']], dtype=object)
    """
    from tfmsg.tensors._arrays import write_tensor

    message = pb.TensorProto()
    write_tensor(value, message, dtype, shape)
    return wrap(messages.TensorProto, message)


def flat_values(tensor: pb.TensorProto) -> list[Any]:
    """Return a tensor's elements as a flat list of Python values.

    The commonest types are read without importing NumPy, which would double the time that
    `tfmsg show` takes for a model with a default argument or with features.
    """
    if tensor.dtype in _PLAIN_ENCODINGS:
        field, code = _PLAIN_ENCODINGS[tensor.dtype]
        count = read_shape(tensor.tensor_shape).num_elements()
        content = tensor.tensor_content
        if not content and len(listed := getattr(tensor, field)) == count:
            return list(listed)
        if code and count and len(content) == count * struct.calcsize(code):
            return list(struct.unpack(f"<{count}{code}", content))
    return list(to_numpy(tensor).ravel().tolist())


def nested_values(tensor: pb.TensorProto) -> Any:
    """Return a tensor's elements in nested lists, as NumPy's `tolist` does."""
    values = iter(flat_values(tensor))

    def take(dims: list[int]) -> Any:
        return [take(dims[1:]) for _ in range(dims[0])] if dims else next(values)

    return take([dim.size for dim in tensor.tensor_shape.dim])
