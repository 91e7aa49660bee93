"""What each TensorFlow release can run on a CPU. tools/extract_releases.py writes the data.

A release can define an op and still not run it: it may have no CPU kernel for the op, none for the
node's types, or one that refuses the node's layout. The data are those of a build without oneDNN,
which takes more layouts, but only on some processors.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfmsg.ops._dtypes import type_name
from tfmsg.ops._families import GRAPH_ONLY_OPS, PYTHON_OPS
from tfmsg.ops._releases import Release, has_op, history, releases
from tfmsg.schema import DataType, pb

_FILE = Path(__file__).with_name("releases") / "kernels.json"

# Ops that are never reported as lacking a CPU kernel. PyFunc and its like are among them, because
# TensorFlow's Python package registers their kernels.
_NEED_NO_KERNEL = PYTHON_OPS | GRAPH_ONLY_OPS

Attrs = Mapping[str, pb.AttrValue]


class CpuFault(NamedTuple):
    """Why a CPU cannot run a node.

    Attributes:
        attr: The attr whose value it cannot take, or None if the op has no CPU kernel at all.
        value: That value in words.
    """

    attr: str | None = None
    value: str = ""

    @property
    def is_layout(self) -> bool:
        """Whether the op has a CPU kernel that rejects the node's `data_format` when it runs."""
        return self.attr == "data_format"

    @property
    def is_16_bit_float(self) -> bool:
        """Whether the type that has no kernel is float16 or bfloat16."""
        return self.value in map(type_name, (DataType.DT_HALF, DataType.DT_BFLOAT16))


def cpu_fault(op: str, attrs: Attrs, release: Release) -> CpuFault | None:
    """Return why the release cannot run such a node on a CPU, or None if no reason is known.

    Custom ops, functions and ops that the release lacks have no fault of this kind.
    """
    support = cpu_support(op, release)
    if support is None:
        return CpuFault() if op not in _NEED_NO_KERNEL and has_op(release, op) else None
    misfits = [_misfits(kernel, attrs, op, release) for kernel in support["kernels"]]
    if all(misfits):
        return min(misfits, key=len)[0]
    if "refused_layouts" in support and "data_format" in attrs:
        layout = attrs["data_format"].s.decode(errors="replace")
        if layout in support["refused_layouts"]:
            return CpuFault("data_format", layout)
    return None


def _misfits(
    kernel: Mapping[str, Sequence[int]], attrs: Attrs, op: str, release: Release
) -> list[CpuFault]:
    """Return a CpuFault for each dtype in the node's type attrs that the kernel does not allow."""
    found = []
    for name, allowed in kernel.items():
        if name in attrs:
            value = attrs[name]
            dtypes: Sequence[int] = [value.type] if value.HasField("type") else value.list.type
        else:
            dtypes = _default_types(op, name, release)
        found += [CpuFault(name, type_name(dtype)) for dtype in dtypes if dtype not in allowed]
    return found


@functools.cache
def _default_types(op: str, attr: str, release: Release) -> tuple[int, ...]:
    """Return the default dtype of an op's attr in a release, as a tuple of one or none."""
    definition = history(op)[release.position] or pb.OpDef()
    defaults = [each.default_value for each in definition.attr if each.name == attr]
    return tuple(value.type for value in defaults if value.HasField("type"))


def cpu_support(op: str, release: Release) -> Mapping[str, Any] | None:
    """Return what CPU kernels an op has in a TensorFlow release, or None if it has none.

    The key "kernels" lists, for each kernel, the dtypes that each type attr allows. The optional
    key "refused_layouts" gives the data formats that the kernels reject.
    """
    current = None
    for position, support in _changes().get(op, ()):
        if position <= release.position:
            current = support
    return current


@functools.cache
def _changes() -> dict[str, list[tuple[int, Mapping[str, Any] | None]]]:
    """Return the history of each op's CPU kernels, oldest first.

    Each entry has the index of a TensorFlow release that changed the op's kernels, and the value
    that `cpu_support` returns from that release on.
    """
    positions = {release.name: release.position for release in releases()}
    return {
        op: [(positions[name], support) for name, support in changes.items()]
        for op, changes in json.loads(_FILE.read_bytes()).items()
    }
