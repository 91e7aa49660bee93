"""`tfmsg export`: a servable SavedModel from a graph."""

from __future__ import annotations

import click

import tfmsg
from tfmsg._wording import aligned
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import (
    folder_options,
    json_option,
    model_options,
    ops_option,
    signature_option,
)
from tfmsg.cli._output import check_folder, report, write_model
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import from_option, set_option, to_option
from tfmsg.models import overview, parts_of
from tfmsg.saved_model import asset_names, signature_tensor_text

_EXAMPLES = """\b
Examples:
  tfmsg export frozen.pb -o my_model
  tfmsg export model.ckpt.meta --from image=x --to scores=Softmax -o my_model
  tfmsg export web/model.json --from 'input=float32[1,224,224,3]' -o my_model
"""


@click.command(epilog=_EXAMPLES)
@model_options
@from_option("A tensor to feed, besides the placeholders that are needed.")
@set_option
@to_option("A tensor to return, if not the signature's or the likely ones.")
@signature_option("The signature or the tf.function to export, or else a new key.")
@folder_options
@ops_option
@json_option
def export(
    path: str,
    tags: str | None,
    kind: str | None,
    inputs: list[str],
    values: dict[str, str],
    outputs: list[str],
    signature: str | None,
    output: str,
    force: bool,
    op_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Make a servable SavedModel of a graph.

    PATH is a frozen graph, a .meta file beside its checkpoint, a TensorFlow.js model or a
    SavedModel. Training ops and device pins are left out.
    """
    check_folder(output)
    source, ops = open_model(path, tags, kind), read_ops(op_files)
    with progress_bar("Exporting"):
        model = tfmsg.export(source, outputs, inputs, values=values, signature=signature, ops=ops)
    write_model(
        model,
        output,
        force,
        "text" if source.kind == model.kind and source.format == "text" else None,
    )
    assets, lines = asset_names(parts_of(model).root), []
    for key, each in model.signatures.items():
        rows = [
            [side, name, signature_tensor_text(tensor), ", ".join(tensor.tensors)]
            for side, tensors in (("in", each.inputs), ("out", each.outputs))
            for name, tensor in tensors.items()
        ]
        lines += [f"Wrote {output}, with the signature {key}", *aligned(rows, "  ")]
    if assets:
        lines.append(f"Its assets are {', '.join(assets)}")
    data = {"signatures": overview(model, traces=False)["signatures"], "assets": assets}
    report(output, as_json, data, lines)
