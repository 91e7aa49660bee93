"""Check that the target release has a CPU kernel for each node that can be reached."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tfmsg.analyses._check._calls import named_by
from tfmsg.analyses._check._coverage import with_releases
from tfmsg.analyses._check._report import Finding, Findings, Place
from tfmsg.analyses._check._usage import OpUsage, OpUse, TypedBody
from tfmsg.graph import nodes_by_name, take_upstream
from tfmsg.models import Model, parts_of
from tfmsg.ops import (
    BATCH_NORM_OPS,
    GRAPH_ONLY_OPS,
    VARIABLE_OPS,
    CpuFault,
    Release,
    cpu_fault,
    has_op,
    producer,
    releases,
)
from tfmsg.schema import pb

_MUST_COMPILE = "_XlaMustCompile"
# A node with a finding of these kinds has a dtype or attr value that the target release rejects,
# which already explains why it has no kernel.
_TYPE_KINDS = "dtype", "attr-value"


def check_kernels(
    model: Model, usage: OpUsage, target: Release, out: Findings, *, cpu_only: bool
) -> None:
    """Report each op, type and layout that the target cannot run on a CPU."""
    if model.kind == "SavedModel":
        _check_graph_only_ops(model, usage, out, cpu_only=cpu_only)
    faults = {use: fault for use in usage.uses if (fault := cpu_fault(use.op, use.attrs, target))}
    if faults and not any(use.op in VARIABLE_OPS for use in usage.uses):
        faults = {
            use: fault for use, fault in faults.items() if not _is_rewritten_batch_norm(use, fault)
        }
    if not faults:
        return
    reported = out.places_of(*_TYPE_KINDS)
    places: dict[OpUse, list[Place]] = defaultdict(list)
    for body in _bodies_that_need_kernels(model, usage):
        suspects = [(use, node) for _, use, node in body.nodes if use in faults]
        running = _running_nodes(body) if suspects else set()
        for use, node in suspects:
            # Every node needs a kernel to be placed, but a bad layout fails only if the node runs.
            is_harmless = faults[use].is_layout and node.name not in running
            place = Place(body.name, node.name)
            if not (is_harmless or "_kernel" in node.attr or place in reported):
                places[use].append(place)
    for use, where in places.items():
        out.add(_describe(use, faults[use], target, cpu_only), where)


def _check_graph_only_ops(model: Model, usage: OpUsage, out: Findings, *, cpu_only: bool) -> None:
    """Report ops that have to be rewritten before they can run, if they are inside a function.

    Not every TensorFlow loader does that rewrite in function bodies.
    """
    for op in sorted(GRAPH_ONLY_OPS.intersection(use.op for use in usage.uses)):
        places = [
            Place(body.name, name)
            for body in _bodies_that_need_kernels(model, usage)
            for name, use, _ in body.nodes
            if body.function and use.op == op
        ]
        if places:
            message = (
                f"{op!r} runs only once TensorFlow has replaced it, which not every loader does "
                "inside a function. `tfmsg convert --device cpu` replaces it."
            )
            out.add(Finding("error" if cpu_only else "warning", "kernel", message, op=op), places)


def _is_rewritten_batch_norm(use: OpUse, fault: CpuFault) -> bool:
    """Return whether TensorFlow rewrites this batch norm to Mul and Add in a frozen graph."""
    is_inference = "is_training" in use.attrs and not use.attrs["is_training"].b
    return fault.is_layout and use.op in BATCH_NORM_OPS and is_inference


def _describe(use: OpUse, fault: CpuFault, target: Release, cpu_only: bool) -> Finding:
    name = f"TensorFlow {target.name}"
    if fault.is_layout:
        kind = "layout"
        message = f"on a CPU without oneDNN, {name} refuses {use.op!r} in the layout {fault.value}."
    else:
        kind = "kernel"
        types = f" with {fault.attr}={fault.value}" if fault.attr else ""
        message = f"{name} has no CPU kernel for {use.op!r}{types}."
        if fault.is_16_bit_float:
            message += " Try `tfmsg convert --float32` (float32=True)."
    finding = Finding("error" if cpu_only else "warning", kind, message, (), use.op, fault.attr)
    running = [
        release
        for release in releases()
        if has_op(release, use.op) and not cpu_fault(use.op, use.attrs, release)
    ]
    return with_releases(finding, target, running)


def _bodies_that_need_kernels(model: Model, usage: OpUsage) -> Iterator[TypedBody]:
    """Yield the main graph, the concrete functions, and every function they call on a CPU.

    Functions that XLA compiles are left out. So is the GPU version of a function that has one
    implementation for each device.
    """
    if usage.graph.nodes:
        names = parts_of(model).meta_graph.objects.traces_of_objects()
    else:  # The model is only a function library, with no graph, so any function may be called.
        names = list(usage.functions)
    yield usage.graph
    pending, seen = [*names, *_callees(usage.graph)], set()
    for name in pending:
        body = usage.functions.get(name)
        if body and body.function and name not in seen and not _is_compiled(body.function):
            seen.add(name)
            pending += _callees(body)
            yield body


def _callees(body: TypedBody) -> Iterator[str]:
    """Yield the names of the ops and functions that the body's nodes may run on a CPU."""
    device_indexes = {name: node for name, use, node in body.nodes if use.op == "DeviceIndex"}
    for _, use, node in body.nodes:
        if _is_compiled(node) or use.op.startswith("Xla"):
            continue
        index = device_indexes.get(producer(node.input[0])) if node.input else None
        if index is not None and "branches" in use.attrs:
            yield from _cpu_branch(index, use.attrs["branches"].list.func[:])
        else:
            yield use.op
            yield from named_by(use)


def _cpu_branch(device_index: pb.NodeDef, branches: list[pb.NameAttrList]) -> Iterable[str]:
    """Return the name of the branch that a Case on a DeviceIndex node takes on a CPU.

    If the DeviceIndex does not list "CPU", the Case takes its last branch.
    """
    attrs = device_index.attr
    devices = attrs["device_names"].list.s[:] if "device_names" in attrs else []
    position = devices.index(b"CPU") if b"CPU" in devices else len(branches) - 1
    return [branch.name for branch in branches[position : position + 1]]


def _is_compiled(holder: pb.NodeDef | pb.FunctionDef) -> bool:
    return _MUST_COMPILE in holder.attr and holder.attr[_MUST_COMPILE].b


def _running_nodes(body: TypedBody) -> set[str]:
    """Return the names of the nodes that run when the function is called.

    For the main graph, return all nodes, since a session can fetch any of them.
    """
    nodes = nodes_by_name(node for _, _, node in body.nodes)
    if body.function is None:
        return set(nodes)
    ends = [*body.function.ret.values(), *body.function.control_ret.values()]
    ends += [name for name, use, _ in body.nodes if use.definition and use.definition.is_stateful]
    return {node.name for node in take_upstream(nodes, ends)}
