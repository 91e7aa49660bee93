"""The Report that `check` returns, and the collector that merges findings with one cause."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

KINDS = (
    "file",
    "denied-op",
    "graph-version",
    "missing-op",
    "custom-op",
    "retired-op",
    "dtype",
    "unknown-attr",
    "missing-attr",
    "attr-value",
    "xla-module",
    "xla-platform",
    "polymorphic-function",
    "python-callback",
    "missing-function",
    "duplicate-name",
    "invalid-name",
    "dangling-input",
    "input-count",
    "type-mismatch",
    "shape",
    "cycle",
    "device",
    "kernel",
    "layout",
    "metadata",
    "signature",
    "spec",
    "type-spec",
    "python-value",
    "variable",
    "asset",
    "warmup",
)
"""The kinds of finding, in the order of a report."""


class Place(NamedTuple):
    """Where a finding shows: a node, a function, or some other part of the model.

    Attributes:
        function: The library function, or None in the main graph and outside the graph.
        node: The node's name, or None.
        item: Another part in words, such as a signature's input or a variable, or None.
        call_path: For a denied op, the steps from an entry point to the node's function.
    """

    function: str | None = None
    node: str | None = None
    item: str | None = None
    call_path: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = [] if self.item is None else [self.item]
        if self.node is not None:
            parts.append(f"node {self.node!r}")
        if self.function is not None:
            parts.append(f"function {self.function!r}")
        return " in ".join(parts)


class Finding(NamedTuple):
    """One problem in a model, with every place where it occurs.

    Attributes:
        severity: "error" if a loader fails on it, at once or at the first call; else "warning".
        kind: Its kind, such as "missing-op", as `ignore` takes it.
        message: What is wrong.
        places: Where.
        op: The op that it concerns, or None.
        attr: The attr that it concerns, or None.
        first_release: The first release after the target that has what the target lacks, or None.
        mendable: Whether stripping the default attrs removes it.
    """

    severity: str
    kind: str
    message: str
    places: tuple[Place, ...] = ()
    op: str | None = None
    attr: str | None = None
    first_release: str | None = None
    mendable: bool = False

    def __str__(self) -> str:
        return f"{self.severity}[{self.kind}]: {self.message}"


class Report(NamedTuple):
    """The result of `check`. It is true if there are no errors.

    Attributes:
        target: The release that was checked against.
        findings: All the findings, errors first.
        oldest_release: The oldest release that defines every op, attr and type that the model
            uses, custom ops aside. None if no release has them all.
        oldest_release_if_stripped: The same for the model without its default attrs.
        unchecked: What was not checked in full, such as "GPU kernels".
    """

    target: str
    findings: tuple[Finding, ...]
    oldest_release: str | None
    oldest_release_if_stripped: str | None
    unchecked: tuple[str, ...]

    @property
    def errors(self) -> tuple[Finding, ...]:
        """The findings that make a loader fail."""
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """The findings that are not errors, and so do not stop the model from loading."""
        return tuple(finding for finding in self.findings if finding.severity == "warning")

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
        return not self.errors

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data, which is what `tfmsg check --json` prints."""
        findings = [
            finding._asdict() | {"places": [place._asdict() for place in finding.places]}
            for finding in self.findings
        ]
        return {"ok": self.ok} | self._asdict() | {"findings": findings}


class Findings:
    """Collects findings, merging equal ones. Keep the place out of a message so that they merge."""

    def __init__(self, ignored_kinds: Container[str]) -> None:
        self._ignored_kinds = ignored_kinds
        self._places: dict[Finding, set[Place]] = {}
        self._twins: dict[str | None, list[str | None]] = {}

    def add(self, finding: Finding, places: Iterable[Place] = ()) -> None:
        if finding.kind not in self._ignored_kinds:
            known = self._places.setdefault(finding, set())
            for place in places:
                names = self._twins.get(place.function) or [place.function]
                known.update(place._replace(function=name) for name in names)

    @contextlib.contextmanager
    def shared_by(self, twins: Mapping[str, str]) -> Iterator[None]:
        """Within the block, repeat each finding in a function for all its duplicates.

        `twins` maps each function to the one that is checked in its place, as `find_twins` returns.
        """
        for name, first in twins.items():
            self._twins.setdefault(first, []).append(name)
        yield
        self._twins = {}

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self._places)

    def places_of(self, *kinds: str) -> set[Place]:
        return set().union(*(places for f, places in self._places.items() if f.kind in kinds))

    def error(self, kind: str, message: str, *places: Place) -> None:
        self.add(Finding("error", kind, message), places)

    def warning(self, kind: str, message: str, *places: Place) -> None:
        self.add(Finding("warning", kind, message), places)

    def in_order(self) -> list[Finding]:
        findings = [
            finding._replace(places=tuple(sorted(places, key=_place_order)))
            for finding, places in self._places.items()
        ]
        return sorted(findings, key=lambda f: (f.severity, KINDS.index(f.kind), f.message))


def missing_function(name: str) -> str:
    return f"the library has no function {name!r}."


def _place_order(place: Place) -> tuple[object, ...]:
    return place.function or "", place.node or "", place.item or ""
