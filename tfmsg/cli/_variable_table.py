"""A list of variables as a table and as JSON, for `variables` and `show`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from tfmsg import ListedVariable, list_variables
from tfmsg._wording import aligned, count
from tfmsg.checkpoint import Variables
from tfmsg.cli._printing import echo_json, echo_lines

_ROLES = {
    "trainable": "Trainable",
    "fixed": "Not trainable",
    "slot": "Optimizer slots",
    "": "Other",
}


def show_checkpoint(checkpoint: Variables, path: str, most: int | None, as_json: bool) -> None:
    """Print what `tfmsg show` says of a checkpoint: its first `most` variables, and totals."""
    listed = list_variables(checkpoint)
    if as_json:
        head = {"path": path, "ok": True, "file": str(checkpoint.path), "kind": "Checkpoint"}
        echo_json(head | variables_data(listed), one_line=True)
        return
    hidden = len(listed) - len(listed[:most])
    more = [f"... and {hidden:,} more (--all)"] if hidden else []
    head_lines = aligned([["Checkpoint", path], ["Index", str(checkpoint.path)]], "")
    echo_lines([*head_lines, "", *table_lines(listed[:most]), *more, *total_lines(listed)])


def _role(variable: ListedVariable) -> str:
    by_trainable = {True: "trainable", False: "fixed", None: ""}
    return "slot" if variable.is_slot else by_trainable[variable.trainable]


def table_lines(listed: list[ListedVariable]) -> list[str]:
    """Return a table of variables, without the Key and Role columns if they add nothing."""
    sizes = [f"{variable.size:,}" for variable in listed]
    width = max(map(len, ["Bytes", *sizes]))
    rows = [["Name", "Type", "Bytes".rjust(width), "Role", "Key"]]
    for each, size in zip(listed, sizes, strict=True):
        kind = f"{each.dtype.python_name}[{','.join(map(str, each.shape))}]"
        rows.append([each.name, kind, size.rjust(width), _role(each), each.key])
    if all(each.key == each.name for each in listed):
        rows = [row[:-1] for row in rows]
    if not any(map(_role, listed)):
        rows = [row[:3] + row[4:] for row in rows]
    return aligned(rows, "") if listed else []


def _sums(listed: list[ListedVariable]) -> dict[str, int]:
    return {
        "variables": len(listed),
        "values": sum(math.prod(variable.shape) for variable in listed),
        "bytes": sum(variable.size for variable in listed),
    }


def total_lines(listed: list[ListedVariable]) -> Iterator[str]:
    """Yield the totals for each role, such as trainable, and for all variables."""
    groups = {label: [v for v in listed if _role(v) == role] for role, label in _ROLES.items()}
    shown = {label: group for label, group in groups.items() if 0 < len(group) < len(listed)}
    rows = []
    for label, group in (shown | {"Total": listed}).items():
        number, values, size = _sums(group).values()
        rows.append([label, count(number, "variable"), count(values, "value"), bytes_text(size)])
    if listed:
        yield ""
    yield from aligned(rows, "")


def bytes_text(size: int) -> str:
    """Return a size as text, such as "1.5 MB"."""
    for unit, scale in ("GB", 10**9), ("MB", 10**6), ("kB", 10**3):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return count(size, "byte")


def variables_data(listed: list[ListedVariable]) -> dict[str, Any]:
    """Return the variables and their totals as plain data, for --json."""
    rows = [
        {
            "name": variable.name,
            "key": variable.key,
            "dtype": variable.dtype.python_name,
            "shape": variable.shape,
            "bytes": variable.size,
            "trainable": variable.trainable,
            "slot": variable.is_slot,
        }
        for variable in listed
    ]
    trainable = _sums([variable for variable in listed if variable.trainable])
    slots = _sums([variable for variable in listed if variable.is_slot])
    return {"variables": rows, "totals": _sums(listed) | {"trainable": trainable, "slots": slots}}
