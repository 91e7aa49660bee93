"""A summary as a table, and as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tfmsg._wording import aligned, count, listing, rounded, visible
from tfmsg.network import UNKNOWN_OP
from tfmsg.ops import XLA_MODULE_OP
from tfmsg.specs import TensorSpec, dtype_name, tensor_text

if TYPE_CHECKING:
    from tfmsg.analyses._summary._result import Layer, Summary

_MOST_OPS, _MOST_WEIGHTS, _MOST_NAMES = 12, 5, 3


def summary_lines(summary: Summary, everything: bool) -> Iterator[str]:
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


def parameters_text(summary: Summary) -> str:
    """Return the number of parameters, qualified if there may be more."""
    has_open_shape = any(weight.parameters is None for weight in summary.weights)
    has_module = XLA_MODULE_OP in summary.ops
    if has_module and not summary.parameters:
        return "unknown"
    if has_module or has_open_shape:
        return f"at least {summary.parameters:,}"
    return f"{summary.parameters:,}"


def _totals(summary: Summary) -> list[str]:
    parameters = parameters_text(summary)
    constants = sum(w.parameters or 0 for w in summary.weights if not w.is_variable)
    if 0 < constants < summary.parameters:
        parameters += f", of which {constants:,} are constants"
    flops = f"at least {summary.flops:,}" if summary.uncounted else f"{summary.flops:,}"
    if summary.flops >= 10**6:
        flops += f" ({rounded(summary.flops)})"
    rows = [["Signature", summary.signature]] if summary.signature else []
    return aligned([*rows, ["Parameters", parameters], ["FLOPs", flops]], "")


def _uncounted(summary: Summary) -> Iterator[str]:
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
        yield from [f"  ... and {len(rows) - len(shown):,} more (--all)"] * (len(shown) < len(rows))


def _number(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _spec_text(spec: TensorSpec) -> str:
    return tensor_text(spec.dtype or None, spec.shape)


def _spec_data(spec: TensorSpec) -> dict[str, Any]:
    return {"dtype": dtype_name(spec.dtype) if spec.dtype else None, "shape": spec.shape.dims}
