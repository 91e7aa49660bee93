"""Giving a saved tf.function another FunctionSpec."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, TypeAlias

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from tfmsg.saved_model._describe import arguments_text
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._messages import rename_keys, reorder_arguments, sorted_order
from tfmsg.saved_model._edit._traces import replace_trace
from tfmsg.saved_model._function_index import Functions
from tfmsg.saved_model._functions import Function, Trace, trace_record
from tfmsg.saved_model._objects import trace_names
from tfmsg.saved_model._resolve import find_function
from tfmsg.schema import pb
from tfmsg.specs import (
    Arguments,
    choose_trace,
    function_spec,
    leaves,
    structure_text,
    tensor_paths,
)
from tfmsg.wire import copy_of

SpecLike: TypeAlias = messages.FunctionSpec | Message | Signature | Callable[..., Any]

# When a new FunctionSpec changes default values, calls that omit each subset of those parameters
# are checked. With more changed defaults than this, only a few subsets are checked.
_MOST_COMBINED = 8


def as_spec(spec: SpecLike, like: Function | None = None) -> pb.FunctionSpec:
    """Return `spec` as a FunctionSpec message.

    If `spec` is a plain Python function or signature, the input signature and `jit_compile` are
    copied from the saved function `like`.
    """
    if not isinstance(spec, messages.Handle | Message):
        if like is None or hasattr(spec, "python_function"):  # A tf.function has its own settings.
            spec = function_spec(spec)
        else:
            spec = function_spec(spec, like.input_signature or None, like.jit_compile)
    return copy_of(messages.unwrap(pb.FunctionSpec, spec, "the spec"))


def function_with(spec: pb.FunctionSpec) -> Function:
    """Wrap a FunctionSpec in a Function without traces, to read its `python_signature` and such."""
    node = pb.SavedObject(function=pb.SavedFunction(function_spec=spec))
    return Function("", node, pb.SavedObjectGraph())


def set_function_spec(draft: Draft, name: str, spec: SpecLike) -> None:
    """Replace a function's spec, unless that would break a call that works now."""
    functions = Functions(draft.objects.proto)
    old = find_function(functions, name)
    index = functions.index_of(old)
    node = draft.objects.nodes[index]
    if not node.HasField("function"):
        raise InvalidArgumentError(
            f"{old.path!r} is one concrete function, whose parameters follow from its tensors. To "
            "rename the inputs of a signature, use tfmsg.rename_signature"
        )
    message = as_spec(spec, old)
    change = _SpecChange(old, function_with(message))
    for trace in old.traces:
        change.check(trace)
        if draft.function(trace.name) is None:
            raise DataLossError(f"the library lacks the trace {trace.name!r}; run `tfmsg check`")

    node.function.function_spec.CopyFrom(message)
    if change.renames:
        nodes, names = draft.objects.nodes, {trace.name for trace in old.traces}
        # Newer SavedModels also store each concrete function as a child object of the tf.function.
        # Each child has its own FunctionSpec, whose parameters must be renamed too.
        children = [child.node_id for child in node.children if 0 <= child.node_id < len(nodes)]
        trace_objects = [
            i for i in children if nodes[i].bare_concrete_function.concrete_function_name in names
        ]
        for trace in {trace.name: trace for trace in old.traces}.values():
            owners = [i for i in trace_objects if trace.name in trace_names(nodes[i])]
            _rename_in_trace(draft, trace, index, owners, change.renames)


class _SpecChange:
    """Compares a function's old and new parameters. `renames` maps old names to new ones."""

    def __init__(self, old: Function, new: Function) -> None:
        self._old, self._new = old, new
        before, after = old.python_signature.parameters, new.python_signature.parameters
        positional = [_named(side, Parameter.POSITIONAL_OR_KEYWORD) for side in (before, after)]
        keywords = [
            [name for name in _named(side, Parameter.KEYWORD_ONLY) if name not in other]
            for side, other in ((before, after), (after, before))
        ]
        pairs = [*zip(*positional, strict=False), *zip(*keywords, strict=False)]
        self.renames = {name: other for name, other in pairs if name != other}
        for name, other in self.renames.items():
            if other in before or name in after:
                self._refuse(name if name in after else other, "it would move to another position")
        self._changed_defaults = [
            name
            for name, parameter in before.items()
            if parameter.default is not Parameter.empty
            and _default_text(parameter) != _default_text(after.get(self.renames.get(name, name)))
        ]

    def check(self, trace: Trace) -> None:
        """Raise if the new spec cannot be loaded with the trace, or breaks a call that runs it."""
        whole = Arguments(trace.args, dict(trace.kwargs))
        for call in self._calls(whole):
            if isinstance(self._choose(self._old, call, {}), int):
                found = self._choose(self._new, call, self.renames)
                if not isinstance(found, int):
                    mismatch = found[self._old.traces.index(trace)]
                    self._refuse(mismatch.path or self._displaced(), mismatch.reason, trace)
                self._check_shapes(call, trace)
        try:
            self._new.python_signature.bind(*whole.args, **_renamed(whole, self.renames).kwargs)
        except TypeError as error:
            self._refuse(self._displaced(), str(error), trace)

    def _displaced(self) -> str:
        """Return the first old parameter that the new spec lacks or gives another kind, or "".

        A kind is an `inspect.Parameter.kind`, such as keyword-only.
        """
        after = self._new.python_signature.parameters
        for name, parameter in self._old.python_signature.parameters.items():
            if getattr(after.get(self.renames.get(name, name)), "kind", None) != parameter.kind:
                return name
        return ""

    def _calls(self, whole: Arguments) -> Iterator[Arguments]:
        """Yield the call `whole`, and variants that omit parameters whose defaults changed."""
        names = _named(self._old.python_signature.parameters, Parameter.POSITIONAL_OR_KEYWORD)
        changed = self._changed_defaults
        sizes = range(len(changed) + 1) if len(changed) <= _MOST_COMBINED else (0, 1, len(changed))
        for omitted in (set(each) for n in sizes for each in itertools.combinations(changed, n)):
            first = next((i for i, name in enumerate(names) if name in omitted), len(whole.args))
            later = dict(zip(names[first:], whole.args[first:], strict=False)) | whole.kwargs
            yield Arguments(
                whole.args[:first], {k: v for k, v in later.items() if k not in omitted}
            )

    def _choose(self, function: Function, call: Arguments, renames: Mapping[str, str]) -> Any:
        """Return the index of the trace that a call would run with `function`'s spec.

        If no trace fits, return the reasons instead.
        """
        traces = [_renamed(Arguments(t.args, t.kwargs), renames) for t in self._old.traces]
        specs = function.input_signature
        return choose_trace(function.python_signature, specs, traces, _renamed(call, renames))

    def _check_shapes(self, call: Arguments, trace: Trace) -> None:
        """Raise if the new input signature would refuse a shape that the function accepts now."""
        names = self._new.python_signature.parameters
        taken = self._old.input_signature or call.args
        for name, new, old in zip(names, self._new.input_signature or (), taken, strict=False):
            for (path, ours), (_, theirs) in zip(leaves(new, name), leaves(old), strict=False):
                if not _covers(getattr(ours, "shape", None), getattr(theirs, "shape", None)):
                    now, then = structure_text(theirs), structure_text(ours)
                    self._refuse(path, f"it takes {now} now, and would take only {then}", trace)

    def _refuse(self, argument: str, reason: str, trace: Trace | None = None) -> None:
        call = f"{self._old.path}({arguments_text(self._old, trace) if trace else '...'})"
        raise FailedPreconditionError(
            f"the new spec would break calls that work today, of {call}: "
            f"{f'argument {argument!r}: ' if argument else ''}{reason}. A saved function runs only "
            "as it was traced; `tfmsg show --all` lists its traces"
        )


def _named(parameters: Mapping[str, Parameter], kind: object) -> list[str]:
    return [name for name, parameter in parameters.items() if parameter.kind is kind]


def _default_text(parameter: Parameter | None) -> str | None:
    has_default = parameter is not None and parameter.default is not Parameter.empty
    return structure_text(parameter.default) if parameter and has_default else None


def _renamed(call: Arguments, renames: Mapping[str, str]) -> Arguments:
    return Arguments(call.args, {renames.get(key, key): v for key, v in call.kwargs.items()})


def _covers(new: Any, old: Any) -> bool:
    """Return whether the shape `new` accepts every tensor that the shape `old` accepts."""
    ours, theirs = getattr(new, "dims", None), getattr(old, "dims", None)
    if ours is None or old is None:
        return True
    return theirs is not None and all(a in (None, b) for a, b in zip(ours, theirs, strict=False))


def _rename_in_trace(
    draft: Draft,
    trace: Trace,
    function: int,
    trace_objects: Sequence[int],
    renames: Mapping[str, str],
) -> None:
    """Rename parameters in one concrete function of a tf.function.

    Keyword tensors are passed in the sorted order of their names, so the FunctionDef's arguments
    may have to be reordered too.
    """
    body = copy_of(draft.function(trace.name) or pb.FunctionDef())
    record = copy_of(trace_record(trace))
    keys = ["" for _ in tensor_paths(trace.args)]
    for key in sorted(trace.kwargs):
        keys += [renames.get(key, key) for _ in tensor_paths(trace.kwargs[key])]
    order = sorted_order(keys)
    if order != sorted(order):
        reorder_arguments(body, order)
    for half in record.canonicalized_input_signature.tuple_value.values:
        rename_keys(half.dict_value.fields, renames)
        for value in (*half.tuple_value.values, *half.dict_value.fields.values()):
            if (name := value.tensor_spec_value.name) in renames:
                value.tensor_spec_value.name = renames[name]
    for bare in (draft.objects.nodes[index].bare_concrete_function for index in trace_objects):
        rename_parameters(bare.function_spec, renames)
        keywords = [renames.get(name, name) for name in bare.argument_keywords]
        if len(keywords) == len(order):
            bare.argument_keywords[:] = [keywords[position] for position in order]
    if record != trace_record(trace):
        replace_trace(draft, [function, *trace_objects], body, record)


def rename_parameters(spec: pb.FunctionSpec, renames: Mapping[str, str]) -> None:
    """Rename the parameters in a concrete function's spec, which sorts its keyword-only ones."""
    for pair in spec.fullargspec.named_tuple_value.values:
        if pair.key in ("args", "kwonlyargs"):
            items = pair.value.list_value.values
            names = [renames.get(item.string_value, item.string_value) for item in items]
            if pair.key == "kwonlyargs":
                names.sort()
            for item, name in zip(items, names, strict=True):
                item.string_value = name
        elif pair.key == "kwonlydefaults":
            rename_keys(pair.value.dict_value.fields, renames)
