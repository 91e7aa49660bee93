"""Telling whether `check` finds something in a job's result that it did not find in the original.

Findings are compared by their whole message and by each of their places. Only the changes that
jobs make to names are allowed for: new signature keys, a prefix, and a number against a clash.
"""

import re
from typing import NamedTuple

_QUOTED = re.compile(r"'([^']*)'")
_NUMBER_AT_END = re.compile(r"_\d+$")


class _Occurrence(NamedTuple):
    """A finding at one place. `name` is the node's, or the function's if there is no node."""

    text: str
    name: str


def new_findings(found, known, rename=str, prefix="", renamed_nodes=()):
    """Describe each place of each finding in `found` that the findings in `known` do not explain.

    Args:
        found: The findings for a job's result.
        known: The findings for its input.
        rename: Gives the new key for each old one.
        prefix: What the job has put before the names of nodes.
        renamed_nodes: The nodes that the job has named after keys. Each can be any old node.
    """
    old = set(_occurrences(known, rename))
    old_texts = {occurrence.text for occurrence in old}
    new = []
    for text, name in _occurrences(found, lambda name: name.removeprefix(prefix)):
        if name in renamed_nodes and text in old_texts:
            continue
        if not any(_Occurrence(text, former) in old for former in _former_names(name)):
            new.append(f"{text} {name}".strip())
    return new


def _occurrences(findings, rename):
    """Yield each finding at each of its places, with `rename` applied to the names in quotes."""

    def renamed(text):
        return _QUOTED.sub(lambda match: f"'{rename(match[1])}'", text)

    for finding in findings:
        if not finding.places:
            yield _Occurrence(renamed(str(finding)), "")
        for place in finding.places:
            text = f"{finding} {place.item}" if place.item else str(finding)
            # Inlining moves a node out of its function, so only the node's own name counts.
            yield _Occurrence(renamed(text), place.node or place.function or "")


def _former_names(name):
    """Yield each name that becomes `name` by gaining scopes in front, or a number at the end."""
    scopes = name.split("/")
    for start in range(len(scopes)):
        former = "/".join(scopes[start:])
        yield former
        yield _NUMBER_AT_END.sub("", former)
