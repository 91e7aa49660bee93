"""Check a model's ops, attrs, types and GraphDef version against each TensorFlow release."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from tfmsg.analyses._check._definitions import Attrs, Definitions, Flaw, dtypes_in, flaws, lacks
from tfmsg.analyses._check._report import Finding, Findings, Place, missing_function
from tfmsg.analyses._check._usage import OpUsage, OpUse
from tfmsg.ops import ATTRS_WITHOUT_EFFECT, Release, is_value_type, releases, type_name
from tfmsg.schema import pb

_OP_NAME = re.compile(r"_?[A-Z][\w>]*")

_OpVersion = tuple[pb.OpDef, list[Release]]
"""One definition of an op, and the releases that have it."""


class Coverage:
    """Reports what the target release lacks, and finds the oldest release that lacks nothing.

    Something that no release accepts, such as a custom op, is reported but rules out no release.
    """

    def __init__(self, definitions: Definitions, versions: pb.VersionDef, out: Findings) -> None:
        self._definitions, self._versions, self._out = definitions, versions, out
        self._target = definitions.target
        self._name = f"TensorFlow {self._target.name}"
        self._covering = set(releases())
        self._covering_if_stripped = set(releases())

    def check(
        self, usage: OpUsage, requirements: Iterable[list[Release]]
    ) -> tuple[str | None, str | None]:
        """Return the oldest release that accepts the model, and the same without default attrs.

        Each item of `requirements` stands for one more feature that the model needs, such as a
        StableHLO op, and lists the TensorFlow releases that have that feature.
        """
        self._check_versions()
        for having in requirements:
            self._require(having)
        self._check_dtypes(usage)
        by_op: dict[str, list[OpUse]] = defaultdict(list)
        for use in usage.uses:
            by_op[use.op].append(use)
        for op, uses in by_op.items():
            self._check_op(op, uses)
        return _oldest(self._covering), _oldest(self._covering_if_stripped)

    def _require(self, having: list[Release]) -> None:
        """Rule out every release that lacks a feature, given the releases `having` that feature.

        A feature that no release has rules out none.
        """
        if having:
            self._covering.intersection_update(having)
            self._covering_if_stripped.intersection_update(having)

    def _report(self, finding: Finding, having: list[Release], places: Iterable[Place]) -> None:
        self._out.add(with_releases(finding, self._target, having), places)

    def _check_versions(self) -> None:
        versions, ours = self._versions, self._target.graph_version
        if versions.producer < 0:
            self._out.error("graph-version", f"the GraphDef version is {versions.producer}.")
        having = [
            release
            for release in releases()
            if release.graph_version >= versions.min_consumer
            and release.graph_version not in versions.bad_consumers
        ]
        self._covering, self._covering_if_stripped = set(having), set(having)
        if self._target not in having:
            too_old = ours < versions.min_consumer
            demand = f"needs at least {versions.min_consumer}" if too_old else "bars that version"
            message = f"{self._name} reads GraphDef version {ours}, and the graph {demand}."
            self._report(Finding("error", "graph-version", message), having, ())

    def _check_dtypes(self, usage: OpUsage) -> None:
        oldest = releases()[0]
        places: dict[int, list[Place]] = defaultdict(list)
        for use in usage.uses:
            for dtype in {dtype for value in use.attrs.values() for dtype in dtypes_in(value)}:
                if lacks(oldest, dtype):
                    places[dtype] += use.places
        for name, function in self._definitions.functions.items():
            for arg in function.signature.input_arg[:] + function.signature.output_arg[:]:
                if lacks(oldest, arg.type):
                    places[arg.type].append(Place(name))
        for dtype, where in places.items():
            having = [release for release in releases() if dtype in release.dtypes]
            self._require(having)
            if self._target not in having:
                name = type_name(dtype) if is_value_type(dtype) else f"number {dtype}"
                message = f"{self._name} has no type {name}."
                self._report(Finding("error", "dtype", message), having, where)

    def _check_op(self, op: str, uses: list[OpUse]) -> None:
        """Check all nodes of one op against the target, and rule out releases that reject them."""
        history = self._definitions.history(op)
        having = [release for release in releases() if history[release.position]]
        self._require(having)
        ours = self._definitions.in_target(op)
        if ours is None:
            self._report(self._missing_op(op, bool(having)), having, _places(uses))
        # An op seldom changes, so each distinct definition is tried once for all its releases.
        versions: dict[int, _OpVersion] = {}
        for release in having:
            if definition := history[release.position]:
                versions.setdefault(id(definition), (definition, []))[1].append(release)
        spans = list(versions.values())
        shown: dict[Flaw, list[tuple[OpUse, bool]]] = defaultdict(list)
        for use in uses:
            stripped = self._definitions.stripped(op, use.attrs)
            rejecting = self._rejecting(use.attrs, spans)
            self._covering -= rejecting
            same = stripped is use.attrs
            self._covering_if_stripped -= rejecting if same else self._rejecting(stripped, spans)
            if ours is None:
                continue
            for flaw in self._flaws(use.attrs, ours):
                shown[flaw].append((use, flaw.attr in use.attrs and flaw.attr not in stripped))
        for flaw, cases in shown.items():
            example = cases[0][0].attrs
            accepting = [
                release
                for definition, span in spans
                if flaw not in self._flaws(example, definition)
                for release in span
            ]
            # A dtype that the target release lacks altogether is reported by `_check_dtypes`.
            if not lacks(self._target, flaw.dtype):
                finding = self._describe(op, flaw, all(mendable for _, mendable in cases))
                self._report(finding, sorted(accepting), _places(use for use, _ in cases))

    def _flaws(self, attrs: Attrs, op: pb.OpDef) -> frozenset[Flaw]:
        return flaws(attrs, op, self._versions.producer)

    def _rejecting(self, attrs: Attrs, spans: list[_OpVersion]) -> set[Release]:
        """Return the releases that reject the attrs, ignoring flaws that every release finds."""
        if len(spans) < 2:
            return set()
        found = [self._flaws(attrs, op) for op, _ in spans]
        always = frozenset.intersection(*found)
        pairs = zip(found, spans, strict=True)
        return {release for own, (_, span) in pairs if own - always for release in span}

    def _missing_op(self, op: str, is_in_some_release: bool) -> Finding:
        if is_in_some_release:
            return Finding("error", "missing-op", f"{self._name} has no op {op!r}.", op=op)
        if not _OP_NAME.fullmatch(op):
            return Finding("error", "missing-function", missing_function(op))
        message = (
            f"{op!r} is a custom op: no release has it. Load its library before the model, and "
            "give its definition with ops= (--ops)."
        )
        return Finding("error", "custom-op", message, op=op)

    def _describe(self, op: str, flaw: Flaw, mendable: bool) -> Finding:
        severity, of = "error", f"attr {flaw.attr!r} of {op!r}"
        if flaw.kind == "unknown-attr":
            if self._target.rejects_unknown_attrs:
                outcome = "rejects the node"
            elif flaw.attr in ATTRS_WITHOUT_EFFECT and not mendable:
                severity, outcome = "warning", "ignores it, which changes no result"
            else:
                harm = "which is harmless at its default" if mendable else "so results may differ"
                severity, outcome = "warning", f"ignores it, {harm}"
            message = f"{self._name} has no {of}, and {outcome}."
        elif flaw.kind == "missing-attr":
            message = f"{of} is not set, and {self._name} has no default for it."
        elif flaw.kind == "retired-op":
            message = (
                f"{self._name} accepts {op!r} only in graphs before version {flaw.detail}, "
                f"and this one has version {self._versions.producer}."
            )
        else:
            message = f"{of} in {self._name}: {flaw.detail}."
        return Finding(severity, flaw.kind, message, op=op, attr=flaw.attr, mendable=mendable)


def with_releases(finding: Finding, target: Release, having: list[Release]) -> Finding:
    """Return the finding with a release that has the feature which the target release lacks.

    `having` lists the releases with the feature. The first one after the target is chosen, or else
    the last one before the target.
    """
    if later := [release.name for release in having if release > target]:
        message = f"{finding.message} The first release that accepts it is {later[0]}."
        return finding._replace(message=message, first_release=later[0])
    if earlier := [release.name for release in having if release < target]:
        message = f"{finding.message} The last release that accepts it is {earlier[-1]}."
        return finding._replace(message=message)
    return finding


def _places(uses: Iterable[OpUse]) -> list[Place]:
    return [place for use in uses for place in use.places]


def _oldest(found: set[Release]) -> str | None:
    return min(found).name if found else None
