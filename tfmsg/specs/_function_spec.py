"""Builds the FunctionSpec that TensorFlow saves for a Python callable."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from tfmsg import messages
from tfmsg.errors import Error, InvalidArgumentError, WrongTypeError
from tfmsg.schema import JitCompile, pb
from tfmsg.specs._built_in_specs import VariableSpec
from tfmsg.specs._decode import decode_structure
from tfmsg.specs._encode import Structure, encode_bytes, is_named_tuple
from tfmsg.specs._type_spec import TypeSpec, leaves
from tfmsg.specs._values import TensorSpec, TensorValue
from tfmsg.tensors import as_data_type
from tfmsg.wire import delimited, encode_tag

_JIT_COMPILE = {None: JitCompile.DEFAULT, True: JitCompile.ON, False: JitCompile.OFF}
_FULLARGSPEC, _INPUT_SIGNATURE = (
    encode_tag(pb.FunctionSpec.DESCRIPTOR.fields_by_name[name].number)
    for name in ("fullargspec", "input_signature")
)
_NOT_TENSORS = (type(None), bool, int, float, str)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def function_spec(
    fn: Callable[..., Any] | inspect.Signature,
    input_signature: Sequence[Structure] | None = None,
    jit_compile: bool | None = None,
) -> messages.FunctionSpec:
    """Return the FunctionSpec that TensorFlow saves for a `tf.function` of a callable.

    Args:
        fn: Any callable, which is never called, or an `inspect.Signature`. If it is a `tf.function`
            already, its own settings are the defaults of the other parameters.
        input_signature: A spec, or a structure of specs, for each parameter, as for `tf.function`.
        jit_compile: Whether to compile with XLA. None leaves that to TensorFlow.

    Raises:
        WrongTypeError: The input signature does not fit the parameters, or a default cannot be
            stored.
    """
    settings = getattr(fn, "function_spec", None)
    if settings and hasattr(fn, "python_function"):  # `fn` is a tf.function.
        if input_signature is None:
            input_signature = settings.input_signature or None
        if jit_compile is None:
            jit_compile = settings.jit_compile
    if jit_compile not in (None, True, False):
        raise WrongTypeError(f"jit_compile must be True, False or None, not {jit_compile!r}")
    parameters = _parameters(fn)
    specs: tuple[Any, ...] | None = None if parameters else ()
    if input_signature is not None:
        try:
            parameters, specs = _constrain(parameters, _checked_specs(input_signature))
        except _SignatureMismatch as mismatch:
            bare = [parameter.replace(annotation=Parameter.empty) for parameter in parameters]
            shown = f"{getattr(fn, '__name__', 'the function')}{inspect.Signature(bare)}"
            raise WrongTypeError(f"input_signature does not fit {shown}: {mismatch}") from None
    encoded = delimited(_FULLARGSPEC, _encoded_arguments(parameters))
    encoded += delimited(_INPUT_SIGNATURE, encode_bytes(specs, "input_signature", level=1))
    message = pb.FunctionSpec.FromString(encoded)
    message.jit_compile = _JIT_COMPILE[jit_compile]
    return messages.wrap(messages.FunctionSpec, message)


def _encoded_arguments(parameters: list[Parameter]) -> bytes:
    """Return the parameters as the serialized StructuredValue of a FullArgSpec."""
    try:
        return encode_bytes(_full_arg_spec(parameters), "fullargspec", level=1)
    except Error:
        # Encode each default alone, for an error that names its parameter.
        for parameter in parameters:
            if parameter.default is not Parameter.empty:
                encode_bytes(parameter.default, f"the default of {parameter.name}", level=6)
        raise


class _SignatureMismatch(Exception):
    """The input signature does not fit the function's parameters. The message says why."""


def _message(value: Any, name: str) -> pb.StructuredValue:
    return pb.StructuredValue.FromString(encode_bytes(value, name, level=1))


def _parameters(fn: Callable[..., Any] | inspect.Signature) -> list[Parameter]:
    if not (callable(fn) or isinstance(fn, inspect.Signature)):
        raise WrongTypeError(
            f"function_spec takes a callable or an inspect.Signature, not {type(fn).__name__}"
        )
    try:
        signature = fn if isinstance(fn, inspect.Signature) else inspect.signature(fn)
    except ValueError as error:
        raise InvalidArgumentError(f"{error}; wrap it in a Python function") from None
    parameters = list(signature.parameters.values())
    if parameters and parameters[0].name == "self" and parameters[0].kind in _POSITIONAL:
        raise WrongTypeError(
            f"{getattr(fn, '__qualname__', fn)} has an unbound `self`, which TensorFlow cannot "
            "save; pass the method of an instance"
        )
    return parameters


def _checked_specs(input_signature: Sequence[Any]) -> list[Any]:
    """Return an input signature as a list of tfmsg's specs, or raise if a leaf is no spec."""
    if not isinstance(input_signature, list | tuple):
        raise _SignatureMismatch(
            f"it must be a list or a tuple, not {type(input_signature).__name__}"
        )
    if all(type(spec) is TensorSpec for spec in input_signature):  # The usual case, for speed.
        return list(input_signature)
    # Encoding and decoding the specs also turns objects such as `tf.TensorSpec` into tfmsg's
    # classes.
    specs: list[Any] = decode_structure(_message(list(input_signature), "input_signature"))
    for path, leaf in leaves(specs, "input_signature"):
        if isinstance(leaf, VariableSpec) or not isinstance(leaf, TensorSpec | TypeSpec):
            raise _SignatureMismatch(
                f"{path} is {leaf!r}, and only tensor and composite specs are allowed"
            )
    return specs


def _constrain(
    parameters: list[Parameter], specs: list[Any]
) -> tuple[list[Parameter], tuple[Any, ...]]:
    """Return the parameters and the specs that TensorFlow saves for an input signature.

    `*args` becomes one parameter for each spec that is left over, and `**kwargs` is dropped.
    """
    fixed: list[Parameter] = []
    for parameter in parameters:
        kind = parameter.kind
        if kind is Parameter.VAR_POSITIONAL:
            count = len(specs) - len(fixed)
            if count > 0 and any(earlier.default is not Parameter.empty for earlier in fixed):
                raise _SignatureMismatch(
                    f"specs for *{parameter.name} cannot follow a parameter with a default"
                )
            names = [f"{parameter.name}_{index}" for index in range(count)]
            if taken := [other.name for other in parameters if other.name in names]:
                raise _SignatureMismatch(
                    f"*{parameter.name} would be spelled out as {taken[0]}, which is taken"
                )
            fixed += [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
        elif kind is not Parameter.VAR_KEYWORD:
            _require_default(parameter, has_spec=len(fixed) < len(specs))
            fixed.append(parameter)
    if len(specs) > len(fixed):
        raise _SignatureMismatch(f"it has {len(specs)} specs for {len(fixed)} parameters")
    # For the parameters that the input signature does not cover, TensorFlow appends the spec of
    # each default value, until it meets a default that is not a tensor.
    for parameter in fixed[len(specs) :]:
        if isinstance(parameter.default, _NOT_TENSORS):
            break
        default = _message(parameter.default, f"the default of {parameter.name}")
        spec = spec_of(decode_structure(default))
        if not all(isinstance(leaf, TensorSpec | TypeSpec) for _, leaf in leaves(spec)):
            break
        specs.append(spec)
    return fixed, tuple(specs)


def _require_default(parameter: Parameter, *, has_spec: bool) -> None:
    """Raise if a parameter has no default, and is keyword-only or has no spec."""
    if parameter.default is not Parameter.empty:
        return
    if parameter.kind is Parameter.KEYWORD_ONLY:
        raise _SignatureMismatch(f"the keyword-only parameter {parameter.name} needs a default")
    if not has_spec:
        raise _SignatureMismatch(f"it has no spec for {parameter.name}")


def spec_of(value: Any) -> Any:
    """Return `value` with each tensor and array replaced by its spec."""
    if isinstance(value, Mapping):
        return {key: spec_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = map(spec_of, value)
        return type(value)(*items) if is_named_tuple(value) else type(value)(items)
    if isinstance(value, TensorValue) or hasattr(value, "__array_interface__"):
        return TensorSpec(value.shape, as_data_type(value.dtype))
    return value


def _full_arg_spec(parameters: list[Parameter]) -> inspect.FullArgSpec:
    args, defaults, keyword_only, keyword_defaults = [], [], [], {}
    varargs = varkw = None
    for parameter in parameters:
        name, kind, default = parameter.name, parameter.kind, parameter.default
        if kind in _POSITIONAL:
            args.append(name)
            if default is not Parameter.empty:
                defaults.append(default)
        elif kind is Parameter.KEYWORD_ONLY:
            keyword_only.append(name)
            if default is not Parameter.empty:
                keyword_defaults[name] = default
        elif kind is Parameter.VAR_POSITIONAL:
            varargs = name
        else:
            varkw = name
    return inspect.FullArgSpec(
        args, varargs, varkw, tuple(defaults) or None, keyword_only, keyword_defaults or None, {}
    )
