"""Recognises the tensors in a call, and models how TensorFlow converts Python values to tensors."""

from __future__ import annotations

import sys
from typing import Any, Literal, NamedTuple

from tfmsg import limits
from tfmsg._wording import a
from tfmsg.errors import Error
from tfmsg.schema import DataType
from tfmsg.specs._built_in_specs import VariableSpec
from tfmsg.specs._decode import decode_structure
from tfmsg.specs._encode import encode_structure
from tfmsg.specs._type_spec import TypeSpec
from tfmsg.specs._values import TensorSpec, TensorValue, if_imported
from tfmsg.tensors import TensorShape, as_data_type, type_of_class

# The only number types to which TensorFlow converts a Python bool in eager mode.
_FROM_BOOL = {"int32", "int64", "uint64", "float16", "float32", "float64"}
_SCALAR = TensorShape([])


class TensorArgument(NamedTuple):
    """A tensor or a composite tensor in a call: its spec, and the kind of value that was passed.

    `origin` is "array", "tensor" or "spec". It matters because an input signature casts a NumPy
    array to another dtype, but never a tensor.
    """

    spec: Any
    origin: Literal["array", "tensor", "spec"]

    @property
    def is_dense(self) -> bool:
        return isinstance(self.spec, TensorSpec | VariableSpec)


class ConversionError(Exception):
    """TensorFlow could not convert a value to a tensor. The exception's message says why."""


def as_tensor_argument(value: Any) -> TensorArgument | None:
    """Describe a tensor, array, composite tensor or spec as a TensorArgument, or return None."""
    if isinstance(value, TensorArgument):
        return value
    if isinstance(value, TensorSpec | TypeSpec):
        return TensorArgument(value, "spec")
    if isinstance(value, TensorValue):
        return TensorArgument(TensorSpec(value.shape, value.dtype), "tensor")
    if tf := if_imported("tensorflow"):
        if isinstance(value, tf.TypeSpec):
            return TensorArgument(decode_structure(encode_structure(value)), "spec")
        if isinstance(value, tf.Variable):
            return TensorArgument(VariableSpec(value.shape, value.dtype, value.trainable), "tensor")
        if isinstance(value, tf.Tensor | tf.__internal__.CompositeTensor):
            spec = decode_structure(encode_structure(tf.type_spec_from_value(value)))
            return TensorArgument(spec, "tensor")
    if hasattr(value, "__array__") and not isinstance(value, str | type):
        array = value.__array__()
        if dtype := type_of_class(array.dtype):
            return TensorArgument(TensorSpec(array.shape, dtype), "array")
    return None


def can_cast(source: int, target: int) -> bool:
    """Return whether both types are numbers or bools, which NumPy and the Cast op convert."""
    return all(_numeric_rank(dtype) is not None for dtype in (source, target))


def _numeric_rank(dtype: int) -> int | None:
    """Return 0 for bool, 1 for integers, 2 for floats, 3 for complex, and otherwise None.

    A Python value converts to a type of the same or a higher rank.
    """
    if not isinstance(dtype, DataType):
        return None
    if dtype.is_bool:
        return 0
    if dtype.is_integer or dtype.is_quantized:
        return 1
    if dtype.is_floating:
        return 2
    return 3 if dtype.is_complex else None


def converted_shape(value: Any, dtype: int | None, *, eager: bool) -> TensorShape:
    """Return the shape of the tensor that a Python value becomes. A `dtype` of None is any.

    TensorFlow converts eagerly for an input signature and in a graph otherwise, by different rules.
    """
    if (tf := if_imported("tensorflow")) and isinstance(value, tf.TensorShape):
        value = TensorShape(value)
    if isinstance(value, TensorShape):
        is_index_type = dtype in (None, DataType.DT_INT32, DataType.DT_INT64)
        if not (value.is_fully_defined() and is_index_type):
            raise ConversionError("a shape converts only if it is fully known, to int32 or int64")
        return TensorShape([value.rank])
    elements: list[Any] = []
    shape = _shape(value, elements, limits.MAX_NESTING)
    if len({_is_text(element) for element in elements}) > 1:
        raise ConversionError("it mixes strings and numbers")
    if dtype is not None:
        _check_elements(elements, dtype, eager)
    return shape


def _shape(value: Any, elements: list[Any], levels_left: int) -> TensorShape:
    """Return the shape of nested lists, and append their leaves to `elements`."""
    is_plain = isinstance(value, int | float | complex | str | bytes)
    if is_plain and not hasattr(value, "dtype") and not isinstance(value, DataType):
        elements.append(value)
        return _SCALAR
    if isinstance(value, range):
        if value[sys.maxsize :]:
            raise ConversionError("it is too long")
        elements += value[:1]
        return TensorShape([len(value)])
    if isinstance(value, list | tuple):
        if not levels_left:
            raise ConversionError("it is nested too deeply, or contains itself")
        shapes = {_shape(item, elements, levels_left - 1) for item in value}
        shape = TensorShape(None) if shapes else _SCALAR
        try:
            for other in shapes:
                shape = shape.merge_with(other)
        except Error:
            raise ConversionError("its rows differ in shape") from None
        return TensorShape([len(value)]).concatenate(shape)
    if isinstance(value, str):  # The value is of a subclass of str, such as numpy.str_.
        return _shape(str(value), elements, levels_left)
    if (tensor := as_tensor_argument(value)) and tensor.is_dense:
        elements.append(tensor)
        return TensorShape(tensor.spec.shape)
    raise ConversionError("None is no tensor" if value is None else f"{_noun(value)} is no tensor")


def _noun(value: Any) -> str:
    return a("composite" if as_tensor_argument(value) else type(value).__name__)


def _dtype(element: Any) -> DataType:
    if isinstance(element, TensorArgument):
        return as_data_type(element.spec.dtype)
    kinds = bool, int, float, complex, object
    return as_data_type(next(kind for kind in kinds if isinstance(element, kind)))


def _is_text(element: Any) -> bool:
    return isinstance(element, str | bytes) or (
        isinstance(element, TensorArgument) and element.spec.dtype == DataType.DT_STRING
    )


def _check_elements(elements: list[Any], dtype: int, eager: bool) -> None:
    """Raise ConversionError unless all the leaves of a list convert to `dtype`."""
    # TensorFlow converts a list that holds tensors by stacking them. It casts the tensors to
    # `dtype` only if the first tensor's type differs from `dtype`.
    tensors = [
        e for e in elements if isinstance(e, TensorArgument) and not (eager and e.origin == "array")
    ]
    if tensors:
        for tensor in tensors:
            # In a graph, any Cast is accepted: an impossible one fails only when it runs.
            is_castable = not eager or can_cast(tensor.spec.dtype, dtype)
            is_cast = tensors[0].spec.dtype != dtype and is_castable
            if tensor.spec.dtype != dtype and not is_cast:
                raise ConversionError(f"it holds a tensor of {_dtype(tensor).python_name}")
        elements = [element for element in elements if not isinstance(element, TensorArgument)]
    # Python values of one type all convert alike, so only one of each type is checked.
    samples = {e if isinstance(e, TensorArgument) else type(e): e for e in elements}
    for element in samples.values():
        if not _widens(element, dtype, eager):
            kind = _noun(element)
            if isinstance(element, TensorArgument):
                kind = f"an array of {_dtype(element).python_name} in a list"
            raise ConversionError(f"{kind} does not convert to that type")


def _widens(element: Any, dtype: int, eager: bool) -> bool:
    """Return whether TensorFlow can convert `element`, one item of a nested list, to `dtype`."""
    source, target = _numeric_rank(_dtype(element)), _numeric_rank(dtype)
    if source is None or target is None:
        return _dtype(element) == dtype
    if eager and source == 0 < target:
        return isinstance(element, bool) and DataType(dtype).python_name in _FROM_BOOL
    return source <= target
