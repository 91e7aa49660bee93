"""The inputs of nodes in canonical form."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfmsg.analyses._diff._counters import argument_stem
from tfmsg.errors import Error
from tfmsg.ops import parse_function_input
from tfmsg.schema import pb


class LocalNames(NamedTuple):
    """The canonical forms of the names with counters that one function's inputs can hold."""

    arguments: Mapping[str, str]
    results: Mapping[str, Mapping[str, str]]
    """For each node whose op is a function, the names of that function's results."""

    def canonical(self, reference: str) -> str:
        if reference in self.arguments:
            return self.arguments[reference]
        try:
            parts = parse_function_input(reference)
        except Error:
            return reference
        if parts.node in self.arguments:
            return str(parts._replace(node=self.arguments[parts.node]))
        if parts.output and (result := self.results.get(parts.node, {}).get(parts.output)):
            return str(parts._replace(output=result))
        return reference


def argument_names(args: Iterable[pb.OpDef.ArgDef]) -> dict[str, str]:
    """Name arguments or results by stem and position, because captured tensors have counters."""
    names, counts = {}, collections.Counter[str]()
    for arg in args:
        counts[base := argument_stem(arg.name)] += 1
        names[arg.name] = f"${base}" if counts[base] == 1 else f"${base}#{counts[base]}"
    return names


def inputs_text(inputs: list[str], local: LocalNames | None) -> str:
    """Return a node's inputs as text, with control inputs sorted. In a graph, `x:0` is `x`."""
    if local is None:
        names = [name.removesuffix(":0") for name in inputs]
    else:
        names = [local.canonical(name) for name in inputs]
    text = ", ".join(names)
    if "^" not in text and text.count(",") < len(names):
        return text
    controls = sorted({name for name in names if name.startswith("^")})
    names = [name for name in names if not name.startswith("^")] + controls
    return ", ".join([name.replace(",", ",,") for name in names])
