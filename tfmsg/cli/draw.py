"""`tfmsg draw`: a picture of a model's layers, of its calls, or of nodes."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path

import click

import tfmsg
from tfmsg import Drawing
from tfmsg.analyses import READABLE_SIZE
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import (
    STANDARD_STREAM,
    force_option,
    json_option,
    model_options,
    ops_option,
    signature_option,
)
from tfmsg.cli._output import check_output
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import from_option, set_option, to_option
from tfmsg.errors import NotFoundError, OutOfRangeError
from tfmsg.files import write_atomically
from tfmsg.models import names_signature
from tfmsg.saved_model import find_function

_EXAMPLES = """\b
Examples:
  tfmsg draw my_model serving_default -o network.svg  the layers of a signature
  tfmsg draw my_model -o calls.svg                    which function calls which
  tfmsg draw my_model encoder.call -o call.png        the nodes of one function
  tfmsg draw frozen.pb --scope block1 --format mermaid

SVG and PNG need Graphviz.
"""


def _json(drawing: Drawing) -> str:
    boxes, arrows = ([each._asdict() for each in part] for part in (drawing.boxes, drawing.arrows))
    return json.dumps({"title": drawing.title, "boxes": boxes, "arrows": arrows}, indent=2) + "\n"


_FORMATS: dict[str, Callable[[Drawing], str | bytes]] = {
    "dot": Drawing.dot,
    "mermaid": Drawing.mermaid,
    "svg": Drawing.svg,
    "png": Drawing.png,
    "json": _json,
}
_SUFFIXES = {f".{name}": name for name in _FORMATS} | {".gv": "dot", ".mmd": "mermaid"}


@click.command(epilog=_EXAMPLES)
@model_options
@click.argument("function", required=False)
@signature_option("Draw the layers of this signature or tf.function.")
@click.option("--trace", type=int, metavar="N", help="Which trace of FUNCTION, if not the first.")
@click.option("--graph", is_flag=True, help="Draw the nodes of the main graph.")
@click.option(
    "--layers/--no-layers",
    default=None,
    help="Draw the layers that `summary` lists, or else nodes or calls.",
)
@from_option("An input, with its shape.")
@set_option
@to_option("Draw only the layers that these tensors need.")
@click.option("--scope", metavar="NAME", help="Draw only one name scope.")
@click.option(
    "--max-nodes",
    type=click.IntRange(min=2),
    default=READABLE_SIZE,
    show_default=True,
    help="Fold until this many boxes remain.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(list(_FORMATS)),
    help="By default what the output's suffix says, or DOT on standard output.",
)
@click.option("-o", "--output", default=STANDARD_STREAM, metavar="PATH", help="Where to write it.")
@force_option
@ops_option
@json_option
def draw(
    path: str,
    tags: str | None,
    kind: str | None,
    function: str | None,
    signature: str | None,
    trace: int | None,
    graph: bool,
    layers: bool | None,
    inputs: list[str],
    values: dict[str, str],
    outputs: list[str],
    scope: str | None,
    max_nodes: int,
    file_format: str | None,
    output: str,
    force: bool,
    op_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Draw a network's layers, the calls between functions, or the nodes of one.

    FUNCTION is an attribute path, a signature's key or a name in the library. A signature, and
    a frozen graph, are drawn layer by layer.
    """
    file_format = _format("json" if as_json else file_format, output)
    if trace is not None and function is None:
        raise click.UsageError("--trace needs a FUNCTION")
    if signature is not None and function is not None:
        raise click.UsageError("give a FUNCTION or --signature, not both")
    check_output(output, force)
    model = open_model(path, tags, kind)
    if signature is not None:
        is_function = signature not in model.signatures and names_signature(model, signature)
        function = signature if is_function else model.signatures[signature].key
        if is_function and layers is None:
            layers = True
    chosen = None
    if function is not None and trace is not None:
        chosen = _numbered_trace(find_function(model.functions, function), trace)
    with progress_bar("Drawing"):
        drawing = tfmsg.draw(
            model,
            chosen or function,
            graph=graph,
            scope=scope,
            max_nodes=max_nodes,
            layers=layers,
            inputs=inputs,
            outputs=outputs,
            values=values,
            ops=read_ops(op_files),
        )
        content = _FORMATS[file_format](drawing)
    data = content.encode() if isinstance(content, str) else content
    if output == STANDARD_STREAM:
        click.echo(data, nl=False)
    else:
        write_atomically(output, [data], force=force)


def _format(named: str | None, output: str) -> str:
    """Return the picture's file format: `named` if given, or else from the suffix of `output`."""
    if output == STANDARD_STREAM:
        if named == "png" and sys.stdout.isatty():
            raise click.UsageError("a PNG would garble the terminal; name a file with -o")
        return named or "dot"
    if found := named or _SUFFIXES.get(Path(output).suffix.lower()):
        return found
    raise click.UsageError(f"end the output's name in {', '.join(_SUFFIXES)}, or give --format")


def _numbered_trace(function: tfmsg.Function, number: int) -> tfmsg.Trace:
    """Return a trace by its number, counted from 1 as `tfmsg match` lists them."""
    if not function.traces:
        raise NotFoundError(
            f"{function.path} was saved without a trace, so it has no nodes to draw"
        )
    if not 1 <= number <= len(function.traces):
        raise OutOfRangeError(f"the traces of {function.path} are 1 to {len(function.traces)}")
    return function.traces[number - 1]
