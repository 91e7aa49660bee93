"""A saved tf.function, its traces, and the result of matching a call to them."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tfmsg import messages
from tfmsg._read_only import ReadOnly, ReadOnlyDict
from tfmsg._wording import visible
from tfmsg.messages import view
from tfmsg.saved_model._describe import function_html
from tfmsg.schema import JitCompile, pb
from tfmsg.specs import decode_structure, make_signature, python_signature

_JIT_SETTINGS: dict[int, bool] = {JitCompile.ON: True, JitCompile.OFF: False}

NO_TRACES = (
    "The function was saved without a trace, so no call fits. "
    "Call it, or give it an input_signature, before saving."
)


class Trace(ReadOnly):
    """One concrete function: the arguments that it was traced with, and what it returns."""

    def __init__(self, name: str, objects: pb.SavedObjectGraph) -> None:
        saved = objects.concrete_functions.get(name) or pb.SavedConcreteFunction()
        vars(self).update(_name=name, _saved=saved)

    _name: str
    _saved: pb.SavedConcreteFunction

    @property
    def name(self) -> str:
        """The name of its FunctionDef in the model's library."""
        return self._name

    @cached_property
    def _inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        match decode_structure(self._saved.canonicalized_input_signature):
            case [tuple() | list() as args, dict() as kwargs]:
                return tuple(args), kwargs
            case _:  # Functions made by TensorFlow 1 have no `canonicalized_input_signature`.
                return (), {}

    @property
    def args(self) -> tuple[Any, ...]:
        """The positional arguments: a spec for each tensor, and the value of anything else."""
        return self._inputs[0]

    @property
    def kwargs(self) -> dict[str, Any]:
        """The keyword arguments, in the same form as `args`."""
        return ReadOnlyDict(self._inputs[1])

    @cached_property
    def outputs(self) -> Any:
        """The structure that it returns, with a spec for each tensor."""
        saved = self._saved
        return (
            decode_structure(saved.output_signature) if saved.HasField("output_signature") else None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_trace, (self.name, self._saved.SerializeToString())

    def __repr__(self) -> str:
        return f"<Trace {visible(self.name)}>"


def _restore_trace(name: str, data: bytes) -> Trace:
    saved = pb.SavedConcreteFunction.FromString(data)
    return Trace(name, pb.SavedObjectGraph(concrete_functions={name: saved}))


class Mismatch(NamedTuple):
    """Why one trace does not fit a call.

    Attributes:
        trace: The trace.
        argument: The argument at fault, such as `batch['ids']`. Empty if it is the whole call.
        reason: What is wrong with it.
    """

    trace: Trace
    argument: str
    reason: str

    def __str__(self) -> str:
        return visible(f"{self.argument}: {self.reason}" if self.argument else self.reason)


class Match(NamedTuple):
    """The result of matching a call to a function's traces. It is true if one fits.

    Attributes:
        trace: The trace that the call runs, or None.
        mismatches: If none fits, the reason for each.
    """

    trace: Trace | None
    mismatches: tuple[Mismatch, ...] = ()

    def __bool__(self) -> bool:
        return self.trace is not None

    def __str__(self) -> str:
        if self.trace:
            return f"The call runs {visible(self.trace.name)}."
        if not self.mismatches:
            return NO_TRACES
        lines = [f"  {number}. {each}" for number, each in enumerate(self.mismatches, 1)]
        return "\n".join(["No trace fits the call:", *lines])


class Function(ReadOnly):
    """A saved tf.function, or a lone concrete function such as a serving signature's."""

    def __init__(
        self,
        path: str,
        node: pb.SavedObject,
        objects: pb.SavedObjectGraph,
        aliases: Sequence[str] = (),
    ) -> None:
        saved = node.function if node.HasField("function") else node.bare_concrete_function
        vars(self).update(_path=path, _aliases=aliases, _objects=objects, _saved=saved)

    _path: str
    _aliases: Sequence[str]
    _objects: pb.SavedObjectGraph
    _saved: pb.SavedFunction | pb.SavedBareConcreteFunction

    @property
    def path(self) -> str:
        """Its shortest attribute path, such as "encoder.call"."""
        return self._path

    @property
    def aliases(self) -> list[str]:
        """The other attribute paths that lead to it."""
        return list(self._aliases)

    @property
    def spec(self) -> messages.FunctionSpec | None:
        """The stored FunctionSpec, read-only. An older lone concrete function has none."""
        saved = self._saved
        if not saved.HasField("function_spec"):
            return None
        return view(messages.FunctionSpec, saved.function_spec)

    @cached_property
    def python_signature(self) -> inspect.Signature:
        """Its parameters and their defaults, without `self`."""
        saved = self._saved
        if isinstance(saved, pb.SavedFunction) or saved.HasField("function_spec"):
            return python_signature(saved.function_spec)
        positional, keyword = (
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            inspect.Parameter.KEYWORD_ONLY,
        )
        count = saved.allowed_positional_arguments
        return make_signature(
            (name, positional if index < count else keyword, inspect.Parameter.empty)
            for index, name in enumerate(saved.argument_keywords)
        )

    @cached_property
    def input_signature(self) -> tuple[Any, ...] | None:
        """The specs that were given to `tf.function` as `input_signature`, or None."""
        specs = decode_structure(self._saved.function_spec.input_signature)
        return tuple(specs) if isinstance(specs, tuple | list) else None

    @property
    def jit_compile(self) -> bool | None:
        """Whether it is compiled with XLA, or None if its author left that open."""
        return _JIT_SETTINGS.get(self._saved.function_spec.jit_compile)

    @cached_property
    def traces(self) -> tuple[Trace, ...]:
        """Its concrete functions, in the order in which a call tries them."""
        saved = self._saved
        if isinstance(saved, pb.SavedBareConcreteFunction):
            return (Trace(saved.concrete_function_name, self._objects),)
        return tuple(Trace(name, self._objects) for name in saved.concrete_functions)

    def match(self, /, *args: Any, **kwargs: Any) -> Match:
        """Return the trace that a call would run after `tf.saved_model.load`, or why none fits.

        Args:
            *args: The call's arguments: arrays, tensors, plain values, or specs that stand in for
                tensors.
            **kwargs: Its keyword arguments, likewise.
        """
        from tfmsg.specs import Arguments, choose_trace, concrete_mismatch

        saved, call = self._saved, Arguments(args, kwargs)
        inputs = [Arguments(trace.args, dict(trace.kwargs)) for trace in self.traces]
        if isinstance(saved, pb.SavedFunction):
            found = choose_trace(self.python_signature, self.input_signature, inputs, call)
        else:
            signature = self.python_signature if saved.HasField("function_spec") else None
            flat = saved.argument_keywords, saved.allowed_positional_arguments
            misfit = concrete_mismatch(signature, *flat, inputs[0], call)
            found = [misfit] if misfit else 0
        if isinstance(found, int):
            return Match(self.traces[found])
        pairs = zip(self.traces, found, strict=True)
        return Match(None, tuple(Mismatch(trace, m.path, m.reason) for trace, m in pairs))

    def _repr_html_(self) -> str:
        return function_html(self)

    def __repr__(self) -> str:
        return f"<Function {visible(self.path)}>"


def function_record(function: Function) -> pb.SavedFunction | pb.SavedBareConcreteFunction:
    """Return the function as the object graph stores it. The message is borrowed."""
    return function._saved


def trace_record(trace: Trace) -> pb.SavedConcreteFunction:
    """Return the trace as the object graph stores it. The message is borrowed."""
    return trace._saved
