"""Check that `tf.saved_model.load` can decode the Python values in function specs and traces."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

from tfmsg.analyses._check._coverage import with_releases
from tfmsg.analyses._check._literals import array_fault, shape_fault
from tfmsg.analyses._check._report import Finding, Findings, Place
from tfmsg.errors import Error
from tfmsg.ops import Release, base_type, is_value_type, releases, type_name
from tfmsg.schema import TypeSpecClass, pb
from tfmsg.specs import (
    DatasetSpec,
    IndexedSlicesSpec,
    IteratorSpec,
    OptionalSpec,
    RaggedTensorSpec,
    RowPartitionSpec,
    SparseTensorSpec,
    TensorArraySpec,
    VariableSpec,
    decode_structure,
)

_FIELDS = pb.StructuredValue.DESCRIPTOR.fields_by_name
_CLASS_NAMES = {int(member): member.name for member in TypeSpecClass}

# `tf.saved_model.load` rebuilds each of these TypeSpecs by calling its class with the saved
# `type_state` as the arguments.
_CONSTRUCTORS: dict[int, type] = {
    TypeSpecClass.SPARSE_TENSOR_SPEC: SparseTensorSpec,
    TypeSpecClass.INDEXED_SLICES_SPEC: IndexedSlicesSpec,
    TypeSpecClass.RAGGED_TENSOR_SPEC: RaggedTensorSpec,
    TypeSpecClass.TENSOR_ARRAY_SPEC: TensorArraySpec,
    TypeSpecClass.DATA_DATASET_SPEC: DatasetSpec,
    TypeSpecClass.DATA_ITERATOR_SPEC: IteratorSpec,
    TypeSpecClass.OPTIONAL_SPEC: OptionalSpec,
    TypeSpecClass.VARIABLE_SPEC: VariableSpec,
}


class StructureChecker:
    """Checks StructuredValues. Results are cached, since Keras repeats the same few values."""

    def __init__(self, target: Release, out: Findings) -> None:
        self._target, self._out = target, out
        self._known: dict[bytes, tuple[bool, list[Finding]]] = {}

    def are_well_formed(
        self, structures: Iterable[pb.StructuredValue], places: list[Place]
    ) -> bool:
        """Report what the target cannot decode, and return whether all values are well formed."""
        all_well_formed = True
        for structure in structures:
            if (key := structure.SerializeToString()) not in self._known:
                self._known[key] = self._examine(structure)
            is_well_formed, findings = self._known[key]
            all_well_formed &= is_well_formed
            for finding in findings:
                self._out.add(finding, places)
        return all_well_formed

    def _examine(self, structure: pb.StructuredValue) -> tuple[bool, list[Finding]]:
        values = _nested_values(structure)
        # Innermost first, because a damaged part also spoils the TypeSpec around it.
        if fault := next(filter(None, map(_fault, reversed(values))), None):
            message = f"tf.saved_model.load cannot decode a stored Python value: {fault}."
            return False, [Finding("error", "spec", message)]
        return True, [finding for value in values for finding in self._needs(value)]

    def _needs(self, value: pb.StructuredValue) -> Iterator[Finding]:
        """Yield a finding if loading the value needs a later TensorFlow, or a Python import."""
        field = value.WhichOneof("kind") or ""
        number = _FIELDS[field].number
        if number not in self._target.structure_fields:
            yield self._too_new(field, [r for r in releases() if number in r.structure_fields])
        if field != "type_spec_value":
            return
        spec = value.type_spec_value
        kind, name = spec.type_spec_class, spec.type_spec_class_name
        if kind not in self._target.type_spec_classes:
            having = [release for release in releases() if kind in release.type_spec_classes]
            yield self._too_new(_CLASS_NAMES.get(kind, f"TypeSpec class {kind}"), having)
        # TensorFlow itself registers the TypeSpecs whose names start with "tf.".
        if not name.startswith("tf."):
            advice = f"the TypeSpec {name!r} needs its Python module imported"
            if kind == TypeSpecClass.REGISTERED_TYPE_SPEC:
                yield Finding("error", "type-spec", f"{advice}, or tf.saved_model.load fails.")
            elif kind == TypeSpecClass.EXTENSION_TYPE_SPEC:
                yield Finding("warning", "type-spec", f"{advice}, or its values lose their class.")

    def _too_new(self, name: str, having: list[Release]) -> Finding:
        message = f"tf.saved_model.load in TensorFlow {self._target.name} cannot decode a {name}."
        return with_releases(Finding("error", "python-value", message), self._target, having)


def _nested_values(structure: pb.StructuredValue) -> list[pb.StructuredValue]:
    """Return the structure and every value within it, outermost first."""
    found = [structure]
    for value in found:
        match value.WhichOneof("kind"):
            case "list_value":
                found += value.list_value.values
            case "tuple_value":
                found += value.tuple_value.values
            case "dict_value":
                found += (item for _, item in sorted(value.dict_value.fields.items()))
            case "named_tuple_value":
                found += (pair.value for pair in value.named_tuple_value.values)
            case "type_spec_value":
                found.append(value.type_spec_value.type_state)
    return found


def _fault(value: pb.StructuredValue) -> str | None:
    match field := value.WhichOneof("kind"):
        case None:
            return "a value is missing, or of an unknown kind"
        case "named_tuple_value":
            return _named_tuple_fault(value.named_tuple_value)
        case "tensor_dtype_value":
            return dtype_fault(value.tensor_dtype_value)
        case "tensor_shape_value":
            return python_shape_fault(value.tensor_shape_value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            spec = getattr(value, field)
            bounds = () if field == "tensor_spec_value" else (spec.minimum, spec.maximum)
            faults = dtype_fault(spec.dtype), python_shape_fault(spec.shape)
            return next(filter(None, [*faults, *map(array_fault, bounds)]), None)
        case "tensor_value" | "numpy_value":
            return array_fault(getattr(value, field))
        case "type_spec_value":
            return _type_spec_fault(value)
    return None


def dtype_fault(dtype: int) -> str | None:
    return None if is_value_type(base_type(dtype)) else f"a dtype is {type_name(dtype)}"


def python_shape_fault(shape: pb.TensorShapeProto) -> str | None:
    """Return what is wrong with a shape. Python ignores the dimensions of an unknown rank."""
    return None if shape.unknown_rank else shape_fault(shape)


def _named_tuple_fault(value: pb.NamedTupleValue) -> str | None:
    fields = [pair.key for pair in value.values]
    try:
        collections.namedtuple(value.name, fields)
    except (SyntaxError, ValueError):
        return f"no namedtuple can be named {value.name!r} and have the fields {fields}"
    return None


def _type_spec_fault(value: pb.StructuredValue) -> str | None:
    kind = value.type_spec_value.type_spec_class
    if kind == TypeSpecClass.UNKNOWN:
        return "a TypeSpec has no class"
    try:
        spec = decode_structure(value)
        if kind in _CONSTRUCTORS:
            _CONSTRUCTORS[kind](*spec.state)
    except (Error, TypeError):
        fits = False
    else:
        fits = kind != TypeSpecClass.ROW_PARTITION_SPEC or isinstance(spec, RowPartitionSpec)
    return None if fits else f"the state of a {_CLASS_NAMES.get(kind, 'TypeSpec')} does not fit it"
