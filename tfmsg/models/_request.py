"""What a caller asks of a model: a signature or a tf.function, and tensors by their names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from tfmsg._wording import a, listing, suggestion
from tfmsg.errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    WrongTypeError,
)
from tfmsg.models._model import Model
from tfmsg.models._source import Source, parts_of
from tfmsg.models._transform import transforming
from tfmsg.ops import OpRegistry, as_names, as_text
from tfmsg.saved_model import (
    add_signature,
    default_function,
    default_signature,
    find_trace,
)
from tfmsg.specs import SpecLike

OutputsLike: TypeAlias = str | Iterable[str] | Mapping[str, str]
"""A tensor's name, several, or a dict from new keys to names."""

InputsLike: TypeAlias = str | Iterable[str] | Mapping[str, SpecLike]
"""A tensor's name, several, or a dict from each to its TensorSpec, data type, shape or None."""

_MOST_KEYS_SHOWN = 20


class Given(NamedTuple):
    """An input or output as the caller wrote it: `[KEY=]TENSOR[=TYPE]` split at "=", and a spec."""

    words: list[str]
    spec: object = None


class Request(NamedTuple):
    """The signature, outputs, inputs and fixed values that a caller named for a job."""

    signature: str | None
    outputs: list[Given]
    inputs: list[Given]
    values: dict[str, Any]

    @classmethod
    def of(
        cls,
        signature: str | None = None,
        outputs: OutputsLike | None = None,
        inputs: InputsLike | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> Request:
        """Validate a caller's signature, outputs, inputs and values, and return a Request."""
        if not isinstance(values, Mapping | None):
            raise WrongTypeError(f"values must be a dict, not {type(values).__name__}")
        as_names(values or (), "values")
        return cls(
            None if signature is None else as_text("the signature's key", signature),
            _given(outputs, "outputs"),
            _given(inputs, "inputs"),
            dict(values or {}),
        )

    @property
    def names_tensors(self) -> bool:
        """Whether the caller named any tensor."""
        return bool(self.outputs or self.inputs or self.values)


def _given(given: InputsLike | None, role: str) -> list[Given]:
    """Return a `Given` for each input or output, splitting `[KEY=]TENSOR[=TYPE]` at "="."""
    names = as_names(() if given is None else given, role)
    specs = given.values() if isinstance(given, Mapping) else [None] * len(names)
    found = []
    for name, spec in zip(names, specs, strict=True):
        if isinstance(spec, str):
            found.append(Given([*name.split("="), *spec.split("=")]))
        else:
            found.append(Given(name.split("="), spec))
    return found


def choose_signature(
    source: Source, request: Request, ops: OpRegistry | None
) -> tuple[Model, str | None]:
    """Return the model and the key of the requested signature, or None if there is none.

    If the request names a tf.function, the model is a copy with a new signature that calls it.
    """
    model = Model(parts_of(source))
    keys, name = list(parts_of(model).signatures), request.signature
    if name is None and keys:
        if (key := default_signature(keys)) is None and not request.outputs:
            raise _ambiguity_error(model, "signatures", keys)
        return model, key
    if name is None:
        functions = default_function(model.functions)
        if request.outputs and [len(function.traces) for function in functions] != [1]:
            return model, None
        if len(functions) > 1:
            raise _ambiguity_error(model, "functions", [function.path for function in functions])
        if not functions:
            return model, None
        name = functions[0].path
    if (key := signature_key(model, name)) is not None:
        return model, key
    if (found := find_trace(model.functions, name)) is None:
        raise _no_signature(model, name, keys)
    function, trace = found
    with transforming(model, ops) as draft:
        add_signature(draft, name, function.path, trace.name, None, None)
    return draft.model, name


def signature_key(model: Model, name: str) -> str | None:
    """Return the key for "KEY" or "signatures.KEY", or None if the model has no such signature."""
    keys = parts_of(model).signatures
    return next((key for key in (name, name.removeprefix("signatures.")) if key in keys), None)


def names_signature(model: Model, name: str) -> bool:
    """Return whether `choose_signature` would find a signature or a function of this name."""
    traces = (trace.name for function in model.functions.values() for trace in function.traces)
    return signature_key(model, name) is not None or name in model.functions or name in traces


def _ambiguity_error(model: Model, kind: str, names: list[str]) -> Error:
    return InvalidArgumentError(
        f"{model.path or 'the model'} has several {kind}; choose one with signature= "
        f"(--signature): {listing([*map(repr, names)], _MOST_KEYS_SHOWN)}"
    )


def _no_signature(model: Model, name: str, keys: list[str]) -> Error:
    label = model.path or "the model"
    offered = keys or [path for path, function in model.functions.items() if function.traces]
    if not offered:
        return NotFoundError(
            f"{label} has no signature {name!r}. It is {a(model.kind)}; name its outputs with "
            "outputs= (--to)"
        )
    advice = suggestion(name, dict.fromkeys([*keys, *offered, *model.functions]))
    return NotFoundError(
        f"{label} has no signature {name!r}.{advice} It has "
        f"{listing([*map(repr, offered)], _MOST_KEYS_SHOWN)}"
    )
