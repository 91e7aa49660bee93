"""Crossing between facades and generated messages. Importing this builds no facade class."""

from __future__ import annotations

from google.protobuf import message as protobuf

from tfmsg.errors import WrongTypeError
from tfmsg.messages._cell import Cell
from tfmsg.messages._handle import H, Handle, new_handle, require_alive
from tfmsg.schema import local_name
from tfmsg.wire import M, parse, serialize


def is_message(cls: type[protobuf.Message], value: object) -> bool:
    """Return whether `value` is a message of type `cls`: a facade, or any generated class."""
    if isinstance(value, Handle):
        return value._generated is cls
    name = cls.DESCRIPTOR.full_name
    return isinstance(value, protobuf.Message) and value.DESCRIPTOR.full_name == name


def unwrap(cls: type[M], value: object, what: str = "the message") -> M:
    """Return `value` as the generated class `cls`. It is copied only if it is of another pool.

    `what` names the value in the error for another type.
    """
    if type(value) is cls:
        return value
    if not is_message(cls, value):
        expected = local_name(cls.DESCRIPTOR.full_name)
        raise WrongTypeError(f"{what} must be of type {expected}, not {type(value).__qualname__}")
    message = value
    if isinstance(value, Handle):
        cell = require_alive(value._target)
        # All threads share the default instance, so it is not handed on.
        message = cls() if cell is value._default._target else cell.message
    return message if isinstance(message, cls) else parse(cls, serialize(message))  # type: ignore[arg-type]


def wrap(cls: type[H], message: protobuf.Message) -> H:
    """Return a facade that takes over `message`, without a copy."""
    return new_handle(cls, Cell.root_of(message), True)


def view(cls: type[H], message: protobuf.Message) -> H:
    """Return a read-only facade of `message`, without a copy."""
    cell = Cell.root_of(message)
    cell.owner = "elsewhere"
    return new_handle(cls, cell, False)
