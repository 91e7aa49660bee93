"""The ways in which a node's attrs break one definition of its op."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfmsg.errors import Error
from tfmsg.ops import Release, check_attr, releases, type_name
from tfmsg.schema import REF_OFFSET, pb

Attrs = Mapping[str, pb.AttrValue]


class Flaw(NamedTuple):
    """One such way. The same cause gives an equal Flaw in every release."""

    kind: str
    attr: str | None = None
    detail: str = ""
    dtype: int = 0  # The type that is not allowed, if that is the flaw.


def flaws(attrs: Attrs, op: pb.OpDef, graph_version: int) -> frozenset[Flaw]:
    found = {Flaw("unknown-attr", name) for name in attrs.keys() - {attr.name for attr in op.attr}}
    for attr in op.attr:
        if attr.name in attrs:
            found.update(_value_flaws(attrs[attr.name], attr))
        elif not attr.HasField("default_value"):
            found.add(Flaw("missing-attr", attr.name))
    if op.HasField("deprecation") and graph_version >= op.deprecation.version:
        found.add(Flaw("retired-op", None, str(op.deprecation.version)))
    return frozenset(found)


def _value_flaws(value: pb.AttrValue, attr: pb.OpDef.AttrDef) -> Iterator[Flaw]:
    if value.placeholder:
        return
    try:
        check_attr(value, attr)
    except Error as error:
        if any(lacks(releases()[-1], dtype) for dtype in dtypes_in(value)):
            return  # It is reported once for the type, and not again for each op.
        yield from _disallowed(value, attr) or [Flaw("attr-value", attr.name, str(error))]


def _disallowed(value: pb.AttrValue, attr: pb.OpDef.AttrDef) -> list[Flaw]:
    """Return a flaw for each value. The error's text lists the choices, which vary by release."""
    allowed = attr.allowed_values.list
    if allowed.type:
        dtypes = [dtype for dtype in dtypes_in(value) if dtype not in allowed.type]
        return [Flaw("dtype", attr.name, f"{type_name(t)} is not allowed", t) for t in dtypes]
    texts = [value.s] if value.HasField("s") else value.list.s
    refused = [text for text in texts if allowed.s and text not in allowed.s]
    shown = [text[:80].decode(errors="backslashreplace") for text in refused]
    return [Flaw("attr-value", attr.name, f"{text!r} is not allowed") for text in shown]


def lacks(release: Release, dtype: int) -> bool:
    """Return whether a later release might have the type. None will have 0 or a reference."""
    return 0 < dtype < REF_OFFSET and dtype not in release.dtypes


def dtypes_in(value: pb.AttrValue) -> list[int]:
    field = value.WhichOneof("value")
    if field == "list":
        return [*value.list.type, *(tensor.dtype for tensor in value.list.tensor)]
    return [value.type] if field == "type" else [value.tensor.dtype] if field == "tensor" else []
