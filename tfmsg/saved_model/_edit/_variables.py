"""The variables of a model that is being edited, as a mapping that takes new values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tfmsg._wording import listing, suggestion, within
from tfmsg.checkpoint import VALUE_SUFFIX, Variables, stored
from tfmsg.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ReadOnlyError,
)
from tfmsg.ops import as_text
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._saver import replace_saver
from tfmsg.saved_model._state import ModelState
from tfmsg.saved_model._variables import (
    OBJECT_GRAPH_KEY,
    Namesakes,
    VariableRecord,
    namesakes,
    stored_records,
    variable_records,
)
from tfmsg.schema import pb
from tfmsg.specs import tensor_text
from tfmsg.tensors import TensorShape, read_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# Part of the name of the function that `adapt()` of a Keras preprocessing layer runs.
_KERAS_ADAPT = "_adapt_step_"


class _VariableCatalog:
    """What a model says of the variables in its checkpoint.

    Attributes:
        records: The record of each key.
        captured: The keys of the variables that a tf.function computes with.
        twins: Maps each key of a weight that is stored twice to the weight's other key.
        unpaired: Maps such a key to the candidates for the other key, if that is ambiguous.
    """

    def __init__(self, draft: Draft) -> None:
        meta_graph, checkpoint = draft.meta_graph, draft.files.variables
        self.checkpoint = checkpoint
        records = variable_records(meta_graph, checkpoint)
        self.records = {record.key: record for record in records if record.key in checkpoint}
        traces = [name for name in draft.objects.traces if _KERAS_ADAPT not in name]
        bound = {index for name in traces for index in draft.objects.captures(name)}
        self.captured = {
            tensor.checkpoint_key
            for index, record in stored_records(meta_graph, checkpoint).items()
            if index in bound
            for tensor in record.attributes
        }
        pairs = draft.state().copies() if draft.objects else {}
        self.unpaired: dict[str, Namesakes] = {}
        for group in namesakes(meta_graph, checkpoint):
            copies = [key for key in group.copies if key not in pairs]
            originals = [key for key in group.originals if key not in self.captured]
            if len(copies) == len(originals) == 1:
                pairs[copies[0]] = originals[0]
            elif copies and originals:
                self.unpaired |= dict.fromkeys(copies + originals, Namesakes(copies, originals))
        self.twins = pairs | {original: copy for copy, original in pairs.items()}

    def is_used(self, key: str) -> bool:
        """Return whether a tf.function computes with the variable, or with a copy of it."""
        group = self.unpaired.get(key, Namesakes([], []))
        return not self.captured.isdisjoint([key, self.twins.get(key, key), *group.copies])


class EditedVariables(Mapping[str, "NDArray[Any]"]):
    """The mapping behind `edit.variables`. It lists checkpoint keys, and takes other names too."""

    def __init__(self, draft: Callable[[], Draft]) -> None:
        # A function that returns the current draft, and raises once the edit has ended.
        self._draft = draft
        self._changes: dict[str, NDArray[Any]] = {}
        self._described: _VariableCatalog | None = None

    @property
    def _checkpoint(self) -> Variables:
        return self._draft().files.variables

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._checkpoint if key != OBJECT_GRAPH_KEY)

    def __len__(self) -> int:
        return sum(1 for _ in self)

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
        # Imported here, because tfmsg.tensors loads NumPy, which is slow.
        from tfmsg.tensors import read_tensor, write_tensor

        info, tensor = self._checkpoint.info(key), pb.TensorProto()
        # An array keeps its own dtype. Python numbers and lists get the variable's dtype.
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

    def _catalog(self) -> _VariableCatalog:
        # `import_function` replaces the checkpoint, and the cached catalog must then be rebuilt.
        checkpoint = self._checkpoint
        if self._described is None or self._described.checkpoint is not checkpoint:
            self._described = _VariableCatalog(self._draft())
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
            if not advice and len(self) > 0:
                advice = " `tfmsg variables` lists them."
            raise NotFoundError(f"the model's checkpoint has no variable {name!r}.{advice}")
        keys = found[:1]
        if (twin := self._catalog().twins.get(found[0], "")) in self._checkpoint:
            keys.append(twin)
        if not set(found) <= set(keys):
            raise InvalidArgumentError(
                f"several variables are named {name!r}; give the key of one: "
                f"{listing([repr(key) for key in found], 4)}"
            )
        return keys


def apply_changes(variables: EditedVariables, draft: Draft) -> None:
    """Give the draft a checkpoint with the values that were assigned to `variables`.

    Raise if the loaded model would ignore a new value, as when the init op overwrites it.
    """
    changes = variables._changes
    if not changes:
        return
    catalog = variables._catalog()
    for key in changes:
        _check_copies_agree(catalog, key, changes)
    _check_not_baked_in(draft, catalog, changes)
    state = draft.state()
    _check_not_set_by_loading(state, changes)
    # The new checkpoint is written in the V2 format, which a V1 saver cannot read.
    if state.reads_only_v1_checkpoints():
        replace_saver(draft, state.restore_steps())
    values: dict[str, Any] = {**stored(draft.files.variables), **changes}
    draft.files = draft.files.with_variables(values)


def _check_copies_agree(
    catalog: _VariableCatalog, key: str, changes: Mapping[str, NDArray[Any]]
) -> None:
    """Raise if a weight that Keras 3 exported twice was assigned, but its duplicate was not.

    Normally the duplicate is set automatically. But if several weights have the same name and
    value, their duplicates cannot be told apart, so the user has to set both variables.
    """
    if (copies := catalog.unpaired.get(key)) is None:
        return
    served, listed = (
        Counter(_content(changes[other]) for other in keys if other in changes) for keys in copies
    )
    if served != listed:
        raise FailedPreconditionError(
            f"cannot set the variable {key!r} alone: the model stores each weight twice, and "
            f"several have the name {catalog.records[key].name!r} and the same value. Give the "
            f"new value both to one of {_keys_text(copies.copies)}, which the model computes "
            f"with, and to its copy among {_keys_text(copies.originals)}"
        )


def _content(array: NDArray[Any]) -> object:
    return tuple(array.flat) if array.dtype == object else array.tobytes()


def _keys_text(keys: list[str]) -> str:
    return listing([repr(key.removesuffix(VALUE_SUFFIX)) for key in keys], 4)


def _check_not_baked_in(draft: Draft, catalog: _VariableCatalog, keys: Collection[str]) -> None:
    """Raise if a variable in `keys` is unused, because functions use a constant copy of it.

    Keras's Normalization layer is saved like this. Assigning the variable would have no effect.
    """
    from tfmsg.tensors import read_tensor  # Imported here, because it loads NumPy.

    captured = draft.objects.captured_constants()
    constants = [n for n in draft.graph_def.node if n.name in captured and "value" in n.attr]
    for key in keys:
        record, info = catalog.records.get(key), catalog.checkpoint.info(key)
        if not record or record.is_slot or catalog.is_used(key) or not info.dtype.is_floating:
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


def _check_not_set_by_loading(state: ModelState, keys: Collection[str]) -> None:
    """Raise for a variable that the init op overwrites after the saver has restored it."""
    if overwritten := state.overwritten_keys().intersection(keys):
        raise FailedPreconditionError(
            f"a new value of the variable {min(overwritten)!r} would not be served: the model's "
            "init op sets that variable after it is restored. Change what the init op assigns, "
            "or remove that step, through edit.graph"
        )
