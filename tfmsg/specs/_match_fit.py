"""Compares one argument of a call with what a trace expects, and says where and why they differ."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfmsg._wording import listing
from tfmsg.errors import Error
from tfmsg.schema import DataType
from tfmsg.specs._built_in_specs import SparseTensorSpec, VariableSpec
from tfmsg.specs._encode import is_named_tuple
from tfmsg.specs._match_values import (
    ConversionError,
    TensorArgument,
    as_tensor_argument,
    can_cast,
    converted_shape,
)
from tfmsg.specs._tensor_text import structure_text
from tfmsg.specs._type_spec import TypeSpec
from tfmsg.specs._values import TensorSpec
from tfmsg.tensors import TensorShape, as_data_type

_LONGEST_VALUE = 100
_MOST_ITEMS_SHOWN = 8


class Rule(enum.Enum):
    """How strictly a value is compared with a spec."""

    EXACT = enum.auto()
    """Only a tensor or an array fits a spec. All traces are tried in this way first."""
    CONVERT = enum.auto()
    """Numbers, strings and lists become tensors too."""
    CAST = enum.auto()
    """As for an input signature: an array also changes its type."""


class ArgumentMismatch(NamedTuple):
    """The path of a value that does not fit a trace, and the reason."""

    path: str
    reason: str
    in_structure: bool = False
    """The nesting differs, such as a list's length or a dict's keys, and not just a leaf."""
    aborts: bool = False
    """The comparison itself raises in TensorFlow, so that no later trace is tried."""


def mismatches(expected: Any, value: Any, path: str, rule: Rule) -> Iterator[ArgumentMismatch]:
    """Yield each part of `value` that does not fit `expected`, in `tf.nest.flatten` order."""
    why: str | None
    if isinstance(expected, Mapping | list | tuple):
        if why := _structure_mismatch(expected, value, rule):
            yield ArgumentMismatch(path, _reason(expected, value, why), in_structure=True)
            return
        for step, inner, item in _pairs(expected, value):
            yield from mismatches(inner, item, path + step, rule)
    elif isinstance(expected, TensorSpec):
        if (why := _tensor_mismatch(expected, value, rule)) is not None:
            yield ArgumentMismatch(path, _reason(expected, value, why))
    elif isinstance(expected, TypeSpec):
        if not _composite_fits(expected, as_tensor_argument(value), rule):
            yield ArgumentMismatch(path, _reason(expected, value), aborts=not _has_spec(value))
    elif not _equal(expected, value):
        yield ArgumentMismatch(path, _reason(expected, value, _why_unequal(expected, value)))


def _why_unequal(expected: Any, value: Any) -> str:
    """Explain why an argument differs from the Python value that a function was traced with.

    Return "" if the difference is obvious from the two values.
    """
    if expected != expected and value != value:
        return "NaN equals nothing"
    return "a trace is made for one Python value" if as_tensor_argument(value) else ""


def value_text(value: Any) -> str:
    """Return a short text for a value in a mismatch's reason, with tensors shown as specs."""
    text = structure_text(_as_specs(value, levels_left=4))
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 4] + " ..."


class _More:
    """Prints as `...`, in the place of the items that are left out."""

    def __repr__(self) -> str:
        return "..."


def _as_specs(value: Any, levels_left: int) -> Any:
    """Return a value cut short for printing, with each tensor replaced by its spec."""
    if tensor := as_tensor_argument(value):
        return tensor.spec
    if not isinstance(value, Mapping | list | tuple):
        return value
    if not levels_left:
        return _More()
    if isinstance(value, Mapping):
        return {key: _as_specs(item, levels_left - 1) for key, item in value.items()}
    if is_named_tuple(value):
        return type(value)(*(_as_specs(item, levels_left - 1) for item in value))
    items = [_as_specs(item, levels_left - 1) for item in value[:_MOST_ITEMS_SHOWN]]
    if len(value) > _MOST_ITEMS_SHOWN:
        items.append(_More())
    return items if isinstance(value, list) else tuple(items)


def _reason(expected: Any, value: Any, why: str = "") -> str:
    reason = f"expected {value_text(expected)}, got {value_text(value)}"
    return f"{reason}: {why}" if why else reason


def _structure_mismatch(expected: Any, value: Any, rule: Rule) -> str:
    """Return why the outermost containers differ in type, length or keys, or "" if they agree."""
    if isinstance(expected, Mapping):
        if not isinstance(value, Mapping):
            return "it is not a dict"
        return _key_mismatch(expected, value)
    if is_named_tuple(expected):
        if not is_named_tuple(value):
            return "it is not a namedtuple"
        if rule is Rule.CAST:
            return _key_mismatch(expected._fields, value._fields)
        if type(value).__name__ != type(expected).__name__ or value._fields != expected._fields:
            return "the namedtuples differ in name or fields"
        return ""
    if not isinstance(value, type(expected)):
        return f"it is not a {type(expected).__name__}"
    return "" if len(value) == len(expected) else f"its length is {len(value)}, not {len(expected)}"


def _key_mismatch(expected: Any, keys: Any) -> str:
    problems = [f"{key!r} is missing" for key in expected if key not in keys]
    problems += [f"{key!r} is not expected" for key in keys if key not in expected]
    return listing(problems, 4)


def _pairs(expected: Any, value: Any) -> list[tuple[str, Any, Any]]:
    """Pair up the items of two matching containers, as (step, expected item, given item).

    A step is the item's part of a path, such as "[0]" or ".name".
    """
    if isinstance(expected, Mapping):
        return [(f"[{key!r}]", expected[key], value[key]) for key in sorted(expected)]
    if is_named_tuple(expected):
        items = dict(zip(value._fields, value, strict=True))
        return [(f".{k}", v, items[k]) for k, v in zip(expected._fields, expected, strict=True)]
    return [(f"[{index}]", inner, value[index]) for index, inner in enumerate(expected)]


def _tensor_mismatch(expected: TensorSpec, value: Any, rule: Rule) -> str | None:
    """Return why `value` does not fit a TensorSpec, or None if it fits."""
    tensor = as_tensor_argument(value)
    if tensor is None:
        if rule is Rule.EXACT:
            return "it is not a tensor"
        try:
            shape = converted_shape(value, expected.dtype, eager=rule is Rule.CAST)
        except ConversionError as error:
            return str(error)
    elif not tensor.is_dense:
        return "it is not a dense tensor"
    else:
        shape, dtype = tensor.spec.shape, tensor.spec.dtype
        is_cast = rule is Rule.CAST and tensor.origin == "array" and can_cast(dtype, expected.dtype)
        if dtype != expected.dtype and not is_cast:
            return "the dtypes differ"
    return _shape_mismatch(expected.shape, shape, must_be_known=rule is Rule.CAST)


def _shape_mismatch(
    expected: TensorShape, shape: TensorShape, *, must_be_known: bool
) -> str | None:
    fits = shape.is_subtype_of(expected) if must_be_known else shape.is_compatible_with(expected)
    if fits:
        return None
    if shape.rank != expected.rank:
        return f"its rank is {'unknown' if shape.rank is None else shape.rank}, not {expected.rank}"
    return next(
        f"dimension {axis} is {'unknown' if size is None else size}, not {wanted}"
        for axis, (wanted, size) in enumerate(zip(expected, shape, strict=True))
        if wanted not in (None, size) and (must_be_known or size is not None)
    )


def _composite_fits(expected: TypeSpec, value: TensorArgument | None, rule: Rule) -> bool:
    if value is None or value.spec.__class__ != expected.__class__:
        return False
    spec: Any = value.spec
    # Compare only the first three parts of a VariableSpec's state. The fourth is alias_id.
    if isinstance(expected, VariableSpec):
        return rule is Rule.CAST or _compatible(expected.state[:3], spec.state[:3])
    if isinstance(expected, SparseTensorSpec) and (rule, value.origin) == (Rule.CAST, "tensor"):
        # TensorFlow casts a SparseTensor through its indices, values and dense_shape tensors. Their
        # shapes reveal only its rank, so its dimensions are not compared.
        return spec.dtype == expected.dtype and expected.shape.rank in (None, spec.shape.rank)
    return _compatible(expected, spec)


def _compatible(a: Any, b: Any) -> bool:
    """Return whether two composite specs, or two parts of their state, are compatible."""
    if isinstance(a, TensorShape) and isinstance(b, TensorShape):
        return a.is_compatible_with(b)
    if isinstance(a, TensorSpec) and isinstance(b, TensorSpec):
        return a.dtype == b.dtype and a.shape.is_compatible_with(b.shape)
    if isinstance(a, TypeSpec) and isinstance(b, TypeSpec):
        is_same_class = a.kind == b.kind and (type(a) is not TypeSpec or a.name == b.name)
        return is_same_class and _compatible(a.state, b.state)
    if isinstance(a, Mapping | list | tuple):
        if _structure_mismatch(a, b, Rule.EXACT):
            return False
        return all(_compatible(x, y) for _, x, y in _pairs(a, b))
    return type(a) is type(b) and _equal(a, b)


def _has_spec(value: Any) -> bool:
    """Return whether `value` is None, a tensor, a spec, or convertible to a tensor."""
    if value is None or as_tensor_argument(value):
        return True
    try:
        converted_shape(value, None, eager=False)
    except ConversionError:
        return False
    return True


def _equal(expected: Any, value: Any) -> bool:
    """Compare non-tensor values as Python does, so that 1 equals 1.0 and True.

    A dtype also equals a string that names it, such as "float32".
    """
    # An array never equals a plain Python value. Detect arrays by `ndim`, which also finds those
    # whose dtype TensorFlow lacks. NumPy's scalar classes, such as float32, have an `ndim` too, but
    # are not arrays.
    is_array = not isinstance(value, type) and getattr(value, "ndim", 0) > 0
    if is_array or as_tensor_argument(value) or as_tensor_argument(expected):
        return False
    if isinstance(expected, DataType):
        try:
            return as_data_type(value) == expected
        except Error:
            return False
    return bool(value == expected)
