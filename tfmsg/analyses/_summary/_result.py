"""The result of `summary`, and its forms as a table of text and as plain data for JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfmsg._wording import aligned, count, listing, rounded, visible
from tfmsg.network import UNKNOWN_OP, Weight
from tfmsg.ops import XLA_MODULE_OP
from tfmsg.specs import TensorSpec, dtype_name, tensor_text
from tfmsg.tensors import TensorShape


class Layer(NamedTuple):
    """One row of a summary.

    Attributes:
        name: Its name scope, without that of the whole model. Else an input's or a node's name.
        ops: The ops that tell best what it does.
        inputs: The names of the layers that it takes tensors from.
        outputs: The type and shape of each tensor that it hands on.
        parameters: The size of the weights that it is the first to use.
        flops: Its floating-point operations, or None if some of them could not be counted.
    """

    name: str
    ops: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[TensorSpec, ...]
    parameters: int
    flops: int | None

    @property
    def shape(self) -> TensorShape:
        """The shape of its first output."""
        return self.outputs[0].shape if self.outputs else TensorShape(None)


class Uncounted(NamedTuple):
    """A node that the totals leave out: its `name`, its `op`, its `layer`, and the `reason`."""

    name: str
    op: str
    layer: str
    reason: str


class Summary(NamedTuple):
    """What a model is made of and what one run of it costs, as `summary` returns it.

    Attributes:
        signature: The key of the signature, or None for a graph that has none.
        layers: The layers, in the order in which data flows through them.
        parameters: How many numbers the weights hold. With an XLA module, a lower bound.
        flops: The floating-point operations of one run. A multiply-add is two.
        ops: How many nodes of each op run, the most common first.
        weights: The variables and constants that are counted, the largest first.
        tensors: The type and shape of every tensor, by name.
        uncounted: The nodes that the totals leave out. With any, they are lower bounds.
        notes: What was assumed.
    """

    signature: str | None
    layers: tuple[Layer, ...]
    parameters: int
    flops: int
    ops: dict[str, int]
    weights: tuple[Weight, ...]
    tensors: dict[str, TensorSpec]
    uncounted: tuple[Uncounted, ...]
    notes: tuple[str, ...]

    def text(self, *, everything: bool = False) -> str:
        """Return the table that `tfmsg summary` prints. `everything` adds every tensor."""
        return "\n".join(_summary_lines(self, everything))

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        noun = "parameter" if self.parameters == 1 else "parameters"
        sizes = count(len(self.layers), "layer"), f"{_parameters_text(self)} {noun}"
        flops = count(self.flops, "FLOP")
        if self.uncounted:
            flops = f"at least {flops}"
        return f"<Summary of {', '.join(sizes)} and {flops}>"


_MOST_OPS, _MOST_WEIGHTS, _MOST_NAMES = 12, 5, 3


def _summary_lines(summary: Summary, everything: bool) -> Iterator[str]:
    """Yield the table of layers, and then each further section after an empty line."""
    rows = [["Layer", "Ops", "Output", "Parameters", "FLOPs"], *map(_row, summary.layers)]
    yield from aligned(rows, "", numbers=(3, 4))
    yield from ["", *_totals(summary), *map(visible, summary.notes)]
    most_ops, most_weights = (None, None) if everything else (_MOST_OPS, _MOST_WEIGHTS)
    ops = [[op, f"{uses:,}"] for op, uses in summary.ops.items()]
    weights = [[w.name, _spec_text(w.spec), _number(w.parameters)] for w in summary.weights]
    yield from _uncounted(summary)
    yield from _section("Ops that run", ops, most_ops)
    yield from _section("Largest weights", weights, most_weights)
    if everything:
        rows = [[name, _spec_text(spec)] for name, spec in summary.tensors.items()]
        yield from ["", "Tensors", *aligned(rows, "  ")]


def summary_data(summary: Summary) -> dict[str, Any]:
    """Return what `tfmsg summary --json` prints."""
    return summary._asdict() | {
        "layers": [
            layer._asdict()
            | {"outputs": [*map(_spec_data, layer.outputs)], "shape": layer.shape.dims}
            for layer in summary.layers
        ],
        "weights": [
            {"name": w.name, **_spec_data(w.spec), "parameters": w.parameters}
            | {"is_variable": w.is_variable}
            for w in summary.weights
        ],
        "tensors": {name: _spec_data(spec) for name, spec in summary.tensors.items()},
        "uncounted": [each._asdict() for each in summary.uncounted],
    }


def _row(layer: Layer) -> list[str]:
    outputs = listing([*map(_spec_text, layer.outputs)], 1)
    ops = ", ".join(layer.ops[:_MOST_NAMES])
    if len(layer.ops) > _MOST_NAMES:
        ops += ", ..."
    is_unknown = XLA_MODULE_OP in layer.ops and not layer.parameters
    parameters = None if is_unknown else layer.parameters
    return [layer.name, ops, outputs, _number(parameters), _number(layer.flops)]


def _parameters_text(summary: Summary) -> str:
    """Return the number of parameters as text, with "at least" if some could not be counted."""
    has_open_shape = any(weight.parameters is None for weight in summary.weights)
    has_module = XLA_MODULE_OP in summary.ops
    if has_module and not summary.parameters:
        return "unknown"
    if has_module or has_open_shape:
        return f"at least {summary.parameters:,}"
    return f"{summary.parameters:,}"


def _totals(summary: Summary) -> list[str]:
    parameters = _parameters_text(summary)
    constants = sum(w.parameters or 0 for w in summary.weights if not w.is_variable)
    if 0 < constants < summary.parameters:
        parameters += f", of which {constants:,} are constants"
    flops = f"at least {summary.flops:,}" if summary.uncounted else f"{summary.flops:,}"
    if summary.flops >= 10**6:
        flops += f" ({rounded(summary.flops)})"
    rows = [["Signature", summary.signature]] if summary.signature else []
    return aligned([*rows, ["Parameters", parameters], ["FLOPs", flops]], "")


def _uncounted(summary: Summary) -> Iterator[str]:
    """Yield the sections that list the nodes left out of the totals, one for each reason."""
    by_reason: dict[str, list[Any]] = {}
    for each in summary.uncounted:
        by_reason.setdefault(each.reason, []).append(each)
    for reason, nodes in by_reason.items():
        layers: dict[str, list[str]] = {}
        for each in nodes:
            layers.setdefault(each.op, []).append(each.layer)
        rows = [
            [op, f"{count(len(names), 'node')} in {listing([*dict.fromkeys(names)], _MOST_NAMES)}"]
            for op, names in layers.items()
        ]
        yield from ["", f"Not counted, because {reason}", *aligned(rows, "  ")]
    inputs = [layer for layer in summary.layers if layer.ops == ("Input",)]
    vague = [each.name for each in inputs if each.shape.dims is None or None in each.shape.dims[1:]]
    if vague and by_reason.keys() - {UNKNOWN_OP}:
        yield visible(f"It may help to give the shape of {listing(vague, _MOST_NAMES)} (--from).")


def _section(title: str, rows: Sequence[list[str]], most: int | None) -> Iterator[str]:
    if shown := rows[:most]:
        yield from ["", title, *aligned(shown, "  ", numbers=[len(shown[0]) - 1])]
        if len(shown) < len(rows):
            yield f"  ... and {len(rows) - len(shown):,} more (--all)"


def _number(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _spec_text(spec: TensorSpec) -> str:
    return tensor_text(spec.dtype or None, spec.shape)


def _spec_data(spec: TensorSpec) -> dict[str, Any]:
    return {"dtype": dtype_name(spec.dtype) if spec.dtype else None, "shape": spec.shape.dims}
