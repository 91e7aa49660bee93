"""Rewriting a graph for an older TensorFlow, wherever that changes no result."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterable

from tfmsg.errors import Error
from tfmsg.graph import Graph, Node, Value, find_value
from tfmsg.ops import Release, history
from tfmsg.passes._downgrade._attrs import fit_attrs, newest_defaults
from tfmsg.passes._downgrade._ops import OLDER_FORMS, Exposed
from tfmsg.passes._downgrade._random import RANDOM_FORMS, name_the_algorithm
from tfmsg.passes._xla import lower_xla_versions
from tfmsg.schema import pb


def downgrade(
    graph: Graph, release: Release, fed: Iterable[str] = (), fetched: Iterable[str] = ()
) -> collections.Counter[str]:
    """Give the graph and its functions the ops and attrs of `release`, as far as that is exact.

    Every node keeps its name and its outputs. What has no older form stays as it is.

    Args:
        graph: The graph to change.
        release: The older TensorFlow.
        fed: The names of the tensors that signatures feed. No rewrite rests on their values.
        fetched: The names of the tensors that must stay, even if no node uses them.

    Returns:
        Each kind of change, in words, with the number of nodes that it was made to.
    """

    @functools.cache
    def definition(op: str) -> pb.OpDef | None:
        return history(op)[release.position]

    defaults = functools.cache(newest_defaults)  # Per call, since threads must share no message.
    exposed = Exposed(_values(graph, fed), _values(graph, fetched))
    changes = lower_xla_versions(graph, release)
    for body in graph.bodies():
        by_op: dict[str, list[Node]] = collections.defaultdict(list)
        for node in body:
            by_op[node.op].append(node)
        for (op, attr), rewrite in (RANDOM_FORMS | OLDER_FORMS).items():
            if by_op[op] and not _has(definition(op), attr):
                number = sum(rewrite(node, exposed) for node in by_op[op])
                changes[f"rewrote {op}"] += number
        for node in body:
            if known := definition(node.op):
                changes.update(fit_attrs(node, known, defaults(node.op)))
                changes.update(name_the_algorithm(node, release, exposed))
    return +changes


def _values(graph: Graph, names: Iterable[str]) -> set[Value]:
    values = set()
    for name in names:
        with contextlib.suppress(Error):  # `check` reports a name that is not in the graph.
            values.add(find_value(graph, name))
    return values


def _has(op: pb.OpDef | None, attr: str | None) -> bool:
    return op is not None and (attr is None or any(each.name == attr for each in op.attr))
