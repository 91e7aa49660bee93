"""Checks on the integers that callers pass as sizes, counts and indices."""

import operator
from typing import Any

from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, OutOfRangeError, WrongTypeError


def checked_integer(what: str, value: Any) -> int:
    """Return `value` as an int, refusing bools. `what` names the argument in the error."""
    try:
        return operator.index(None if isinstance(value, bool) else value)  # type: ignore[arg-type]
    except TypeError:
        raise WrongTypeError(f"{what} must be an integer, not {type(value).__name__}") from None


def checked_count(what: str, count: int, most: int | None = None) -> int:
    """Return `count` as an int. Raise if it is negative or exceeds `most`, a number of bytes."""
    count = checked_integer(what, count)
    if count < 0:
        raise OutOfRangeError(f"{what} must not be negative, and is {brief(count)}")
    if most is not None and count > most:
        raise OutOfRangeError(f"{what} is {brief(count)}, but there are only {most} bytes")
    return count


def checked_range(what: str, value: int, lowest: int, highest: int) -> int:
    """Return `value` as an int. Raise unless it lies from `lowest` to `highest`, inclusive."""
    value = checked_integer(what, value)
    if not lowest <= value <= highest:
        raise OutOfRangeError(f"{what} {brief(value)} is outside the range {lowest} to {highest}")
    return value


def checked_slice(part: slice) -> slice:
    """Return the slice. Raise unless its bounds are integers or None and its step is not 0."""
    try:
        part.indices(0)
    except (TypeError, ValueError):
        raise InvalidArgumentError("a slice needs integers, and a step other than 0") from None
    return part
