"""`rename_signature`: new keys for signatures, and for their inputs and outputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tfmsg._wording import suggestion
from tfmsg.errors import InvalidArgumentError, NotFoundError, UnimplementedError, WrongTypeError
from tfmsg.models import Model, Source, parts_of, transforming
from tfmsg.saved_model import Renamed, rename_signatures


def rename_signature(
    model: Source,
    signature: str | None = None,
    *,
    input_keys: Mapping[str, str] | None = None,
    output_keys: Mapping[str, str] | None = None,
    signature_keys: Mapping[str, str] | None = None,
) -> Model:
    """Return a copy of the model with keys renamed, for all of TensorFlow's loaders.

    All renames happen at once, so two keys can be swapped.

    Args:
        model: A SavedModel or a MetaGraphDef, in any form.
        signature: The old key of the one signature in which to rename inputs and outputs. By
            default they are renamed in every signature that has them.
        input_keys: The new key of each input to rename, by its old key.
        output_keys: The same for outputs.
        signature_keys: The same for signatures.

    Raises:
        NotFoundError: The model has no such signature, input or output.
        AlreadyExistsError: Two of them would have the same key.
    """
    source = parts_of(model)
    if source.has_signatures_apart:
        raise UnimplementedError(
            "cannot rename the signature of a TensorFlow.js model: tfmsg saves such a model as a "
            'GraphDef, which holds no signature. Edit the keys under "signature" in its '
            "model.json, or rename the SavedModel and convert that again"
        )
    saved = source.meta_graph.signatures()
    keys = list(saved)
    if not keys:
        raise NotFoundError(f"this {source.kind} has no signatures to rename")
    _check_present([] if signature is None else [signature], keys, "signature", "the model")
    chosen = {key: saved[key] for key in keys if signature in (None, key)}
    inputs, outputs = _renames(input_keys, "input"), _renames(output_keys, "output")
    signatures = _renames(signature_keys, "signature")

    place = "the model" if signature is None else f"signature {signature!r}"
    _check_present(inputs, {k for s in chosen.values() for k in s.inputs}, "input", place)
    _check_present(outputs, {k for s in chosen.values() for k in s.outputs}, "output", place)
    _check_present(signatures, keys, "signature", "the model")
    changes = {
        key: Renamed(
            signatures.get(key, key),
            _among(inputs, saved[key].inputs if key in chosen else ()),
            _among(outputs, saved[key].outputs if key in chosen else ()),
        )
        for key in keys
    }
    with transforming(Model(source)) as draft:
        rename_signatures(draft, changes)
    return draft.model


def _renames(renames: Mapping[str, str] | None, role: str) -> Mapping[str, str]:
    """Check one of the `*_keys` arguments, and return it. `role` names it in errors."""
    if renames is None:
        return {}
    if not isinstance(renames, Mapping) or not all(
        isinstance(key, str) for pair in renames.items() for key in pair
    ):
        raise WrongTypeError(f"{role}_keys must map old keys to new ones, not be {renames!r}")
    for old, new in renames.items():
        if not new or not new.isprintable():
            raise InvalidArgumentError(f"{role} {old!r} cannot be named {new!r}")
    return renames


def _among(renames: Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    """Return the renames that change one of these keys."""
    return {old: new for old, new in renames.items() if old in keys and old != new}


def _check_present(wanted: Collection[str], keys: Collection[str], role: str, place: str) -> None:
    """Raise NotFoundError unless each wanted key is among `keys`."""
    for key in wanted:
        if key not in keys:
            near = suggestion(str(key), keys) or f" It has {', '.join(sorted(keys)) or 'none'}."
            raise NotFoundError(f"{place} has no {role} {key!r}.{near}")
