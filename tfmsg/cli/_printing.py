"""Printing results on standard output and notes on standard error.

Control characters in names from files are escaped. A stream that is closed, or fails when it is
written, ends the command with one line of error.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator

import click

from tfmsg._wording import aligned as aligned, visible
from tfmsg.cli._progress import bars_hidden


def echo_lines(lines: Iterable[str]) -> None:
    """Print lines on standard output, and escape what its encoding cannot hold."""
    if not (lines := list(lines)):
        return
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join(map(visible, lines))
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def echo_json(data: object, *, one_line: bool = False) -> None:
    """Print data as JSON on standard output."""
    import json

    click.echo(json.dumps(data, indent=None if one_line else 2))


def note(text: str) -> None:
    """Print one line on standard error."""
    with bars_hidden():
        click.echo(visible(text), err=True)


@contextlib.contextmanager
def standard_streams() -> Iterator[None]:
    """Exit with status 2 and one line if the block cannot write to a standard stream."""
    # Python sets a closed standard stream to None, and click would then silently drop the output.
    # So replace such a stream by os.devnull opened in the wrong mode, which raises OSError when
    # used.
    # stand-ins are open in the wrong direction, so that using one fails as the closed stream would.
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_WRONLY), "r")
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    try:
        yield
    except OSError as error:
        # An OSError without a file name must come from standard output: errors about other files
        # either carry a name, or were already turned into a tfmsg.Error.
        place = error.filename or "cannot write to standard output"
        with contextlib.suppress(OSError):
            note(f"Error: {place}: {error.strerror or error}")
        discard_output()
        sys.exit(2)


def discard_output() -> None:
    """Discard buffered standard output, so that Python's flush at exit cannot fail again."""
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError):  # A stream in memory has no descriptor.
            descriptor = stream.fileno()
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
