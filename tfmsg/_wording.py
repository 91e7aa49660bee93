"""Helpers that format the text of errors, warnings and reports."""

import reprlib
import sys
import warnings
from collections.abc import Container, Iterable, Sequence

from tfmsg.errors import Error, visible as visible


def a(noun: str) -> str:
    """Return the noun with "a" or "an" in front of it."""
    return f"{'an' if noun[:1] in 'aeiouAEIOU' else 'a'} {noun}"


def listing(names: Sequence[str], most: int) -> str:
    """Join the first `most` names with commas, and say how many more there are."""
    shown = ", ".join(names[:most])
    if len(names) > most:
        return f"{shown} and {len(names) - most:,} more"
    return shown


def count(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or the plural, such as "3 nodes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def warn(text: str) -> None:
    """Issue a one-line UserWarning, which points at the first caller outside tfmsg."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "tfmsg":
        frame, level = frame.f_back, level + 1
    warnings.warn(visible(text), stacklevel=level)


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the candidates nearest to `name`, or "" if none is near."""
    import difflib

    near = difflib.get_close_matches(name, list(candidates), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def alternatives(name: object, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" if a known name is near `name`, or else " It has ..."."""
    names = list(known)
    return suggestion(str(name), names) or f" It has {listing([*map(repr, names)], 20) or 'none'}."


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python raises an error when asked to print an integer of thousands of digits.
        if x.bit_length() > 128:
            return f"<an integer of {x.bit_length():,} bits>"
        return super().repr_int(x, level)


def brief(value: object) -> str:
    """Return a short `repr` for an error's message."""
    printer = _Brief()
    printer.maxstring = printer.maxother = 80
    return printer.repr(value)


def within(place: str, error: Error) -> Error:
    """Return a copy of `error` whose message is prefixed with `place`, such as a file's name."""
    return type(error)(f"{place}: {error.args[0]}", details=error.details)


def rounded(number: int) -> str:
    """Return a large number in a few digits, such as "25.64 million"."""
    for word, scale in ("trillion", 10**12), ("billion", 10**9), ("million", 10**6):
        if number >= scale:
            whole, hundredths = divmod((200 * number // scale + 1) // 2, 100)
            return f"{whole:,}.{hundredths:02} {word}"
    return f"{number:,}"


def aligned(rows: Iterable[Sequence[str]], indent: str, numbers: Container[int] = ()) -> list[str]:
    """Format rows as a text table. The columns whose indices are in `numbers` align right."""
    padded = []
    for index, column in enumerate(zip(*rows, strict=True)):
        cells = [visible(cell) for cell in column]
        pad = str.rjust if index in numbers else str.ljust
        width = max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    return [(indent + "  ".join(row)).rstrip() for row in zip(*padded, strict=True)]
