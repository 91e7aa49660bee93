"""C++'s functions that convert between enum values and names, such as `DataType_Name`."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TypeVar

from tfmsg._integers import checked_integer
from tfmsg.errors import WrongTypeError
from tfmsg.schema import DataType, FullTypeId, VariableAggregation, VariableSynchronization
from tfmsg.wire import StringLike, pointer_as_bytes

E = TypeVar("E", bound=enum.IntEnum)


def name_function(members: type[enum.IntEnum]) -> Callable[[int], str]:
    """Return the enum's `_Name` function."""
    names = {member.value: member.name for member in members}

    def name_of(value: int, /) -> str:
        """Return the name of an enum's value.

        Args:
            value: A member of the enum, or its number.

        Returns:
            The name, or "" if no member has that number.
        """
        return names.get(checked_integer("an enum's value", value), "")

    name_of.__name__ = name_of.__qualname__ = f"{members.__name__}_Name"
    return name_of


def parse_function(members: type[E]) -> Callable[[StringLike], E | None]:
    """Return the enum's `_Parse` function."""

    def parse(name: StringLike, /) -> E | None:
        """Return the enum member called `name`.

        Args:
            name: The name as the schema spells it, such as "DT_FLOAT".

        Returns:
            The member, or None where C++ returns false. A member of value 0 is false too, so test
            the result with `is None`.
        """
        if not isinstance(name, StringLike):
            raise WrongTypeError(f"expected the name of a value, not {type(name).__name__}")
        text = name if isinstance(name, str) else str(pointer_as_bytes(name), "latin-1")
        return members.__members__.get(text)

    parse.__name__ = parse.__qualname__ = f"{members.__name__}_Parse"
    return parse


DataType_Name = name_function(DataType)
DataType_Parse = parse_function(DataType)
FullTypeId_Name = name_function(FullTypeId)
FullTypeId_Parse = parse_function(FullTypeId)
VariableAggregation_Name = name_function(VariableAggregation)
VariableAggregation_Parse = parse_function(VariableAggregation)
VariableSynchronization_Name = name_function(VariableSynchronization)
VariableSynchronization_Parse = parse_function(VariableSynchronization)
