"""Rewrite a graph for an older TensorFlow, wherever that changes no result.

An op that the release lacks                   ->  its older form; `_ops` lists them
An unknown attr at its default, or harmless    ->  no attr
No attr, where the release has no default      ->  the attr with today's default
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping

from tfmsg.graph import Graph, Node
from tfmsg.ops import ATTRS_WITHOUT_EFFECT, Release, attrs_equal, find_release, history
from tfmsg.passes._downgrade._ops import GENERATOR_OPS, OLDER_FORMS, name_the_algorithm
from tfmsg.passes._xla import lower_xla_versions
from tfmsg.schema import pb

# The oldest release seen to run a stateless random op whose `alg` input is "auto-select".
# TensorFlow 2.6 fails on such an op.
_FIRST_THAT_CHOOSES = "2.10"


def downgrade(graph: Graph, release: Release) -> collections.Counter[str]:
    """Give the graph and its functions the ops and attrs of `release`, as far as that is exact.

    A rewritten node keeps its name and its outputs. What has no older form stays as it is.

    Returns:
        Each kind of change, in words, with the number of nodes that it was made to.
    """
    changes = lower_xla_versions(graph, release) + _use_older_ops(graph, release)
    # The OpDefs are cached for this call only, so that threads never share a protobuf message.
    definition = functools.cache(lambda op: history(op)[release.position])
    defaults = functools.cache(_newest_defaults)
    for body in graph.bodies():
        for node in body:
            if known := definition(node.op):
                changes.update(_fit_attrs(node, known, defaults(node.op)))
    return +changes


def _use_older_ops(graph: Graph, release: Release) -> collections.Counter[str]:
    """Rewrite each node whose op or attr the release lacks, by `OLDER_FORMS`. Count the changes."""
    changes: collections.Counter[str] = collections.Counter()
    in_use = {node.op for body in graph.bodies() for node in body}
    rewrite = functools.partial(graph.rewrite, once=True, exact=True, keep_names=True)
    for (op, attr), rule in OLDER_FORMS.items():
        if op in in_use and not _has(history(op)[release.position], attr):
            changes[f"rewrote {op}"] += rewrite(rule, op=op)
    if release < find_release(_FIRST_THAT_CHOOSES):
        for op in GENERATOR_OPS:
            if op in in_use and history(op)[release.position]:
                changes[f"named the algorithm of {op}"] += rewrite(name_the_algorithm, op=op)
    return changes


def _has(op: pb.OpDef | None, attr: str | None) -> bool:
    """Return whether the op exists and, if one is named, has this attr."""
    return op is not None and (attr is None or any(each.name == attr for each in op.attr))


def _fit_attrs(node: Node, older: pb.OpDef, defaults: Mapping[str, pb.AttrValue]) -> Iterator[str]:
    """Change the node's attrs to suit an older definition of its op, and yield each change."""
    attrs = node.proto.attr
    known = {attr.name: attr for attr in older.attr}
    for name in sorted(attrs.keys() - known.keys()):
        is_default = name in defaults and attrs_equal(attrs[name], defaults[name])
        if name in defaults and (is_default or _has_no_effect(node, name)):
            del attrs[name]
            yield f"dropped {name} of {node.op}"
    for name in sorted(known.keys() - attrs.keys()):
        if name in defaults and not known[name].HasField("default_value"):
            attrs[name].CopyFrom(defaults[name])
            yield f"set {name} of {node.op} to its default"


def _newest_defaults(op: str) -> dict[str, pb.AttrValue]:
    """Return the op's default attrs in the newest release that has it."""
    newest = next(filter(None, reversed(history(op))))
    return {attr.name: attr.default_value for attr in newest.attr if attr.HasField("default_value")}


def _has_no_effect(node: Node, name: str) -> bool:
    """Return whether dropping this attr leaves the node's result as it is."""
    # Batch normalization uses this attr only to update its statistics while training.
    if name == "exponential_avg_factor":
        return node.attrs["is_training"] is False
    if name == "bad_indices_policy":
        return bool(node.attrs[name] == b"DEFAULT")
    return name in ATTRS_WITHOUT_EFFECT
