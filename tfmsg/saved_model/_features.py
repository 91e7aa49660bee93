"""The features that a signature expects in a serialized tf.Example."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfmsg.schema import DataType, pb
from tfmsg.specs import TensorValue, stored_tensor, structure_text, tensor_text
from tfmsg.tensors import TensorShape, nested_values

VALUE_LISTS = {
    DataType.DT_STRING: "bytes_list",
    DataType.DT_FLOAT: "float_list",
    DataType.DT_INT64: "int64_list",
}
"""The field of a Feature that holds the values of each type."""

_MOST_DEFAULTS_SHOWN = 8
_LIST_TYPES = {field: dtype for dtype, field in VALUE_LISTS.items()}


class FeatureSpec(NamedTuple):
    """One feature that a signature reads from each tf.Example.

    Attributes:
        kind: "dense" for a `FixedLenFeature` or a `FixedLenSequenceFeature`, "sparse" for a
            `VarLenFeature` or a part of a `SparseFeature`, "ragged" for a `RaggedFeature`.
        dtype: float32, int64 or string.
        shape: Its shape in one example. The first dimension is None if its length may vary.
        required: Whether an example that lacks it is refused.
        default: The value of a dense feature that an example lacks, or if its length may vary,
            the value that pads it. None if there is none, or the graph computes it.
    """

    kind: str
    dtype: DataType
    shape: TensorShape
    required: bool = False
    default: TensorValue | None = None


def parses_examples(graph: pb.GraphDef) -> bool:
    """Return whether any node of the graph or of its functions parses a tf.Example."""
    from tfmsg.ops import PARSE_OPS  # Imported late: few models take strings.

    bodies = graph.node, *(function.node_def for function in graph.library.function)
    return any(node.op in PARSE_OPS for nodes in bodies for node in nodes[:])


def feature_note(spec: FeatureSpec) -> str:
    """Return a note such as "optional" or "default 0" for a feature, or "" if it is required."""
    if spec.kind != "dense":
        return spec.kind
    if spec.default is None or not spec.shape.is_fully_defined():
        return "" if spec.required else "optional"
    if (spec.default.shape.num_elements() or 0) > _MOST_DEFAULTS_SHOWN:
        return "optional"
    return f"default {structure_text(nested_values(stored_tensor(spec.default)))}"


def feature_values(example: pb.Example, name: str) -> tuple[DataType, Sequence[object]] | None:
    """Return a feature's type and values, or None if it is absent or has no list."""
    feature = example.features.feature.get(name)
    field = None if feature is None else feature.WhichOneof("kind")
    return None if field is None else (_LIST_TYPES[field], getattr(feature, field).value)


def example_problems(example: pb.Example, specs: Mapping[str, FeatureSpec]) -> Iterator[str]:
    """Yield each reason for which TensorFlow would refuse to parse the example by these specs."""
    for name, spec in specs.items():
        found = feature_values(example, name)
        if found is None:
            if spec.required:
                yield f"feature {name!r} ({_text(spec)}) is missing"
        elif found[0] != spec.dtype:
            yield f"feature {name!r} holds {found[0].python_name}, but must be {_text(spec)}"
        elif not _fills(len(found[1]), spec.shape):
            yield f"feature {name!r} is of length {len(found[1]):,}, but must be {_text(spec)}"


def _text(spec: FeatureSpec) -> str:
    return tensor_text(spec.dtype, spec.shape)


def _fills(count: int, shape: TensorShape) -> bool:
    """Return whether `count` values fill the shape, whose first dimension may be unknown."""
    known = math.prod(size for size in shape.dims or () if size is not None)
    return count == known if shape.is_fully_defined() or not known else count % known == 0
