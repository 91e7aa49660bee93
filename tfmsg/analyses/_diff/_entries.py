"""What the canonical form is made of: named things with fields of text."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from tfmsg.analyses._diff._hashes import hash_of


class Entry(NamedTuple):
    """The fields of one node, object or other part of a model.

    The text in `fields` names functions without their counters. `calls` has the full names.
    """

    fields: dict[str, str]
    calls: dict[str, tuple[str, ...]]


class Part(NamedTuple):
    """Anything in a model but a node or a function. `kind` and `name` are as in a Change."""

    kind: str
    name: str
    entry: Entry


class CanonicalBody:
    """A function without its name.

    `head` holds everything but the nodes. `hash` covers the stems of callees, not their bodies.
    """

    def __init__(self, head: Entry, nodes: dict[str, Entry]) -> None:
        self.head, self.nodes = head, nodes
        self.hash = hash_of([head.fields, {name: node.fields for name, node in nodes.items()}])
        callers = sorted(name for name, node in nodes.items() if node.calls)
        self.calls = [
            callee
            for entry in (head, *(nodes[name] for name in callers))
            for field in sorted(entry.calls)
            for callee in entry.calls[field]
        ]


class CanonicalFunction(NamedTuple):
    stem: str
    body: CanonicalBody


T = TypeVar("T", Entry, CanonicalFunction)


def by_name(items: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Index items by name. A damaged file can repeat a name: repeats are numbered by content."""
    named = dict(items := list(items))
    if len(named) < len(items):
        named, counts = {}, collections.Counter[str]()
        for name, item in sorted(items, key=lambda pair: (pair[0], _content(pair[1]))):
            counts[name] += 1
            named[name if counts[name] == 1 else f"{name} (repeat {counts[name]})"] = item
    return named


def _content(item: Entry | CanonicalFunction) -> list[Any]:
    if isinstance(item, Entry):
        return [item.fields.get("op", ""), sorted(item.fields.items())]
    nodes = sorted((name, _content(node)) for name, node in item.body.nodes.items())
    return [_content(item.body.head), nodes]
