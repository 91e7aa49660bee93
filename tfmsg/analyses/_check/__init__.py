"""`check`: find out whether a TensorFlow release will load and run a model.

Start at `_run.py`, which calls each check in turn. Most checks work on the groups of similar nodes
that `_usage.py` builds, and report to the `Findings` of `_report.py`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypeAlias

from tfmsg._wording import suggestion
from tfmsg.analyses._check._report import KINDS, Finding, Place, Report
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.models import Source, as_model
from tfmsg.ops import OpDefs, OpRegistry

__all__ = ["Finding", "Place", "Report", "check"]

CustomOps: TypeAlias = "OpRegistry | OpDefs | str | os.PathLike[str] | None"

_KINDS_WITH_NODES = ("SavedModel", "MetaGraphDef", "GraphDef", "FunctionDefLibrary", "FunctionDef")


def check(
    model: Source,
    target: str | None = None,
    *,
    device: str | None = None,
    ops: CustomOps = None,
    deny: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
) -> Report:
    """Find everything that would stop a TensorFlow release from loading or running a model.

    This checks op and function definitions, and the records around the graph, such as signatures
    and the saver. It checks shapes as far as TensorFlow's importer does. It also checks that each
    node has a CPU kernel which accepts the node's `data_format`.

    Args:
        model: A path, bytes, a Model, a message or a graph.
        target: A release, such as "2.12". By default, the newest.
        device: "cpu" if the machine has nothing else. What a CPU cannot run is then an error, and
            not a warning.
        ops: The target's custom ops: an OpRegistry, an OpList, or the path of an OpList.
        deny: The ops that the model must not have, in a list or separated by commas.
        ignore: The kinds of finding to leave out, likewise.

    Returns:
        A Report, which is true if it has no errors.

    Raises:
        InvalidArgumentError: The release or a kind is unknown, or `model` has no nodes to check.

    >>> graph = b'node { name: "r" op: "AnonymousIteratorV3" }'
    >>> print(check(graph, "2.4").errors[0])
    error[missing-op]: TensorFlow 2.4 has no op 'AnonymousIteratorV3'. The first release ... is 2.8.
    """
    from tfmsg.analyses._check._run import run
    from tfmsg.ops import find_release, is_for_cpu

    release = find_release(target)
    registry = _as_registry(ops)
    ignored = as_kinds(ignore)
    denied = _names("deny", deny)
    model = as_model(model)
    if model.kind not in _KINDS_WITH_NODES:
        raise InvalidArgumentError(
            f"{model.path or 'the data'} is a {model.kind}, and not a model, a graph or functions"
        )
    return run(model, release, registry, denied, ignored, cpu_only=is_for_cpu(device))


def _as_registry(ops: CustomOps) -> OpRegistry:
    if isinstance(ops, OpRegistry):
        return ops
    registry = OpRegistry()
    if isinstance(ops, str | os.PathLike):
        registry.add_file(ops)
    elif ops is not None:
        registry.add(ops)
    return registry


def as_kinds(ignore: str | Iterable[str]) -> set[str]:
    """Return the kinds of finding that `ignore` names, or raise if one is unknown."""
    kinds = _names("ignore", ignore)
    if unknown := kinds.difference(KINDS):
        kind = min(unknown)
        advice = suggestion(kind, KINDS) or f" The kinds are {', '.join(KINDS)}."
        raise InvalidArgumentError(f"no kind of finding is named {kind!r}.{advice}")
    return kinds


def _names(parameter: str, value: str | Iterable[str]) -> set[str]:
    parts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise WrongTypeError(f"{parameter} takes names, in a list or with commas, not {value!r}")
    return {name.strip() for part in parts for name in part.split(",")} - {""}
