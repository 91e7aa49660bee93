"""Error messages for instantiation. Both engines raise an `EngineFault`, which is worded here."""

from collections.abc import Callable, Iterable
from itertools import islice

from tfmsg import limits
from tfmsg._wording import count, suggestion
from tfmsg.errors import (
    DecodeError,
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
)
from tfmsg.functions._index import Encoded, function_name
from tfmsg.ops import type_name
from tfmsg.schema import pb
from tfmsg.wire import parse

# Ranking names takes about 10 µs each, and an error should not take seconds.
_MOST_CANDIDATES = 5000


class EngineFault(Exception):
    """A fault that an engine found in a function, before it is turned into a `tfmsg.Error`.

    Its args are a key of `_WORDING`, the faulty part of the function (such as "node"), that part's
    name, and a tuple of details for the message.
    """


def _mistyped(source: str, found: int, arg: str, wanted: int) -> str:
    cause = "" if found and wanted else "; an attr that should hold a type holds something else"
    return f"{source!r} is {type_name(found)}, but {arg!r} needs {type_name(wanted)}{cause}"


_WORDING: dict[str, Callable[..., str]] = {
    "bad_length": lambda attr, length: (
        f"attr {attr!r} is {length}, but a list's length must be from 0 to "
        f"{limits.MAX_LIST_LENGTH:,} (tfmsg.limits.MAX_LIST_LENGTH)"
    ),
    "damaged": str,
    "dangling": lambda source: f"{source!r} names nothing in the function.",
    "duplicate": lambda name: f"the name {name!r} is used twice; rename one of the two",
    "empty_list": lambda: "its list is empty, but it needs at least one tensor",
    "miscounted": lambda source, found, wanted: (
        f"{source!r} is {count(found, 'tensor')}, where there is room for {wanted}"
    ),
    "missing": lambda: "no value was given, and it has no default.",
    "mistyped": _mistyped,
    "starved": lambda arg, lacking: f"its inputs end while {arg!r} still needs {lacking} more",
    "surplus": lambda source: (
        f"input {source!r} comes after all that the op takes, where only '^node' may follow"
    ),
    "too_large": lambda: (
        f"the nodes would take more than {limits.MAX_MESSAGE_BYTES:,} bytes, "
        "which no GraphDef can hold"
    ),
    "too_many": lambda: (
        f"the function would grow by more than {limits.MAX_EXPANSION:,} tensors and attrs; "
        "if that is meant, raise tfmsg.limits.MAX_EXPANSION"
    ),
    "unbound": lambda attr, name: (
        f"attr {attr!r} is the placeholder ${name}, but no attr {name!r} was given"
    ),
    "unknown_op": lambda op: f"no op or function is named {op!r}.",
    "unreturned": lambda: "the function's `ret` has no entry for it",
    "unset": lambda attr: f"attr {attr!r} has no value; give it one or remove it",
    "untyped": lambda arg, attr: f"{arg!r} depends on attr {attr!r}, which was not given",
}
_CLASSES: dict[str, type[Error]] = {
    "damaged": DecodeError,
    "empty_list": InternalError,
    "missing": NotFoundError,
    "too_large": ResourceExhaustedError,
    "too_many": ResourceExhaustedError,
    "unknown_op": NotFoundError,
    "untyped": NotFoundError,
}


def explain(
    fault: EngineFault,
    function: Encoded,
    find: Callable[[str], bytes | None],
    known_ops: Callable[[], Iterable[str]],
) -> Error:
    """Return the error for the caller: TensorFlow's code, the place, the cause and any advice."""
    kind, part, name, details = fault.args
    try:
        place = f"function {function_name(function)!r}"
    except (DecodeError, UnicodeError):
        place = "the function"
    if part != "function":
        place += f", {part} {name!r}"
    text = _WORDING[kind](*details)
    if kind == "unknown_op":
        text += _near(details[0], known_ops()) or " If it is custom, add it to an OpRegistry."
    elif kind == "dangling":
        text += _advice_on_input(details[0], parse(pb.FunctionDef, function), find)
    elif kind == "missing":
        text += _advice_on_attrs(parse(pb.FunctionDef, function).signature)
    return _CLASSES.get(kind, InvalidArgumentError)(f"{place}: {text}")


def _near(name: str, candidates: Iterable[str]) -> str:
    """Return a "did you mean" hint, looking at a bounded number of candidates."""
    return suggestion(name[:200], (other[:200] for other in islice(candidates, _MOST_CANDIDATES)))


def _advice_on_input(
    source: str, function: pb.FunctionDef, find: Callable[[str], bytes | None]
) -> str:
    """Return a hint on how to spell an input that names nothing in the function."""
    name = source.removeprefix("^").partition(":")[0]
    if source.startswith("^") and ":" not in source and name in _names(function):
        return " The op still needs a tensor here, and control inputs come last."
    if any(arg.name == name for arg in function.signature.input_arg):
        return f" Argument {name!r} is written {name!r}, or '{name}:i' with i below its length."
    for node in function.node_def:
        if node.name == name:
            outputs = parse(pb.OpDef, find(node.op) or b"").output_arg
            forms = ", ".join(f"'{name}:{arg.name}'" for arg in outputs[:10]) or "none"
            return f" The outputs of that node are {forms}; ':i' after one picks from its tensors."
    return _near(name, _names(function))


def _names(function: pb.FunctionDef) -> list[str]:
    return [arg.name for arg in function.signature.input_arg] + [n.name for n in function.node_def]


def _advice_on_attrs(signature: pb.OpDef) -> str:
    needed = [attr for attr in signature.attr if not attr.HasField("default_value")]
    return f" The function needs {', '.join(f'{attr.name} ({attr.type})' for attr in needed[:20])}."
