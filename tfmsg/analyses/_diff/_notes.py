"""Short descriptions of large changes: to a tensor, a function's parameters or an XLA module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from inspect import Parameter, Signature
from typing import Any

from tfmsg import limits
from tfmsg._wording import count, listing
from tfmsg.analyses._diff._change import LONGEST_VALUE, Change
from tfmsg.errors import Error
from tfmsg.models import Model
from tfmsg.ops import XlaModule
from tfmsg.schema import pb
from tfmsg.specs import python_signature, structure_text

_CHUNK = 2**20
_MOST_OPS = 4


def parameters_note(a: pb.FunctionSpec, b: pb.FunctionSpec) -> str | None:
    """Return the changed defaults, as in `scale=1.0 -> 3.0`, or else both lists of parameters."""
    try:
        ours, theirs = (python_signature(spec).parameters.values() for spec in (a, b))
    except Error:
        return None
    if [(p.name, p.kind) for p in ours] != [(p.name, p.kind) for p in theirs]:
        return f"{_parameters_text(ours)} -> {_parameters_text(theirs)}"
    changed = [
        f"{p.name}={_default_text(p)} -> {_default_text(q)}"
        for p, q in zip(ours, theirs, strict=True)
        if _default_text(p) != _default_text(q)
    ]
    return ", ".join(changed) or None


def _default_text(parameter: Parameter) -> str:
    is_required = parameter.default is Parameter.empty
    return "(required)" if is_required else structure_text(parameter.default)


def _parameters_text(parameters: Iterable[Parameter]) -> str:
    return str(Signature(list(parameters)))


def variables_note(a: Model, b: Model, name: str) -> str | None:
    try:
        return _note(a.variables[name], b.variables[name])
    except Error:
        return None


def constants_note(a: pb.TensorProto, b: pb.TensorProto) -> str | None:
    """Describe how a constant's values changed. A single value needs no note, so gives None."""
    from tfmsg.tensors import read_tensor

    try:
        x, y = read_tensor(a, writable=False), read_tensor(b, writable=False)
    except Error:
        return None
    return None if x.size == 1 else _note(x, y)


def describe_modules(change: Change, a: pb.AttrValue | None, b: pb.AttrValue | None) -> Change:
    """Return the change with a description of each XLA module in place of its bytes."""
    ours, theirs = (attr and XlaModule({"module": attr}) for attr in (a, b))
    return change._replace(
        before=ours.describe_content() if ours else change.before,
        after=theirs.describe_content() if theirs else change.after,
        note=_modules_note(ours, theirs) if ours and theirs else None,
    )


def _modules_note(a: XlaModule, b: XlaModule) -> str:
    if a.bytecode is None or b.bytecode is None:
        return "their bytes differ"
    ours, theirs = Counter(a.bytecode.ops), Counter(b.bytecode.ops)
    parts = []
    for word, ops in ("adds", theirs - ours), ("drops", ours - theirs):
        if ops:
            names = [f"{number:,} {op.removeprefix('vhlo.')}" for op, number in sorted(ops.items())]
            parts.append(f"{word} {listing(names, _MOST_OPS)}")
    if changed := set(b.weights) - set(a.weights):
        parts.append(f"new values in {len(changed):,} of {count(len(b.weights), 'weight')}")
    if not parts:
        return "as many of each op; scalars, shapes, wiring or source locations differ"
    return "; ".join(parts)


def _note(x: Any, y: Any) -> str | None:
    """Say how many elements differ and by how much, if the two arrays can be compared."""
    import numpy as np

    is_broadcast = not x.flags.c_contiguous or not y.flags.c_contiguous
    if (x.shape, x.dtype) != (y.shape, y.dtype) or not x.size:
        return None
    if is_broadcast and x.nbytes > limits.MAX_TENSOR_FILL_BYTES:
        return None
    if x.size == 1:
        note = f"{x.ravel()[0]!s} -> {y.ravel()[0]!s}"
        return None if len(note) > LONGEST_VALUE else note
    x, y = x.ravel(), y.ravel()
    changed = 0
    largest = 0.0
    is_number = x.dtype.kind not in "Ob" and not x.dtype.names
    for start in range(0, x.size, _CHUNK):
        p, q = x[start : start + _CHUNK], y[start : start + _CHUNK]
        with np.errstate(all="ignore"):
            differs = (p != q) & ((p == p) | (q == q))
            changed += int(differs.sum())
            if is_number:
                wide = complex if x.dtype.kind == "c" else float
                largest = abs(p.astype(wide) - q.astype(wide)).max(initial=largest, where=differs)
    distance = f", by at most {largest:.3g}" if is_number and changed else ""
    return f"{changed:,} of {x.size:,} values differ{distance}" if changed else None
