"""Finds the line and column of a bad value in JSON text, which protobuf's parser cannot report.

Each member of an object is parsed on its own. The search then goes on inside the first member that
fails.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfmsg.errors import DecodeError
from tfmsg.wire import line_and_column

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _JsonItem(NamedTuple):
    """A member of a JSON object or an element of an array, with its offsets in the text."""

    key: str | None  # The member's key, or None for an element of an array.
    value: Any
    start: int
    value_start: int
    end: int


def place_of_fault(source: str, read: Callable[[Any], object]) -> str:
    """Return words such as "line 3, column 5: " if one member is at fault, or else "".

    `source` is an object in valid JSON, on whose value `read` raises a DecodeError.
    """

    def accepts(value: Any) -> bool:
        try:
            read(value)
        except DecodeError:
            return False
        return True

    start = source.index("{")
    offset = _search(source, start, accepts, len(source)) or _repeated_key(source, start)
    return "" if offset is None else f"{line_and_column(source, offset)}: "


def _search(source: str, start: int, accepts: Callable[[Any], bool], size: int) -> int | None:
    """Return the offset of the innermost bad item in the object or array at `start`, or None.

    `accepts` tells whether a value would parse in the place of that object or array, and `size` is
    the length of its text.
    """
    for item in _items(source, start):

        def accepts_here(value: Any, key: str | None = item.key) -> bool:
            return accepts([value] if key is None else {key: value})

        value, span = item.value, item.end - item.value_start
        # Do not search inside an Any: its members cannot be parsed apart from its "@type" member.
        can_descend = isinstance(value, list) or (isinstance(value, dict) and "@type" not in value)
        can_descend = can_descend and accepts_here(type(value)())
        # If the JSON member takes up over half of its parent, search inside it before parsing it
        # whole. Otherwise each level of nesting would parse most of the file again.
        if can_descend and 2 * span > size:
            if found := _search(source, item.value_start, accepts_here, span):
                return found
            if not accepts_here(value):
                return item.start
        elif not accepts_here(value):
            if can_descend and (found := _search(source, item.value_start, accepts_here, span)):
                return found
            return item.start
    return None


def _repeated_key(source: str, start: int) -> int | None:
    """Return the offset of the first key that occurs twice in one JSON object, or None.

    The text must be searched, because `json.loads` keeps only the last of two equal keys.
    """
    keys = set()
    for item in _items(source, start):
        if item.key is not None and item.key in keys:
            return item.start
        keys.add(item.key)
        can_descend = isinstance(item.value, dict | list)
        if can_descend and (found := _repeated_key(source, item.value_start)):
            return found
    return None


def _items(source: str, start: int) -> Iterator[_JsonItem]:
    """Yield the members of the object, or the elements of the array, that begins at `start`."""
    offset = _skip_separators(source, start + 1)
    while source[offset] not in "]}":
        key, value_start = None, offset
        if source[start] == "{":
            key, end = _DECODER.raw_decode(source, offset)
            value_start = _skip_separators(source, end)
        value, end = _DECODER.raw_decode(source, value_start)
        yield _JsonItem(key, value, offset, value_start, end)
        offset = _skip_separators(source, end)


def _skip_separators(source: str, offset: int) -> int:
    gap = _GAP.match(source, offset)
    return gap.end() if gap else offset
