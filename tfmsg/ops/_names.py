"""Validate the names of nodes and arguments, quote them in errors, and make unique ones."""

import re
from collections.abc import Container, Iterable

from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.wire import BytePointerBase, pointer_as_bytes

Bytes = bytes | bytearray | memoryview | BytePointerBase

_NODE_NAME = re.compile(r"[A-Za-z0-9.][\w./-]*(?:>[A-Za-z0-9.][\w./-]*)*", re.ASCII)
NODE_NAME_RULE = (
    "a node's name starts with a letter, a digit or '.', and goes on with those, '_', '-' and '/'"
)


def is_node_name(name: str) -> bool:
    """Return whether TensorFlow accepts this name for a node."""
    return _NODE_NAME.fullmatch(name) is not None


def to_node_name(text: str) -> str:
    """Return a valid node name that reads like `text`."""
    name = re.sub(r"[^\w./-]", "_", text, flags=re.ASCII)
    return name if is_node_name(name) else f"key{name}"


def is_arg_name(name: str) -> bool:
    """Return whether TensorFlow accepts this name for a function's argument or result."""
    return re.fullmatch(r"[a-z][a-z0-9_]*", name) is not None


def to_arg_name(text: str) -> str:
    """Return a valid name for an argument or a result that reads like `text`."""
    return re.sub(r"[^a-z0-9]", "_", text.lower()).lstrip("0123456789_") or "unknown"


def describe_node(name: str, op: str) -> str:
    """Return a node's name and op, for an error message."""
    return f"node {name!r} ({op if op.isidentifier() else repr(op)})"


def as_names(names: object, what: str) -> list[str]:
    """Return one name or several as a list. `what` describes them in an error."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        names = [names]
    return [as_text(f"a name in {what}", name) for name in names]


def as_text(what: str, value: object) -> str:
    """Return `value` as a string that protobuf accepts. `what` describes it in an error."""
    try:
        if isinstance(value, str):
            if not value.isascii():
                value.encode()
            return value
        if isinstance(value, Bytes):
            return bytes(pointer_as_bytes(value)).decode()
    except UnicodeError:
        raise InvalidArgumentError(f"{what} must be valid UTF-8, unlike {brief(value)}") from None
    raise WrongTypeError(f"{what} must be a str or bytes, not {type(value).__name__}")


def free_name(stem: str, taken: Container[str], counters: dict[str, int]) -> str:
    """Return the first of `stem`, `stem_1`, `stem_2` and so on that is not taken.

    `counters` remembers how far each stem has come, so that many calls take linear time.
    """
    name = stem
    while name in taken:
        counters[stem] = counters.get(stem, 0) + 1
        name = f"{stem}_{counters[stem]}"
    return name


class UniqueNames:
    """Hands out `name`, `name_1`, `name_2` and so on, passing over those that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counters: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def take(self, stem: str) -> str:
        name = free_name(stem, self._taken, self._counters)
        self._taken.add(name)
        return name

    def release(self, name: str) -> None:
        self._taken.remove(name)
        self._counters.clear()
