"""Merge the boxes of a picture of nodes by name scope, until it is small enough to read.

At first each top-level scope is one box. Scopes are then expanded, outermost and largest first,
while there is room. A large scope with too many children is expanded into runs of neighbours.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tfmsg._wording import suggestion
from tfmsg.analyses._draw._drawing import Arrow, Box, Drawing
from tfmsg.analyses._draw._nodes import NodeBox
from tfmsg.errors import NotFoundError

_FEWEST_RUNS = 4
_MOST_CONTROL_ARROWS = 4
_UNFOLDED_KINDS = ("input", "output", "function")
_MOST_TYPES_LISTED = 2


class _Cluster(NamedTuple):
    """Boxes that are merged into one box, which is drawn inside the name scope `scope`."""

    scope: tuple[str, ...]
    name: str
    members: list[int]
    is_scope: bool
    last_name: str | None = None
    """If this is a run of neighbouring clusters, the name of the last. `name` is the first's."""


def in_scope(
    items: Sequence[NodeBox], arrows: Sequence[Arrow], scope: str
) -> tuple[list[NodeBox], list[Arrow]]:
    """Return the boxes in one name scope with their direct neighbours, and their arrows."""
    prefix = scope.rstrip("/") + "/"
    inside = {index for index, item in enumerate(items) if f"{item.name}/".startswith(prefix)}
    if not inside:
        scopes = {"/".join(i.box.scope[: n + 1]) for i in items for n in range(len(i.box.scope))}
        raise NotFoundError(f"no node is in the scope {scope!r}.{suggestion(scope, scopes)}")
    kept = [arrow for arrow in arrows if arrow.source in inside or arrow.target in inside]
    indices = sorted(inside.union(*(arrow[:2] for arrow in kept)))
    new = {old: index for index, old in enumerate(indices)}
    chosen = [
        items[old]
        if old in inside
        else NodeBox(items[old].name, Box((items[old].name,), "outside"))
        for old in indices
    ]
    return chosen, [a._replace(source=new[a.source], target=new[a.target]) for a in kept]


def fold(title: str, items: Sequence[NodeBox], arrows: Sequence[Arrow], most: int) -> Drawing:
    """Return the picture, with at most `most` boxes."""
    boxes = _in_their_scopes(items)
    if len(boxes) > most:
        _move_values_to_users(boxes, arrows)
    parts = _parts(boxes, _flow_order(len(boxes), arrows), most)
    place = {member: index for index, part in enumerate(parts) for member in part.members}
    shown = tuple(_box(part, boxes) for part in parts)
    arrows = _without_clutter(merged(arrows, place), shown)
    # Boxes are wider than they are high. So if many boxes have no incoming arrow, and would stand
    # side by side, draw from left to right, which stacks them in a column.
    is_flat = len(shown) - len({arrow.target for arrow in arrows}) > max(len(shown) // 2, 8)
    return Drawing(title, shown, arrows, across=is_flat)


def _without_clutter(arrows: Sequence[Arrow], boxes: Sequence[Box]) -> tuple[Arrow, ...]:
    """Drop the control-edge arrows from merged boxes to a node, if the node has many of them.

    So many arrows would hide the rest of the picture.
    """
    waits = [a for a in arrows if a.dashed and boxes[a.source].kind == "folded"]
    counts = collections.Counter(arrow.target for arrow in waits)
    hidden = {arrow for arrow in waits if counts[arrow.target] > _MOST_CONTROL_ARROWS}
    return tuple(arrow for arrow in arrows if arrow not in hidden)


def merged(
    arrows: Sequence[Arrow], place: dict[int, int], noun: str = "tensors"
) -> tuple[Arrow, ...]:
    """Return the arrows after boxes are merged, with parallel arrows combined into one.

    `place` maps each old box index to the index of the box that now contains it.
    """
    bundles: dict[tuple[int, int], list[Arrow]] = {}
    for arrow in arrows:
        ends = place[arrow.source], place[arrow.target]
        if ends[0] != ends[1] or arrow.source == arrow.target:
            bundles.setdefault(ends, []).append(arrow)
    result = []
    for ends, bundle in bundles.items():
        shown = [arrow for arrow in bundle if not arrow.dashed] or bundle
        labels = sorted({arrow.label for arrow in shown} - {""})
        count = len({(arrow.source, arrow.label) for arrow in shown})
        label = ", ".join(labels) if count <= _MOST_TYPES_LISTED else f"{count} {noun}"
        if count > 1 and len(labels) == 1 and noun == "tensors":
            label = f"{count} of {labels[0]}"
        result.append(Arrow(*ends, label if labels else "", shown[0].dashed))
    return tuple(result)


def _in_their_scopes(items: Sequence[NodeBox]) -> list[Box]:
    """Return the boxes, with a node `a` moved into the scope `a/` if there is one."""
    scopes = {item.box.scope[: n + 1] for item in items for n in range(len(item.box.scope))}
    own = [(*box.scope, box.lines[0]) for _, box in items]
    return [
        box._replace(scope=scope) if scope in scopes and box.kind in ("op", "value") else box
        for (_, box), scope in zip(items, own, strict=True)
    ]


def _move_values_to_users(boxes: list[Box], arrows: Sequence[Arrow]) -> None:
    """Move each constant and variable into its first user's scope, so that they merge."""
    working = {box.scope[:1] for box in boxes if box.kind != "value"} - {()}
    for arrow in arrows:
        box, user = boxes[arrow.source], boxes[arrow.target]
        if box.kind in ("value", "outside") and box.scope[:1] not in working:
            if user.kind == "output":
                continue
            scope = user.scope if user.scope and box.kind == "value" else None
            boxes[arrow.source] = box._replace(scope=scope or (f"inputs of {user.lines[0]}",))
            working.add(boxes[arrow.source].scope[:1])


def _flow_order(count: int, arrows: Sequence[Arrow]) -> list[int]:
    """Return each box right after its inputs, so that neighbours in the list are related."""
    inputs: list[list[int]] = [[] for _ in range(count)]
    for arrow in arrows:
        inputs[arrow.target].append(arrow.source)
    used = {arrow.source for arrow in arrows}
    order, seen = [], set()
    stack = [(index, False) for index in sorted(range(count), key=lambda i: (i not in used, -i))]
    while stack:
        index, is_done = stack.pop()
        if is_done:
            order.append(index)
        elif index not in seen:
            seen.add(index)
            stack += [(index, True), *((source, False) for source in reversed(inputs[index]))]
    return order


def _children(scope: tuple[str, ...], members: list[int], boxes: Sequence[Box]) -> list[_Cluster]:
    """Split the members of a scope into a cluster for each child scope and each single box."""
    parts: dict[str | int, _Cluster] = {}
    for index in members:
        inner = boxes[index].scope[len(scope) :]
        name = inner[0] if inner else boxes[index].lines[0]
        key = name if inner else index
        part = parts.pop(key, None) or _Cluster(scope, name, [], is_scope=bool(inner))
        part.members.append(index)
        # Reinsert the group at the end of the dict. Groups of boxes are thus ordered by their last
        # member, which puts each group after the boxes that feed it.
        parts[key] = part
    return list(parts.values())


def _runs(parts: list[_Cluster], boxes: Sequence[Box], room: int) -> list[_Cluster]:
    """Merge neighbouring clusters of boxes until at most `room` clusters remain.

    Inputs, outputs and function calls keep their own boxes if there are few of them.
    """
    is_end = [not p.is_scope and boxes[p.members[0]].kind in _UNFOLDED_KINDS for p in parts]
    ends = list(itertools.compress(parts, is_end)) if sum(is_end) <= room // 2 else []
    rest = [part for part, end in zip(parts, is_end, strict=True) if not (end and ends)]
    size = math.ceil(len(rest) / (room - len(ends)))
    for start in range(0, len(rest), size):
        first, *others = run = rest[start : start + size]
        members = [member for part in run for member in part.members]
        whole = _Cluster(first.scope, first.name, members, is_scope=False, last_name=run[-1].name)
        ends.append(whole if others else first)
    return ends


def _parts(boxes: Sequence[Box], order: list[int], most: int) -> list[_Cluster]:
    """Divide all the boxes into at most `most` groups to merge, in data-flow order."""
    shown: list[_Cluster] = []
    closed: list[tuple[int, int, _Cluster]] = []
    most_runs = max(most // 3, _FEWEST_RUNS)

    def show(parts: list[_Cluster]) -> None:
        for part in parts:
            if part.is_scope:
                heapq.heappush(closed, (len(part.scope), -len(part.members), part))
            else:
                shown.append(part)

    top = _children((), order, boxes)
    show(top if len(top) <= most else _runs(top, boxes, min(most, most_runs)))
    while closed:
        part = heapq.heappop(closed)[-1]
        children = _children((*part.scope, part.name), part.members, boxes)
        room = most - len(shown) - len(closed)
        if len(children) <= room:
            show(children)
        elif room >= _FEWEST_RUNS and len(part.members) > len(boxes) // 3:
            show(_runs(children, boxes, min(room, most_runs)))
        else:
            shown.append(part)
    position = {index: rank for rank, index in enumerate(order)}
    return sorted(shown, key=lambda part: position[part.members[-1]])


def _box(part: _Cluster, boxes: Sequence[Box]) -> Box:
    if len(part.members) == 1:
        return boxes[part.members[0]]
    names = [part.name] if part.last_name is None else [part.name, f"to {part.last_name}"]
    return Box((*names, f"{len(part.members):,} nodes"), "folded", part.scope)
