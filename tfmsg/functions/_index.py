"""Finding the functions in a library's bytes, and a signature in a function's, without decoding."""

from collections.abc import Iterable
from typing import TypeAlias

from tfmsg import _speedups
from tfmsg.errors import DecodeError
from tfmsg.schema import pb
from tfmsg.wire import DELIMITED, START_GROUP, delimited, encode_tag, fields, parse, read_varint

native = _speedups.load("engine")

Encoded: TypeAlias = bytes | memoryview
"""A serialized message. A library's functions are views of its bytes, which saves a copy."""

# The field number of FunctionDefLibrary.function, FunctionDef.signature and OpDef.name.
_FIRST = 1
_FIRST_TAG = encode_tag(_FIRST)


def index_library(library: bytes) -> tuple[dict[str, Encoded], bytes]:
    """Return a library's functions by name, and its other fields as bytes.

    If two functions have one name, the last one wins.
    """
    index: tuple[dict[str, Encoded], bytes] | None = (
        native.index_library(library) if native else None
    )
    if index is not None:
        return index
    try:
        functions, others = _split(memoryview(library))
        return {function_name(function): function for function in functions}, others
    except (DecodeError, UnicodeError):
        # Parse the whole library, to raise an error that has the damaged field's path and offset.
        parse(pb.FunctionDefLibrary, library)
        raise


def all_functions(library: bytes) -> list[Encoded]:
    """Return every function of a library, including those that a later one of its name hides."""
    return _first_fields(memoryview(library))


def signature_bytes(function: Encoded) -> bytes:
    signature: bytes | None = native.signature_bytes(function) if native else None
    return b"".join(_first_fields(function)) if signature is None else signature


def function_name(function: Encoded) -> str:
    names = _first_fields(signature_bytes(function))
    return str(names[-1], "utf-8") if names else ""


def _first_fields(message: Encoded) -> list[Encoded]:
    """Return the payload of each length-delimited field that has the number 1."""
    return [
        message[start:end]
        for number, wire_type, _, start, end in fields(message)
        if number == _FIRST and wire_type == DELIMITED
    ]


def _split(library: memoryview) -> tuple[list[memoryview], bytes]:
    """Split a library's bytes into its functions and all its other fields."""
    functions, others, start = [], [], 0
    for number, wire_type, _, payload, end in fields(library):
        if wire_type == START_GROUP:
            # Move past the END_GROUP tag that closes a protobuf group.
            end = read_varint(library, end)[1]
        if number == _FIRST and wire_type == DELIMITED:
            functions.append(library[payload:end])
        else:
            others.append(library[start:end])
        start = end
    return functions, b"".join(others)


def concatenated(parts: Iterable[Encoded]) -> bytes:
    """Return functions as a FunctionDefLibrary's bytes, or nodes as a GraphDef's."""
    return b"".join(delimited(_FIRST_TAG, bytes(part)) for part in parts)
