"""Finding a function, and one of its traces, by any name that a user knows it by."""

from collections.abc import Collection, Mapping

from tfmsg._wording import listing, suggestion
from tfmsg.errors import InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.saved_model._describe import arguments_text
from tfmsg.saved_model._functions import Function, Trace

_MOST_NAMES_SHOWN = 8


def resolve_function(
    name: str,
    library: Collection[str],
    functions: Mapping[str, Function],
    signature_keys: Collection[str],
) -> str:
    """Return the name of the FunctionDef that `name` stands for.

    `name` is a FunctionDef's own name, an attribute path such as "encoder.call", or a signature
    key.
    """
    if not isinstance(name, str):
        raise WrongTypeError(f"a function's name is a str, not {type(name).__name__}")
    if name in library:
        return name
    if found := [functions[path] for path in (name, f"signatures.{name}") if path in functions]:
        # If the tf.function `name` has several traces and a signature has the key `name` too, use
        # the signature's concrete function.
        return trace_of(found[0] if len(found[0].traces) == 1 else found[-1]).name
    if name in signature_keys:
        raise InvalidArgumentError(
            f"signature {name!r} names tensors of the main graph, as in TensorFlow 1, and has no "
            f"function. {_contents(library)}"
        )
    advice = suggestion(name, [*signature_keys, *functions, *library]) or f" {_contents(library)}"
    raise NotFoundError(f"no function, attribute path or signature is named {name!r}.{advice}")


def trace_of(function: Function, wanted: str | int | None = None) -> Trace:
    """Return the function's only trace, or the one with this name or this index."""
    traces = list({trace.name: trace for trace in function.traces}.values())
    if not traces:
        raise NotFoundError(
            f"{function.path!r} was never traced, so it was saved without a trace to work on"
        )
    if wanted is None and len(traces) == 1:
        return traces[0]
    for position, trace in enumerate(function.traces):
        if wanted in (position, trace.name):
            return trace
    details = [f"{trace.name}({arguments_text(function, trace)})" for trace in traces]
    if wanted is not None:
        raise NotFoundError(f"{function.path!r} has no trace {wanted!r}. It has", details=details)
    names = listing([trace.name for trace in traces], _MOST_NAMES_SHOWN)
    raise InvalidArgumentError(
        f"{function.path!r} has {len(traces)} traces; name one of them: {names}. A function has "
        "several traces if it was called with arguments of several kinds",
        details=details,
    )


def find_trace(functions: Mapping[str, Function], name: str) -> tuple[Function, Trace] | None:
    """Return the trace that an attribute path, or a name in the library, stands for, if any."""
    if name in functions:
        return functions[name], trace_of(functions[name])
    found = ((f, trace) for f in functions.values() for trace in f.traces if trace.name == name)
    return next(found, None)


def default_function(functions: Mapping[str, Function]) -> list[Function]:
    """Return the candidates for the function to use when none is named.

    They are the outermost functions that have a trace, or `__call__` alone if it is one of them.
    """
    named = [f for path, f in functions.items() if f.traces and not path.startswith("<")]
    depth = min((function.path.count(".") for function in named), default=0)
    outermost = [function for function in named if function.path.count(".") == depth]
    return [function for function in outermost if function.path == "__call__"] or outermost


def _contents(library: Collection[str]) -> str:
    names = listing(list(library), _MOST_NAMES_SHOWN)
    return f"The library has {names}." if library else "The file has no functions."


def find_function(functions: Mapping[str, Function], name: str) -> Function:
    """Return the function with this attribute path or signature key."""
    if not functions:
        raise NotFoundError(
            f"the model has no function {name!r}: only a SavedModel that TensorFlow 2 made from "
            "objects holds tf.functions"
        )
    key = f"signatures.{name}"
    return functions[key if name not in functions and key in functions else name]
