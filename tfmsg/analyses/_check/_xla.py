"""Check which TensorFlow releases can run the modules in a model's XlaCallModule nodes.

A model with an unsupported module still loads, and fails only when the module is called.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from tfmsg._wording import listing
from tfmsg.analyses._check._coverage import with_releases
from tfmsg.analyses._check._report import Finding, Findings, Place
from tfmsg.analyses._check._usage import OpUsage
from tfmsg.graph import bodies
from tfmsg.models import Model, parts_of
from tfmsg.ops import (
    WITH_DISABLED_CHECKS,
    WITH_SHAPE_ASSERTIONS,
    XLA_MODULE_OP,
    Release,
    XlaModule,
    XlaSupport,
    releases,
    xla_support,
)

# Prefixes of the custom calls that JAX uses for linear algebra on a CPU. They are implemented in
# jaxlib, so TensorFlow cannot run them.
_JAXLIB_CALLS = ("lapack_", "blas_")
_DIALECTS_WITH_KNOWN_OPS = ("vhlo.", "sdy.")
_MOST_NAMED = 5


class _Need(NamedTuple):
    """A feature that an XLA module needs from TensorFlow.

    `is_met_by` tests whether a release has the feature, and `lack` is the text to report if not.
    """

    is_met_by: Callable[[XlaSupport], bool]
    lack: str


class XlaChecker:
    """Checks each distinct module of a model.

    Attributes:
        requirements: For each thing that a module needs, the releases that have it.
        unchecked: What could not be judged, in words.
    """

    def __init__(self, model: Model, usage: OpUsage, target: Release, out: Findings) -> None:
        self._target, self._out = target, out
        self._modules = [
            (XlaModule(use.attrs), use.places) for use in usage.uses if use.op == XLA_MODULE_OP
        ]
        self._called = _called_functions(model) if self._modules else set()
        self.requirements: list[list[Release]] = []
        self.unchecked: list[str] = []

    def check(self, denied: Container[str], *, cpu_only: bool) -> None:
        for module, places in self._modules:
            self._check_needs(module, places)
            self._check_platforms(module, places, cpu_only=cpu_only)
            if module.is_damaged:
                self._report(f"an XLA module is damaged: {module.problem}.", places)
            elif module.problem and denied and XLA_MODULE_OP not in denied:
                message = (
                    f"an XLA module was not read, because {module.problem}, so what it runs is "
                    f"unknown. Deny {XLA_MODULE_OP} to refuse such a model."
                )
                self._out.add(Finding("warning", "denied-op", message, op=XLA_MODULE_OP), places)
        self.unchecked = list(_unchecked([module for module, _ in self._modules], bool(denied)))

    def custom_calls(self) -> Iterator[tuple[str, list[Place]]]:
        """Yield the target of each custom call, with the nodes whose module has it."""
        for module, places in self._modules:
            if module.bytecode is None:
                continue
            for target in module.bytecode.custom_calls:
                yield target, places

    def _check_needs(self, module: XlaModule, places: list[Place]) -> None:
        supports = {release: xla_support(release) for release in releases()}
        reads_nothing = False
        for need in _needs(module):
            having = [release for release, support in supports.items() if need.is_met_by(support)]
            self.requirements.append(having)
            if self._target not in having and not reads_nothing:
                self._report(f"TensorFlow {self._target.name} {need.lack}.", places, having)
                # If the target release supports no StableHLO op at all, report only the first unmet
                # requirement, and not every op in the module.
                reads_nothing = not supports[self._target].ops

    def _check_platforms(self, module: XlaModule, places: list[Place], *, cpu_only: bool) -> None:
        if not module.platforms and (module.version or 0) >= WITH_DISABLED_CHECKS:
            self._report(f"an XLA module of version {module.version} names no platform.", places)
        if not module.runs_on_cpu:
            message = (
                f"an XLA module is compiled for {' or '.join(module.platforms)}, and a CPU refuses "
                "to run it. Export it for the CPU too, or try `tfmsg convert --device cpu`."
            )
            self._report(message, places, kind="xla-platform", is_certain=cpu_only)
        # In a module for several platforms, a LAPACK or BLAS custom call runs only on a CPU, so it
        # may never fail.
        is_certain = cpu_only or module.platforms == ["CPU"]
        for target in module.foreign_calls:
            if target.startswith(_JAXLIB_CALLS):
                message = (
                    f"an XLA module calls {target!r}, which is a part of JAX and not of "
                    "TensorFlow. Export the function without that linear algebra."
                )
                self._report(message, places, is_certain=is_certain)
            elif cpu_only and module.platforms and "CPU" not in module.platforms:
                message = f"an XLA module for {module.platforms[0]} calls {target!r}."
                self._report(f"{message} A CPU may lack that.", places, is_certain=False)

    def _report(
        self,
        message: str,
        places: list[Place],
        having: Iterable[Release] = (),
        *,
        kind: str = "xla-module",
        is_certain: bool = True,
    ) -> None:
        """Add a finding. It is a warning where only a gradient would run the module."""
        called = [place for place in places if place.function in self._called]
        others = [place for place in places if place.function not in self._called]
        finding = Finding("error" if is_certain else "warning", kind, message, op=XLA_MODULE_OP)
        if called:
            self._out.add(with_releases(finding, self._target, list(having)), called)
        if others:
            message = f"{message} No signature or tf.function runs that module, but a gradient may."
            finding = finding._replace(severity="warning", message=message)
            self._out.add(with_releases(finding, self._target, list(having)), others)


def _needs(module: XlaModule) -> Iterator[_Need]:
    """Yield what a release must have to run the module."""
    if (version := module.version) is not None:
        yield _Need(lambda s: version in s.versions, f"runs no XLA module of version {version}")
    if (code := module.bytecode) is None:
        return
    # The recorded bytecode versions apply only to the vhlo dialect.
    if any(op.startswith("vhlo.") for op in code.ops):
        yield _Need(
            lambda support: code.format_version <= support.format_version,
            f"cannot read an XLA module in version {code.format_version} of MLIR's bytecode",
        )
    if "shape_assertion" in code.custom_calls:
        yield _Need(
            lambda support: support.versions.stop > WITH_SHAPE_ASSERTIONS,
            "cannot run the shape assertions of an XLA module",
        )
    ops = {op for op in code.ops if op.startswith(_DIALECTS_WITH_KNOWN_OPS)}
    yield from (_part("op", "ops", name) for name in sorted(ops))
    yield from (_part("type", "types", name) for name in code.types if name[0] != "#")
    yield from (_part("attribute", "attributes", n) for n in code.attributes if n[0] != "#")


def _part(noun: str, field: str, name: str) -> _Need:
    """Return the requirement that a release knows one StableHLO op, type or attribute.

    `field` names the set in XlaSupport that must contain `name`.
    """
    return _Need(
        lambda support: name in getattr(support, field),
        f"lacks the {noun} {name!r}, which an XLA module uses",
    )


def _unchecked(modules: list[XlaModule], is_denying: bool) -> Iterator[str]:
    """Yield a description of each part of the modules that could not be checked."""
    problems = {str(m.problem) for m in modules if m.problem and not m.is_damaged}
    for problem in sorted(problems):
        yield f"the StableHLO of an XLA module ({problem})"
    unknown: set[str] = set()
    for code in filter(None, (module.bytecode for module in modules)):
        known = (*_DIALECTS_WITH_KNOWN_OPS, "builtin.")
        unknown.update(op for op in code.ops if not op.startswith(known))
        unknown.update(f"type {name}" for name in code.types if name[0] == "#")
        unknown.update(f"attribute {name}" for name in code.attributes if name[0] == "#")
    if unknown:
        yield f"parts of XLA modules ({listing(sorted(unknown), _MOST_NAMED)})"
    if calls := sorted({target for module in modules for target in module.foreign_calls}):
        most = len(calls) if is_denying else _MOST_NAMED
        yield f"what the custom calls of XLA modules do ({listing(calls, most)})"
    if modules and is_denying:
        yield "denied ops inside XLA modules"


def _called_functions(model: Model) -> set[str | None]:
    """Return the functions that can run without taking a gradient, and None for the graph."""
    parts = parts_of(model)
    defined = {function.signature.name for function in parts.library.function}
    # The model is only a function library, with no graph, so any function may be called.
    if not parts.graph.node:
        return {None, *defined}
    traces = {trace.name for function in model.functions.values() for trace in function.traces}
    found = bodies(parts.graph.node, parts.library, traces & defined, gradients=False)
    return {body.name for body in found}
