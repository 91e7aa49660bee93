"""Names: checking those that callers give, and making new ones."""

from collections.abc import Iterable

from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.tensors import BytePointer

Bytes = bytes | bytearray | memoryview | BytePointer


def as_text(what: str, value: object) -> str:
    """`value` as a string that protobuf accepts."""
    try:
        if isinstance(value, str):
            if not value.isascii():
                value.encode()
            return value
        if isinstance(value, Bytes):
            return bytes(value).decode()
    except UnicodeError:
        raise InvalidArgumentError(f"{what} must be valid UTF-8, unlike {brief(value)}") from None
    raise WrongTypeError(f"{what} must be a str or bytes, not {type(value).__name__}")


class UniqueNames:
    """Hands out `name`, `name_1`, `name_2` and so on, passing over those that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counters: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def take(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counters[stem] = self._counters.get(stem, 0) + 1
            name = f"{stem}_{self._counters[stem]}"
        self._taken.add(name)
        return name

    def release(self, name: str) -> None:
        self._taken.remove(name)
        self._counters.clear()
