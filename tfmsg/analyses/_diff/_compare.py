"""Compare two models in canonical form, and list the changes.

Functions whose hashes differ are paired by following the same calls in both models. For each pair,
only differences in the two bodies are reported, and not those in their callees.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from tfmsg.analyses._diff._change import Change
from tfmsg.analyses._diff._entries import Entry
from tfmsg.analyses._diff._generated_names import by_age
from tfmsg.analyses._diff._model import CanonicalModel
from tfmsg.analyses._diff._notes import (
    constants_note,
    describe_modules,
    parameters_note,
    variables_note,
)


class ModelComparison:
    """Finds the changes from model `a` to model `b`, pairing their functions as it goes."""

    def __init__(self, a: CanonicalModel, b: CanonicalModel) -> None:
        self._a, self._b = a, b
        self._in_both = set(a.hashes.values()) & set(b.hashes.values())
        # Maps the hash of each paired function of `a` to the hash of its partner in `b`.
        self._partners: dict[str, str] = {}
        self._taken: set[str] = set()
        self._pending: deque[tuple[str, str]] = deque()

    def changes(self) -> Iterator[Change]:
        a, b = self._a, self._b
        # Reverse alphabetical order puts "spec" before "signature" and "object". The traces that a
        # tf.function lists are the best evidence of which function of `a` is which one of `b`.
        for kind in sorted(a.parts.keys() | b.parts.keys(), reverse=True):
            yield from self._entries(kind, a.parts.get(kind, {}), b.parts.get(kind, {}))
        yield from self._paired_functions()
        yield from self._entries("node", a.nodes, b.nodes)
        yield from self._paired_functions()
        for same_body in True, False:
            self._pair_the_rest(same_body=same_body)
            yield from self._paired_functions()
        for name in self._unpaired(a, self._partners):
            yield Change("function", "removed", name)
        for name in self._unpaired(b, self._taken):
            yield Change("function", "added", name)

    def _unpaired(self, model: CanonicalModel, paired: Iterable[str]) -> list[str]:
        """Return the functions that have no partner, one name for each set of identical ones."""
        seen = self._in_both.union(paired)
        names = {model.hashes[name]: name for name in sorted(model.functions, reverse=True)}
        return sorted((name for key, name in names.items() if key not in seen), key=by_age)

    def _pair_the_rest(self, *, same_body: bool) -> None:
        """Pair the unpaired functions whose names differ only in TensorFlow's generated numbers.

        Those with the lowest numbers are paired first. With `same_body`, the bodies must be equal.
        """

        def key(name: str, model: CanonicalModel) -> tuple[str, str]:
            stem, body = model.functions[name]
            return stem, body.hash if same_body else ""

        candidates: dict[tuple[str, str], deque[str]] = {}
        for name in self._unpaired(self._b, self._taken):
            candidates.setdefault(key(name, self._b), deque()).append(name)
        for name in self._unpaired(self._a, self._partners):
            if others := candidates.get(key(name, self._a)):
                self._pair(name, others.popleft())

    def _pair(self, ours: str, theirs: str) -> bool:
        """Pair two functions and queue their comparison. Return False if they cannot be paired."""
        before, after = self._a.hashes[ours], self._b.hashes[theirs]
        if before == after or self._partners.get(before) == after:
            return True
        if before in self._partners or after in self._taken or {before, after} <= self._in_both:
            return False
        self._partners[before] = after
        self._taken.add(after)
        self._pending.append((ours, theirs))
        return True

    def _paired_functions(self) -> Iterator[Change]:
        while self._pending:
            ours, theirs = self._pending.popleft()
            before, after = self._a.functions[ours].body, self._b.functions[theirs].body
            yield from self._fields(Change("function", "changed", theirs), before.head, after.head)
            yield from self._entries("node", before.nodes, after.nodes, theirs)

    def _entries(
        self, kind: str, a: Mapping[str, Entry], b: Mapping[str, Entry], function: str | None = None
    ) -> Iterator[Change]:
        for name in sorted(a.keys() | b.keys()):
            before, after = a.get(name), b.get(name)
            if before is None or after is None:
                action = "added" if before is None else "removed"
                summaries = _summary(kind, before), _summary(kind, after)
                yield Change(kind, action, name, None, *summaries, function)
            elif before.calls or after.calls or before.fields != after.fields:
                change = Change(kind, "changed", name, function=function)
                yield from self._fields(change, before, after)

    def _fields(self, whole: Change, a: Entry, b: Entry) -> Iterator[Change]:
        """Yield a copy of the change `whole` for each field in which two entries differ."""
        for field in sorted(a.fields.keys() | b.fields.keys()):
            before, after = a.fields.get(field), b.fields.get(field)
            if before == after:
                ours, theirs = a.calls.get(field, ()), b.calls.get(field, ())
                # Give `all` a list, so that it cannot stop early: `_pair` must be called for every
                # pair of callees, since it records the pair.
                if len(ours) == len(theirs) and all([*map(self._pair, ours, theirs)]):
                    continue
                before, after = ", ".join(ours), ", ".join(theirs)
            change = whole._replace(field=field, before=before, after=after)
            if change.kind == "node" and field.startswith("attr "):
                change = self._attr(change, a.fields["op"], b.fields["op"])
            elif change.kind == "variable" and field == "values":
                if a.fields["type"] != b.fields["type"]:
                    continue
                note = variables_note(self._a.model, self._b.model, whole.name)
                change = change._replace(note=note)
            elif before in self._a.writer.specs and after in self._b.writer.specs:
                note = parameters_note(self._a.writer.specs[before], self._b.writer.specs[after])
                change = change._replace(note=note)
            if change.before is None or change.after is None:
                change = change._replace(action="removed" if change.after is None else "added")
            yield change

    def _attr(self, change: Change, our_op: str, their_op: str) -> Change:
        """Complete the change of an attr: fill in op defaults, and describe tensors and modules."""
        a, b, field = self._a.writer, self._b.writer, change.field or ""
        before = change.before or a.default(our_op, field)
        after = change.after or b.default(their_op, field)
        change = change._replace(kind="attr", field=field.removeprefix("attr "))
        if before in a.tensors and after in b.tensors:
            note = constants_note(a.tensors[before], b.tensors[after])
            change = change._replace(kind="constant", note=note)
        if before in a.modules or after in b.modules:
            ours, theirs = a.modules.get(before or ""), b.modules.get(after or "")
            return describe_modules(change, ours, theirs)
        return change if before == after else change._replace(before=before, after=after)


def _summary(kind: str, entry: Entry | None) -> str | None:
    """Return a one-line description of an entry that was added or removed."""
    if entry is None:
        return None
    if kind == "node":
        return f"{entry.fields['op']}({entry.fields['inputs']})"
    shown = {"signature": ("input ", "output "), "variable": ("type",)}.get(kind, ())
    fields = sorted(item for item in entry.fields.items() if item[0].startswith(shown))
    return ", ".join(text if kind == "variable" else f"{name}: {text}" for name, text in fields)
