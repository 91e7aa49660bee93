"""That a tf.function's spec describes a Python function, and that its traces are calls of it."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Sequence
from inspect import FullArgSpec, Parameter, Signature
from typing import Any

from tfmsg.errors import InvalidArgumentError
from tfmsg.saved_model import Function, Trace
from tfmsg.schema import pb
from tfmsg.specs import (
    TensorSpec,
    TypeSpec,
    VariableSpec,
    decode_structure,
    is_named_tuple,
    leaves,
    parameter_name,
    python_signature,
    structure_text,
)

_VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def loaded_parameters(spec: pb.FunctionSpec) -> Signature:
    """Return the parameters under the names that the loader gives them.

    Raises:
        InvalidArgumentError: The loader can make no Python function of the spec.
    """
    _check_fullargspec(decode_structure(spec.fullargspec), is_method=spec.is_method)
    parameters = python_signature(spec).parameters.values()
    signature = Signature([p.replace(name=_loaded_name(p.name)) for p in parameters])
    if input_signature := decode_structure(spec.input_signature):
        _check_input_signature(input_signature, signature)
    return signature


def _loaded_name(name: str) -> str:
    return parameter_name(name) + "_" * keyword.iskeyword(name)


def _check_fullargspec(argspec: Any, *, is_method: bool) -> None:
    for field in FullArgSpec._fields:
        if not (is_named_tuple(argspec) and field in argspec._fields):
            raise InvalidArgumentError(f"the spec's fullargspec has no {field!r}")
    if not all(isinstance(part, list | tuple) for part in (argspec.args, argspec.kwonlyargs)):
        raise InvalidArgumentError("the spec's fullargspec does not list its parameters")
    if is_method and not argspec.args:
        raise InvalidArgumentError("the spec is that of a method, and has no parameter for self")
    variadic = [name for name in (argspec.varargs, argspec.varkw) if name is not None]
    seen = set()
    for name in *argspec.args, *argspec.kwonlyargs, *variadic:
        if not (isinstance(name, str) and name) or (name in variadic and not name.isidentifier()):
            raise InvalidArgumentError(f"the spec has a parameter named {name!r}")
        if _loaded_name(name) in seen:
            raise InvalidArgumentError(f"the spec has two parameters named {name!r}")
        seen.add(_loaded_name(name))


def _check_input_signature(specs: Any, signature: Signature) -> None:
    if not isinstance(specs, list | tuple):
        raise InvalidArgumentError("the input signature is not a list")
    for _, leaf in leaves(specs):
        if isinstance(leaf, VariableSpec) or not isinstance(leaf, TensorSpec | TypeSpec):
            raise InvalidArgumentError(f"the input signature holds {structure_text(leaf)}")
    left = len(specs)
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            left = 0
        elif parameter.kind is not Parameter.VAR_KEYWORD:
            has_spec = left and parameter.kind is not Parameter.KEYWORD_ONLY
            if not has_spec and parameter.default is Parameter.empty:
                raise InvalidArgumentError(f"the input signature leaves out {parameter.name!r}")
            left = max(left - 1, 0)
    if left:
        raise InvalidArgumentError("the input signature has more specs than there are parameters")


def _bound(trace: Trace, parameters: Signature) -> dict[str, Any]:
    kwargs = {_loaded_name(name): value for name, value in trace.kwargs.items()}
    return parameters.bind(*trace.args, **kwargs).arguments


def trace_misfits(trace: Trace, function: Function, parameters: Signature) -> Iterator[str]:
    """Yield each way in which the trace is not a call of the function."""
    try:
        _bound(trace, parameters)
    except TypeError as error:
        yield f"does not fit the function's parameters: {error}"
        return
    traced = dict(leaves(trace.args, "args")) if function.input_signature else {}
    for path, spec in leaves(function.input_signature or (), "args"):
        found = traced.get(path)
        if not (isinstance(spec, TensorSpec) and isinstance(found, TensorSpec)):
            continue
        if spec.dtype != found.dtype or not spec.shape.is_compatible_with(found.shape):
            yield f"has {found!r} for {path}, where the input signature has {spec!r}"


def untraced_defaults(traces: Sequence[Trace], parameters: Signature) -> Iterator[str]:
    """Yield each default, as `name=value`, for which every trace has another Python value.

    A trace is made for one Python value, so a call that leaves such an argument out finds none.
    """
    calls = [_bound(trace, parameters) for trace in traces]
    for name, parameter in parameters.parameters.items():
        if parameter.kind in _VARIADIC or not _is_plain(default := parameter.default):
            continue
        traced = [call.get(name, default) for call in calls]
        if traced and all(map(_is_plain, traced)) and default not in traced:
            yield f"{name}={structure_text(default)}"


def _is_plain(value: Any) -> bool:
    return all(isinstance(leaf, int | float | str | None) for _, leaf in leaves(value))
