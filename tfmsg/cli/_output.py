"""Writing a command's result to the output that it was given, and reporting on it."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tfmsg._wording import a, count
from tfmsg.cli._options import STANDARD_STREAM
from tfmsg.cli._printing import echo_json, echo_lines, note
from tfmsg.cli._progress import progress_bar
from tfmsg.errors import InvalidArgumentError
from tfmsg.files import check_file_output, preferred_to
from tfmsg.formats import encode, folder_for, format_of, leaves_files_behind, save_message
from tfmsg.models import Model, parts_of
from tfmsg.ops import TABLE_OPS, VARIABLE_OPS
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg import GraphDef, KeptCall

_CALLS_SHOWN = 10


def check_output(output: str, force: bool) -> None:
    """Raise if the output cannot be written, so that a command fails before its work."""
    if output != STANDARD_STREAM:
        check_file_output(output, force=force)


def check_folder(output: str) -> None:
    """Refuse an output that names one file, where the result needs a SavedModel's folder."""
    if output == STANDARD_STREAM or folder_for(pb.SavedModel(), output) is None:
        raise click.UsageError(
            f"the result is a SavedModel, so -o must be a folder, unlike {output}"
        )


def check_json(as_json: bool, output: str | None) -> None:
    """Raise if both a JSON report and the result would go to standard output."""
    if as_json and output == STANDARD_STREAM:
        raise click.UsageError(
            "--json and `-o -` would both print; for the result in JSON, give --format json"
        )


def write_message(message: Any, output: str, force: bool, file_format: str | None = None) -> None:
    """Write to a file, or for "-" to standard output, where the default is text."""
    if output != STANDARD_STREAM:
        with progress_bar("Writing"):
            save_message(message, output, format=file_format, force=force)
    else:
        _check_terminal(file_format)
        click.echo(encode(message, file_format or "text"), nl=False)


def _check_terminal(file_format: str | None) -> None:
    if file_format == "binary" and sys.stdout.isatty():
        raise click.UsageError("binary output would garble the terminal; redirect it")


def report(output: str, as_json: bool, data: Mapping[str, object], lines: Iterable[str]) -> None:
    """Print a command's report, as the JSON `data` or as the text `lines`.

    The text is not printed if `output` is "-", since the model itself is then written to standard
    output.
    """
    if as_json:
        echo_json(data)
    elif output != STANDARD_STREAM:
        echo_lines(lines)


def format_for(source: Model, output: str, file_format: str | None) -> str | None:
    """Return `file_format` if given, or else the source's format if that is text or JSON.

    Return None to leave the choice to the writer, as when the output's suffix names a format.
    """
    if file_format or output == STANDARD_STREAM or format_of(Path(output)):
        return file_format
    return source.format if source.format in ("text", "json") else None


def write_model(
    model: Model, output: str, force: bool, file_format: str | None = None, **options: Any
) -> None:
    """Write a model as `write_message` does, or a SavedModel as a folder with all its files.

    `options` are more arguments of `Model.save`.
    """
    parts = parts_of(model)
    if output == STANDARD_STREAM:
        _print_model(model, file_format, options)
        _note_files_left_behind(model, output)
        return
    folder = folder_for(parts.root, output, parts.files)
    with progress_bar("Copying", "B") as progress:
        model.save(output, format=file_format, force=force, progress=progress, **options)
    if folder is not None:
        if fault := parts.files.checkpoint_fault(parts.root):
            note(f"Note: {output} is as incomplete as its source: {fault}.")
    elif other := preferred_to(Path(output)):
        note(
            f"Note: whatever loads the folder takes {other}, which is unchanged, and not {output}."
        )
    elif model.format == "tfjs" and model.signatures:
        note(f"Note: {output} is a GraphDef, which has no place for the signature.")
    else:
        _note_files_left_behind(model, output)


def _print_model(model: Model, file_format: str | None, options: Mapping[str, Any]) -> None:
    """Print a model on standard output.

    It goes through a temporary file, so that all checks and adjustments of `Model.save` apply.
    """
    _check_terminal(file_format)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "output.pb")
        model.save(file, format=file_format or "text", **options)
        click.echo(file.read_bytes(), nl=False)


def _note_files_left_behind(model: Model, output: str) -> None:
    """Say so if a model that has variables or assets was written as one file without them."""
    files = parts_of(model).files
    place = "the output" if output == STANDARD_STREAM else output
    if model.kind == "SavedModel" and leaves_files_behind(files, output):
        note(
            f"Note: {place} holds the graph alone. To keep variables and assets, give -o a "
            "folder, and choose the format with --format."
        )
    elif model.kind == "MetaGraphDef" and _needs_variables(model.ops):
        beside = Path(output).with_suffix(".index")
        if output == STANDARD_STREAM or not beside.exists():
            note(f"Note: {place} holds the graph alone; its variables stay in the checkpoint.")


def write_graph(
    graph: GraphDef, sources: Sequence[Model], output: str, force: bool, file_format: str | None
) -> None:
    """Write a GraphDef, or only its function library if none of `sources` has a graph.

    Print a note if variables or tables of a source model are left without their values.
    """
    is_library = all(model.graph is None for model in sources)
    if not any(parts_of(model).has_meta_graph for model in sources):
        file_format = format_for(sources[0], output, file_format)
    write_message(graph.proto.library if is_library else graph.proto, output, force, file_format)
    if any(parts_of(model).has_meta_graph for model in sources):
        ops = {node.op for node in graph.proto.node}
        if _needs_variables(ops):
            note("A GraphDef does not hold the values of variables; `tfmsg freeze` writes them in.")
        if not TABLE_OPS.isdisjoint(ops):
            note(
                "The graph has tables, which stay empty unless the model's init op is kept and run."
            )


def _needs_variables(ops: Iterable[str]) -> bool:
    return not VARIABLE_OPS.isdisjoint(ops)


class GraphSize(NamedTuple):
    """The numbers of nodes and functions in a graph."""

    nodes: int
    functions: int

    @classmethod
    def of(cls, source: Model | GraphDef) -> GraphSize:
        parts = parts_of(source).outline
        return cls(len(parts.graph.node), len(parts.library.function))

    def __str__(self) -> str:
        return f"{count(self.nodes, 'node')} and {count(self.functions, 'function')}"


def require_graph(model: Model) -> Model:
    """Return the model, if it has a graph or functions."""
    if model.graph is None and not model.library:
        raise InvalidArgumentError(
            f"{model.path or 'the input'} is {a(model.kind)}, with no graph and no functions"
        )
    return model


def note_kept(calls: list[KeptCall]) -> None:
    """Print a note on each of the first few calls that were not inlined."""
    for call in calls[:_CALLS_SHOWN]:
        advice = " (see --ignore-noinline)" if call.requested else ""
        note(f"{call}{advice}")
    if len(calls) > _CALLS_SHOWN:
        note(f"... and {len(calls) - _CALLS_SHOWN} more")
