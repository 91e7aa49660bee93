"""A network's layers as boxes, and the tensors between them as arrows."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

from tfmsg._wording import count, listing, suggestion
from tfmsg.analyses._draw._blocks import LayerBlock, fold_layers
from tfmsg.analyses._draw._drawing import LONGEST_LINE, Arrow, Box, Drawing
from tfmsg.analyses._draw._fold import merged
from tfmsg.analyses._draw._nodes import edge_label
from tfmsg.errors import NotFoundError
from tfmsg.network import PRODUCT_OPS, LayerGroup, Network, StepOutput

_MOST_OPS, _MOST_SHAPES = 4, 3


def draw_network(title: str, network: Network, most: int, scope: str | None = None) -> Drawing:
    """Return the picture of all layers, or of those in one scope, with at most `most` boxes."""
    layers = [layer for layer in network.layers if not layer.is_input]
    if scope:
        layers, title = _in_scope(layers, scope), f"{title}: {scope}"
    inside = set(layers)
    edges: list[tuple[LayerGroup, LayerGroup | str, StepOutput]] = [
        (source, layer, tensor)
        for layer in network.layers
        for tensor, source in layer.inputs.items()
        if source in inside or layer in inside
    ]
    outputs = network.outputs.items()
    edges += [(by, name, tensor) for name, (tensor, by) in outputs if by in inside or not scope]
    before = list(dict.fromkeys(source for source, _, _ in edges if source not in inside))
    after = list(dict.fromkeys(user for _, user, _ in edges if user not in inside))
    after = [end for end in after if end not in before]

    boxes: list[tuple[Box, Sequence[LayerGroup | str]]] = [*_end_boxes(before, "input", most)]
    last = _end_boxes(after, "output", most)
    # No box would be left for the layers, so leave out the outputs.
    if len(boxes) + len(last) == most and layers:
        edges, last = [edge for edge in edges if edge[1] not in after], []
    blocks = fold_layers(layers, most - len(boxes) - len(last))
    boxes += [*((_block_box(block), block.layers) for block in blocks), *last]
    place = {member: at for at, (_, members) in enumerate(boxes) for member in members}
    # Give each tensor its own source index, so that `merged` can count the distinct tensors that a
    # combined arrow stands for.
    numbers = {tensor: len(boxes) + n for n, (_, _, tensor) in enumerate(edges)}
    arrows = [
        Arrow(numbers[tensor], place[user], edge_label(tensor.step.frame.shapes, tensor.value))
        for _, user, tensor in edges
    ]
    moves = {at: at for at in range(len(boxes))} | {numbers[t]: place[by] for by, _, t in edges}
    return Drawing(title, tuple(box for box, _ in boxes), merged(arrows, moves))


def _in_scope(layers: list[LayerGroup], scope: str) -> list[LayerGroup]:
    """Return the layers in a name scope, given as either `dense` or `model/dense`."""
    prefix = scope.rstrip("/") + "/"
    found = [
        layer
        for layer in layers
        if any(f"{name}/".startswith(prefix) for name in (layer.name, layer.flow[0].name))
    ]
    if not found:
        near = suggestion(scope, [layer.name for layer in layers])
        raise NotFoundError(f"no layer is in the scope {scope!r}.{near}")
    return found


def _end_boxes(
    ends: Sequence[LayerGroup | str], kind: str, most: int
) -> list[tuple[Box, Sequence[LayerGroup | str]]]:
    """Return a box for each input or output, or one for all if they would crowd out the layers."""
    names = [end if isinstance(end, str) else end.name for end in ends]
    if len(ends) > max(most // 4, 1):
        return [(Box((count(len(ends), kind), listing(names, 2)), kind), ends)]
    kinds = [kind if isinstance(end, str) or end.is_input else "outside" for end in ends]
    return [(Box((name,), k), [end]) for name, k, end in zip(names, kinds, ends, strict=True)]


def _block_box(block: LayerBlock) -> Box:
    layers = block.layers
    levels = zip(*(layer.path[:-1] for layer in layers), strict=False)
    scope = tuple(names[0] for names in itertools.takewhile(lambda n: len(set(n)) == 1, levels))
    first, last = ("/".join(layer.path[len(scope) :]) for layer in (layers[0], layers[-1]))
    parameters = sum(layer.parameters for layer in layers)
    lines = [first] if len(layers) == 1 else [f"{first} to {last}"]
    if len(lines[0]) > LONGEST_LINE and len(layers) > 1:
        lines = [first, f"to {last}"]
    if block.is_chain:
        lines += [_ops_line(layers), _weights_line(layers)]
        return Box(
            tuple(dict.fromkeys(filter(None, lines))), "layer" if parameters else "op", scope
        )
    if block.pattern:
        lines.append(f"{count(block.repeats, 'more block')} like the one")
        lines.append(f"that starts at {block.pattern.path[-1]}")
    else:
        ops = collections.Counter(op for layer in layers for op in layer.ops)
        ranked = sorted(ops, key=lambda op: op not in PRODUCT_OPS)
        counted = [f"{ops[op]} {op}" for op in ranked]
        lines += filter(None, [", ".join(counted[:2]), listing(counted[2:], _MOST_OPS - 2)])
    lines.append(f"{count(len(layers), 'layer')}, {count(parameters, 'parameter')}")
    return Box(tuple(lines), "folded", scope)


def _ops_line(layers: Sequence[LayerGroup]) -> str:
    ops = list(dict.fromkeys(op for layer in layers for op in layer.ops if op != "Identity"))
    loop = ""
    if "While" in ops:
        ops.remove("While")
        trips = [step.times for layer in layers for step in layer.flow]
        known = [times for times in trips if isinstance(times, int)]
        loop = f"loop of {max(known)}: " if len(known) == len(trips) else "loop: "
    if len(ops) > _MOST_OPS:
        ops = [*ops[:_MOST_OPS], "..."]
    return loop + " + ".join(ops)


def _weights_line(layers: Sequence[LayerGroup]) -> str:
    """Return a line of text with the layers' weight shapes and their number of parameters.

    Only weights with two or more axes, such as kernels and embedding tables, have a shape listed.
    """
    weights = [weight for layer in layers for weight in layer.weights]
    kernels = [dims for weight in weights if len(dims := weight.spec.shape.dims or ()) > 1]
    shapes = collections.Counter(
        "\N{MULTIPLICATION SIGN}".join(map(str, d)) for d in kernels if None not in d
    )
    listed = [shape if n == 1 else f"{n} of {shape}" for shape, n in shapes.items()]
    parameters = sum(layer.parameters for layer in layers)
    size = count(parameters, "parameter") if parameters else ""
    return f"{', '.join(listed[:_MOST_SHAPES])} ({size})" if listed else size
