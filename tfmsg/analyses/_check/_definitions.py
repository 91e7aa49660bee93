"""Where an op's definition comes from: a release, the caller, the model or its library."""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg.analyses._check._flaws import Attrs
from tfmsg.ops import OpRegistry, Release, attrs_equal, history, is_custom_op, releases
from tfmsg.passes import default_attrs
from tfmsg.schema import pb


class Definitions:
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
        """Return the op in each release. A function or a given custom op is the same in all."""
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
        """Return any definition, so that an op which the target lacks hides no wiring fault."""
        newest = next(filter(None, reversed(self.history(name))), None)
        return self.in_target(name) or newest or self._declared.get(name)

    def stripped(self, name: str, attrs: Attrs) -> Attrs:
        """Return the attrs that are not at their defaults; `attrs` itself if that is all."""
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
