"""Opening the models, checkpoints and op lists that a command is given."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click

from tfmsg.cli._options import STANDARD_STREAM, follows_links
from tfmsg.cli._printing import echo_json, note
from tfmsg.cli._progress import progress_bar
from tfmsg.errors import Error
from tfmsg.formats import names_checkpoint
from tfmsg.models import Model, load, load_whole

if TYPE_CHECKING:
    from tfmsg.checkpoint import Variables
    from tfmsg.ops import OpRegistry

T = TypeVar("T")


def open_model(path: str, tags: str | None, kind: str | None, *, whole: bool = False) -> Model:
    """Open a model, and print `model.notes` on standard error.

    With `whole`, a SavedModel with several meta graphs opens without `tags`.
    """
    source = sys.stdin.buffer if path == STANDARD_STREAM else path
    with progress_bar("Reading"):
        if whole:
            model = load_whole(source, kind, follow_links=follows_links())
        else:
            model = load(source, tags=tags, kind=kind, follow_links=follows_links())
    for text in model.notes:
        note(f"Note: {text}.")
    return model


def open_model_or_checkpoint(path: str, tags: str | None, kind: str | None) -> Model | Variables:
    """Open a model as `open_model` does, or else the checkpoint that the path names."""
    try:
        return open_model(path, tags, kind)
    except Error:
        if not names_checkpoint(path):
            raise
    return open_checkpoint(path)


def open_checkpoint(path: str) -> Variables:
    """Open a checkpoint's prefix, file or folder."""
    from tfmsg.checkpoint import load_checkpoint

    return load_checkpoint(path, follow_links=follows_links())


def read_ops(op_files: Iterable[str]) -> OpRegistry:
    """Return the built-in ops, with those that the files of --ops declare."""
    from tfmsg.ops import OpRegistry

    ops = OpRegistry()
    for path in op_files:
        ops.add_file(path)
    return ops


def each_result(
    paths: Iterable[str], job: Callable[[str], T], *, as_json: bool
) -> Iterator[tuple[str, T | None]]:
    """Yield each path with the result of `job`, or with None after printing the job's error."""
    for path in paths:
        try:
            result = job(path)
        except Error as error:
            click.echo(f"Error: {error}", err=True)
            if as_json:
                echo_json({"path": path, "ok": False, "error": str(error)}, one_line=True)
            result = None
        yield path, result
