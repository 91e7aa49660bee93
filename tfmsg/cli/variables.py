"""`tfmsg variables`: list a model's variables, or write them to a file."""

from __future__ import annotations

import click

from tfmsg import list_variables, save_variables
from tfmsg._wording import count
from tfmsg.cli._input import open_model_or_checkpoint
from tfmsg.cli._options import STANDARD_STREAM, force_option, json_option, model_options, pairs
from tfmsg.cli._printing import echo_json, echo_lines
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._variable_table import bytes_text, table_lines, total_lines, variables_data

_EXAMPLES = """\b
Examples:
  tfmsg variables my_model --sort size
  tfmsg variables training/ckpt-7 --json
  tfmsg variables my_model -o weights.safetensors --drop 'optimizer/*'
  tfmsg variables model.ckpt -o new.ckpt --rename old_scope=new_scope
"""


@click.command(epilog=_EXAMPLES)
@model_options
@click.option(
    "--sort",
    type=click.Choice(["name", "size"]),
    default="name",
    help="List by name, or the largest first.",
)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="Write a .safetensors file, a .npz file, or a checkpoint with this prefix.",
)
@force_option
@click.option(
    "--rename",
    metavar="OLD=NEW",
    multiple=True,
    callback=pairs,
    help="Give a variable, or a scope of them, another name in the output.",
)
@click.option(
    "--drop",
    metavar="PATTERN",
    multiple=True,
    help="Leave out the variables whose name or key matches. * is any text.",
)
@json_option
def variables(
    path: str,
    tags: str | None,
    kind: str | None,
    sort: str,
    output: str | None,
    force: bool,
    rename: dict[str, str],
    drop: tuple[str, ...],
    as_json: bool,
) -> None:
    """List variables, or write them to a file.

    PATH is a SavedModel, a .meta file, a frozen graph, or a checkpoint: its prefix, its index or
    its folder.
    """
    if output == STANDARD_STREAM:
        raise click.UsageError("variables cannot go to standard output; give -o a file")
    if rename and output is None:
        raise click.UsageError("--rename applies to the output; give -o")
    source = open_model_or_checkpoint(path, tags, kind)
    listed = list_variables(source, drop=drop)
    if sort == "size":
        listed.sort(key=lambda variable: -variable.size)
    report = {"path": path, **variables_data(listed)}
    if output is not None:
        with progress_bar("Writing", "B") as progress:
            names = save_variables(
                source, output, rename=rename, drop=drop, force=force, progress=progress
            )
        report |= {"output": output, "names": names}
    if as_json:
        echo_json(report)
    elif output is None:
        echo_lines([*table_lines(listed), *total_lines(listed)])
    else:
        size = bytes_text(sum(variable.size for variable in listed))
        echo_lines([f"Wrote {count(len(listed), 'variable')}, {size}, to {output}."])
