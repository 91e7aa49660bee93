"""MessageLite, the base of tfmsg's message classes: the methods that all messages share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

from google.protobuf import message as protobuf
from google.protobuf.descriptor import Descriptor

from tfmsg._wording import suggestion
from tfmsg.errors import InvalidArgumentError, ResourceExhaustedError, WrongTypeError
from tfmsg.messages import _text
from tfmsg.messages._cell import Arena, Cell
from tfmsg.messages._field import CallableInt, Field
from tfmsg.messages._handle import is_message, require_alive, unwrap, wrap
from tfmsg.messages._ownership import swap
from tfmsg.messages._pointer import set_slot
from tfmsg.messages._reflection import Reflection
from tfmsg.messages._serialization import SerializationMethods
from tfmsg.wire import BytePointerBase, M, copy_of, parse, pointer_as_bytes, serialize

P = TypeVar("P", bound=protobuf.Message)

_REPR_LENGTH = 400


class MessageLite(SerializationMethods, Generic[P]):
    """A message with the C++ API. `P` is the generated class behind it.

    `T()` is empty, `T(other)` a copy, `T(8)` an array, and `T(field=value)` sets fields.

    Args:
        source: A message to copy, ours or TensorFlow's, or the length of an array.
        **fields: Values by field name. A message field takes a message or a dict of its fields.
    """

    __slots__ = ()
    _fields: ClassVar[dict[str, Field]]
    kIndexInFileMessages: ClassVar[CallableInt]

    def __init__(
        self, source: Self | protobuf.Message | int | None = None, /, **fields: Any
    ) -> None:
        set_slot(self, "_writable", True)
        if not fields and hasattr(source, "__index__"):
            self._allocate(source, self._array_element)  # type: ignore[arg-type]
            return
        message = self._generated() if source is None else copy_of(self._unwrap(source))
        self._fill(message, fields)
        set_slot(self, "_target", Cell.root_of(message))

    @classmethod
    def _array_element(cls, index: int) -> Cell:
        cell = Cell.root_of(cls._generated())
        cell.owner = "array"
        return cell

    @classmethod
    def _unwrap(cls, source: object) -> Any:
        return unwrap(cls._generated, source, "the source")

    @classmethod
    def _fill(cls, message: Any, values: Mapping[str, Any]) -> None:
        """Set fields of a newly made generated message from `values`, a mapping by field name."""
        for name, value in values.items():
            field = cls._fields.get(name)
            if field is None:
                near = suggestion(str(name), cls._fields)
                raise WrongTypeError(f"{cls.__qualname__} has no field {name!r}.{near}")
            if value is None:
                continue
            if field.oneof and (other := message.WhichOneof(field.oneof)) not in (None, name):
                raise InvalidArgumentError(
                    f"{cls.__qualname__} holds only one of {other} and {name}"
                )
            field.fill(message, value)

    @classmethod
    def New(cls, arena: Arena | None = None) -> Self:
        """Return an empty message of this type, on the heap or on `arena`."""
        message = cls()
        if arena is not None:
            if not isinstance(arena, Arena):
                raise WrongTypeError(f"New takes an Arena or None, not {type(arena).__name__}")
            arena._own(message._target)
        return message

    @classmethod
    def default_instance(cls) -> Self:
        """Return the shared, read-only, empty message of this type."""
        return cls._default  # type: ignore[no-any-return]

    internal_default_instance = default_instance

    @classmethod
    def InitAsDefaultInstance(cls) -> None:
        """Reset the default instance to empty. Ported code may call this, and none needs to."""
        cls._default._target.replace(cls._generated())

    def GetArena(self) -> Arena | None:
        """Return the arena that owns this message, or None if it is on the heap."""
        return require_alive(self._target).home_arena()

    GetMaybeArenaPointer = GetArena

    @classmethod
    def GetDescriptor(cls) -> Descriptor:
        """Return protobuf's descriptor of this type."""
        return cls._generated.DESCRIPTOR  # type: ignore[no-any-return]

    descriptor = GetDescriptor

    @classmethod
    def GetReflection(cls) -> Reflection:
        """Return an object that reads and writes fields by their descriptors or names."""
        return Reflection()

    @classmethod
    def GetTypeName(cls) -> str:
        """Return the type's full name, such as "tensorflow.NodeDef"."""
        return cls.GetDescriptor().full_name

    def IsInitialized(self) -> bool:
        """Return whether all required fields are set. The schema has none, so they always are."""
        return bool(self._target.message.IsInitialized())

    def InitializationErrorString(self) -> str:
        """Return the names of the required fields that are missing, separated by commas."""
        return ", ".join(self._target.message.FindInitializationErrors())

    def Clear(self) -> None:
        """Unset every field. Using a sub-message that was obtained earlier then raises an error."""
        self._edit().replace(self._generated())

    def CopyFrom(self, source: Self | protobuf.Message) -> None:
        """Replace the content with a copy of that of `source`."""
        cell, message = self._edit(), self._unwrap(source)
        if message is not cell.message:
            cell.replace(copy_of(message))

    def put(self, other: Self | protobuf.Message, /) -> Self:
        """Copy `other` over this message, as C++'s assignment does, and return self."""
        self.CopyFrom(other)
        return self

    def MergeFrom(self, source: Self | protobuf.Message) -> None:
        """Merge `source` in: its set fields overwrite ours, and repeated fields are appended."""
        # Merging through bytes, as upb does, is safe even if `source` is a part of this message.
        if not self.MergeFromString(serialize(self._unwrap(source))):
            raise ResourceExhaustedError("cannot merge a message that nests too deeply to parse")

    CheckTypeAndMergeFrom = MergeFrom

    def Swap(self, other: Self) -> None:
        """Exchange contents with `other`.

        A sub-message obtained earlier stays valid, and now belongs to the other message. If the two
        messages are on different arenas, it becomes invalid instead.
        """
        swap(self, other, unsafe=False)

    def UnsafeArenaSwap(self, other: Self) -> None:
        """Exchange contents with `other`, which must be on the same arena."""
        swap(self, other, unsafe=True)

    def DiscardUnknownFields(self) -> None:
        """Remove the fields that the schema does not know, here and in every sub-message."""
        self._edit().message.DiscardUnknownFields()

    @property
    def proto(self) -> P:
        """The underlying generated protobuf message, not a copy.

        Read this property again after a Clear, parse, copy, swap or `set_allocated_x`, because they
        may replace the object.
        """
        cell = require_alive(self._target)
        return self._generated() if cell is self._default._target else cell.lend()  # type: ignore[no-any-return]

    @classmethod
    def from_proto(cls, message: Self | protobuf.Message) -> Self:
        """Return a copy of `message`, which is of a generated class, ours or TensorFlow's."""
        return wrap(cls, copy_of(cls._unwrap(message)))

    def to_proto(self, cls: type[M]) -> M:
        """Return a copy as `cls`, a generated class of the same message, such as TensorFlow's."""
        is_generated = isinstance(cls, type) and issubclass(cls, protobuf.Message)
        if not (is_generated and is_message(self._generated, cls())):
            raise WrongTypeError(f"expected a generated class of {self.GetTypeName()}, not {cls!r}")
        return parse(cls, self.SerializeAsString())

    def DebugString(self) -> str:
        """Return the message in C++'s text format, with unknown fields shown by number."""
        return _text.debug_string(self._target.message)

    def Utf8DebugString(self) -> str:
        """Return `DebugString()` with the characters of string fields beyond ASCII unescaped."""
        return _text.debug_string(self._target.message, utf8=True)

    def ShortDebugString(self) -> str:
        """Return `DebugString` on one line."""
        return _text.short_debug_string(self._target.message)

    def to_text(self) -> str:
        """Return text format that `from_text` reads back. Raise rather than drop unknown fields."""
        return _text.format_text(require_alive(self._target).message).decode()

    @classmethod
    def from_text(cls, text: str | bytes | BytePointerBase) -> Self:
        """Parse `text` in protobuf's text format, or raise a DecodeError with the place."""
        return wrap(cls, _text.parse_text(cls._generated, pointer_as_bytes(text)))

    def to_json(self, *, indent: int | None = 2) -> str:
        """Return JSON that `from_json` reads back. Raise rather than drop unknown fields.

        `indent` is the number of spaces for each level, or None for a single line.
        """
        from tfmsg.messages._json import format_json

        return format_json(require_alive(self._target).message, indent)

    @classmethod
    def from_json(cls, text: str | bytes | BytePointerBase) -> Self:
        """Parse `text` in protobuf's JSON format, or raise a DecodeError with the place."""
        from tfmsg.messages._json import parse_json

        return wrap(cls, parse_json(cls._generated, pointer_as_bytes(text)))

    def __eq__(self, other: object) -> bool:
        """Compare serialized bytes, so on every runtime NaN equals NaN and 0.0 is not -0.0."""
        if not is_message(self._generated, other):
            return NotImplemented
        if isinstance(other, MessageLite) and self._is_array() and other._is_array():
            return self[:] == other[:]
        ours, theirs = self._target.message, self._unwrap(other)
        return bool(
            ours.SerializePartialToString(deterministic=True)
            == theirs.SerializePartialToString(deterministic=True)
        )

    def __repr__(self) -> str:
        name = type(self).__qualname__
        if self.isNull():
            return f"<{name}: null>"
        try:
            text = _text.short_debug_string(self._target.message, _REPR_LENGTH)
        except ResourceExhaustedError:
            return f"<{name}: too large or too deep to print>"
        if self._is_array():
            return f"<array of {len(self)} {name}, at {self.position()}: {text}>"
        return f"{name}({text})"

    def __str__(self) -> str:
        return repr(self) if self.isNull() else self.DebugString()

    def __copy__(self) -> Self:
        return self._array_of(self[:]) if self._is_array() else self.from_proto(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    @classmethod
    def _array_of(cls, elements: list[Self]) -> Self:
        array = cls(len(elements))
        for index, element in enumerate(elements):
            array[index] = element
        return array

    def __reduce__(self) -> tuple[Callable[[Any], Self], tuple[Any]]:
        if self._is_array():
            return self._array_of, (self[:],)
        return self.FromString, (self.SerializeAsString(),)
