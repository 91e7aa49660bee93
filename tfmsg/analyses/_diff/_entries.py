"""The building blocks of a model's canonical form: entries of text fields, and their hashes."""

from __future__ import annotations

import collections
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar


class Entry(NamedTuple):
    """The fields of one node, object or other part of a model.

    The text in `fields` names functions without their generated numbers: `__inference_f` for
    `__inference_f_12`. `calls` has the full function names for each field.
    """

    fields: dict[str, str]
    calls: dict[str, tuple[str, ...]]


class Part(NamedTuple):
    """Anything in a model but a node or a function. `kind` and `name` are as in a Change."""

    kind: str
    name: str
    entry: Entry


class CanonicalBody:
    """The content of a function, apart from its name, in the form that `diff` compares.

    `head` holds everything but the nodes. `hash` covers the names of called functions, without
    their generated numbers, but not the bodies of those functions.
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
    """Return a dict of the items by name.

    A damaged file can use a name twice. Such items are sorted by content, and get the keys "x", "x
    (repeat 2)" and so on.
    """
    items = list(items)
    named = dict(items)
    if len(named) < len(items):
        named = {}
        counts = collections.Counter[str]()
        for name, item in sorted(items, key=lambda pair: (pair[0], _content(pair[1]))):
            counts[name] += 1
            named[name if counts[name] == 1 else f"{name} (repeat {counts[name]})"] = item
    return named


def _content(item: Entry | CanonicalFunction) -> list[Any]:
    """Return a sort key that depends only on an item's content."""
    if isinstance(item, Entry):
        return [item.fields.get("op", ""), sorted(item.fields.items())]
    nodes = sorted((name, _content(node)) for name, node in item.body.nodes.items())
    return [_content(item.body.head), nodes]


def hash_text(data: Any) -> str:
    """Return a buffer's hash as text, such as `sha256:9f86...`."""
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def hash_of(data: Any) -> str:
    """Return the hash of strings nested in lists and dicts."""
    text = json.dumps(data, sort_keys=True, check_circular=False)
    return hashlib.sha256(text.encode()).hexdigest()


def exact_bytes(message: Any) -> bytes:
    """Serialize a message for comparison, since `==` equates 0.0 and -0.0 on some runtimes."""
    return bytes(message.SerializePartialToString(deterministic=True))


def deep_hashes(own: Mapping[str, str], callees: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Combine each function's `own` hash with those of all that it calls, however deeply."""
    hashes = dict(own)
    waiting = {name: set(names) for name, names in callees.items()}
    callers: dict[str, list[str]] = {name: [] for name in own}
    for name, names in waiting.items():
        for callee in names:
            callers[callee].append(name)

    def with_callees(name: str) -> str:
        return hash_text(" ".join([hashes[name], *(hashes[c] for c in callees[name])]).encode())

    ready = [name for name, names in waiting.items() if not names]
    for name in ready:
        hashes[name] = with_callees(name)
        del waiting[name]
        for caller in callers[name]:
            waiting[caller].remove(name)
            if not waiting[caller]:
                ready.append(caller)
    # The remaining functions are recursive, or call recursive ones. Mix their callees' hashes into
    # theirs repeatedly, until the number of distinct hashes stops growing. Then mix the whole set
    # of hashes into each one, so that each covers every function that it may call.
    count = 0
    while (distinct := len({hashes[name] for name in waiting})) > count:
        count = distinct
        hashes |= {name: with_callees(name) for name in waiting}
    cycles = hash_of(sorted({hashes[name] for name in waiting}))
    return hashes | {name: hash_of([hashes[name], cycles]) for name in waiting}
