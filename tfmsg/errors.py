"""The exception tree. Classes follow TensorFlow's status codes, and the matching builtins."""

from collections.abc import Iterable

__all__ = [
    "AlreadyExistsError",
    "DataLossError",
    "DecodeError",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "MissingFileError",
    "NotFoundError",
    "OutOfRangeError",
    "ReadOnlyError",
    "ResourceExhaustedError",
    "UnavailableError",
    "UnimplementedError",
    "WrongTypeError",
]


def visible(text: str) -> str:
    """Return the text with line breaks and other control characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


class Error(Exception):
    """Any failure that input causes.

    The message is one line, and each detail is one more. Control characters are shown as escapes,
    so that a name from a file cannot pass for a line of its own in a log.

    Attributes:
        code: The name of TensorFlow's status code.
        details: The separate causes, if there are several.
    """

    code = "UNKNOWN"

    def __init__(self, *args: object, details: Iterable[str] = ()) -> None:
        super().__init__(*args)
        self.details = tuple(details)

    def __str__(self) -> str:
        # Read the argument directly, because KeyError's `__str__` would put quotes around the
        # message.
        message = str(self.args[0]) if self.args else ""
        return "\n- ".join(map(visible, [message, *self.details]))


class InvalidArgumentError(Error, ValueError):
    """A value makes no sense where it was given."""

    code = "INVALID_ARGUMENT"


class WrongTypeError(InvalidArgumentError, TypeError):
    """A value has the wrong Python type."""


class NotFoundError(Error, KeyError):
    """Nothing has the name that was asked for."""

    code = "NOT_FOUND"


class MissingFileError(NotFoundError, FileNotFoundError):
    """A file or folder is absent."""


class AlreadyExistsError(Error, ValueError):
    """A name is taken."""

    code = "ALREADY_EXISTS"


class OutOfRangeError(Error, IndexError):
    """An index, position or size lies outside what exists."""

    code = "OUT_OF_RANGE"


class FailedPreconditionError(Error, RuntimeError):
    """The object's current state does not allow the call. In C++ the result would be undefined."""

    code = "FAILED_PRECONDITION"


class ReadOnlyError(FailedPreconditionError, AttributeError, TypeError):
    """The caller wrote to a read-only object, or assigned to an attribute that needs a setter."""


class ResourceExhaustedError(Error, ValueError):
    """Something is larger or deeper than `tfmsg.limits` allows."""

    code = "RESOURCE_EXHAUSTED"


class DataLossError(Error, ValueError):
    """Data is damaged, or the operation would lose some of the data if it continued."""

    code = "DATA_LOSS"


class DecodeError(DataLossError):
    """Bytes or text cannot be parsed as the expected message type."""


class UnavailableError(Error, OSError):
    """The operating system refused to read or write."""

    code = "UNAVAILABLE"


class UnimplementedError(Error, NotImplementedError):
    """The input is valid, but tfmsg does not handle it."""

    code = "UNIMPLEMENTED"


class InternalError(Error, RuntimeError):
    """An error with the status code INTERNAL, like `tf.errors.InternalError`."""

    code = "INTERNAL"
