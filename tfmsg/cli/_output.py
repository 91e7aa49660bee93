"""The options that name a command's output, and the writing of it."""

from __future__ import annotations

import sys
from typing import Any

import click

from tfmsg.cli._common import F
from tfmsg.cli._progress import progress_bar
from tfmsg.models import Model
from tfmsg.models._save._atomic import check_file_output
from tfmsg.models._save._folder import leaves_files_behind
from tfmsg.models._save._message import FORMATS, encode, save_message
from tfmsg.models._save._model import folder_for

STANDARD_OUTPUT = "-"

format_option = click.option(
    "--format",
    "file_format",
    type=click.Choice(FORMATS),
    help="The output's format, if not the one that its suffix says (.pb, .pbtxt, .json).",
)


def output_options(command: F) -> F:
    """Adds -o and --force, as the parameters `output` and `force`."""
    output = click.option(
        "-o", "--output", required=True, metavar="PATH", help="Where to write the result."
    )
    force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
    return output(force(command))


def check_output(output: str, force: bool) -> None:
    """Refuse a file that cannot be written before the work, not after it."""
    if output != STANDARD_OUTPUT:
        check_file_output(output, force=force)


def write_message(message: Any, output: str, force: bool, file_format: str | None = None) -> None:
    """Write to a file, or for "-" to standard output, where the default is text."""
    if output != STANDARD_OUTPUT:
        save_message(message, output, format=file_format, force=force)
    elif file_format == "binary" and sys.stdout.isatty():
        raise click.UsageError("binary output would garble the terminal; redirect it")
    else:
        click.echo(encode(message, file_format or "text"), nl=False)


def write_model(model: Model, output: str, force: bool, file_format: str | None = None) -> None:
    """Like `write_message`, but a SavedModel can become a folder with all its files."""
    if output == STANDARD_OUTPUT:
        write_message(model.message, output, force, file_format)
        return
    is_file = folder_for(model.message.proto, output) is None
    with progress_bar("Copying", "B") as progress:
        model.save(output, format=file_format, force=force, progress=progress)
    if model.format == "tfjs" and model.signatures:
        click.echo(f"Note: {output} is a GraphDef, which has no place for the signature.", err=True)
    if is_file and model.kind == "SavedModel" and leaves_files_behind(model.path, output):
        click.echo(
            f"Note: {output} holds the graph alone. To keep variables and assets, give -o a "
            "folder, and choose the format with --format.",
            err=True,
        )
