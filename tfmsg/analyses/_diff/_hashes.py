"""Hashes of bytes, of plain data, and of functions with all that they call."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any


def hash_text(data: Any) -> str:
    """Return the hash of a buffer, spelled as it is in a field."""
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def hash_of(data: Any) -> str:
    """Return the hash of strings nested in lists and dicts."""
    text = json.dumps(data, sort_keys=True, check_circular=False)
    return hashlib.sha256(text.encode()).hexdigest()


def exact_bytes(message: Any) -> bytes:
    """Return bytes to compare messages by. `==` takes 0.0 for -0.0 on some runtimes."""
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
    # The rest lead into cycles. They are rehashed until that tells no more of them apart, and then
    # the set of their hashes describes all their calls.
    count = 0
    while (distinct := len({hashes[name] for name in waiting})) > count:
        count = distinct
        hashes |= {name: with_callees(name) for name in waiting}
    cycles = hash_of(sorted({hashes[name] for name in waiting}))
    return hashes | {name: hash_of([hashes[name], cycles]) for name in waiting}
