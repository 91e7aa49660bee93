"""What each TensorFlow release accepts. tools/extract_releases.py writes the data."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfmsg.errors import NotFoundError, WrongTypeError
from tfmsg.ops._builtin import split_op_list
from tfmsg.schema import pb
from tfmsg.wire import parse

_FOLDER = Path(__file__).with_name("releases")


class Release(NamedTuple):
    """What one release of TensorFlow accepts, apart from its ops."""

    position: int  # The index of this release in the list of all releases, oldest first.
    name: str
    graph_version: int
    dtypes: frozenset[int]
    rejects_unknown_attrs: bool
    # The numbers of the StructuredValue fields that the release knows.
    structure_fields: frozenset[int]
    type_spec_classes: frozenset[int]
    removed: tuple[str, ...]

    def __hash__(self) -> int:
        return self.position


@functools.cache
def releases() -> tuple[Release, ...]:
    index = json.loads((_FOLDER / "index.json").read_bytes())
    return tuple(
        Release(
            position,
            name,
            facts["graph_version"],
            frozenset(facts["dtypes"]),
            facts["rejects_unknown_attrs"],
            frozenset(facts["structure_fields"]),
            frozenset(facts["type_spec_classes"]),
            tuple(facts["removed"]),
        )
        for position, (name, facts) in enumerate(index.items())
    )


def find_release(version: str | None) -> Release:
    """Return the release of a version such as "2.12" or "2.12.1"; the newest for None."""
    known = releases()
    if version is None:
        return known[-1]
    if not isinstance(version, str):  # As a number, 2.10 would be 2.1.
        raise WrongTypeError(f"a release is a str such as '2.10', not {type(version).__name__}")
    match = re.fullmatch(r"v?([0-9]+\.[0-9]+)(\.[0-9][\w.+-]*)?", version.strip())
    for release in known:
        if match and match[1] == release.name:
            return release
    raise NotFoundError(
        f"no op list for TensorFlow {version!r}; "
        f"choose {known[0].name}, or one from {known[1].name} to {known[-1].name}"
    )


@functools.cache
def _changes() -> dict[str, dict[int, bytes | None]]:
    """Return each op's new definition at each release that adds, changes or removes it.

    The definitions stay serialized, as the built-in ops do, so that threads share no message.
    """
    changes: dict[str, dict[int, bytes | None]] = {}
    for release in releases():
        for name, op in split_op_list((_FOLDER / f"{release.name}.binpb").read_bytes()).items():
            changes.setdefault(name, {})[release.position] = op
        for name in release.removed:
            changes[name][release.position] = None
    return changes


def op_names() -> Sequence[str]:
    """Return every op that any release has."""
    return list(_changes())


def has_op(release: Release, name: str) -> bool:
    """Return whether the release defines an op."""
    changes = _changes().get(name, {})
    so_far = [data for position, data in changes.items() if position <= release.position]
    return bool(so_far) and so_far[-1] is not None


def history(name: str) -> list[pb.OpDef | None]:
    """Return an op's definition in each release, or None where it has none.

    Consecutive releases with the same definition share one object. Each call decodes afresh.
    """
    definitions: list[pb.OpDef | None] = [None] * len(releases())
    for position, data in _changes().get(name, {}).items():
        op = None if data is None else parse(pb.OpDef, data)
        definitions[position:] = [op] * (len(definitions) - position)
    return definitions


def ops_of(release: Release) -> list[pb.OpDef]:
    """Return a release's ops, sorted by name."""
    ops = []
    for _, changes in sorted(_changes().items()):
        so_far = [data for position, data in changes.items() if position <= release.position]
        if so_far and so_far[-1] is not None:
            ops.append(parse(pb.OpDef, so_far[-1]))
    return ops
