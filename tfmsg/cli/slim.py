"""`tfmsg slim`: a SavedModel with only what some of its signatures need."""

from __future__ import annotations

import click

import tfmsg
from tfmsg._wording import aligned
from tfmsg.cli._input import open_model
from tfmsg.cli._options import folder_options, json_option, model_options, signatures_option
from tfmsg.cli._output import check_folder, format_for, report, write_model
from tfmsg.cli._progress import progress_bar
from tfmsg.models import Model, parts_of
from tfmsg.saved_model import OBJECT_GRAPH_KEY

_EXAMPLES = """\b
Examples:
  tfmsg slim my_model -o small
  tfmsg slim my_model --signature serving_default --signature embed -o small
"""


@click.command(epilog=_EXAMPLES)
@model_options
@signatures_option("Keep only this one, or serve this tf.function.")
@folder_options
@json_option
def slim(
    path: str,
    tags: str | None,
    kind: str | None,
    keys: tuple[str, ...],
    output: str,
    force: bool,
    as_json: bool,
) -> None:
    """Keep only what a SavedModel's signatures need.

    Their variables, tables and assets stay. Optimizer slots, training traces and other functions
    go, so the result is smaller and loads faster, but Keras cannot rebuild its model from it.
    """
    check_folder(output)
    model = open_model(path, tags, kind)
    with progress_bar("Slimming"):
        result = tfmsg.slim(model, keys or None)
        before, after = _sizes(model), _sizes(result)
    write_model(result, output, force, format_for(model, output, None))
    rows = [[name.replace("_", " "), f"{before[name]:,} -> {after[name]:,}"] for name in before]
    lines = [f"Wrote {output}, with {', '.join(result.signatures)}", *aligned(rows, "  ")]
    report(
        output, as_json, {"kept": list(result.signatures), "before": before, "after": after}, lines
    )


def _sizes(model: Model) -> dict[str, int]:
    """Count a SavedModel's signatures, functions, objects, assets, variables and their bytes."""
    meta_graph, variables = parts_of(model).outline.meta_graph, model.variables
    sizes = [variables.info(key).size for key in variables if key != OBJECT_GRAPH_KEY]
    return {
        "signatures": len(meta_graph.signature_keys()),
        "functions": len(meta_graph.graph_def.library.function),
        "objects": len(meta_graph.objects),
        "assets": len(meta_graph.assets()),
        "variables": len(sizes),
        "variable_bytes": sum(sizes),
    }
