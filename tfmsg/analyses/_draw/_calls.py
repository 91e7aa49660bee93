"""The call graph as a picture.

If it is too large, functions whose names differ only in their generated number share a box. If that
is not enough, the functions farthest from the entry points become one box.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from tfmsg._wording import count
from tfmsg.analyses._draw._drawing import Arrow, Box, Drawing
from tfmsg.analyses._draw._fold import merged
from tfmsg.graph import function_references, node_references, via_text
from tfmsg.schema import pb

_COUNTER = re.compile(r"(?:_[0-9]+)+$")
_MOST_CALLEES = 6
_PLAIN_CALLS = ("op", "f")


def draw_calls(graph: pb.GraphDef, entry_points: Mapping[str, str], most: int) -> Drawing:
    """Draw the call graph in at most `most` boxes.

    `entry_points` maps function names to attribute paths, the most important first.
    """
    functions = {function.signature.name: function for function in graph.library.function}
    index = {name: position for position, name in enumerate(functions)}
    names = list(functions)
    bodies = [function.node_def for function in functions.values()]
    if graph.node:
        names.append("graph")
        bodies.append(graph.node)
    arrows = list(_arrows(graph.library, functions, bodies, index))
    called = {arrow.target for arrow in arrows}
    starts = [*range(len(functions), len(names)), *(index[n] for n in entry_points if n in index)]
    starts += sorted(index.values(), key=called.__contains__)
    order = _nearest_first(starts, arrows)
    shown = [[member] for member in order] if len(names) <= most else _by_stem(order, names)
    if len(shown) > most:
        # Too many boxes remain. Prefer the functions of the model's root object to those that Keras
        # saves for each layer.
        tops = [start for start in starts if not _is_nested(entry_points.get(names[start], ""))]
        near = set(_nearest_first([s for s in tops if s not in called], arrows, _MOST_CALLEES))
        shown = ([group for group in shown if near.intersection(group)] or shown)[: most - 1]
    hidden = set(order).difference(*shown)
    arrows = [arrow for arrow in arrows if arrow.source not in hidden]

    def box(members: list[int]) -> Box:
        first = names[members[0]]
        paths = [entry_points[names[member]] for member in members if names[member] in entry_points]
        if len(members) > 1:
            return Box(
                (*paths[:1], _COUNTER.sub("_*", first), f"{len(members)} functions"), "folded"
            )
        kind = "input" if paths else "function"
        # The index after the last function stands for the main graph.
        if members[0] == len(functions):
            kind = "op"
        return Box((*paths, first, count(len(bodies[members[0]]), "node")), kind)

    boxes = [box(members) for members in shown]
    if hidden:
        boxes.append(Box((f"{len(hidden):,} more functions",), "folded"))
    place = {member: at for at, group in enumerate([*shown, list(hidden)]) for member in group}
    return Drawing("Calls", tuple(boxes), merged(arrows, place, "calls"), across=True)


def _arrows(
    library: pb.FunctionDefLibrary,
    functions: Mapping[str, pb.FunctionDef],
    bodies: Sequence[Sequence[pb.NodeDef]],
    index: Mapping[str, int],
) -> Iterator[Arrow]:
    for caller, nodes in enumerate(bodies):
        for node in nodes:
            for reference in node_references(node):
                if reference.name in index:
                    via = via_text(reference.path)
                    yield Arrow(caller, index[reference.name], "" if via in _PLAIN_CALLS else via)
    for name, function in functions.items():
        for reference in function_references(function):
            if reference.name in index:
                label = via_text(reference.path).removesuffix("_function_name")
                yield Arrow(index[name], index[reference.name], label, dashed=True)
    for entry in library.gradient:
        if entry.function_name in index and entry.gradient_func in index:
            yield Arrow(index[entry.function_name], index[entry.gradient_func], "gradient", True)


def _is_nested(path: str) -> bool:
    return "." in path.removeprefix("signatures.")


def _by_stem(order: Sequence[int], names: Sequence[str]) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for member in order:
        groups.setdefault(_COUNTER.sub("_*", names[member]), []).append(member)
    return list(groups.values())


def _nearest_first(
    starts: Sequence[int], arrows: Sequence[Arrow], most: int | None = None
) -> list[int]:
    """List functions breadth first from each start, following at most `most` calls of each."""
    callees: dict[int, list[int]] = {}
    for arrow in arrows:
        callees.setdefault(arrow.source, []).append(arrow.target)
    order: dict[int, None] = {}
    for start in starts:
        queue = [start]
        for member in queue:
            if member not in order:
                order[member] = None
                queue += callees.get(member, [])[:most]
    return list(order)
