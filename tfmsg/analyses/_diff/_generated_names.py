"""Labels for generated names whose counters say which nodes share a resource or a callback.

The counters change from one save to the next, so they cannot be compared. But two names that
differ within a model must keep different labels, or two variables would look like one.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator

from tfmsg.analyses._diff._counters import (
    CALLBACK_TOKEN,
    COLOCATION_WITH_COUNTER,
    GENERATED_SHARED_NAME,
    LOAD_COUNTER,
    by_age,
    stem,
)
from tfmsg.graph import string_attr
from tfmsg.saved_model import quoted
from tfmsg.schema import pb


class GeneratedNames:
    """Most models have no such names, so the nodes are searched only when one is met."""

    def __init__(self, graph: pb.GraphDef, library: pb.FunctionDefLibrary) -> None:
        self._graph, self._library = graph, library

    def label(self, name: str) -> str | None:
        """Return the text for a shared name or a callback's token, or None if it has no counter."""
        if GENERATED_SHARED_NAME.fullmatch(name) and name in self._tables:
            return f"that of {self._tables[name]}"
        if LOAD_COUNTER.search(name):
            return self._loaded_names.get(name)
        return self._tokens.get(name) if CALLBACK_TOKEN.fullmatch(name) else None

    def colocation(self, text: str) -> str:
        """Drop the numbers of captured tensors from a `_class` attr, but not those of nodes."""
        return COLOCATION_WITH_COUNTER.sub(
            lambda found: found[0] if found[0] in self._node_names else f"{found[1]}#", text
        )

    def _nodes(self) -> Iterator[tuple[str, pb.NodeDef]]:
        yield from (("", node) for node in self._graph.node)
        for function in self._library.function:
            yield from ((stem(function.signature.name), node) for node in function.node_def)

    @functools.cached_property
    def _node_names(self) -> set[str]:
        return {node.name for _, node in self._nodes()}

    @functools.cached_property
    def _tables(self) -> dict[str, str]:
        """The first table node of the main graph that has each shared name."""
        tables = [node for node in self._graph.node if "Table" in node.op]
        tables.sort(key=lambda node: node.name, reverse=True)
        return {string_attr(node.attr, "shared_name"): node.name for node in tables}

    @functools.cached_property
    def _loaded_names(self) -> dict[str, str]:
        """Names that differ only in their counters are numbered by the first node that has each."""
        uses = [
            (function, node.name, by_age(name))
            for function, node in self._nodes()
            if LOAD_COUNTER.search(name := string_attr(node.attr, "shared_name"))
        ]
        names = [name for _, _, (_, name) in sorted(uses)]
        return _numbered({name: LOAD_COUNTER.sub("_load_", name) for name in names})

    @functools.cached_property
    def _tokens(self) -> dict[str, str]:
        """Callbacks are numbered in the order in which the saving process registered them."""
        tokens = {string_attr(node.attr, "token") for _, node in self._nodes()}
        in_order = sorted(filter(CALLBACK_TOKEN.fullmatch, tokens), key=by_age)
        return _numbered(dict.fromkeys(in_order, "pyfunc_"))


def _numbered(stems: dict[str, str]) -> dict[str, str]:
    """Label the names of each stem "stem#", "stem#2" and so on."""
    labels, counts = {}, collections.Counter[str]()
    for name, base in stems.items():
        counts[base] += 1
        labels[name] = quoted(f"{base}#{counts[base] if counts[base] > 1 else ''}")
    return labels
