"""The requests that TensorFlow Serving replays as it loads a model.

If one fails, the server refuses the model, so they must follow every change of a signature. Renames
are inferred: a key was renamed if the tensors that it had now go by another key.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from tfmsg.errors import Error, ResourceExhaustedError
from tfmsg.files import decode_records, encode_records
from tfmsg.saved_model._files import WARMUP_FILE, ModelFiles
from tfmsg.saved_model._meta_graph import MetaGraph, tensor_names
from tfmsg.saved_model._requests import (
    as_served,
    example_tasks,
    log_problems,
    predict_requests,
    signature_key,
)
from tfmsg.saved_model._signatures import read_signatures
from tfmsg.saved_model._tags import served_graph, served_signature_bytes
from tfmsg.schema import pb
from tfmsg.wire import parse, serialize

MOST_REQUESTS = 1000
"""TensorFlow Serving refuses a model with more."""


def read_warmup(files: ModelFiles) -> list[pb.PredictionLog]:
    """Return the model's warmup requests. Raise if a server could not read them."""
    logs: list[pb.PredictionLog] = []
    for record in decode_records([files.read(WARMUP_FILE) or b""], WARMUP_FILE):
        if len(logs) == MOST_REQUESTS:
            raise ResourceExhaustedError(f"{WARMUP_FILE} has more than {MOST_REQUESTS:,} requests")
        try:
            logs.append(parse(pb.PredictionLog, record))
        except Error as error:
            place = f"{WARMUP_FILE}: record {len(logs)}"
            raise type(error)(f"{place} is not a PredictionLog: {error}") from None
    return logs


def with_warmup(files: ModelFiles, logs: list[pb.PredictionLog], root: pb.SavedModel) -> ModelFiles:
    """Return the files with these requests, which were made for the signatures of `root`."""
    data = b"".join(encode_records(serialize(log, deterministic=True) for log in logs))
    result = files.with_files({WARMUP_FILE: data or None})
    result.warmup_signatures = served_signature_bytes(root)
    return result


def follow_signatures(files: ModelFiles, root: object) -> tuple[ModelFiles, int]:
    """Return the files with warmup requests that suit `root`, and how many had to be dropped.

    Requests for signatures that have not changed are left as they are, and so is a damaged file.
    """
    if not isinstance(root, pb.SavedModel):
        return files, 0
    before, after = files.warmup_signatures, served_signature_bytes(root)
    changed = {key for key in before if before[key] != after.get(key)}
    try:
        logs = read_warmup(files) if changed else []
    except Error:
        return files, 0
    if not any(changed & _keys_used(log) for log in logs):
        return files, 0
    saved = {key: parse(pb.SignatureDef, data) for key, data in before.items()}
    change = _RequestUpdater(pb.MetaGraphDef(signature_def=saved), served_graph(root))
    followed = [change.apply(log) if changed & _keys_used(log) else log for log in logs]
    kept = [log for log in followed if log is not None]
    return with_warmup(files, kept, root), len(logs) - len(kept)


def _model_specs(log: pb.PredictionLog) -> list[pb.ModelSpec]:
    specs = [request.model_spec for request in predict_requests(log)]
    return specs + [task.model_spec for task in example_tasks(log)]


def _keys_used(log: pb.PredictionLog) -> set[str]:
    return set(map(signature_key, _model_specs(log)))


class _RequestUpdater:
    """Rewrites a request that was made for one meta graph's signatures, to suit another's."""

    def __init__(self, old: pb.MetaGraphDef, new: pb.MetaGraphDef) -> None:
        self._old, self._new = old.signature_def, new.signature_def
        self._keys = _new_keys(self._old, self._new, _tensors_of_signature)
        self._before, self._after = (
            as_served(read_signatures(MetaGraph(side), {}, "the model"), side.graph_def)
            for side in (old, new)
        )

    def apply(self, original: pb.PredictionLog) -> pb.PredictionLog | None:
        """Return a new log, or None if the request no longer fits."""
        if not _keys_used(original) <= self._keys.keys():
            return None
        log = copy.deepcopy(original)
        for request in predict_requests(log):
            self._rename_tensors(request)
        for spec in _model_specs(log):
            if (key := self._keys[signature_key(spec)]) != signature_key(spec):
                spec.signature_name = key
        # Uncertain problems, such as a shape mismatch that the ops may accept, are no reason to
        # drop the request if it had as many with the old signature.
        harmless = sum(not problem.is_certain for problem in log_problems(original, self._before))
        problems = list(log_problems(log, self._after))
        fits = len(problems) <= harmless and not any(problem.is_certain for problem in problems)
        return log if fits else None

    def _rename_tensors(self, request: pb.PredictRequest) -> None:
        key = signature_key(request.model_spec)
        old, new = self._old[key], self._new[self._keys[key]]
        inputs = _new_keys(old.inputs, new.inputs, tensor_names)
        outputs = _new_keys(old.outputs, new.outputs, tensor_names)
        kept = {inputs[name]: value for name, value in request.inputs.items() if name in inputs}
        renamed = pb.PredictRequest(inputs=kept)
        request.ClearField("inputs")
        request.MergeFrom(renamed)
        request.output_filter[:] = [outputs[key] for key in request.output_filter if key in outputs]


def _tensors_of_signature(saved: pb.SignatureDef) -> Hashable:
    inputs = frozenset(map(tensor_names, saved.inputs.values()))
    return saved.method_name, inputs, frozenset(map(tensor_names, saved.outputs.values()))


def _new_keys(
    old: Mapping[str, Any], new: Mapping[str, Any], tensors_of: Callable[[Any], Hashable]
) -> dict[str, str]:
    """Map each key of `old` to the key of `new` that names the same tensors.

    A key without such a match maps to itself, if `new` has it and no other key maps to it.
    """
    found = {key: key for key in old if key in new and tensors_of(old[key]) == tensors_of(new[key])}
    free: dict[Hashable, list[str]] = {}
    for key in sorted(new.keys() - found.keys(), reverse=True):
        free.setdefault(tensors_of(new[key]), []).append(key)
    for key in sorted(old.keys() - found.keys()):
        if candidates := free.get(tensors_of(old[key])):
            found[key] = candidates.pop()
    unclaimed = new.keys() - found.values()
    return {key: key for key in old if key in unclaimed} | found
