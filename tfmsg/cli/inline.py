"""`tfmsg inline`: calls replaced by the bodies of their functions."""

from __future__ import annotations

from pathlib import Path

import click

import tfmsg
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import (
    STANDARD_STREAM,
    json_option,
    model_options,
    noinline_option,
    ops_option,
    output_options,
)
from tfmsg.cli._output import (
    GraphSize,
    check_json,
    check_output,
    format_for,
    note_kept,
    report,
    require_graph,
    write_graph,
    write_model,
)
from tfmsg.cli._progress import progress_bar
from tfmsg.formats import folder_for
from tfmsg.models import Model, parts_of


@click.command()
@model_options
@output_options
@click.option("--keep", metavar="FUNCTION", multiple=True, help="Keep this function in any case.")
@noinline_option
@ops_option
@json_option
def inline(
    path: str,
    tags: str | None,
    kind: str | None,
    output: str,
    force: bool,
    keep: tuple[str, ...],
    ignore_noinline: bool,
    op_files: tuple[str, ...],
    file_format: str | None,
    as_json: bool,
) -> None:
    """Replace calls by the bodies of their functions.

    Every name can still be fetched. The result is a GraphDef. A SavedModel stays one if the output
    is a folder or a saved_model.pb, and a MetaGraphDef if it is a .meta file.

    \b
    Examples:
      tfmsg inline graph.pb -o flat.pb
      tfmsg inline my_model -o flat_model
    """
    check_json(as_json, output)
    model = require_graph(open_model(path, tags, kind))
    stays_whole = _stays_whole(model, output)
    kept: list[tfmsg.KeptCall] = []
    if not stays_whole:
        check_output(output, force)
    job = tfmsg.inline_model if stays_whole else tfmsg.inline
    with progress_bar("Inlining", " nodes") as progress:
        flat = job(
            model,
            ignore_noinline=ignore_noinline,
            keep=keep,
            ops=read_ops(op_files),
            progress=progress,
            on_kept=kept.append,
        )
    if isinstance(flat, Model):
        write_model(flat, output, force, format_for(model, output, file_format))
    else:
        write_graph(flat, [model], output, force, file_format)
    if not as_json:
        note_kept(kept)
    data = {**GraphSize.of(flat)._asdict(), "kept_calls": [call._asdict() for call in kept]}
    report(output, as_json, data, [f"{GraphSize.of(model)} became {GraphSize.of(flat)}."])


def _stays_whole(model: Model, output: str) -> bool:
    """Return whether the output is named like a SavedModel or a .meta, and not a GraphDef."""
    if model.kind == "MetaGraphDef":
        return ".meta" in Path(output).suffixes
    if model.kind != "SavedModel" or output == STANDARD_STREAM:
        return False
    return Path(output).stem == "saved_model" or bool(folder_for(parts_of(model).root, output))
