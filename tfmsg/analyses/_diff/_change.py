"""`Change`, the record of one difference between two models, and how changes are sorted."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from tfmsg._wording import visible

KINDS = (
    *("signature", "spec", "function", "node", "attr", "constant"),
    *("variable", "asset", "object", "metadata"),
)
MARKS = {"added": "+", "removed": "-", "changed": "~"}

LONGEST_VALUE = 100
_HASH = re.compile(r"(sha256:[0-9a-f]{8})[0-9a-f]{56}")
_SAVERS = ("__inference__traced_save", "__inference__traced_restore")
_TRACE_CHILD = re.compile(r"(.*)\.trace_[0-9]+")


class Change(NamedTuple):
    """One difference between two models.

    Attributes:
        kind: What changed, such as "signature", "node" or "variable".
        action: "added", "removed" or "changed".
        name: The name or attribute path of what changed.
        field: The part of it that changed, or None for all of it.
        before: The old value as text, or None if there was none.
        after: The new value as text, or None if there is none.
        function: The function that holds the node, or None in the main graph.
        note: How far the values of a tensor moved, or what changed in a function's parameters or
            in an XLA module.
    """

    kind: str
    action: str
    name: str
    field: str | None = None
    before: str | None = None
    after: str | None = None
    function: str | None = None
    note: str | None = None

    @property
    def detail(self) -> str:
        """The name, the field and the values, with long values cut to where they differ."""
        if self.note and self.field == "fullargspec":
            return f"{self.name}: {self.note}"
        texts = [_HASH.sub(r"\1", text) for text in (self.before, self.after) if text]
        common = _common_length(*texts) if len(texts) == 2 else 0
        values = " -> ".join(_excerpt(text, common) for text in texts)
        if self.action == "changed" and len(texts) == 1:
            values = f"{values} -> nothing" if self.before else f"nothing -> {values}"
        if "sha256:" in values and not self.note and self.kind in ("variable", "asset"):
            values = "changed" if self.action == "changed" else values
        if self.note:
            values = self.note if "sha256:" in values else f"{values} ({self.note})"
        return ": ".join(filter(None, [self.name, self.field, values]))

    def __str__(self) -> str:
        place = f" (in {self.function})" if self.function else ""
        return visible(f"{MARKS[self.action]} {self.kind} {self.detail}{place}")


def _common_length(a: str, b: str) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((index for index, (x, y) in pairs if x != y), min(len(a), len(b)))


def _excerpt(text: str, common: int) -> str:
    """Shorten a long value, keeping the part around position `common`, where it differs."""
    if common > LONGEST_VALUE // 2 and max(len(text), common) > LONGEST_VALUE - 20:
        text = "..." + text[common - LONGEST_VALUE // 3 :]
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 3] + "..."


def importance(change: Change) -> tuple[Any, ...]:
    """Return a sort key that puts the most important changes first.

    Changes to the save and restore functions go last, since they only reflect other changes.
    """
    function = change.name if change.kind == "function" else (change.function or "")
    rank = KINDS.index(change.kind)
    return function.startswith(_SAVERS), rank, function, change.name, change.field or ""


def without_implied(changes: list[Change]) -> list[Change]:
    """Return the changes that do not merely follow from another one in the list."""
    specs = {change.name for change in changes if change.kind == "spec"}
    keys = {(c.name, c.field) for c in changes if c.kind == "signature" and c.action != "changed"}

    def is_implied(change: Change) -> bool:
        # TensorFlow also saves each concrete function as a child object of its tf.function, so a
        # change to that child only repeats the change to the tf.function.
        if change.kind == "spec":
            return bool((child := _TRACE_CHILD.fullmatch(change.name)) and child[1] in specs)
        # If a signature's "input x" was added or removed, that implies the change to a field such
        # as "tensor of input x".
        owner = (change.field or "").partition(" of ")[2]
        return change.kind == "signature" and (change.name, owner) in keys

    return [change for change in changes if not is_implied(change)]
