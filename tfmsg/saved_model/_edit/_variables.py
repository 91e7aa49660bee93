"""The variables of a model that is being edited, as a mapping that takes new values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg._wording import listing, suggestion, within
from tfmsg.checkpoint import VALUE_SUFFIX, Variables, stored
from tfmsg.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ReadOnlyError,
)
from tfmsg.graph import nodes_by_name, take_upstream
from tfmsg.ops import VARIABLE_OPS, as_text
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._loading import collection, init_op, table_initializers
from tfmsg.saved_model._startup import Restored, Startup
from tfmsg.saved_model._variables import (
    OBJECT_GRAPH_KEY,
    VariableRecord,
    checkpoint_objects,
    match_objects,
    variable_records,
)
from tfmsg.schema import pb
from tfmsg.specs import tensor_text
from tfmsg.tensors import TensorShape, read_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_KERAS_COPIES = "_all_variables"
_KERAS_ADAPT = "_adapt_step_"  # The trace with which a preprocessing layer gathers statistics.


class _Copies(NamedTuple):
    """Keys with one name and one value, in a Keras 3 export that stores each weight twice.

    Attributes:
        served: Those in the list `_all_variables`, which the model's functions read.
        listed: Those in lists such as `model.weights`, which no function reads.
    """

    served: list[str]
    listed: list[str]


class _Catalog:
    """What a model says of the variables in its checkpoint.

    Attributes:
        records: The record of each key.
        captured: The keys of the variables that a tf.function computes with.
    """

    def __init__(self, meta_graph: pb.MetaGraphDef, checkpoint: Variables) -> None:
        self.checkpoint = checkpoint
        records = variable_records(meta_graph, checkpoint)
        self.records = {record.key: record for record in records if record.key in checkpoint}
        objects, saved = meta_graph.object_graph_def, checkpoint_objects(meta_graph, checkpoint)
        bound = {
            index
            for name, trace in objects.concrete_functions.items()
            if _KERAS_ADAPT not in name
            for index in trace.bound_inputs
        }
        self.captured = {
            tensor.checkpoint_key
            for index, twin in match_objects(objects, saved).items()
            if index in bound
            for tensor in saved.nodes[twin].attributes
        }

    def copies(self, key: str) -> _Copies | None:
        """Return the keys that may hold the same weight as this one, if it is stored twice."""
        if key not in self.records:
            return None
        name, info = self.records[key].name, self.checkpoint.info
        namesakes = [other for other, record in self.records.items() if record.name == name]
        equal = [other for other in namesakes if info(other) == info(key)]
        served = [other for other in equal if _KERAS_COPIES in other.split("/")]
        listed = [other for other in equal if other not in served and other not in self.captured]
        return _Copies(served, listed) if served and listed and key in served + listed else None


class EditedVariables(Mapping[str, "NDArray[Any]"]):
    """What `edit.variables` gives. It lists checkpoint keys, and takes other names too."""

    def __init__(self, draft: Callable[[], Draft]) -> None:
        self._draft = draft  # It raises once the edit has ended.
        self._changes: dict[str, NDArray[Any]] = {}
        self._described: _Catalog | None = None

    @property
    def _checkpoint(self) -> Variables:
        return self._draft().files.variables

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._checkpoint if key != OBJECT_GRAPH_KEY)

    def __len__(self) -> int:
        return len(self._checkpoint) - (OBJECT_GRAPH_KEY in self._checkpoint)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._candidates(name))

    def __getitem__(self, name: str) -> NDArray[Any]:
        key = self._keys(name)[0]
        return self._changes[key] if key in self._changes else self._checkpoint[key]

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        keys = self._keys(name)
        try:
            array = self._converted(keys[0], value)
        except Error as error:
            raise within(f"cannot set the variable {name!r}", error) from None
        self._changes |= dict.fromkeys(keys, array)

    def __delitem__(self, name: str) -> None:
        raise ReadOnlyError("a variable cannot be removed; tfmsg.slim drops the unused ones")

    def update(self, values: Mapping[str, ArrayLike]) -> None:
        """Set several variables, or none of them if one does not fit.

        Args:
            values: The new values, by name.
        """
        before = dict(self._changes)
        try:
            for name, value in values.items():
                self[name] = value
        except Error:
            self._changes = before
            raise

    def __repr__(self) -> str:
        return f"<edit.variables: {len(self)}, of which {len(self._changes)} changed>"

    def _converted(self, key: str, value: ArrayLike) -> NDArray[Any]:
        """Return a read-only copy of the value, if it has the variable's dtype and shape."""
        from tfmsg.tensors import read_tensor, write_tensor  # They import NumPy.

        info, tensor = self._checkpoint.info(key), pb.TensorProto()
        # An array has a type of its own. Python's numbers and lists take the variable's.
        write_tensor(value, tensor, None if hasattr(value, "dtype") else info.dtype)
        record, shape = self._records().get(key), read_shape(tensor.tensor_shape)
        allowed = (
            read_shape(record.saved.shape) if record and record.saved else TensorShape(info.shape)
        )
        if tensor.dtype != info.dtype or not allowed.is_compatible_with(shape):
            raise InvalidArgumentError(
                f"it is {tensor_text(info.dtype, allowed)}, and the new value is "
                f"{tensor_text(tensor.dtype, shape)}"
            )
        array = read_tensor(tensor)
        array.flags.writeable = False
        return array

    def _catalog(self) -> _Catalog:
        checkpoint = self._checkpoint  # Importing a function replaces it.
        if self._described is None or self._described.checkpoint is not checkpoint:
            self._described = _Catalog(self._draft().meta_graph, checkpoint)
        return self._described

    def _records(self) -> dict[str, VariableRecord]:
        return self._catalog().records

    def _candidates(self, name: str) -> list[str]:
        """Return the keys that a checkpoint key, an attribute path or an author's name may mean."""
        for key in name, name.replace(".", "/") + VALUE_SUFFIX:
            if key in self._checkpoint and key != OBJECT_GRAPH_KEY:
                return [key]
        return [key for key, r in self._records().items() if r.name == name.removesuffix(":0")]

    def _keys(self, name: str) -> list[str]:
        """Return the keys under which the one variable of this name is stored."""
        found = self._candidates(as_text("a variable's name", name))
        if not found:
            advice = suggestion(name, [*(r.name for r in self._records().values()), *self])
            advice = advice or " `tfmsg variables` lists them." * bool(self)
            raise NotFoundError(f"the model's checkpoint has no variable {name!r}.{advice}")
        keys = found[:1]
        copies = self._catalog().copies(found[0])
        if copies and len(copies.served) == len(copies.listed) == 1:
            keys = [*copies.served, *copies.listed]
        if not set(found) <= set(keys):
            raise InvalidArgumentError(
                f"several variables are named {name!r}; give the key of one: "
                f"{listing([repr(key) for key in found], 4)}"
            )
        return keys


def apply_changes(variables: EditedVariables, draft: Draft) -> None:
    """Give the draft a checkpoint with the new values, or raise if one would not be served."""
    changes = variables._changes
    if not changes:
        return
    catalog = variables._catalog()
    draft.flush()
    for key in changes:
        _check_copies_agree(catalog, key, changes)
    _check_not_baked_in(draft, catalog, changes)
    _check_not_set_by_loading(draft, changes)
    values: dict[str, Any] = {**stored(draft.files.variables), **changes}
    draft.files = draft.files.with_variables(values)


def _check_copies_agree(catalog: _Catalog, key: str, changes: Mapping[str, NDArray[Any]]) -> None:
    """Among equal namesakes nothing tells which is whose copy, so the user has to set both."""
    copies = catalog.copies(key)
    if copies is None or len(copies.served) == len(copies.listed) == 1:
        return
    served, listed = (
        Counter(_content(changes[other]) for other in keys if other in changes) for keys in copies
    )
    if served != listed:
        raise FailedPreconditionError(
            f"cannot set the variable {key!r} alone: the model stores each weight twice, and "
            f"several have the name {catalog.records[key].name!r} and the same value. Give the "
            f"new value both to one of {_keys_text(copies.served)}, which the model computes "
            f"with, and to its copy among {_keys_text(copies.listed)}"
        )


def _content(array: NDArray[Any]) -> object:
    return tuple(array.flat) if array.dtype == object else array.tobytes()


def _keys_text(keys: list[str]) -> str:
    return listing([repr(key.removesuffix(VALUE_SUFFIX)) for key in keys], 4)


def _check_not_baked_in(draft: Draft, catalog: _Catalog, keys: Collection[str]) -> None:
    """Raise for a variable that functions know only as a constant, as in Keras's Normalization."""
    from tfmsg.tensors import read_tensor  # It imports NumPy.

    captured = {node.constant.operation for node in draft.objects.nodes}
    constants = [n for n in draft.graph_def.node if n.name in captured and "value" in n.attr]
    for key in keys:
        record, info = catalog.records.get(key), catalog.checkpoint.info(key)
        if not record or record.is_slot or key in catalog.captured or not info.dtype.is_floating:
            continue
        copies = catalog.copies(key)
        if copies and catalog.captured.intersection(copies.served):
            continue
        for node in constants:
            tensor = node.attr["value"].tensor
            size = math.prod(dim.size for dim in tensor.tensor_shape.dim)
            if tensor.dtype != info.dtype or size != math.prod(info.shape):
                continue
            if read_tensor(tensor, writable=False).tobytes() == catalog.checkpoint[key].tobytes():
                raise FailedPreconditionError(
                    f"a new value of the variable {record.name!r} would not be served: no "
                    f"function reads it, and the constant {node.name!r} holds its old value. "
                    f"Also set edit.graph.value({node.name!r}).constant"
                )


def _check_not_set_by_loading(draft: Draft, keys: Collection[str]) -> None:
    """Raise for a variable that the init op overwrites after the saver has restored it."""
    meta_graph, graph = draft.meta_graph, draft.graph_def
    targets = [init_op(meta_graph) or "", *table_initializers(meta_graph)]
    if not any(
        node.op in VARIABLE_OPS for node in take_upstream(nodes_by_name(graph.node), targets)
    ):
        return
    without_init = pb.MetaGraphDef(saver_def=meta_graph.saver_def)
    without_init.collection_def["variables"].CopyFrom(collection(meta_graph, "variables"))
    restored = Startup(without_init, graph, draft.ops)
    loaded = Startup(meta_graph, graph, draft.ops)
    for node in graph.node:
        if node.op not in VARIABLE_OPS:
            continue
        source = _restored_from(restored, node)
        if source and source.key in keys and _restored_from(loaded, node) != source:
            raise FailedPreconditionError(
                f"a new value of the variable {source.key!r} would not be served: the model's "
                "init op sets that variable after it is restored. Change what the init op assigns, "
                "or remove that step, through edit.graph"
            )


def _restored_from(startup: Startup, variable: pb.NodeDef) -> Restored | None:
    """Return the checkpoint's tensor that the variable holds after loading, if it holds one."""
    try:
        origin = startup.origin(variable)
    except Error:
        return None
    return origin if isinstance(origin, Restored) else None
