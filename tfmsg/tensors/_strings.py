"""Converts the elements of string tensors to bytes, and writes them to a TensorProto quickly."""

from typing import Any, SupportsBytes

from tfmsg import _speedups, limits
from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.messages import Pointer
from tfmsg.schema import pb
from tfmsg.wire import pointer_as_bytes

_native: Any = _speedups.load("strings")
_BATCH = 8192


def as_bytes(value: object) -> bytes:
    """Convert one element of a string tensor to bytes. Text is encoded as UTF-8."""
    value = pointer_as_bytes(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(
                f"{brief(value)} has no UTF-8 form ({error.reason}); pass bytes"
            ) from None
    if isinstance(value, Pointer) and isinstance(value, SupportsBytes):
        return bytes(value)  # The value is a TF_TString.
    advice = ""
    if isinstance(value, list | tuple):
        advice = "; pad the lists to one shape"
    elif isinstance(value, int | float):
        advice = "; numbers cannot mix with strings, and in an array of objects need a dtype"
    raise WrongTypeError(f"expected bytes or str, not {brief(value)}{advice}")


def write_strings(strings: Any, out: pb.TensorProto) -> None:
    """Fill the empty `string_val` from a list, or from a flat array of objects."""
    if _native and _merge_encoded(strings, out):
        return
    items = strings if isinstance(strings, list) else strings.tolist()
    try:
        out.string_val.extend(items)  # This is the fast path. It raises unless every item is bytes.
    except TypeError:
        out.ClearField("string_val")
        out.string_val.extend(_all_as_bytes(items))


def _all_as_bytes(items: list[Any]) -> list[bytes]:
    try:
        # This is the fast path. It raises unless every item is a str.
        return list(map(str.encode, items))
    except (TypeError, UnicodeEncodeError):
        return list(map(as_bytes, items))


def _merge_encoded(strings: Any, out: pb.TensorProto) -> bool:
    """Fill `string_val` with the C extension, or return False if the strings are too large.

    The strings are encoded and parsed in batches, which is faster because a batch fits the cache.
    """
    for start in range(0, len(strings), _BATCH):
        wire = _native.encode(strings[start : start + _BATCH], as_bytes)
        if len(wire) > limits.MAX_MESSAGE_BYTES:
            out.ClearField("string_val")
            return False
        out.MergeFromString(memoryview(wire))  # type: ignore[arg-type]
    return True
