"""`tfmsg diff`: what changed between two models."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator

import click

import tfmsg
from tfmsg import Change
from tfmsg._wording import count
from tfmsg.analyses import MARKS, unread_files
from tfmsg.cli._input import open_model
from tfmsg.cli._options import json_option, reading_options
from tfmsg.cli._printing import echo_json, echo_lines, note
from tfmsg.cli._progress import progress_bar

_MOST_LISTED = 20
_TITLES = {"spec": "Function specs", "metadata": "Metadata"}

_EXAMPLES = """\b
Examples:
  tfmsg diff old_model new_model
  tfmsg diff old_model new_model --no-variables     has more changed than the weights?
  tfmsg diff old_model new_model --digest           one hash for each

Exit status: 0 if they are the same, 1 if they differ, 2 on bad input or usage.
"""


@click.command(epilog=_EXAMPLES)
@click.argument("a")
@click.argument("b")
@reading_options
@click.option("--no-variables", is_flag=True, help="Do not read the checkpoints.")
@click.option("--digest", is_flag=True, help="Print each model's digest instead of the changes.")
@click.option("--all", "everything", is_flag=True, help="List every change, however many.")
@json_option
def diff(
    a: str,
    b: str,
    tags: str | None,
    kind: str | None,
    no_variables: bool,
    digest: bool,
    everything: bool,
    as_json: bool,
) -> None:
    """Show what changed from model A to model B, most important first.

    Order, the counters in function names, default attrs and debug info are ignored.
    """
    models = [open_model(path, tags, kind) for path in (a, b)]
    report: dict[str, object]
    if digest:
        with progress_bar("Hashing"):
            digests = [tfmsg.digest(model, variables=not no_variables) for model in models]
        report = {"equal": digests[0] == digests[1], "digests": digests}
        lines = [f"{value}  {path}" for value, path in zip(digests, (a, b), strict=True)]
    else:
        with progress_bar("Comparing"):
            changes = tfmsg.diff(*models, variables=not no_variables)
        report = {"equal": not changes, "changes": [change._asdict() for change in changes]}
        lines = list(_report(changes, None if everything else _MOST_LISTED))
    notes = list(unread_files(*models, variables=not no_variables))
    for text in notes:
        note(f"Note: {text}.")
    if as_json:
        echo_json(report | {"notes": notes})
    else:
        echo_lines(lines)
    if not report["equal"]:
        sys.exit(1)


def _report(changes: list[Change], most: int | None) -> Iterator[str]:
    by_kind: dict[str, list[Change]] = {}
    for change in changes:
        by_kind.setdefault(change.kind, []).append(change)
    for kind, found in by_kind.items():
        yield _TITLES.get(kind, f"{kind.capitalize()}s")
        for function, group in itertools.groupby(found[:most], lambda change: change.function):
            if function:
                yield f"  in {function}"
            for change in group:
                yield f"{'    ' if function else '  '}{MARKS[change.action]} {change.detail}"
        if most and len(found) > most:
            yield f"  ... and {len(found) - most:,} more (--all)"
        yield ""
    yield f"{count(len(changes), 'change')}." if changes else "No differences."
