"""Converting between dicts of features and tf.Example messages."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tfmsg import limits, messages, tensors
from tfmsg._wording import brief, suggestion, within
from tfmsg.errors import Error, InvalidArgumentError, WrongTypeError
from tfmsg.messages import unwrap, wrap
from tfmsg.ops import as_text
from tfmsg.saved_model import (
    VALUE_LISTS,
    FeatureSpec,
    Signature,
    example_problems,
    feature_values,
)
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorLike, as_bytes
from tfmsg.wire import BytesLike, parse, read_varint

if TYPE_CHECKING:
    from numpy.typing import NDArray

# For up to this many numbers, a Python list is quicker to work on than a NumPy array.
_FEW = 32
_PLAIN_TYPES = {
    float: DataType.DT_FLOAT,
    int: DataType.DT_INT64,
    bytes: DataType.DT_STRING,
}
_LARGEST_FLOAT = 3.4e38


def make_example(
    features: Mapping[str, TensorLike | None], signature: Signature | None = None
) -> messages.Example:
    """Return a tf.Example with these features.

    Args:
        features: For each name, a number, a string, a list or an array, which is flattened.
            Integers and bools are stored as int64, floats as float32, and text as UTF-8. None
            leaves the feature out.
        signature: The signature that will parse the example. Values are then converted to the
            types that it expects, and checked against its `features`.

    Raises:
        InvalidArgumentError: A value cannot be stored, or the example does not fit the signature.

    >>> make_example({"age": 7})
    Example(features { feature { key: "age" value { int64_list { value: 7 } } } })
    """
    if not isinstance(features, dict | Mapping):
        raise WrongTypeError(f"features must be a dict, not {brief(features)}")
    specs, example = _specs_of(signature), pb.Example()
    example.features.SetInParent()
    stored = example.features.feature
    for key, value in features.items():
        name = as_text("a feature's name", key)
        if signature is not None and name not in specs:
            raise InvalidArgumentError(
                f"signature {signature.key!r} reads no feature {name!r}.{suggestion(name, specs)}"
            )
        try:
            if value is not None:
                _write(value, specs[name].dtype if specs else None, stored[name])
        except Error as error:
            raise within(f"feature {name!r}", error) from None
    _check(example, specs)
    return wrap(messages.Example, example)


def read_example(
    example: messages.Example | Message | BytesLike, signature: Signature | None = None
) -> dict[str, NDArray[Any]]:
    """Return the features of a tf.Example as arrays, by name. It is the inverse of `make_example`.

    Args:
        example: An Example, or its bytes, such as a record from `read_records`.
        signature: With one, return what it would parse: only its features, in their shapes, with
            defaults for those that are absent. Without, each array is flat.

    Raises:
        DecodeError: The bytes are not an Example.
        InvalidArgumentError: The example does not fit the signature.

    >>> read_example(make_example({"tags": ["a", "b"], "size": 1.5}))
    {'size': array([1.5], dtype=float32), 'tags': array([b'a', b'b'], dtype=object)}
    """
    import numpy as np

    is_bytes = isinstance(example, BytesLike)
    message = parse(pb.Example, example) if is_bytes else unwrap(pb.Example, example)  # type: ignore[arg-type]
    specs, arrays = _specs_of(signature), {}
    _check(message, specs)
    for name in specs or sorted(message.features.feature):
        spec, found = specs.get(name), feature_values(message, name)
        if spec and found is None and spec.shape.is_fully_defined():
            if spec.default is not None:
                arrays[name] = spec.default.numpy()
            continue
        dtype, values = found or (spec.dtype if spec else None, [])
        if dtype is DataType.DT_FLOAT and len(values) > _FEW:
            array = _floats(message.features.feature[name].float_list)
        else:
            array = np.array(values[:], dtype.numpy_dtype if dtype else None)
        if spec:
            array = array.reshape([-1 if size is None else size for size in spec.shape])
        arrays[name] = array
    return arrays


def _floats(stored: pb.FloatList) -> NDArray[Any]:
    """Return a non-empty FloatList as an array, without making a Python float of each value."""
    import numpy as np

    # A serialized FloatList is a one-byte field tag, a length, and then the packed floats.
    data = stored.SerializeToString()
    _, start = read_varint(data, 1)
    return np.frombuffer(data, "<f4", len(stored.value), start).astype(np.float32)


def _specs_of(signature: Signature | None) -> Mapping[str, FeatureSpec]:
    """Return the features that a signature parses, or {} without a signature."""
    if signature is None:
        return {}
    if not isinstance(signature, Signature):
        raise WrongTypeError(f"expected one of model.signatures, not {brief(signature)}")
    if not signature.features:
        raise InvalidArgumentError(
            f"signature {signature.key!r} is not known to parse tf.Example; leave it out"
        )
    return signature.features


def _check(example: pb.Example, specs: Mapping[str, FeatureSpec]) -> None:
    if not specs:
        return
    if problems := list(example_problems(example, specs)):
        raise InvalidArgumentError("the example does not fit the signature:", details=problems)


def _write(value: TensorLike, dtype: DataType | None, out: pb.Feature) -> None:
    """Store a feature's value, as `dtype` if that is given."""
    plain = _plain_values(value)
    dtype, values = plain if plain and dtype in (None, plain[0]) else _converted(value, dtype)
    if dtype is None:
        return  # An empty list tells no type, and a feature without a type counts as absent.
    stored = getattr(out, VALUE_LISTS[dtype])
    if values:
        stored.value.extend(values)
    else:
        stored.SetInParent()


def _plain_values(value: Any) -> tuple[DataType, Sequence[Any]] | None:
    """Return the type and the elements of Python values that can be stored without converting.

    Those are one value, or a flat list of values of one class. For anything else, return None.
    """
    kind = type(value)
    if kind is not list:
        values = [value]
    elif 0 < 8 * len(value) <= limits.MAX_MESSAGE_BYTES and len(set(map(type, value))) == 1:
        values, kind = value, type(value[0])
    else:
        return None
    if kind is float:
        # Check that every value fits in float32. The Euclidean norm is an upper bound of the
        # absolute values, and is quicker to compute than their maximum.
        fits = math.hypot(*values) < _LARGEST_FLOAT
    elif kind is int:
        fits = max(map(int.bit_length, values)) < 64
    elif kind is str:
        return DataType.DT_STRING, list(map(as_bytes, values))
    else:
        fits = kind is bytes
    return (_PLAIN_TYPES[kind], values) if fits else None


def _converted(value: TensorLike, dtype: DataType | None) -> tuple[DataType | None, Sequence[Any]]:
    """Return the dtype to store a value as, and its flat elements converted to that dtype."""
    array, found = tensors.coerce(value, dtype)
    if dtype is None and not array.size and not hasattr(value, "dtype"):
        return None, []
    if found not in VALUE_LISTS:
        wanted = DataType.DT_FLOAT if found.is_floating else DataType.DT_INT64
        array, found = tensors.coerce(array, wanted)
    values = array.ravel().tolist()
    return found, list(map(as_bytes, values)) if found.is_string else values
