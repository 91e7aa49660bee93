"""Merge a network's layers into blocks, so that a deep network fits in a picture.

The sequence of layers is cut where the fewest tensors cross, which finds residual blocks without
knowing their names. Blocks are then expanded while there is room, one of each structure first.
Blocks that repeat their predecessors stay merged.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tfmsg.network import PRODUCT_OPS, LayerGroup, is_free

_LONGEST_PATTERN = 12
_FEWEST_RUNS = 3


class LayerBlock(NamedTuple):
    """Layers that are drawn as one box.

    Attributes:
        layers: In the order of the flow.
        is_chain: Whether they are one layer with its trailing steps, such as an activation.
        repeats: How many times they repeat the layers just before them, or 0.
        pattern: The first of the layers that they repeat.
    """

    layers: list[LayerGroup]
    is_chain: bool = False
    repeats: int = 0
    pattern: LayerGroup | None = None


class _Span(NamedTuple):
    """A range of indices into the list of chains. A chain is a layer with its trailing steps."""

    start: int
    stop: int
    # If this range of layers repeats the layers just before it, the length of the repeated pattern.
    # A layer and its trailing ops, such as an activation, count as one.
    period: int = 0


def fold_layers(layers: list[LayerGroup], most: int) -> list[LayerBlock]:
    """Return the layers as at most `most` blocks, in their order."""
    if len(layers) <= most:
        return [LayerBlock([layer], is_chain=True) for layer in layers]
    chains = _chains(layers)
    blocks = []
    for start, stop, period in _Folder(chains).spans(most):
        members = [layer for chain in chains[start:stop] for layer in chain]
        if period:
            blocks.append(
                LayerBlock(members, False, (stop - start) // period, chains[start - period][0])
            )
        else:
            blocks.append(LayerBlock(members, is_chain=stop - start == 1))
    return blocks


def _chains(layers: list[LayerGroup]) -> list[list[LayerGroup]]:
    """Group each layer with the light layers that follow it, such as a batch norm and a ReLU."""
    users: dict[LayerGroup, set[LayerGroup]] = {}
    for layer in layers:
        for source in layer.inputs.values():
            users.setdefault(source, set()).add(layer)
    chains: list[list[LayerGroup]] = []
    for before, layer in zip([None, *layers], layers, strict=False):
        follows = before and set(layer.inputs.values()) == {before} and users[before] == {layer}
        if follows and (_finishes(layer) or [each.ops for each in chains[-1]] == [["Pad"]]):
            chains[-1].append(layer)
        else:
            chains.append([layer])
    return chains


def _finishes(layer: LayerGroup) -> bool:
    """Return whether a layer only post-processes its input, elementwise or by moving data."""
    shapes = {tensor.spec.shape for tensor in (*layer.inputs, *layer.outputs)}
    is_light = PRODUCT_OPS.isdisjoint(layer.ops) and not any("Pool" in op for op in layer.ops)
    # Padding belongs to the layer after it.
    if layer.ops == ["Pad"]:
        return False
    only_moves = all(map(is_free, layer.ops)) and not layer.weights
    return is_light and (len(shapes) == 1 or only_moves)


class _Folder:
    """Chooses which ranges of consecutive layers are drawn as one box."""

    def __init__(self, chains: Sequence[list[LayerGroup]]) -> None:
        designs: dict[Hashable, int] = {}
        self._designs = [designs.setdefault(_design(chain), len(designs)) for chain in chains]
        self._ops = [tuple(op for layer in chain for op in layer.ops) for chain in chains]
        self._widths = _widths(chains)

    def spans(self, most: int) -> list[_Span]:
        """Divide all the layers into at most `most` ranges, each to be drawn as one box."""
        shown: list[_Span] = []
        closed: list[tuple[bool, int, int, _Span]] = []
        seen: dict[Hashable, int] = {}

        def offer(spans: list[_Span], depth: int) -> None:
            for span in spans:
                # Ranges of layers with the same ops count as alike, even if their shapes differ.
                outline = tuple(self._ops[span.start : span.stop])
                seen[outline] = seen.get(outline, 0) + 1
                heapq.heappush(closed, (span.period > 0, seen[outline], depth, span))

        offer(_in_runs(self._split(_Span(0, len(self._designs))), most), 0)
        while closed:
            *_, depth, span = heapq.heappop(closed)
            room = most - len(shown) - len(closed)
            if span.period or span.stop - span.start == 1:
                shown.append(span)
            elif span.stop - span.start > len(self._designs) // 4 and room >= _FEWEST_RUNS:
                offer(_in_runs(self._split(span), room), depth + 1)
            elif len(parts := self._opened(span, room)) <= room:
                # Draw a small block either fully expanded or as one box, never partly expanded.
                shown += parts
            else:
                shown.append(span)
        return sorted(shown)

    def _opened(self, span: _Span, most: int) -> list[_Span]:
        """Split a range of layers again and again, stopping once there are more than `most` parts.

        A part is not split further if it is one layer with its trailing ops, or if it repeats the
        layers before it.
        """
        done, pending = list[_Span](), [span]
        while pending and len(done) + len(pending) <= most:
            part = pending.pop()
            if part.period or part.stop - part.start == 1:
                done.append(part)
            else:
                pending += self._split(part)
        return done + pending

    def _split(self, span: _Span) -> list[_Span]:
        """Split a range of layers at the points where the fewest connections cross.

        Consecutive parts that repeat the parts before them are joined into one.
        """
        gaps = range(span.start + 1, span.stop)
        least = min((self._widths[gap] for gap in gaps), default=0)
        cuts = [span.start, *(gap for gap in gaps if self._widths[gap] == least), span.stop]
        designs = [self._design_of(_Span(*ends)) for ends in itertools.pairwise(cuts)]
        parts, at = [], 0
        while at < len(designs):
            length, period = _repeats(designs, at)
            length = length or 1
            parts.append(_Span(cuts[at], cuts[at + length], cuts[at] - cuts[at - period]))
            at += length
        return parts

    def _design_of(self, span: _Span) -> tuple[int, ...]:
        return tuple(self._designs[span.start : span.stop])


def _repeats(designs: Sequence[Hashable], at: int) -> tuple[int, int]:
    """Detect a repeating pattern at index `at`, and return (repeated items, pattern length).

    For A B A B A B and `at=2`, the result is (4, 2). Without a repeat, it is (0, 0).
    """
    for period in range(1, min(at, _LONGEST_PATTERN) + 1):
        stop = at
        while designs[stop : stop + period] == designs[at - period : at]:
            stop += period
        if stop > at:
            return stop - at, period
    return 0, 0


def _in_runs(parts: list[_Span], most: int) -> list[_Span]:
    """Merge neighbouring ranges of layers until at most `most` ranges remain."""
    if len(parts) <= most:
        return parts
    size = -(-len(parts) // max(most // 2, min(most, _FEWEST_RUNS)))
    runs = [parts[start : start + size] for start in range(0, len(parts), size)]
    return [_Span(run[0].start, run[-1].stop) for run in runs]


def _design(chain: list[LayerGroup]) -> Hashable:
    """Return a key that is equal for layer groups with equal ops, parameter counts and shapes."""
    return tuple(
        (*layer.ops, layer.parameters, *(tensor.spec for tensor in layer.outputs))
        for layer in chain
    )


def _widths(chains: Sequence[list[LayerGroup]]) -> list[int]:
    """Return, for each cut between consecutive groups of layers, how many connections cross it.

    A group counts once if it is before the cut and a layer after the cut uses its output.
    """
    places = {layer: at for at, chain in enumerate(chains) for layer in chain}
    spans: dict[LayerGroup | int, list[int]] = {}
    for layer, at in places.items():
        for source in layer.inputs.values():
            # No layer produces an input of the network, so treat the input as produced by the first
            # group of layers that uses it.
            span = spans.setdefault(places.get(source, source), [places.get(source, at), at])
            span[1] = at
    changes = [0] * (len(chains) + 1)
    for first, last in spans.values():
        changes[first + 1] += 1
        changes[max(first, last) + 1] -= 1
    return list(itertools.accumulate(changes))
