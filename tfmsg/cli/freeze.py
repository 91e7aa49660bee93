"""`tfmsg freeze`: a model as a self-contained GraphDef."""

from __future__ import annotations

from typing import Literal

import click

import tfmsg
from tfmsg._wording import aligned, count
from tfmsg.cli._input import open_checkpoint, open_model, read_ops
from tfmsg.cli._options import (
    STANDARD_STREAM,
    json_option,
    model_options,
    noinline_option,
    ops_option,
    output_options,
    signature_option,
)
from tfmsg.cli._output import check_json, check_output, format_for, note_kept, report, write_message
from tfmsg.cli._printing import note
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import freezing_options, op_table, simplify_options
from tfmsg.formats import meta_file_for
from tfmsg.ops import PIPELINE_OPS

_EXAMPLES = """\b
Examples:
  tfmsg freeze my_model -o frozen.pb
  tfmsg freeze my_model --signature encode --simplify -o encode.pb
  tfmsg freeze stateful_lstm --writes expose -o streaming.pb
  tfmsg freeze model.ckpt.meta --to logits --set is_training=False -o frozen.pb
  tfmsg freeze graph.pbtxt --checkpoint model.ckpt-1000 --to logits -o frozen.pb
"""


@click.command(epilog=_EXAMPLES)
@model_options
@signature_option("Which one, if not serving_default or the only one. Or a function's path.")
@output_options
@freezing_options
@click.option(
    "--device",
    type=click.Choice(["cpu"], case_sensitive=False),
    help="Make it run on a machine that has nothing else, or refuse.",
)
@click.option("--clear-devices", is_flag=True, help="Remove what pins nodes to devices.")
@click.option("--simplify", is_flag=True, help="Also do what `tfmsg simplify` does.")
@simplify_options
@noinline_option
@ops_option
@json_option
def freeze(
    path: str,
    tags: str | None,
    kind: str | None,
    signature: str | None,
    output: str,
    force: bool,
    outputs: list[str],
    inputs: list[str],
    values: dict[str, str],
    checkpoint: str | None,
    writes: Literal["refuse", "drop", "expose"],
    device: str | None,
    clear_devices: bool,
    simplify: bool,
    skip: list[str],
    strip_asserts: bool,
    ignore_noinline: bool,
    op_files: tuple[str, ...],
    file_format: str | None,
    as_json: bool,
) -> None:
    """Turn a model into one GraphDef that runs alone.

    PATH is a SavedModel, a .meta file with its checkpoint, a graph or a TensorFlow.js model.
    Variables and tables become constants, and calls are inlined. The command prints the tensors
    to feed and to fetch, which are named after the signature's keys.
    """
    check_json(as_json, output)
    check_output(output, force)
    model = open_model(meta_file_for(path), tags, kind)
    with progress_bar("Inlining", " nodes") as progress:
        frozen = tfmsg.freeze(
            model,
            signature,
            outputs=outputs,
            inputs=inputs,
            values=values,
            checkpoint=None if checkpoint is None else open_checkpoint(checkpoint),
            writes=writes,
            device=device,
            clear_devices=clear_devices,
            simplify=simplify,
            skip=skip,
            strip_asserts=strip_asserts,
            ignore_noinline=ignore_noinline,
            ops=read_ops(op_files),
            progress=progress,
        )
    if model.kind == "GraphDef":
        file_format = format_for(model, output, file_format)
    if output == STANDARD_STREAM:
        write_message(frozen.graph, output, force, file_format)
    else:
        with progress_bar("Writing", "B") as progress:
            frozen.save(output, format=file_format, force=force, progress=progress)
    note_kept(frozen.kept_calls)
    for name in frozen.unlisted_inputs:
        note(f"{name} must be fed too, though the signature omits it")
    for name in frozen.switches:
        if f"{name}:0" not in frozen.inputs.values():
            note(f"the graph still has the switch {name}; fix it with --set {name}=False")
    if outputs and not frozen.inputs and PIPELINE_OPS & frozen.ops.keys():
        note("the graph has no inputs, and reads its own pipeline; cut that off with --from")
    ops = {"ops_before": frozen.ops_before, "ops": frozen.ops} if simplify else {}
    data: dict[str, object] = {"inputs": frozen.inputs, "outputs": frozen.outputs, **ops}
    if writes == "expose":
        data["state"] = frozen.state
    report(output, as_json, data, _summary(frozen, output))


def _summary(frozen: tfmsg.FrozenGraph, output: str) -> list[str]:
    """Return the report: the tensors to feed and to fetch, and op counts if it was simplified."""
    rows = [["in", *item] for item in frozen.inputs.items()]
    rows += [["out", *item] for item in frozen.outputs.items()]
    variables = count(len(frozen.variables), "variable")
    table = [] if frozen.ops_before is None else ["", *op_table(frozen.ops_before, frozen.ops)]
    return [f"Wrote {output}, with {variables} frozen", *aligned(rows, "  "), *table]
