"""Choosing the trace for a call, as a loaded tf.function does.

The call is bound to the Python signature. An input signature then casts the arguments and takes
their place. The first trace that fits as it is wins, or else the first that fits once Python values
are converted to tensors. A lone concrete function casts, and falls back on its flat keywords.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from tfmsg._wording import suggestion
from tfmsg.specs._built_in_specs import VariableSpec
from tfmsg.specs._function_spec import spec_of
from tfmsg.specs._match_fit import Misfit, Rule, misfits, value_text
from tfmsg.specs._match_values import given
from tfmsg.specs._signature import parameter_name
from tfmsg.specs._type_spec import leaves
from tfmsg.specs._values import TensorSpec

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Slot(NamedTuple):
    """A parameter, under a name that Python might not accept."""

    name: str
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    default: Any = Parameter.empty


class _Refusal(Exception):
    """The call fails before any trace is looked at. The argument is a Misfit."""


def choose(
    signature: Signature, input_signature: Sequence[Any] | None, traces: Sequence[Call], call: Call
) -> int | list[Misfit]:
    """The index of the trace that runs, or else the first misfit for each trace."""
    slots = _slots(signature)
    try:
        call = _constrained(slots, input_signature, call) if input_signature else _bind(slots, call)
    except _Refusal as refusal:
        return [refusal.args[0]] * len(traces)
    names = _positional_names(slots, max([len(each.args) for each in (call, *traces)]))
    exact = [list(_misfits(trace, call, names, Rule.EXACT)) for trace in traces]
    loose = [list(_misfits(trace, call, names, Rule.CONVERT)) for trace in traces]
    for found in exact, loose:
        for index, faults in enumerate(found):
            if not faults:
                return index
            if faults[0].aborts and not any(fault.in_structure for fault in faults):
                reason = f"it fits, but TensorFlow raises when it tries trace {index + 1} first"
                return [each[0] if each else Misfit(faults[0].path, reason) for each in loose]
    return [faults[0] for faults in loose]


def lone_misfit(
    signature: Signature | None, keywords: Sequence[str], positional: int, trace: Call, call: Call
) -> Misfit | None:
    """For a concrete function. `keywords` name its flat tensors, the first few also positional."""
    slots = _slots(signature) if signature else []
    names = _positional_names(slots, len(trace.args))
    # It has no defaults: each argument of the trace must be given again.
    is_named = bool(signature) and all(slot.kind is not Parameter.VAR_POSITIONAL for slot in slots)
    kind = Parameter.POSITIONAL_OR_KEYWORD if is_named else Parameter.POSITIONAL_ONLY
    kinds = {slot.name: slot.kind for slot in slots if slot.kind not in _VARIADIC}
    trace = Call(trace.args, {parameter_name(key): value for key, value in trace.kwargs.items()})
    expected = dict(zip(names, trace.args, strict=True)) | trace.kwargs
    own = [Slot(name, kind) for name in names]
    own += [Slot(name, kinds.get(name, Parameter.KEYWORD_ONLY)) for name in trace.kwargs]
    try:
        _cast(own, expected, _bind(own, call))
    except _Refusal as refusal:
        misfit: Misfit = refusal.args[0]
        if misfit.in_structure or not _fits_flat(keywords, positional, expected, call):
            return misfit
    return None


def _fits_flat(keywords: Sequence[str], positional: int, expected: Any, call: Call) -> bool:
    """This way takes only real tensors, and does not look at their shapes."""
    slots = [Slot(parameter_name(name)) for name in keywords[:positional]]
    slots += [Slot(parameter_name(name), Parameter.KEYWORD_ONLY) for name in keywords[positional:]]
    try:
        values = _by_name(slots, _bind(slots, call))
    except _Refusal:
        return False
    specs = [leaf for _, leaf in leaves(list(expected.values())) if given(leaf)]
    if len(specs) != len(slots):  # Composites, or a file that has no specs.
        specs = [None] * len(slots)
    return all(_takes(spec, values[slot.name]) for slot, spec in zip(slots, specs, strict=True))


def _takes(spec: Any, value: Any) -> bool:
    tensor = given(value)
    if not tensor or not tensor.is_dense or tensor.origin == "array":
        return False
    if isinstance(tensor.spec, VariableSpec) or isinstance(spec, VariableSpec):
        return False
    if isinstance(spec, TensorSpec) and tensor.origin == "tensor":
        spec = TensorSpec(None, spec.dtype)
    return spec is None or not any(misfits(spec, tensor, "", Rule.CAST))


def _slots(signature: Signature) -> list[Slot]:
    return [Slot(parameter_name(p.name), p.kind, p.default) for p in signature.parameters.values()]


def _positional_names(slots: list[Slot], count: int) -> list[str]:
    names = [slot.name for slot in slots if slot.kind in _POSITIONAL]
    rest = next((slot.name for slot in slots if slot.kind is Parameter.VAR_POSITIONAL), "args")
    return [*names, *(f"{rest}[{index}]" for index in range(count - len(names)))][:count]


def _bind(slots: list[Slot], call: Call) -> Call:
    """The call with its defaults, and with every argument positional that can be."""
    kinds = {slot.kind for slot in slots}
    keywords = {parameter_name(key): value for key, value in call.kwargs.items()}
    if len(keywords) < len(call.kwargs):
        raise _Refusal(Misfit("", "two keywords differ only in their punctuation"))
    count = sum(slot.kind in _POSITIONAL for slot in slots)
    by_keyword = [s.name for s in slots if s.kind not in (*_VARIADIC, Parameter.POSITIONAL_ONLY)]
    if len(call.args) > count and Parameter.VAR_POSITIONAL not in kinds:
        reason = f"too many positional arguments: it takes {count}, got {len(call.args)}"
        advice = f"; pass {', '.join(by_keyword[count:])} by keyword" if by_keyword[count:] else ""
        raise _Refusal(Misfit("", reason + advice))
    for key in keywords:
        if key not in by_keyword and Parameter.VAR_KEYWORD not in kinds:
            raise _Refusal(Misfit(key, f"there is no such keyword.{suggestion(key, by_keyword)}"))
    args = list(call.args)
    for position, slot in enumerate(slot for slot in slots if slot.kind not in _VARIADIC):
        if position < min(count, len(call.args)):
            if slot.name in keywords and slot.name in by_keyword:
                raise _Refusal(Misfit(slot.name, "it is given both by position and by keyword"))
        elif keywords.setdefault(slot.name, slot.default) is Parameter.empty:
            raise _Refusal(Misfit(slot.name, "it is missing"))
        elif position < count:
            args.append(keywords.pop(slot.name))
    return Call(tuple(args), keywords)


def _by_name(slots: list[Slot], bound: Call) -> dict[str, Any]:
    return dict(zip([slot.name for slot in slots], bound.args, strict=False)) | bound.kwargs


def _cast(slots: list[Slot], expected: Mapping[str, Any], bound: Call) -> None:
    values = _by_name(slots, bound)
    for name, spec in expected.items():
        for misfit in misfits(spec, values[name], name, Rule.CAST):
            raise _Refusal(misfit)


def _constrained(slots: list[Slot], specs: Sequence[Any], call: Call) -> Call:
    """`*args` takes the specs that are left over, `**kwargs` goes, and other defaults are fixed."""
    has_rest = any(slot.kind is Parameter.VAR_POSITIONAL for slot in slots)
    fixed = [slot for slot in slots if slot.kind in _POSITIONAL]
    if has_rest:
        rest = [Slot(name) for name in _positional_names(slots, len(specs))[len(fixed) :]]
        fixed = [slot._replace(kind=Parameter.POSITIONAL_ONLY) for slot in fixed + rest]
    count = len(fixed)
    fixed += [slot for slot in slots if slot.kind is Parameter.KEYWORD_ONLY]
    expected = {slot.name: spec_of(slot.default) for slot in fixed}
    expected.update(zip(expected, specs, strict=False))
    _cast(fixed, expected, _bind(fixed, call))
    items = list(expected.items())
    return Call(tuple(spec for _, spec in items[:count]), dict(items[count:]))


def _misfits(trace: Call, call: Call, names: list[str], rule: Rule) -> Iterator[Misfit]:
    expected, values = (dict(zip(names, c.args, strict=False)) for c in (trace, call))
    for wanted, actual in (expected, values), (trace.kwargs, call.kwargs):
        for name in wanted | actual:
            if name not in actual:
                reason = f"expected {value_text(wanted[name])}, but it is missing"
                yield Misfit(name, reason, in_structure=True)
            elif name not in wanted:
                yield Misfit(name, "the trace was made without it", in_structure=True)
            else:
                yield from misfits(wanted[name], actual[name], name, rule)
