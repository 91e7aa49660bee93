"""Check that `tf.saved_model.load` can rebuild each object of the object graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfmsg.analyses._check._coverage import with_releases
from tfmsg.analyses._check._literals import array_fault
from tfmsg.analyses._check._nodes import check_device
from tfmsg.analyses._check._report import Finding, Findings, Place, missing_function
from tfmsg.analyses._check._structures import dtype_fault, python_shape_fault
from tfmsg.analyses._check._usage import ANY, OpUsage
from tfmsg.analyses._check._wiring import cycle_text, cycles
from tfmsg.errors import Error
from tfmsg.ops import Release, find_release, parse_input
from tfmsg.saved_model import (
    FIRST_WITH_CAPTURED_TENSORS,
    FUNCTION_KINDS,
    MetaGraph,
    ObjectGraph,
    linked_objects,
    trace_names,
)
from tfmsg.schema import DataType, pb

_OPTIMIZERS = "optimizer", "tf_deprecated_optimizer"
_PLAIN_OBJECTS = "_generic_user_object", "signature_map", "trackable_", "_tf_keras_", "optimizer"
"""Prefixes of the identifiers of user objects that a function cannot capture as a tensor."""

Fault = tuple[str, str]
"""The kind of a finding, and its message."""


def check_objects(meta_graph: MetaGraph, usage: OpUsage, target: Release, out: Findings) -> None:
    objects = meta_graph.objects
    nodes = objects.nodes[:]
    if meta_graph.proto.HasField("object_graph_def") and not nodes:
        message = "the object graph has no objects, so tf.saved_model.load finds no root."
        out.error("spec", message, Place(item="the object graph"))
    _check_custom_gradients(meta_graph, target, out)
    checker = _ObjectChecker(meta_graph, usage, out)
    faults = {index: next(checker.faults(node), None) for index, node in enumerate(nodes)}
    loops = list(cycles(_prerequisites(objects, nodes)))
    if not (any(faults.values()) or loops):
        return
    paths = objects.paths()
    for index, fault in faults.items():
        if fault:
            out.error(*fault, Place(item=f"object {paths[index]!r}"))
    for loop in loops:
        names = [paths[index] for index in loop]
        message = f"objects need each other in order to be made: {cycle_text(names)}."
        out.error("cycle", message, *(Place(item=f"object {name!r}") for name in names))


def _check_custom_gradients(meta_graph: MetaGraph, target: Release, out: Findings) -> None:
    first = find_release(FIRST_WITH_CAPTURED_TENSORS)
    if target < first and (tensors := meta_graph.objects.captured_tensors()):
        message = (
            f"tf.saved_model.load in TensorFlow {target.name} cannot load a custom gradient that "
            "captures a tensor; SaveOptions(experimental_custom_gradients=False) leaves those out."
        )
        finding = with_releases(Finding("error", "python-value", message), target, [first])
        out.add(finding, [Place(function, item=f"tensor {name!r}") for function, name in tensors])


def captured_type(node: pb.SavedObject, meta_graph: MetaGraph) -> int | None:
    """Return the dtype with which a trace captures an object, or None if it cannot be captured."""
    if node.HasField("variable") and not node.registered_name:
        return DataType.DT_RESOURCE
    if node.HasField("asset") and node.asset.asset_file_def_index < len(
        meta_graph.proto.asset_file_def
    ):
        return DataType.DT_STRING
    return None if _is_no_tensor(node) else ANY


def _is_no_tensor(node: pb.SavedObject) -> bool:
    match node.WhichOneof("kind"):
        case "resource":
            return all(child.local_name != "_create_resource" for child in node.children)
        # An object of a user-registered class may load as any Python value, even a tensor.
        case "user_object":
            is_plain = node.user_object.identifier.startswith(_PLAIN_OBJECTS)
            return is_plain and not node.registered_name
        case kind:
            return kind in FUNCTION_KINDS


class _ObjectChecker:
    def __init__(self, meta_graph: MetaGraph, usage: OpUsage, out: Findings) -> None:
        self._nodes, self._assets = meta_graph.objects.nodes, meta_graph.proto.asset_file_def
        self._usage, self._out = usage, out
        self._graph_nodes = {name: node for name, _, node in usage.graph.nodes}

    def faults(self, node: pb.SavedObject) -> Iterator[Fault]:
        """Yield an object's faults. Later ones may be mere consequences of the first."""
        size = len(self._nodes)
        for target in linked_objects(node):
            if not 0 <= target < size:
                yield "spec", f"the object graph has no object {target}."
        if saveables := node.saveable_objects:
            pairs = [(each.save_function, each.restore_function) for each in saveables.values()]
            if not all(self._can_run(index) for pair in pairs for index in pair):
                yield "spec", "what should save or restore an object is no traced function."
        if node.slot_variables:
            yield from self._slot_faults(node)
        yield from self._kind_faults(node)

    def _kind_faults(self, node: pb.SavedObject) -> Iterator[Fault]:
        match node.WhichOneof("kind"):
            case None if node.registered_name in ("", "tf.TrackableConstant", "tf.StaticHashTable"):
                yield "spec", "an object is of no known kind."
            case "user_object" if _is_list(node.user_object):
                if not all(child.local_name.isdecimal() for child in node.children):
                    yield "spec", "an item of a list has a name in place of a position."
            case "variable":
                yield from _variable_faults(node.variable)
            case "constant":
                yield from self._constant_faults(node.constant.operation)
            case "asset" if not 0 <= node.asset.asset_file_def_index < len(self._assets):
                yield "asset", f"the model lists no asset number {node.asset.asset_file_def_index}."
            case "resource":
                yield from self._resource_faults(node)
            case "captured_tensor":
                yield from self._captured_tensor_faults(node.captured_tensor)

    def _can_run(self, index: int) -> bool:
        node = self._nodes[index]
        return node.WhichOneof("kind") in FUNCTION_KINDS and bool(trace_names(node))

    def _slot_faults(self, node: pb.SavedObject) -> Iterator[Fault]:
        owner = node.user_object
        is_optimizer = owner.identifier in _OPTIMIZERS and owner.version.producer > 0
        if not (is_optimizer or node.registered_name):
            yield "spec", "an object has slot variables, and is not loaded as an optimizer."
        for slot in node.slot_variables:
            if _is_no_tensor(self._nodes[slot.original_variable_node_id]):
                yield "spec", f"the slot {slot.slot_name!r} belongs to no variable."

    def _constant_faults(self, name: str) -> Iterator[Fault]:
        if (node := self._graph_nodes.get(name)) is None:
            yield "dangling-input", f"no node is named {name!r}."
        elif "value" not in node.attr:
            yield "spec", f"the node {name!r} is captured as a constant, and is none."
        elif fault := array_fault(node.attr["value"].tensor):
            yield "spec", f"in the captured constant {name!r}, {fault}."

    def _resource_faults(self, node: pb.SavedObject) -> Iterator[Fault]:
        check_device(node.resource.device, self._out, Place(item="a resource of the object graph"))
        for child in node.children:
            is_run = child.local_name in ("_create_resource", "_initialize")
            if is_run and not self._can_run(child.node_id):
                yield "spec", f"a resource's {child.local_name} is no traced function."

    def _captured_tensor_faults(self, tensor: pb.CapturedTensor) -> Iterator[Fault]:
        if (body := self._usage.functions.get(tensor.concrete_function)) is None:
            yield "missing-function", missing_function(tensor.concrete_function)
            return
        outputs = {name: use.outputs for name, use, _ in body.nodes} | dict(body.arguments)
        try:
            name, port = parse_input(tensor.name)
        except Error:
            name, port = "", 0
        types = outputs.get(name, [])
        if ":" not in tensor.name or (types is not None and port >= len(types)):
            yield "dangling-input", f"function {body.name!r} has no tensor {tensor.name!r}."


def _is_list(owner: pb.SavedUserObject) -> bool:
    return owner.identifier == "trackable_list_wrapper" and owner.version.producer > 0


def _variable_faults(variable: pb.SavedVariable) -> Iterator[Fault]:
    if fault := dtype_fault(variable.dtype) or python_shape_fault(variable.shape):
        yield "variable", f"in the record of a variable, {fault}."
    for field in "synchronization", "aggregation":
        choices = variable.DESCRIPTOR.fields_by_name[field].enum_type
        if choices and (value := getattr(variable, field)) not in choices.values_by_number:
            yield "variable", f"a variable's {field} is {value}, which no release knows."


def _prerequisites(objects: ObjectGraph, nodes: list[pb.SavedObject]) -> Mapping[int, list[int]]:
    """Map each object that depends on others to those that the loader must create first."""
    traces = objects.traces
    needs: dict[int, list[int]] = {}
    for index, node in enumerate(nodes):
        found = [link.node_id for link in node.dependencies[:]]
        if (kind := node.WhichOneof("kind")) in FUNCTION_KINDS:
            for name in trace_names(node):
                found += traces[name].bound_inputs[:] if name in traces else ()
        elif kind == "resource":
            found += (c.node_id for c in node.children if c.local_name == "_create_resource")
        if found:
            needs.setdefault(index, []).extend(found)
        for slot in node.slot_variables[:]:
            served = slot.original_variable_node_id
            needs.setdefault(slot.slot_variable_node_id, []).extend([index, served])
    return {index: [each for each in found if each in needs] for index, found in needs.items()}
