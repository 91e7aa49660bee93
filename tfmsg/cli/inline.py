"""`tfmsg inline`."""

from __future__ import annotations

import copy
from pathlib import Path

import click

from tfmsg.cli import _passes
from tfmsg.cli._common import echo_json, json_option, model_options, open_model
from tfmsg.cli._output import (
    STANDARD_OUTPUT,
    check_output,
    format_option,
    output_options,
    write_model,
)
from tfmsg.cli._progress import progress_bar
from tfmsg.graph._inline import inline_graph
from tfmsg.graph._source import as_graph, copy_graph
from tfmsg.models import Model
from tfmsg.models._save._model import folder_for


@click.command()
@model_options
@output_options
@click.option("--keep", metavar="FUNCTION", multiple=True, help="Keep this function in any case.")
@click.option("--ignore-noinline", is_flag=True, help="Inline even what is marked to stay a call.")
@_passes.ops_option
@format_option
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
    _passes.check_json(as_json, output)
    model = open_model(path, tags, kind)
    ops = _passes.registry(op_files, model)
    if stays_whole := _stays_whole(model, output):
        model = model._with_message(copy.deepcopy(model.message.proto))
        graph = as_graph(model)
        keep += tuple(sorted(model._meta_graph.object_graph_def.concrete_functions))
    else:
        check_output(output, force)
        graph = copy_graph(model)
    before = _passes.size_of(graph)
    with progress_bar("Inlining", " nodes") as report:
        kept = inline_graph(graph, ops, force=ignore_noinline, keep=keep, progress=report)
    if stays_whole:
        write_model(model, output, force, file_format)
    else:
        _passes.write_graph(graph, [model], output, force, file_format)
        _passes.note_state(graph, [model])
    if as_json:
        echo_json({**_passes.sizes(graph), "kept_calls": [call._asdict() for call in kept]})
    else:
        _passes.note_kept(kept)
        _passes.note(f"{before} became {_passes.size_of(graph)}.")


def _stays_whole(model: Model, output: str) -> bool:
    """Whether the output's name promises what the model is, and not just a graph."""
    if model.kind == "MetaGraphDef":
        return ".meta" in Path(output).suffixes
    if model.kind != "SavedModel" or output == STANDARD_OUTPUT:
        return False
    return Path(output).stem == "saved_model" or bool(folder_for(model.message.proto, output))
