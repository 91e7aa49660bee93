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

# Python registers the kernels of its own callbacks.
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
        """Whether a kernel exists and refuses the layout. That fails only if the node runs."""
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
    """Return each type among the attrs that the kernel does not take."""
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
    """Return the type that an attr has if a node leaves it out. It may have none."""
    definition = history(op)[release.position] or pb.OpDef()
    defaults = [each.default_value for each in definition.attr if each.name == attr]
    return tuple(value.type for value in defaults if value.HasField("type"))


def cpu_support(op: str, release: Release) -> Mapping[str, Any] | None:
    """Return the record of an op in a release, or None if it has no CPU kernel there.

    Its "kernels" each give the types that they allow, by attr. It may have "refused_layouts".
    """
    current = None
    for position, support in _changes().get(op, ()):
        if position <= release.position:
            current = support
    return current


@functools.cache
def _changes() -> dict[str, list[tuple[int, Mapping[str, Any] | None]]]:
    """Return each op's new record at each release that changes it, oldest first."""
    positions = {release.name: release.position for release in releases()}
    return {
        op: [(positions[name], support) for name, support in changes.items()]
        for op, changes in json.loads(_FILE.read_bytes()).items()
    }
