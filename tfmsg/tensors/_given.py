"""Values that callers give, which can be too large to print or to list, or make no sense."""

import operator
import reprlib
from collections.abc import Iterable
from typing import TypeVar

from tfmsg import limits
from tfmsg.errors import InvalidArgumentError, ResourceExhaustedError

T = TypeVar("T")


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        if x.bit_length() > 128:  # Python refuses to print thousands of digits.
            return f"<an integer of {x.bit_length():,} bits>"
        return super().repr_int(x, level)


def brief(value: object) -> str:
    """A short `repr` for an error's message."""
    printer = _Brief()
    printer.maxstring = printer.maxother = 80
    return printer.repr(value)


def checked_length(values: object) -> int:
    """The length, or 0 if it is unknown. Refuses a `range` or a view that no message could hold."""
    try:
        if (length := operator.length_hint(values)) <= limits.MAX_MESSAGE_BYTES:
            return length
    except OverflowError:
        pass
    raise ResourceExhaustedError(
        f"this {type(values).__name__} has more values than fit the "
        f"{limits.MAX_MESSAGE_BYTES:,} bytes that a message holds; split it"
    )


def listed(values: Iterable[T]) -> list[T]:
    checked_length(values)
    return list(values)


def checked_slice(part: slice) -> slice:
    try:
        part.indices(0)
    except (TypeError, ValueError):
        raise InvalidArgumentError("a slice needs integers, and a step other than 0") from None
    return part
