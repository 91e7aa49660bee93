"""`tfmsg tfjs`: a model for TensorFlow.js."""

from __future__ import annotations

from typing import Literal

import click

import tfmsg
from tfmsg._wording import count
from tfmsg.cli._input import open_checkpoint, open_model, read_ops
from tfmsg.cli._options import (
    STANDARD_STREAM,
    folder_options,
    json_option,
    model_options,
    ops_option,
    signature_option,
)
from tfmsg.cli._output import report
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import freezing_options, skip_option
from tfmsg.formats import QUANTIZED_TYPES, check_tfjs_output, meta_file_for

_EXAMPLES = """\b
Examples:
  tfmsg tfjs my_model -o web_model
  tfmsg tfjs my_model --signature encode --quantize float16 -o web_model
  tfmsg tfjs frozen.pb --from images --to logits -o web_model
"""


@click.command(epilog=_EXAMPLES)
@model_options
@signature_option("Which one, if not serving_default or the only one. Or a function's path.")
@folder_options
@click.option(
    "--quantize",
    type=click.Choice(QUANTIZED_TYPES),
    help="Store the weights in half or a quarter of the bytes.",
)
@freezing_options
@skip_option
@ops_option
@json_option
def tfjs(
    path: str,
    tags: str | None,
    kind: str | None,
    signature: str | None,
    output: str,
    force: bool,
    quantize: str | None,
    outputs: list[str],
    inputs: list[str],
    values: dict[str, str],
    checkpoint: str | None,
    writes: Literal["refuse", "drop", "expose"],
    skip: list[str],
    op_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Convert a model for TensorFlow.js.

    PATH is whatever `tfmsg freeze` takes. The result is a graph model that gives TensorFlow's
    numbers, under the signature's own keys. If the runtime cannot compute the model, the command
    lists all that is in the way, and writes nothing.
    """
    if output == STANDARD_STREAM:
        raise click.UsageError("the result is several files, so -o must be a folder")
    check_tfjs_output(output, force=force)
    with progress_bar("Inlining", " nodes") as progress:
        saved = tfmsg.save_tfjs(
            open_model(meta_file_for(path), tags, kind),
            output,
            signature,
            outputs=outputs,
            inputs=inputs,
            values=values,
            quantize=quantize,
            checkpoint=None if checkpoint is None else open_checkpoint(checkpoint),
            writes=writes,
            skip=skip,
            ops=read_ops(op_files),
            force=force,
            progress=progress,
        )
    data = vars(saved) | {"path": output, "size": saved.size, "javascript": saved.javascript}
    report(output, as_json, data, _summary(saved, output, quantize))


def _summary(saved: tfmsg.TfjsModel, output: str, quantize: str | None) -> list[str]:
    nodes, shards = count(sum(saved.ops.values()), "node"), count(len(saved.files) - 1, "shard")
    lines = [f"Wrote {output}: {count(saved.size, 'byte')}, with {nodes} and {shards}"]
    if quantize:
        lines.append(f"The largest rounding error in a weight is {saved.rounding_error:.2g}.")
    if saved.removed_assertions:
        removed = count(saved.removed_assertions, "assertion")
        lines.append(f"Removed {removed}, so the model no longer rejects what they did.")
    if saved.narrowed:
        lines.append(f"TensorFlow.js holds the model's {' and '.join(saved.narrowed)} in 32 bits.")
    return [*lines, "", *saved.javascript.splitlines()]
