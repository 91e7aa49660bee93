"""`tfmsg simplify`: the same results from fewer nodes."""

from __future__ import annotations

import click

import tfmsg
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import (
    json_option,
    model_options,
    ops_option,
    output_options,
)
from tfmsg.cli._output import check_json, check_output, format_for, report, write_model
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import from_option, op_table, set_option, simplify_options, to_option

_EXAMPLES = """\b
Examples:
  tfmsg simplify frozen.pb -o small.pb
  tfmsg simplify frozen.pb --from 'x=float32[1,224,224,3]' --to logits -o batch1.pb
  tfmsg simplify my_model -o simpler_model
"""


@click.command(epilog=_EXAMPLES)
@model_options
@output_options
@to_option("The tensors to keep, if not all that nothing uses.")
@from_option("Cut here, or fix an input's shape.")
@set_option
@simplify_options
@ops_option
@json_option
def simplify(
    path: str,
    tags: str | None,
    kind: str | None,
    output: str,
    force: bool,
    outputs: list[str],
    inputs: list[str],
    values: dict[str, str],
    skip: list[str],
    strip_asserts: bool,
    op_files: tuple[str, ...],
    file_format: str | None,
    as_json: bool,
) -> None:
    """Fold constants, and remove what does nothing.

    Inputs and outputs keep their names, and the results stay the same up to float rounding. A
    SavedModel stays one, with its variables; to fold those too, use `tfmsg freeze --simplify`.
    """
    check_json(as_json, output)
    model = open_model(path, tags, kind)
    if model.kind != "SavedModel":
        check_output(output, force)
    with progress_bar("Simplifying", " nodes") as progress:
        result = tfmsg.simplify(
            model,
            outputs,
            inputs,
            values,
            skip=skip,
            strip_asserts=strip_asserts,
            ops=read_ops(op_files),
            progress=progress,
        )
    before = model.ops
    write_model(result, output, force, format_for(model, output, file_format))
    data = {"ops_before": dict(before), "ops": dict(result.ops)}
    report(output, as_json, data, [f"Wrote {output}", *op_table(before, result.ops)])
