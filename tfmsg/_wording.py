"""Pieces of the sentences that errors and reports are made of."""

from collections.abc import Sequence


def a(noun: str) -> str:
    """The noun with its article."""
    return f"{'an' if noun[:1] in 'aeiouAEIOU' else 'a'} {noun}"


def listing(names: Sequence[str], most: int) -> str:
    """The first few names, and how many are left out."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def visible(text: str) -> str:
    """Names come from files, so control characters are spelled out wherever they are shown."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
