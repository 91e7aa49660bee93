"""A model's own functions and signatures, for a function that is being traced to call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tfmsg._wording import alternatives
from tfmsg.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tfmsg.graph import Value
from tfmsg.saved_model._describe import named_arguments, signature_text
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._function_index import Functions
from tfmsg.saved_model._functions import NO_TRACES, Function, Trace, function_record
from tfmsg.schema import pb
from tfmsg.specs import Arguments, TensorValue, bind_call, parameter_name
from tfmsg.tracing import (
    Workspace,
    as_match_argument,
    call_function,
    current_scope,
    from_tensors,
    tensors_for,
)


class ModelWorkspace(Workspace):
    """The tracing context for a function being added to a model, whose objects it may capture."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft.graph_def, draft.ops)
        self.draft = draft


class CallableFunctions(Mapping[str, Callable[..., Any]]):
    """The mapping behind `edit.functions`. A function appears as soon as the edit adds it."""

    def __init__(self, open_draft: Callable[[], Draft]) -> None:
        self._open_draft = open_draft

    def _functions(self) -> Functions:
        return Functions(self._open_draft().objects.proto)

    def __getitem__(self, path: str) -> Callable[..., Any]:
        return _Callable(self._open_draft(), self._functions()[path])

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions())

    def __len__(self) -> int:
        return len(self._functions())

    def __repr__(self) -> str:
        return f"<callable {list(self)}>"


class CallableSignatures(CallableFunctions):
    """The mapping behind `edit.signatures`."""

    def __getitem__(self, key: str) -> Callable[..., Any]:
        draft = self._open_draft()
        if not draft.objects:
            raise NotFoundError(
                f"the model has no function behind the signature {key!r}, as in TensorFlow 1. "
                "Call tfmsg.freeze(model) in its place, in a function for tfmsg.trace"
            )
        if key not in self:
            raise NotFoundError(f"the model has no signature {key!r}.{alternatives(key, [*self])}")
        return super().__getitem__(f"signatures.{key}")

    def __contains__(self, key: object) -> bool:
        return key in self._open_draft().objects.signatures()

    def __iter__(self) -> Iterator[str]:
        return iter(self._open_draft().objects.signatures())

    def __len__(self) -> int:
        return len(self._open_draft().objects.signatures())


class _Callable:
    """Adds a call of one of the model's functions to the function that is being traced."""

    def __init__(self, draft: Draft, function: Function) -> None:
        self._draft, self._function = draft, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, objects = self._function, self._draft.objects
        scope = current_scope(f"calling {function.path!r}")
        workspace = scope.workspace
        if not (isinstance(workspace, ModelWorkspace) and workspace.draft is self._draft):
            raise FailedPreconditionError(
                f"{function.path!r} can be called only by a function that its own edit adds. Use "
                "edit.import_function to bring it into another model, or call a FrozenGraph of it"
            )
        trace = self._choose_trace(args, kwargs)
        captures = objects.captures(trace.name)
        if any(objects.nodes[i].HasField("captured_tensor") for i in captures if i < len(objects)):
            raise UnimplementedError(
                f"{function.path!r} uses tensors from inside another function, as a custom "
                "gradient does, so only that function can call it"
            )
        inputs = self._flat_inputs(trace, Arguments(args, kwargs))
        labelled = [(f"{function.path!r}, argument {name!r}", value) for name, value in inputs]
        return from_tensors(trace.outputs, call_function(scope, trace.name, labelled, captures))

    def _choose_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Trace:
        function = self._function
        match = function.match(*as_match_argument(args), **as_match_argument(kwargs))
        if match.trace is None:
            reasons = [str(mismatch) for mismatch in match.mismatches] or [NO_TRACES]
            raise InvalidArgumentError(
                f"no trace of {function.path}{signature_text(function)} fits the call",
                details=reasons,
            )
        return match.trace

    def _flat_inputs(self, trace: Trace, call: Arguments) -> list[tuple[str, Any]]:
        """Return the parameter's name and the given value for each tensor that the trace takes."""
        function, record = self._function, function_record(self._function)
        if isinstance(record, pb.SavedFunction):
            call = bind_call(function.python_signature, call)
        else:
            # This is a bare concrete function, such as a signature's. It has no default values, and
            # its flattened tensors may be passed by the names in `argument_keywords`.
            keywords = list(map(parameter_name, record.argument_keywords))
            flat = _by_name(keywords, call)
            are_tensors = all(isinstance(value, Value | TensorValue) for value in flat.values())
            if are_tensors and flat.keys() == set(keywords):
                return [(keyword, flat[keyword]) for keyword in keywords]
        specs = named_arguments(function, trace)
        names, given = list(specs), _by_name(list(specs), call)
        in_flat_order = names[: len(trace.args)] + sorted(trace.kwargs)
        return [
            (name, value)
            for name in in_flat_order
            for value in tensors_for(specs[name], given[parameter_name(name)])
        ]

    def __repr__(self) -> str:
        return f"<callable {self._function.path}{signature_text(self._function)}>"


def _by_name(names: list[str], call: Arguments) -> dict[str, Any]:
    """Return a call's arguments by parameter name. `names` names the positional arguments."""
    pairs = [*zip(names, call.args, strict=False), *call.kwargs.items()]
    return {parameter_name(name): value for name, value in pairs}
