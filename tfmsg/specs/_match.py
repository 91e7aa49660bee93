"""Choosing the trace for a call, as a loaded tf.function does.

1. The call is bound to the Python signature.
2. If there is an input signature, the arguments are cast to it, and replaced by its specs.
3. The first trace that fits the arguments exactly wins. If none does, the first trace wins that
   fits once Python values are converted to tensors.

A bare concrete function has one trace, and casts its arguments to that. If the cast fails, it tries
the arguments as flat tensors, by their keywords.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from tfmsg._wording import suggestion
from tfmsg.specs._built_in_specs import VariableSpec
from tfmsg.specs._function_spec import spec_of
from tfmsg.specs._match_fit import ArgumentMismatch, Rule, mismatches, value_text
from tfmsg.specs._match_values import as_tensor_argument
from tfmsg.specs._signature import parameter_name
from tfmsg.specs._type_spec import leaves
from tfmsg.specs._values import TensorSpec

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Arguments(NamedTuple):
    """The arguments of a call, or the specs and values that a trace was made with."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class CallParameter(NamedTuple):
    """A parameter like `inspect.Parameter`, but whose name need not be a Python identifier."""

    name: str
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    default: Any = Parameter.empty


class _RejectedCall(Exception):
    """Raised when a call is invalid whichever trace is chosen. It holds an ArgumentMismatch."""


def choose_trace(
    signature: Signature,
    input_signature: Sequence[Any] | None,
    traces: Sequence[Arguments],
    call: Arguments,
) -> int | list[ArgumentMismatch]:
    """Return the index of the trace (concrete function) that TensorFlow would run for `call`.

    If no trace accepts the call, return a list of ArgumentMismatch that says why.
    """
    params = _call_parameters(signature)
    try:
        call = (
            _apply_input_signature(params, input_signature, call)
            if input_signature
            else _bind(params, call)
        )
    except _RejectedCall as rejection:
        return [rejection.args[0]] * len(traces)
    names = _positional_names(params, max([len(each.args) for each in (call, *traces)]))
    exact = [list(_trace_mismatches(trace, call, names, Rule.EXACT)) for trace in traces]
    loose = [list(_trace_mismatches(trace, call, names, Rule.CONVERT)) for trace in traces]
    for found in exact, loose:
        for index, problems in enumerate(found):
            if not problems:
                return index
            if problems[0].aborts and not any(problem.in_structure for problem in problems):
                reason = f"it fits, but TensorFlow raises when it tries trace {index + 1} first"
                return [
                    each[0] if each else ArgumentMismatch(problems[0].path, reason)
                    for each in loose
                ]
    return [problems[0] for problems in loose]


def bind_call(signature: Signature, call: Arguments) -> Arguments:
    """Return a valid call's arguments with defaults filled in, passed by position if possible.

    That is the layout in which a tf.function's traces store their arguments.
    """
    return _bind(_call_parameters(signature), call)


def concrete_mismatch(
    signature: Signature | None,
    keywords: Sequence[str],
    positional: int,
    trace: Arguments,
    call: Arguments,
) -> ArgumentMismatch | None:
    """Return why a SavedBareConcreteFunction rejects a call, or None if it accepts the call.

    `keywords` are the names of its flattened tensor inputs. The first `positional` of those inputs
    can also be passed by position.
    """
    params = _call_parameters(signature) if signature else []
    names = _positional_names(params, len(trace.args))
    is_named = bool(signature) and all(
        param.kind is not Parameter.VAR_POSITIONAL for param in params
    )
    kind = Parameter.POSITIONAL_OR_KEYWORD if is_named else Parameter.POSITIONAL_ONLY
    kinds = {param.name: param.kind for param in params if param.kind not in _VARIADIC}
    trace = Arguments(
        trace.args, {parameter_name(key): value for key, value in trace.kwargs.items()}
    )
    expected = dict(zip(names, trace.args, strict=True)) | trace.kwargs
    # A concrete function has no defaults: each argument of its trace must be given again.
    own = [CallParameter(name, kind) for name in names]
    own += [CallParameter(name, kinds.get(name, Parameter.KEYWORD_ONLY)) for name in trace.kwargs]
    try:
        _cast(own, expected, _bind(own, call))
    except _RejectedCall as rejection:
        mismatch: ArgumentMismatch = rejection.args[0]
        if mismatch.in_structure or not _fits_flat(keywords, positional, expected, call):
            return mismatch
    return None


def _fits_flat(keywords: Sequence[str], positional: int, expected: Any, call: Arguments) -> bool:
    """Return whether a concrete function accepts the call as a flat list of tensors.

    TensorFlow does not check the tensors' shapes in such a call.
    """
    params = [CallParameter(parameter_name(name)) for name in keywords[:positional]]
    params += [
        CallParameter(parameter_name(name), Parameter.KEYWORD_ONLY)
        for name in keywords[positional:]
    ]
    try:
        values = _by_name(params, _bind(params, call))
    except _RejectedCall:
        return False
    specs = [leaf for _, leaf in leaves(list(expected.values())) if as_tensor_argument(leaf)]
    # The specs do not match the inputs one to one if there are composite tensors, or if the file
    # stores no specs. Treat every spec as unknown then.
    if len(specs) != len(params):
        specs = [None] * len(params)
    return all(
        _fits_flat_input(spec, values[param.name])
        for param, spec in zip(params, specs, strict=True)
    )


def _fits_flat_input(spec: Any, value: Any) -> bool:
    """Return whether `value` fits one flattened input of a concrete function.

    `spec` is the input's spec, or None if it is unknown.
    """
    tensor = as_tensor_argument(value)
    if not tensor or not tensor.is_dense or tensor.origin == "array":
        return False
    if isinstance(tensor.spec, VariableSpec) or isinstance(spec, VariableSpec):
        return False
    if isinstance(spec, TensorSpec) and tensor.origin == "tensor":
        spec = TensorSpec(None, spec.dtype)
    return spec is None or not any(mismatches(spec, tensor, "", Rule.CAST))


def _call_parameters(signature: Signature) -> list[CallParameter]:
    return [
        CallParameter(parameter_name(p.name), p.kind, p.default)
        for p in signature.parameters.values()
    ]


def _positional_names(params: list[CallParameter], count: int) -> list[str]:
    """Return names for `count` positional arguments. Extra ones are `args[0]` and so on."""
    names = [param.name for param in params if param.kind in _POSITIONAL]
    rest = next(
        (param.name for param in params if param.kind is Parameter.VAR_POSITIONAL),
        "args",
    )
    return [*names, *(f"{rest}[{index}]" for index in range(count - len(names)))][:count]


def _bind(params: list[CallParameter], call: Arguments) -> Arguments:
    """Bind a call to the parameters: fill in defaults, and pass by position all that can be."""
    kinds = {param.kind for param in params}
    keywords = {parameter_name(key): value for key, value in call.kwargs.items()}
    if len(keywords) < len(call.kwargs):
        raise _RejectedCall(ArgumentMismatch("", "two keywords differ only in their punctuation"))
    count = sum(param.kind in _POSITIONAL for param in params)
    by_keyword = [s.name for s in params if s.kind not in (*_VARIADIC, Parameter.POSITIONAL_ONLY)]
    if len(call.args) > count and Parameter.VAR_POSITIONAL not in kinds:
        reason = f"too many positional arguments: it takes {count}, got {len(call.args)}"
        advice = f"; pass {', '.join(by_keyword[count:])} by keyword" if by_keyword[count:] else ""
        raise _RejectedCall(ArgumentMismatch("", reason + advice))
    for key in keywords:
        if key not in by_keyword and Parameter.VAR_KEYWORD not in kinds:
            raise _RejectedCall(
                ArgumentMismatch(key, f"there is no such keyword.{suggestion(key, by_keyword)}")
            )
    args = list(call.args)
    for position, param in enumerate(param for param in params if param.kind not in _VARIADIC):
        if position < min(count, len(call.args)):
            if param.name in keywords and param.name in by_keyword:
                raise _RejectedCall(
                    ArgumentMismatch(param.name, "it is given both by position and by keyword")
                )
        elif keywords.setdefault(param.name, param.default) is Parameter.empty:
            raise _RejectedCall(ArgumentMismatch(param.name, "it is missing"))
        elif position < count:
            args.append(keywords.pop(param.name))
    return Arguments(tuple(args), keywords)


def _by_name(params: list[CallParameter], bound: Arguments) -> dict[str, Any]:
    return dict(zip([param.name for param in params], bound.args, strict=False)) | bound.kwargs


def _cast(params: list[CallParameter], expected: Mapping[str, Any], bound: Arguments) -> None:
    """Raise _RejectedCall unless each bound argument can be cast to its expected spec."""
    values = _by_name(params, bound)
    for name, spec in expected.items():
        mismatch = next(mismatches(spec, values[name], name, Rule.CAST), None)
        if mismatch is not None:
            raise _RejectedCall(mismatch)


def _apply_input_signature(
    params: list[CallParameter], specs: Sequence[Any], call: Arguments
) -> Arguments:
    """Check a call against an input signature, and return the specs that replace its arguments.

    `*args` takes the specs that are left over, and `**kwargs` is dropped. A parameter without a
    spec must keep its default.
    """
    has_rest = any(param.kind is Parameter.VAR_POSITIONAL for param in params)
    fixed = [param for param in params if param.kind in _POSITIONAL]
    if has_rest:
        rest = [CallParameter(name) for name in _positional_names(params, len(specs))[len(fixed) :]]
        fixed = [param._replace(kind=Parameter.POSITIONAL_ONLY) for param in fixed + rest]
    count = len(fixed)
    fixed += [param for param in params if param.kind is Parameter.KEYWORD_ONLY]
    expected = {param.name: spec_of(param.default) for param in fixed}
    expected.update(zip(expected, specs, strict=False))
    _cast(fixed, expected, _bind(fixed, call))
    items = list(expected.items())
    return Arguments(tuple(spec for _, spec in items[:count]), dict(items[count:]))


def _trace_mismatches(
    trace: Arguments, call: Arguments, names: list[str], rule: Rule
) -> Iterator[ArgumentMismatch]:
    """Yield each way in which a bound call differs from the arguments of a trace."""
    expected = dict(zip(names, trace.args, strict=False))
    values = dict(zip(names, call.args, strict=False))
    for wanted, actual in (expected, values), (trace.kwargs, call.kwargs):
        for name in wanted | actual:
            if name not in actual:
                reason = f"expected {value_text(wanted[name])}, but it is missing"
                yield ArgumentMismatch(name, reason, in_structure=True)
            elif name not in wanted:
                yield ArgumentMismatch(name, "the trace was made without it", in_structure=True)
            else:
                yield from mismatches(wanted[name], actual[name], name, rule)
