"""Find an op's definition in each release, and the ways in which a node's attrs violate one.

A definition comes from a release, from the caller's custom ops, or from the model itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfmsg.errors import Error
from tfmsg.ops import (
    OpRegistry,
    Release,
    attrs_equal,
    check_attr,
    history,
    is_custom_op,
    releases,
    type_name,
)
from tfmsg.passes import default_attrs
from tfmsg.schema import REF_OFFSET, pb

Attrs = Mapping[str, pb.AttrValue]


class Flaw(NamedTuple):
    """One way in which a node's attrs violate an OpDef, such as a missing attr.

    A Flaw holds nothing specific to a TensorFlow release, so Flaws can be compared across releases.
    """

    kind: str
    attr: str | None = None
    detail: str = ""
    dtype: int = 0  # The type that is not allowed, if that is the flaw.


def flaws(attrs: Attrs, op: pb.OpDef, graph_version: int) -> frozenset[Flaw]:
    """Return every way in which a node's attrs violate this definition of its op."""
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
            # An unknown type is reported once, and not again for each op that uses it.
            return
        yield from _disallowed(value, attr) or [Flaw("attr-value", attr.name, str(error))]


def _disallowed(value: pb.AttrValue, attr: pb.OpDef.AttrDef) -> list[Flaw]:
    """Return a Flaw for each dtype or string in `value` that the attr does not allow.

    The messages omit the allowed values, which vary by release, so that flaws can be compared
    across releases.
    """
    allowed = attr.allowed_values.list
    if allowed.type:
        dtypes = [dtype for dtype in dtypes_in(value) if dtype not in allowed.type]
        return [Flaw("dtype", attr.name, f"{type_name(t)} is not allowed", t) for t in dtypes]
    texts = [value.s] if value.HasField("s") else value.list.s
    refused = [text for text in texts if allowed.s and text not in allowed.s]
    shown = [text[:80].decode(errors="backslashreplace") for text in refused]
    return [Flaw("attr-value", attr.name, f"{text!r} is not allowed") for text in shown]


def lacks(release: Release, dtype: int) -> bool:
    """Return whether `dtype` is a data type that this TensorFlow release does not know.

    The result is False for DT_INVALID and for reference types such as DT_FLOAT_REF.
    """
    return 0 < dtype < REF_OFFSET and dtype not in release.dtypes


def dtypes_in(value: pb.AttrValue) -> list[int]:
    field = value.WhichOneof("value")
    if field == "list":
        return [*value.list.type, *(tensor.dtype for tensor in value.list.tensor)]
    if field == "tensor":
        return [value.tensor.dtype]
    return [value.type] if field == "type" else []


class Definitions:
    """Looks up the OpDefs of a model's ops and functions, in the target and other releases."""

    def __init__(
        self,
        target: Release,
        given: OpRegistry,
        functions: Mapping[str, pb.FunctionDef],
        model_ops: pb.OpList,
    ) -> None:
        self.target = target
        self.functions = functions
        self._given = given
        self._declared = {op.name: op for op in model_ops.op}
        self._defaults: dict[str, Attrs] = {}
        self._histories: dict[str, list[pb.OpDef | None]] = {}

    def history(self, name: str) -> list[pb.OpDef | None]:
        """Return the op's OpDef in each TensorFlow release, with None where a release lacks it.

        A library function, or a custom op that the caller supplied, has one OpDef for all releases.
        """
        if name not in self._histories:
            found = history(name)
            if name in self.functions and found[self.target.position] is None:
                found = [self.functions[name].signature] * len(releases())
            elif self.is_given(name) and not any(found):
                found = [self._given.lookup(name)] * len(releases())
            self._histories[name] = found
        return self._histories[name]

    def is_given(self, name: str) -> bool:
        return is_custom_op(self._given, name)

    def in_target(self, name: str) -> pb.OpDef | None:
        if self.is_given(name):
            return self._given.lookup(name)
        return self.history(name)[self.target.position]

    def for_types(self, name: str) -> pb.OpDef | None:
        """Return an OpDef from which to work out a node's input and output types.

        Use the target release's OpDef, or else the newest release's, or else the model's own.
        """
        newest = next(filter(None, reversed(self.history(name))), None)
        return self.in_target(name) or newest or self._declared.get(name)

    def stripped(self, name: str, attrs: Attrs) -> Attrs:
        """Return the attrs of a node of the op `name`, without those that equal their defaults.

        If nothing is left out, the result is the same object as `attrs`.
        """
        if name in self.functions:
            return attrs
        if name not in self._defaults:
            found = default_attrs(name, self._declared).attr
            self._defaults[name] = {attr.name: attr.default_value for attr in found}
        defaults = self._defaults[name]
        kept = {
            key: value
            for key, value in attrs.items()
            if key not in defaults or not attrs_equal(value, defaults[key])
        }
        return kept if len(kept) < len(attrs) else attrs
