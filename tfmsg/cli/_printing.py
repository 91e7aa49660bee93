"""Results on standard output and notes on standard error. Names from files are made visible."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import click

from tfmsg._wording import aligned as aligned, visible
from tfmsg.cli._progress import bars_hidden


def echo_lines(lines: Iterable[str]) -> None:
    if not (lines := list(lines)):
        return
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join(map(visible, lines))
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def echo_json(data: object, *, one_line: bool = False) -> None:
    import json

    click.echo(json.dumps(data, indent=None if one_line else 2))


def note(text: str) -> None:
    """Print one line on standard error."""
    with bars_hidden():
        click.echo(visible(text), err=True)
