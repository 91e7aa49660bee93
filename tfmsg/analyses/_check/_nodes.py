"""Check each node on its own: its device, and the shapes and tensors in its attrs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from tfmsg.analyses._check._literals import shape_fault, tensor_fault
from tfmsg.analyses._check._report import Finding, Findings, Place
from tfmsg.analyses._check._usage import OpUsage, OpUse, TypedBody, fits
from tfmsg.ops import PYTHON_OPS, type_name
from tfmsg.schema import pb
from tfmsg.tensors import lacks_weights

_DEVICE_PART = re.compile(
    r"job:(?P<job>\*|[A-Za-z][\w-]*)"
    r"|(?:replica|task):(?P<task>\*|[0-9]+)"
    r"|device:(?P<type>\*|[A-Za-z]\w*)(?::(?:\*|[0-9]+))?"
    r"|(?P<short_type>(?i:cpu|gpu|tpu))(?::(?:\*|[0-9]+))?",
    re.ASCII,
)


def check_nodes(usage: OpUsage, out: Findings, *, cpu_only: bool) -> None:
    for use in usage.uses:
        _check_attr_values(use, out)
        if use.op in PYTHON_OPS:
            message = (
                f"{use.op!r} calls Python code that is not saved with the model, so it fails in "
                "any other process if it runs."
            )
            out.add(Finding("warning", "python-callback", message, op=use.op), use.places)
    devices: dict[str, list[Place]] = defaultdict(list)
    for body in usage.bodies:
        for name, _, node in body.nodes:
            if device := node.device:
                devices[device].append(Place(body.name, name))
        if body.function:
            _check_unset_attrs(body, out)
    for device, places in devices.items():
        check_device(device, out, *places, cpu_only=cpu_only)


def check_device(device: str, out: Findings, *places: Place, cpu_only: bool = False) -> None:
    """Report a device name that is malformed, or that ties the model to certain hardware."""
    matches = [_DEVICE_PART.fullmatch(part) for part in device.split("/") if part]
    parts = [match for match in matches if match]
    if len(parts) < len(matches):
        message = f"{device!r} is not the name of a device, such as '/device:CPU:0'."
        out.error("device", message, *places)
        return
    if any(_names_another_machine(part) for part in parts):
        message = f"{device!r} is on another machine, so a lone process may fail to place it."
        out.warning("device", message, *places)
    types = {(part["type"] or part["short_type"] or "*").upper() for part in parts}
    if "GPU" in types:
        message = f"{device!r} is a GPU, so a machine without it may fail to load or run the model."
        out.add(Finding("error" if cpu_only else "warning", "device", message), places)
    elif cpu_only and types - {"CPU", "*"}:
        out.error("device", f"{device!r} is not a CPU.", *places)


def _names_another_machine(part: re.Match[str]) -> bool:
    return part["job"] not in (None, "*", "localhost") or bool((part["task"] or "").strip("0*"))


def _check_attr_values(use: OpUse, out: Findings) -> None:
    for name, value in use.attrs.items():
        for fault in filter(None, _value_faults(value, use.example)):
            message = f"attr {name!r} of {use.op!r}: {fault}."
            out.add(Finding("error", "attr-value", message, op=use.op, attr=name), use.places)
    if use.op == "Const" and use.outputs and "value" in use.attrs:
        held, declared = use.attrs["value"].tensor.dtype, use.outputs[0]
        if not fits(held, declared):
            message = f"a constant of {type_name(declared)} holds {type_name(held)}."
            out.error("type-mismatch", message, *use.places)


def _value_faults(value: pb.AttrValue, node: pb.NodeDef) -> Iterator[str | None]:
    match value.WhichOneof("value"):
        case "shape":
            yield shape_fault(value.shape)
        # A Const whose weights are missing is reported separately, by `check_weights`.
        case "tensor" if not lacks_weights(node):
            yield tensor_fault(value.tensor)
        case "list":
            yield from map(shape_fault, value.list.shape)
            yield from map(tensor_fault, value.list.tensor)


def _check_unset_attrs(body: TypedBody, out: Findings) -> None:
    """Report internal attrs without a value, which make a function impossible to call."""
    for name, _, node in body.nodes:
        attrs = node.attr
        for key in attrs:
            if key[:1] == "_" and attrs[key].WhichOneof("value") is None:
                out.error("attr-value", f"attr {key!r} has no value.", Place(body.name, name))
