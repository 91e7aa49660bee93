"""`list_variables`: list a model's variables by names like `dense/kernel`, reading no values."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tfmsg._wording import a, suggestion, warn
from tfmsg.checkpoint import StoredVariable, Variables, compose, load_checkpoint, prefix_of, stored
from tfmsg.errors import DataLossError, Error, InvalidArgumentError, MissingFileError, NotFoundError
from tfmsg.formats import names_checkpoint
from tfmsg.models import ModelParts, Source, parts_of
from tfmsg.ops import VARIABLE_OPS
from tfmsg.saved_model import (
    OBJECT_GRAPH_KEY,
    MetaGraph,
    VariableRecord,
    slot_keys,
    variable_records,
)
from tfmsg.schema import DataType, pb
from tfmsg.tensors import as_data_type, full_dims, read_shape

# An integer or string constant of at most this size is assumed to be an op's setting, such as a
# shape, axes or paddings, and not a weight.
_LONGEST_SETTING = 16


class ListedVariable(NamedTuple):
    """One row of `list_variables`.

    Attributes:
        name: The name that its author gave it, such as "dense/kernel". Several may share one.
        key: Its key in the checkpoint. In a frozen graph, the name of its constant.
        dtype: The type of its elements.
        shape: Its whole shape, even if it is stored in partitions.
        size: The bytes that it takes.
        trainable: Whether training changes it. None if the source does not say.
        is_slot: Whether it is an optimizer's state for another variable, such as Adam's moments.
    """

    name: str
    key: str
    dtype: DataType
    shape: tuple[int, ...]
    size: int
    trainable: bool | None
    is_slot: bool


class FoundVariable(NamedTuple):
    """A variable's row, and a handle to its value, which is None if the checkpoint is absent."""

    listed: ListedVariable
    value: StoredVariable | pb.TensorProto | None = None


def list_variables(
    source: Source | Variables,
    *,
    tags: str | Iterable[str] | None = None,
    drop: str | Iterable[str] = (),
) -> list[ListedVariable]:
    """List the variables of a model or a checkpoint, in order of name. No value is read.

    Args:
        source: A SavedModel, a `.meta` file, a checkpoint or a frozen graph. A frozen graph's
            variables are its constants, without scalars and short lists of integers or strings.
        tags: Chooses among a SavedModel's graphs.
        drop: Leave out the variables whose name or key matches one of these patterns, in which
            `*` is any text. A scope such as "dense" matches all that is in it.

    Returns:
        A row for each variable. Without its checkpoint, a graph gives those that it declares.

    Raises:
        NotFoundError: A pattern matches nothing.
    """
    return [found.listed for found in find_variables(source, tags, drop)[0]]


def find_variables(
    source: Source | Variables, tags: str | Iterable[str] | None, drop: str | Iterable[str]
) -> tuple[list[FoundVariable], Variables]:
    """Return the variables that match no pattern in `drop`, and their checkpoint, if any."""
    opened = _open(source, tags)
    if isinstance(opened, Variables):
        found, checkpoint = _in_checkpoint(_graph_beside(opened), opened), opened
    elif opened.files.has_checkpoint:
        checkpoint = opened.files.variables
        found = _in_checkpoint(opened.outline.meta_graph, checkpoint)
    elif any(node.op in VARIABLE_OPS for node in opened.outline.graph.node):
        warn(f"{opened.path or 'the model'} has variables, but no checkpoint with their values")
        found, checkpoint = _declared(opened.outline), Variables()
    else:
        found, checkpoint = _in_constants(opened), Variables()
    in_order = sorted(found, key=lambda each: (each.listed.name, each.listed.key))
    return _without(in_order, [drop] if isinstance(drop, str) else list(drop)), checkpoint


def _open(source: Source | Variables, tags: str | Iterable[str] | None) -> ModelParts | Variables:
    if isinstance(source, Variables):
        return source
    try:
        return parts_of(source, tags)
    except Error:
        if not isinstance(source, str | os.PathLike) or not names_checkpoint(source):
            raise
    return load_checkpoint(source)


def _graph_beside(checkpoint: Variables) -> MetaGraph:
    """Return the meta graph in the checkpoint's `.meta` file, or an empty one if there is none.

    The meta graph tells which variables are trainable.
    """
    if index := checkpoint.path:
        with contextlib.suppress(Error):
            if (file := index.parent / f"{prefix_of(index)}.meta").is_file():
                return parts_of(file).outline.meta_graph
    return MetaGraph()


def _in_checkpoint(meta_graph: MetaGraph, checkpoint: Variables) -> Iterator[FoundVariable]:
    readable = _with_readable_objects(checkpoint)
    records = {record.key: record for record in variable_records(meta_graph, readable)}
    slots = slot_keys(meta_graph, readable)
    for key, value in stored(checkpoint).items():
        if key != OBJECT_GRAPH_KEY:
            record = records.get(key) or VariableRecord(key, key, None)
            is_slot = record.is_slot or key in slots
            dtype, shape, size, _ = value.info
            trainable = False if is_slot else record.trainable
            yield FoundVariable(
                ListedVariable(record.name, key, dtype, shape, size, trainable, is_slot), value
            )


def _with_readable_objects(checkpoint: Variables) -> Variables:
    """Return the checkpoint, without its object graph if that entry's shard cannot be read."""
    entries = stored(checkpoint)
    try:
        if OBJECT_GRAPH_KEY in entries:
            entries[OBJECT_GRAPH_KEY].check()
    except (MissingFileError, DataLossError) as error:
        warn(f"the checkpoint is incomplete: {error}")
        return compose({key: entries[key] for key in entries if key != OBJECT_GRAPH_KEY})
    return checkpoint


def _declared(parts: ModelParts) -> Iterator[FoundVariable]:
    """Yield the variables of a graph whose checkpoint is absent."""
    records = {record.key: record for record in variable_records(parts.meta_graph, Variables())}
    types = {key: (r.saved.dtype, r.saved.shape) for key, r in records.items() if r.saved} or {
        node.name: (node.attr["dtype"].type, node.attr["shape"].shape)
        for node in parts.graph.node
        if node.op in VARIABLE_OPS and "dtype" in node.attr and "shape" in node.attr
    }
    slots = slot_keys(parts.meta_graph, Variables())
    for key, (number, declared) in types.items():
        record = records.get(key) or VariableRecord(key, key, None)
        dtype, shape = as_data_type(number), tuple(dim.size for dim in declared.dim)
        size = math.prod(max(dim, 0) for dim in shape) * dtype.size
        is_slot = record.is_slot or key in slots
        yield FoundVariable(
            ListedVariable(record.name, key, dtype, shape, size, record.trainable, is_slot)
        )


def _in_constants(parts: ModelParts) -> Iterator[FoundVariable]:
    """Yield the constants of a frozen graph that look like weights."""
    label = parts.path or "the data"
    if not parts.has_graph:
        raise InvalidArgumentError(f"{label} is {a(parts.kind)}, which has no variables")
    bodies = [(f"{body.signature.name}/", body.node_def) for body in parts.library.function]
    for scope, nodes in [("", parts.graph.node), *bodies]:
        names = {node.name for node in nodes}
        for node in nodes:
            if node.op == "Const" and "value" in node.attr:
                # Recognize a frozen variable `v`: TensorFlow 2 names its constant
                # `v/ReadVariableOp/resource`, and TensorFlow 1 leaves a `v/read` node beside it.
                name = node.name.removesuffix("/ReadVariableOp/resource")
                was_variable = name != node.name or f"{name}/read" in names
                found = _constant(scope + name, scope + node.name, node.attr["value"].tensor)
                if was_variable or not _is_setting(found.listed):
                    yield found


def _constant(name: str, key: str, tensor: pb.TensorProto) -> FoundVariable:
    dtype, shape = as_data_type(tensor.dtype), full_dims(read_shape(tensor.tensor_shape))
    size = math.prod(shape) * dtype.size or sum(map(len, tensor.string_val))
    return FoundVariable(ListedVariable(name, key, dtype, shape, size, None, False), tensor)


def _is_setting(constant: ListedVariable) -> bool:
    """Return whether a constant looks like an op's setting, such as an axis, and not a weight."""
    dtype, count = constant.dtype, math.prod(constant.shape)
    is_discrete = dtype in (DataType.DT_INT32, DataType.DT_INT64) or dtype.is_string
    return not constant.shape or not count or (is_discrete and count <= _LONGEST_SETTING)


def _without(found: list[FoundVariable], patterns: list[str]) -> list[FoundVariable]:
    """Drop the variables that match a pattern. Raise if a pattern matches none."""
    dropped = set()
    for pattern in patterns:
        keys = {each.listed.key for each in found if _matches(each.listed, pattern)}
        if not keys:
            near = suggestion(pattern, [each.listed.name for each in found])
            raise NotFoundError(f"no variable matches {pattern!r}.{near}")
        dropped |= keys
    return [each for each in found if each.listed.key not in dropped]


def _matches(variable: ListedVariable, pattern: str) -> bool:
    scope = pattern.removesuffix("/") + "/*"
    return any(
        name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, scope)
        for name in (variable.name, variable.key)
    )
