"""`warmup`: making the requests that TensorFlow Serving replays as it loads a model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tfmsg import limits
from tfmsg._integers import checked_range
from tfmsg._wording import a, brief, suggestion, warn
from tfmsg.errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    ResourceExhaustedError,
    WrongTypeError,
)
from tfmsg.files import PathLike, locate, opened
from tfmsg.models import Model, Source, as_model, parts_of
from tfmsg.ops import as_names
from tfmsg.saved_model import MOST_REQUESTS, choices, served_graph, with_warmup
from tfmsg.schema import pb
from tfmsg.serving._predict import InputValue
from tfmsg.serving._samples import SampleMaker
from tfmsg.specs import GivenSpec, TensorSpec
from tfmsg.wire import copy_of, serialize

Sample: TypeAlias = "Mapping[str, InputValue | TensorSpec | GivenSpec] | PathLike"
"""Values for some inputs by key, or the path of an `.npz` file that holds them."""


def warmup(
    source: Source,
    inputs: Sample | Iterable[Sample] | None = None,
    *,
    signatures: str | Iterable[str] | None = None,
    batch_size: int = 1,
) -> Model:
    """Return a copy of a SavedModel with new warmup requests for TensorFlow Serving.

    An input that is not given is its default, or else zeros, empty strings or the smallest
    tf.Example that fits. A request that fails stops the server, so only the batch size is guessed.

    Args:
        source: A SavedModel, in any form.
        inputs: By input key, a value, or a TensorSpec for zeros of that shape. It may also be the
            path of an `.npz` file, or a list of such dicts and paths, for a request each.
        signatures: The keys of the signatures to warm up. By default, all for which a request can
            be made, and that change no state and touch no files; a warning names the others.
        batch_size: The size of an unknown first dimension, unless `inputs` tell it.

    Raises:
        InvalidArgumentError: An input does not fit, or no request can be made without more inputs.
    """
    model = as_model(source)
    if model.kind != "SavedModel" or not model.signatures:
        found = "a model without signatures" if model.kind == "SavedModel" else a(model.kind)
        raise InvalidArgumentError(f"warmup needs a SavedModel with signatures, not {found}")
    _check_is_served(model)
    keys = as_names(signatures, "signatures") if signatures else list(model.signatures)
    chosen = [model.signatures[key] for key in keys]
    maker = SampleMaker(model, checked_range("batch_size", batch_size, 1, 2**31 - 1))
    logs: dict[bytes, pb.PredictionLog] = {}
    for sample in _samples(inputs):
        _check_keys(sample, {key for signature in chosen for key in signature.inputs})
        skipped, unused = [], set(sample)
        for signature in chosen:
            try:
                request = maker.request(signature, sample, is_named=bool(signatures))
            except Error as error:
                skipped.append(f"signature {signature.key!r}: {error}")
                continue
            log = pb.PredictionLog(predict_log=pb.PredictLog(request=request))
            logs[serialize(log, deterministic=True)] = log
            unused -= signature.inputs.keys()
        if skipped and (signatures or unused or len(skipped) == len(chosen)):
            raise InvalidArgumentError("cannot make a warmup request:", details=skipped)
        for text in skipped:
            warn(f"no warmup request for {text}")
    if len(logs) > MOST_REQUESTS:
        raise ResourceExhaustedError(f"servers take at most {MOST_REQUESTS:,} warmup requests")
    parts = parts_of(model)
    root = copy_of(parts.root)
    return Model(parts.with_root(root, with_warmup(parts.files, list(logs.values()), root)))


def _check_is_served(model: Model) -> None:
    """Raise if a server would load another meta graph than the one chosen in `model`."""
    served_tags = sorted(choices(served_graph(parts_of(model).root))[0].tags)
    if "serve" in served_tags and "serve" not in model.tags:
        raise InvalidArgumentError(
            f"a server replays warmup requests on the graph with the tags {served_tags}, "
            f"not on that with {sorted(model.tags)}; load the model with those tags"
        )


def _samples(inputs: object) -> list[Mapping[str, Any]]:
    """Return a dict of inputs for each request, from dicts and paths of `.npz` files."""
    if inputs is None:
        return [{}]
    if isinstance(inputs, Iterable) and not isinstance(inputs, Mapping | str):
        given = inputs
    else:
        given = [inputs]
    samples = []
    for each in given:
        if not isinstance(each, Mapping | str | os.PathLike):
            raise WrongTypeError(f"expected a dict of inputs or an .npz file, not {brief(each)}")
        samples.append(each if isinstance(each, Mapping) else read_npz(each))
    return samples or [{}]


def _check_keys(sample: Iterable[str], known: set[str]) -> None:
    for key in sample:
        if key not in known:
            advice = suggestion(str(key), known) or f" They have {brief(sorted(known))}."
            raise InvalidArgumentError(f"the signatures have no input {key!r}.{advice}")


def read_npz(path: PathLike) -> dict[str, Any]:
    """Return the arrays of a file from `numpy.savez`, by name. Nothing in it is unpickled."""
    import numpy as np
    from numpy.lib.npyio import NpzFile

    with opened(locate(path)) as stream:
        try:
            with NpzFile(stream, allow_pickle=False) as archive:
                members = archive.zip.infolist() if archive.zip else []
                size = sum(member.file_size for member in members)
                arrays = dict(archive) if size <= limits.MAX_MESSAGE_BYTES else None
        except Exception as error:  # NumPy passes on whatever zipfile and its own parser raise.
            raise DataLossError(f"{path}: not an .npz of numbers or strings: {error}") from None
    if arrays is None:
        raise ResourceExhaustedError(f"{path} holds {size:,} bytes, more than one request can")
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise DataLossError(f"{path}: expected arrays named as the inputs, from numpy.savez")
    return arrays
