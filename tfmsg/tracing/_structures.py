"""Between nested Python structures and the flat lists of tensors that functions take and return."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tfmsg._wording import brief
from tfmsg.errors import UnimplementedError, WrongTypeError
from tfmsg.graph import Value
from tfmsg.specs import (
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorArgument,
    TensorSpec,
    TypeSpec,
    is_named_tuple,
    leaves,
    tensor_paths,
)

Path = tuple[Any, ...]
"""The keys, fields and positions that lead to a leaf."""


@dataclasses.dataclass(frozen=True, eq=False)
class CompositeValue:
    """A sparse, ragged or other composite tensor in a traced function.

    Pass it on or return it whole, or compute with its components.

    Attributes:
        spec: Its type, such as a SparseTensorSpec.
        components: Its Values. A sparse tensor has its indices, values and dense shape. A ragged
            one has its flat values, and then its row splits, outermost first.
    """

    spec: TypeSpec
    components: tuple[Value, ...]


def map_leaves(function: Callable[[Path, Any], Any], structure: Any, path: Path = ()) -> Any:
    """Return the structure with `function(path, leaf)` for each leaf, called in flat order."""
    if isinstance(structure, Mapping):
        try:
            keys = sorted(structure)
        except TypeError:
            raise WrongTypeError(f"the keys {brief(list(structure))} cannot be sorted") from None
        mapped = {key: map_leaves(function, structure[key], (*path, key)) for key in keys}
        return {key: mapped[key] for key in structure}
    if not isinstance(structure, list | tuple):
        return function(path, structure)
    steps = getattr(structure, "_fields", range(len(structure)))
    pairs = zip(steps, structure, strict=True)
    items = [map_leaves(function, item, (*path, step)) for step, item in pairs]
    if is_named_tuple(structure):
        return type(structure)(*items)
    return items if isinstance(structure, list) else tuple(items)


def tensors_in(structure: Any) -> list[Value]:
    """Return the Values of a structure in flat order."""
    found: list[Value] = []
    for _, leaf in leaves(structure):
        if isinstance(leaf, CompositeValue):
            found += leaf.components
        elif isinstance(leaf, Value):
            found.append(leaf)
    return found


def specs_of(structure: Any) -> Any:
    """Return the structure with a spec in place of each tensor."""
    return map_leaves(lambda _, leaf: _spec_of(leaf), structure)


def _spec_of(leaf: Any) -> Any:
    if isinstance(leaf, CompositeValue):
        return leaf.spec
    if not isinstance(leaf, Value):
        return leaf
    if leaf.dtype is None:
        raise WrongTypeError(f"the type of {leaf.name!r} is unknown, so no spec fits it")
    return TensorSpec(leaf.shape, leaf.dtype)


def from_tensors(specs: Any, tensors: Iterable[Value]) -> Any:
    """Return the nested structure `specs`, with each spec replaced by the next of `tensors`."""
    rest = iter(tensors)

    def fill(_: Path, leaf: Any) -> Any:
        if isinstance(leaf, TypeSpec):
            return CompositeValue(leaf, tuple(next(rest) for _ in tensor_paths(leaf)))
        return next(rest) if isinstance(leaf, TensorSpec) else leaf

    return map_leaves(fill, specs)


def tensors_for(specs: Any, given: Any) -> Iterator[Any]:
    """Flatten the argument `given`, yielding a Value or plain data for each tensor in `specs`."""
    if isinstance(specs, Mapping):
        for key in sorted(specs):
            yield from tensors_for(specs[key], given[key])
    elif is_named_tuple(specs):
        by_field = dict(zip(given._fields, given, strict=True))
        for field, spec in zip(specs._fields, specs, strict=True):
            yield from tensors_for(spec, by_field[field])
    elif isinstance(specs, list | tuple):
        for spec, item in zip(specs, given, strict=True):
            yield from tensors_for(spec, item)
    elif isinstance(specs, TensorSpec | TypeSpec):
        yield from given.components if isinstance(given, CompositeValue) else [given]


def as_match_argument(structure: Any) -> Any:
    """Return the structure with a TensorArgument for each tensor, as `Function.match` expects."""

    def convert(_: Path, leaf: Any) -> Any:
        is_tensor = isinstance(leaf, Value | CompositeValue)
        return TensorArgument(_spec_of(leaf), "tensor") if is_tensor else leaf

    return map_leaves(convert, structure)


def component_specs(spec: TensorSpec | TypeSpec) -> list[TensorSpec]:
    """Return a TensorSpec for each component tensor of a spec, such as a sparse tensor's three."""
    if isinstance(spec, TensorSpec):
        return [spec]
    if isinstance(spec, SparseTensorSpec):
        rank = spec.shape.rank
        indices, dense_shape = TensorSpec([None, rank], "int64"), TensorSpec([rank], "int64")
        return [indices, TensorSpec([None], spec.dtype), dense_shape]
    if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank > 0:
        dims = spec.shape.dims
        shape = None if dims is None else [None, *dims[spec.ragged_rank + 1 :]]
        splits = [TensorSpec([None], spec.row_splits_dtype)] * spec.ragged_rank
        return [TensorSpec(shape, spec.dtype), *splits]
    raise UnimplementedError(
        f"a traced function takes dense, sparse and ragged tensors, not {spec!r}. Take its "
        "components as tensors"
    )
