"""Tying the main graph's inputs and outputs to the signatures, while a user edits it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, MutableMapping
from typing import NamedTuple

from tfmsg.errors import Error, FailedPreconditionError
from tfmsg.graph import Graph, Kept, Node, Outputs, Value, set_keeper
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._signatures import signature_values
from tfmsg.saved_model._edit._wrapper import describe_tensor
from tfmsg.saved_model._meta_graph import DEFAULT_SIGNATURE, default_signature
from tfmsg.schema import pb


class _Side(NamedTuple):
    """The inputs or the outputs of one signature: as the graph has them now, and as they were."""

    key: str
    role: str
    now: MutableMapping[str, Value]
    before: dict[str, Value]


class EditedInterface:
    """Keeps the signatures in step with `graph.inputs` and `graph.outputs` during an edit.

    Each signature's outputs count as uses of their values, so rewiring moves them too.
    `graph.inputs` and `graph.outputs` are those of the default signature, or the only one.
    """

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._sides: list[_Side] | None = None

    def hold(self) -> None:
        """Attach the signatures' inputs and outputs to the graph, unless they are attached."""
        if self._sides is not None:
            return
        graph, signatures = self._draft.graph, self._draft.meta_graph.signatures()
        set_keeper(graph, self._kept)
        main, self._sides = default_signature(list(signatures)), []
        if main is None:
            self._sides.append(_Side(DEFAULT_SIGNATURE, "input", graph.inputs, {}))
            self._sides.append(_Side(DEFAULT_SIGNATURE, "output", graph.outputs, {}))
        for key, signature in signatures.items():
            try:
                inputs, ends = signature_values(graph, signature)
            except Error:  # The signature is broken, and this edit may be meant to mend it.
                continue
            outputs = {alias: end for alias, end in ends.items() if isinstance(end, Value)}
            sides = [
                _Side(key, "output", graph.outputs if key == main else Outputs(graph), outputs)
            ]
            if key == main:
                sides.append(_Side(key, "input", graph.inputs, inputs))
            for side in sides:
                side.now.update(side.before)
            self._sides += sides

    def release(self) -> None:
        """Write changed inputs and outputs into the signatures, and detach them from the graph."""
        for side in self._sides or ():
            self._write_back(side)
        for side in self._sides or ():
            side.now.clear()
        self._sides = None

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        """Detach the signatures for the length of a block that edits them directly."""
        was_held = self._sides is not None
        self.release()
        try:
            yield
        finally:
            if was_held:
                self.hold()

    def _write_back(self, side: _Side) -> None:
        """Copy a signature's changed inputs or outputs from the graph into its SignatureDef.

        Raise in a TensorFlow 2 model, where `tf.saved_model.load` would not see such a change.
        """
        draft = self._draft
        changed = {
            key: value
            for key, value in side.now.items()
            if key not in side.before or side.before[key].name != value.name
        }
        removed = [key for key in side.before if key not in side.now]
        if side.role == "input":
            # An input whose node was deleted stays in the signature, for `verify` to report.
            removed = [key for key in removed if side.before[key].producer in draft.graph]
        if not (changed or removed) or not draft.meta_graph.signature_keys():
            return
        if draft.objects:
            raise FailedPreconditionError(
                f"tf.saved_model.load would ignore the change to the {side.role} "
                f"{min([*changed, *removed])!r} of signature {side.key!r}, because it does not run "
                "the main graph. Make the change in edit.graph.functions, or use add_signature"
            )
        signature = draft.meta_graph.signature(side.key)
        infos = signature.inputs if side.role == "input" else signature.outputs
        for key in removed:
            infos.pop(key, None)
        for key, value in changed.items():
            _set_tensor(infos, key, value)

    def _kept(self, body: Graph, needed: set[Node]) -> Kept:
        """Return the nodes and functions that the model refers to, which `cleanup` must keep."""
        if body.name is not None:
            return self._draft.kept(body)
        moved = {
            v.name
            for side in self._sides or ()
            for v in side.before.values()
            if side.role == "output"
        }
        kept = self._draft.kept(body, except_outputs=moved)
        return kept._replace(nodes=[*kept.nodes, *self._draft.state().implied_steps])


def _set_tensor(infos: Mapping[str, pb.TensorInfo], key: str, value: Value) -> None:
    """Point a signature's input or output `key` at the tensor `value`.

    The key may name a component of a sparse or ragged tensor, as in "x/indices" or "x/0".
    """
    owner, _, part = key.rpartition("/")
    if key in infos or owner not in infos or infos[owner].name:
        infos[key].Clear()
        describe_tensor(infos[key], value)
    elif infos[owner].HasField("coo_sparse"):
        setattr(infos[owner].coo_sparse, f"{part}_tensor_name", value.name)
    else:
        _set_tensor(dict(_numbered(infos[owner])), part, value)


def _numbered(info: pb.TensorInfo) -> Iterator[tuple[str, pb.TensorInfo]]:
    return ((str(index), part) for index, part in enumerate(info.composite_tensor.components))
