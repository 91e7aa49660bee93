"""Helpers for data types as raw numbers, since a file can hold a number that is no DataType."""

from tfmsg.schema import REF_OFFSET as REF_OFFSET, DataType

_MEMBERS: dict[int, DataType] = {int(member): member for member in DataType}


def known_type(number: int) -> int:
    """Return the DataType, or the number itself if it is from a later TensorFlow or damaged."""
    return _MEMBERS.get(number, number)


def is_ref(number: int) -> bool:
    return number > REF_OFFSET


def base_type(number: int) -> int:
    return number - REF_OFFSET if is_ref(number) else number


def is_value_type(number: int) -> bool:
    """Return whether a `type` attr may hold this number: a known type that is no reference."""
    return 0 < number < REF_OFFSET and number in _MEMBERS


def type_name(number: int) -> str:
    if number == DataType.DT_INVALID:
        return "DT_INVALID"
    return _MEMBERS[number].python_name if number in _MEMBERS else f"unknown type {number}"
