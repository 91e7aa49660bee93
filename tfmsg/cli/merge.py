"""`tfmsg merge`: several graphs or libraries as one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, Literal

import click

import tfmsg
from tfmsg._wording import count, listing, within
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import json_option, ops_option, output_options, pairs, reading_options
from tfmsg.cli._output import (
    GraphSize,
    check_json,
    check_output,
    report,
    require_graph,
    write_graph,
)
from tfmsg.cli._progress import progress_bar
from tfmsg.errors import Error
from tfmsg.models import parts_of

_RENAMES_SHOWN = 3


@click.command()
@click.argument("first")
@click.argument("others", nargs=-1, required=True)
@output_options
@click.option(
    "--prefix",
    "prefixes",
    metavar="SCOPE",
    multiple=True,
    help="The scope for an imported graph's nodes. Give it once for each of OTHERS, in order.",
)
@click.option(
    "--input-map",
    metavar="OLD=NEW",
    multiple=True,
    callback=pairs,
    help="Where the last graph uses its tensor OLD, use NEW of those before it. Repeatable.",
)
@click.option(
    "--on-conflict",
    type=click.Choice(["rename", "error"]),
    default="rename",
    show_default=True,
    help="What to do when a name is taken by something different.",
)
@reading_options
@ops_option
@json_option
def merge(
    first: str,
    others: tuple[str, ...],
    output: str,
    force: bool,
    prefixes: tuple[str, ...],
    input_map: dict[str, str],
    on_conflict: Literal["rename", "error"],
    tags: str | None,
    kind: str | None,
    op_files: tuple[str, ...],
    file_format: str | None,
    as_json: bool,
) -> None:
    """Import graphs or function libraries into the first.

    FIRST keeps its names. Equal functions are kept once, and clashes are renamed.

    \b
    Examples:
      tfmsg merge a.pb b.pb -o both.pb
      tfmsg merge decode.pb net.pb --prefix net --input-map image=decoded -o whole.pb
    """
    if prefixes and len(prefixes) != len(others):
        raise click.UsageError(f"give --prefix {count(len(others), 'time')}, or not at all")
    check_json(as_json, output)
    check_output(output, force)
    models = [require_graph(open_model(path, tags, kind)) for path in (first, *others)]
    ops = read_ops(op_files)
    for model in models:
        ops = parts_of(model).op_registry(ops)
    merged: Any = models[0]
    imports = []
    lines: list[str] = []
    with progress_bar("Merging", " files") as progress:
        for path, model, prefix in zip_longest(others, models[1:], prefixes):
            mapped = input_map if model is models[-1] else {}
            try:
                merged, nodes, functions = tfmsg.import_graph(
                    merged,
                    model,
                    prefix=prefix or "",
                    input_map=mapped,
                    on_conflict=on_conflict,
                    ops=ops,
                )
            except Error as error:
                raise within(path, error) from None
            imports.append(
                {
                    "path": path,
                    "prefix": prefix,
                    "node_renames": nodes,
                    "function_renames": functions,
                }
            )
            lines += _rename_lines(path, prefix, nodes, functions)
            progress(len(imports), len(others))
    write_graph(merged, models, output, force, file_format)
    size = GraphSize.of(merged)
    report(
        output, as_json, {**size._asdict(), "imports": imports}, [*lines, f"The result has {size}."]
    )


def _rename_lines(
    path: str, prefix: str | None, nodes: dict[str, str], functions: dict[str, str]
) -> Iterator[str]:
    """Yield report lines on the nodes and functions that were renamed to avoid name clashes."""
    scope = f"{prefix.rstrip('/')}/" if prefix else ""
    clashes = {old: new for old, new in nodes.items() if new != scope + old}
    for noun, renames in ("node", clashes), ("function", functions):
        if renames:
            shown = listing([f"{old} -> {new}" for old, new in renames.items()], _RENAMES_SHOWN)
            rest = " (--json lists all)" if len(renames) > _RENAMES_SHOWN else ""
            yield f"{path}: renamed {count(len(renames), noun)}: {shown}{rest}"
