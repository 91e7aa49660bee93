"""C++'s Reflection, which reads and writes a field given by its descriptor or its name."""

from __future__ import annotations

from typing import Any, TypeAlias

from google.protobuf.descriptor import FieldDescriptor, OneofDescriptor

from tfmsg._wording import suggestion
from tfmsg.errors import InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.messages._handle import Handle
from tfmsg.schema import is_map, is_repeated
from tfmsg.wire import BytePointerBase, pointer_as_text

FieldLike: TypeAlias = FieldDescriptor | str | BytePointerBase
OneofLike: TypeAlias = OneofDescriptor | str | BytePointerBase


def _resolve(message: Handle, member: Any, table: str) -> Any:
    """Return the descriptor of a field or oneof, given by name or descriptor.

    `table` is the attribute of the message's descriptor to look in, such as "fields_by_name".
    """
    if not isinstance(message, Handle):
        raise WrongTypeError(f"Reflection takes a tfmsg message, not {type(message).__name__}")
    descriptor = message._generated.DESCRIPTOR
    members, member = getattr(descriptor, table), pointer_as_text(member)
    name = member if isinstance(member, str) else getattr(member, "name", "")
    if name not in members:
        raise NotFoundError(f"{descriptor.name} has no {name!r}.{suggestion(name, members)}")
    if not isinstance(member, str) and member.full_name != members[name].full_name:
        raise InvalidArgumentError(f"{member.full_name} does not belong to {descriptor.name}")
    return members[name]


def _accessor(message: Handle, field: FieldLike, pattern: str, *, repeated: bool | None) -> Any:
    """Return a field's bound accessor, whose name is `pattern` filled with the field's name.

    `repeated` says whether the field must be repeated or singular. None allows any field.
    """
    descriptor = _resolve(message, field, "fields_by_name")
    name = pattern.format(descriptor.name)
    if repeated is not None and (repeated != is_repeated(descriptor) or is_map(descriptor)):
        kind = "repeated" if is_repeated(descriptor) else "singular"
        if is_map(descriptor):
            kind = "a map"
        raise InvalidArgumentError(f"{descriptor.full_name} is {kind}; this method is not for it")
    if not hasattr(message, name):
        raise InvalidArgumentError(f"{descriptor.full_name} is of the wrong kind: it has no {name}")
    return getattr(message, name)


class Reflection:
    """Reads and writes any message's fields, with the rules of the named accessors.

    A field or a oneof is given as its descriptor or its name. C++'s typed methods, such as
    `GetInt32` and `SetString`, are other names for the untyped ones.
    """

    def ListFields(self, message: Handle) -> list[FieldDescriptor]:
        """Return the fields of `message` that are set, in order of their numbers."""
        return [field for field, _ in message._target.message.ListFields()]

    def HasField(self, message: Handle, field: FieldLike) -> bool:
        """Return whether `field` of `message` is set.

        A field that does not track presence counts as set if its value is not the default.
        """
        _accessor(message, field, "{}", repeated=False)
        return _resolve(message, field, "fields_by_name") in self.ListFields(message)

    def FieldSize(self, message: Handle, field: FieldLike) -> int:
        """Return the number of elements in a repeated or map `field` of `message`."""
        return int(_accessor(message, field, "{}_size", repeated=None)())

    def ClearField(self, message: Handle, field: FieldLike) -> None:
        """Unset `field` of `message`."""
        _accessor(message, field, "clear_{}", repeated=None)()

    def GetOneofFieldDescriptor(self, message: Handle, oneof: OneofLike) -> FieldDescriptor | None:
        """Return the member of `oneof` that is set in `message`, or None."""
        members = _resolve(message, oneof, "oneofs_by_name").fields
        return next((field for field in self.ListFields(message) if field in members), None)

    def HasOneof(self, message: Handle, oneof: OneofLike) -> bool:
        """Return whether any member of `oneof` is set in `message`."""
        return self.GetOneofFieldDescriptor(message, oneof) is not None

    def ClearOneof(self, message: Handle, oneof: OneofLike) -> None:
        """Unset whichever member of `oneof` is set in `message`."""
        getattr(message, f"clear_{_resolve(message, oneof, 'oneofs_by_name').name}")()

    def Get(self, message: Handle, field: FieldLike) -> Any:
        """Return the value of `field` in `message`: for a repeated field or a map, all of it."""
        return _accessor(message, field, "{}", repeated=None)()

    def Mutable(self, message: Handle, field: FieldLike) -> Any:
        """Return the writable sub-message, repeated field or map in `field` of `message`."""
        return _accessor(message, field, "mutable_{}", repeated=None)()

    def Set(self, message: Handle, field: FieldLike, value: Any) -> None:
        """Set a scalar or string `field` of `message` to `value`."""
        _accessor(message, field, "set_{}", repeated=False)(value)

    def ReleaseMessage(self, message: Handle, field: FieldLike) -> Any:
        """Take the sub-message in `field` out of `message` and return it, or None if unset."""
        return _accessor(message, field, "release_{}", repeated=False)()

    def SetAllocatedMessage(self, message: Handle, value: Any, field: FieldLike) -> None:
        """Make `value` itself the sub-message in `field` of `message`. None clears the field."""
        _accessor(message, field, "set_allocated_{}", repeated=False)(value)

    def _repeated(self, message: Handle, field: FieldLike) -> Any:
        return _accessor(message, field, "mutable_{}", repeated=True)()

    def GetRepeated(self, message: Handle, field: FieldLike, index: int) -> Any:
        """Return the element at `index` in a repeated `field` of `message`."""
        return _accessor(message, field, "{}", repeated=True)(index)

    def SetRepeated(self, message: Handle, field: FieldLike, index: int, value: Any) -> None:
        """Set the element at `index` in a repeated `field` of `message` to `value`."""
        self._repeated(message, field).Set(index, value)

    def Add(self, message: Handle, field: FieldLike, value: Any) -> None:
        """Append `value` to a repeated `field` of `message`."""
        self._repeated(message, field).Add(value)

    def AddMessage(self, message: Handle, field: FieldLike) -> Any:
        """Append an empty element to a repeated `field` of `message`, and return it."""
        return self._repeated(message, field).Add()

    def MutableRepeatedMessage(self, message: Handle, field: FieldLike, index: int) -> Any:
        """Return the writable element at `index` in a repeated `field` of `message`."""
        return self._repeated(message, field).Mutable(index)

    def AddAllocatedMessage(self, message: Handle, field: FieldLike, value: Any) -> None:
        """Append `value` itself, not a copy, to a repeated `field` of `message`."""
        self._repeated(message, field).AddAllocated(value)

    def RemoveLast(self, message: Handle, field: FieldLike) -> None:
        """Remove the last element of a repeated `field` of `message`."""
        self._repeated(message, field).RemoveLast()

    def ReleaseLast(self, message: Handle, field: FieldLike) -> Any:
        """Take the last element out of a repeated `field` of `message`, and return it."""
        return self._repeated(message, field).ReleaseLast()

    def SwapElements(self, message: Handle, field: FieldLike, first: int, second: int) -> None:
        """Exchange the elements at `first` and `second` in a repeated `field` of `message`."""
        self._repeated(message, field).SwapElements(first, second)

    MutableMessage = Mutable
    GetInt32 = GetInt64 = GetUInt32 = GetUInt64 = GetFloat = GetDouble = Get
    GetBool = GetString = GetEnumValue = GetMessage = Get
    SetInt32 = SetInt64 = SetUInt32 = SetUInt64 = SetFloat = SetDouble = Set
    SetBool = SetString = SetEnumValue = Set
    AddInt32 = AddInt64 = AddUInt32 = AddUInt64 = AddFloat = AddDouble = Add
    AddBool = AddString = AddEnumValue = Add
    GetRepeatedInt32 = GetRepeatedInt64 = GetRepeatedUInt32 = GetRepeatedUInt64 = GetRepeated
    GetRepeatedFloat = GetRepeatedDouble = GetRepeatedBool = GetRepeatedString = GetRepeated
    GetRepeatedEnumValue = GetRepeatedMessage = GetRepeated
    SetRepeatedInt32 = SetRepeatedInt64 = SetRepeatedUInt32 = SetRepeatedUInt64 = SetRepeated
    SetRepeatedFloat = SetRepeatedDouble = SetRepeatedBool = SetRepeatedString = SetRepeated
    SetRepeatedEnumValue = SetRepeated
