"""`tfmsg summary`: a model's layers, and what they cost."""

from __future__ import annotations

import click

import tfmsg
from tfmsg.analyses import summary_data
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import json_option, model_options, ops_option, signature_option
from tfmsg.cli._printing import echo_json, echo_lines
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import from_option, set_option, to_option

_EXAMPLES = """\b
Examples:
  tfmsg summary my_model
  tfmsg summary frozen.pb --from 'x=float32[1,224,224,3]'
  tfmsg summary model.ckpt.meta --to logits --json
"""


@click.command(epilog=_EXAMPLES)
@model_options
@signature_option("Which one, if not serving_default. Or a function's path.")
@from_option("An input, with its shape.")
@set_option
@to_option("The outputs, in place of the signature's or the likely ones.")
@click.option("--all", "everything", is_flag=True, help="List every op, weight and tensor.")
@ops_option
@json_option
def summary(
    path: str,
    tags: str | None,
    kind: str | None,
    signature: str | None,
    inputs: list[str],
    values: dict[str, str],
    outputs: list[str],
    everything: bool,
    op_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """List a model's layers, with their shapes, parameters and FLOPs.

    A multiply-add is two FLOPs, and an unknown batch size counts as 1.
    """
    model = open_model(path, tags, kind)
    with progress_bar("Counting"):
        found = tfmsg.summary(
            model, signature, inputs, outputs=outputs, values=values, ops=read_ops(op_files)
        )
    if as_json:
        echo_json(summary_data(found))
    else:
        echo_lines(found.text(everything=everything).split("\n"))
