"""That `tf.saved_model.load` can make each object of the object graph, and call each trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from inspect import Signature
from typing import Any

from tfmsg._wording import count
from tfmsg.analyses._check._coverage import with_releases
from tfmsg.analyses._check._cycles import cycle_text, cycles
from tfmsg.analyses._check._literals import array_fault
from tfmsg.analyses._check._nodes import check_device
from tfmsg.analyses._check._report import Finding, Findings, Place, missing_function
from tfmsg.analyses._check._specs import loaded_parameters, trace_misfits, untraced_defaults
from tfmsg.analyses._check._structures import StructureChecker, dtype_fault, python_shape_fault
from tfmsg.analyses._check._usage import ANY, OpUsage, TypedBody, Types, fits, joined
from tfmsg.errors import Error
from tfmsg.ops import Release, find_release, parse_input, type_name
from tfmsg.saved_model import (
    FIRST_WITH_CAPTURED_TENSORS,
    FUNCTION_KINDS,
    Function,
    MetaGraph,
    ObjectGraph,
    function_record,
    linked_objects,
    trace_names,
    trace_record,
)
from tfmsg.schema import DataType, pb
from tfmsg.specs import OpaqueValue, TensorSpec, TypeSpec, decode_structure, leaves, parameter_name

_OPTIMIZERS = "optimizer", "tf_deprecated_optimizer"
_PLAIN_OBJECTS = "_generic_user_object", "signature_map", "trackable_", "_tf_keras_", "optimizer"
"""The starts of the identifiers of objects that are known to stand for no tensor."""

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
    """Return the type of the tensor that a trace gets for an object, or None if there is none."""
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
        case "user_object":  # A class that the user registers may make anything.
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
        """Yield what is wrong with an object. Only the first is sure to be a cause."""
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
    """Return the objects that the loader makes before each one, for those that have any."""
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


_MOST_COMPONENTS = 1000  # A TypeSpec that claims more is not counted, which would take memory.


class TraceChecker:
    """Checks tf.functions and traces. Keras repeats a few specs in hundreds of functions."""

    def __init__(
        self,
        meta_graph: MetaGraph,
        bodies: Mapping[str, TypedBody],
        structures: StructureChecker,
        out: Findings,
    ) -> None:
        self._meta_graph, self._objects = meta_graph, meta_graph.objects
        self._bodies, self._structures, self._out = bodies, structures, out
        self._sound_traces: set[str] = set()
        self._types: dict[bytes, Types] = {}
        self._captured: dict[int, int | None] = {}
        self._parameters: dict[bytes, Signature] = {}
        self._fitting: set[tuple[bytes, ...]] = set()

    def check(self, functions: Mapping[str, Function]) -> None:
        users: dict[str, list[Place]] = defaultdict(list)
        owners = [(f, Place(item=f"tf.function {path!r}")) for path, f in functions.items()]
        for function, place in owners:
            for trace in function.traces:
                users[trace.name].append(place)
        for name in {*users, *self._objects.traces}:
            self._check_trace(name, users.get(name) or [Place(item="the object graph")])
        for function, place in owners:
            try:
                self._check_function(function, place)
            except Error as error:
                self._out.error("spec", f"{error}.", place)

    def _check_trace(self, name: str, places: list[Place]) -> None:
        if name not in self._bodies:
            self._out.error("missing-function", missing_function(name), *places)
            return
        if (saved := self._objects.traces.get(name)) is None:
            self._out.error("spec", f"the object graph has no trace {name!r}.", *places)
            return
        structures = saved.canonicalized_input_signature, saved.output_signature
        if not self._structures.are_well_formed(structures, places):
            return
        if faults := list(self._trace_faults(saved, self._bodies[name])):
            for fault in faults:
                self._out.error("spec", f"trace {name!r} {fault}.", *places)
        else:
            self._sound_traces.add(name)

    def _trace_faults(self, saved: pb.SavedConcreteFunction, body: TypedBody) -> Iterator[str]:
        captured = []
        for index in saved.bound_inputs[:]:
            if not 0 <= index < len(self._objects.nodes):
                yield f"captures object {index}, which does not exist"
            elif index not in self._captured:
                self._captured[index] = captured_type(self._objects.nodes[index], self._meta_graph)
            if (dtype := self._captured.get(index, ANY)) is None:
                yield f"captures object {index}, which stands for no tensor"
            captured.append(dtype or ANY)
        # Functions made by TensorFlow 1 have None for their structures.
        arguments, results = saved.canonicalized_input_signature, saved.output_signature
        if not arguments.HasField("none_value"):
            if not _is_call(arguments):
                yield "does not store its arguments as a pair of args and kwargs"
            elif (inputs := self._flat_types(arguments)) is not None:
                yield from _side_misfits("input", inputs + captured, body.arguments)
        if not results.HasField("none_value"):
            outputs = self._flat_types(results)
            yield from () if outputs is None else _side_misfits("output", outputs, body.results)

    def _flat_types(self, structure: pb.StructuredValue) -> Types:
        if (key := structure.SerializeToString()) not in self._types:
            found = leaves(decode_structure(structure))
            self._types[key] = _flat_types([leaf for _, leaf in found])
        return self._types[key]

    def _check_function(self, function: Function, place: Place) -> None:
        saved = function_record(function)
        is_lone = isinstance(saved, pb.SavedBareConcreteFunction)
        if is_lone and not saved.HasField("function_spec"):
            return
        spec = saved.function_spec
        if not self._structures.are_well_formed([spec.fullargspec, spec.input_signature], [place]):
            return
        if (spec_key := spec.SerializeToString()) not in self._parameters:
            self._parameters[spec_key] = loaded_parameters(spec)
        parameters = self._parameters[spec_key]
        traces = [trace for trace in function.traces if trace.name in self._sound_traces]
        calls = (trace_record(trace).canonicalized_input_signature for trace in traces)
        if (key := (spec_key, *(call.SerializeToString() for call in calls))) in self._fitting:
            return
        errors = [
            f"trace {trace.name!r} {misfit}."
            for trace in traces
            for misfit in trace_misfits(trace, function, parameters)
        ]
        for message in errors:
            self._out.error("spec", message, place)
        is_complete = not (errors or is_lone) and len(traces) == len(function.traces)
        defaults = list(untraced_defaults(traces, parameters)) if is_complete else []
        for default in defaults:
            message = f"no trace has the default {default}, so a call that relies on it fails."
            self._out.warning("spec", message, place)
        if is_complete and not defaults:
            self._fitting.add(key)


def _is_call(arguments: pb.StructuredValue) -> bool:
    """Return whether it is (args, kwargs), with keywords that can name parameters."""
    parts = arguments.tuple_value.values[:] or arguments.list_value.values[:]
    kinds = [part.WhichOneof("kind") for part in parts]
    if kinds not in (["tuple_value", "dict_value"], ["list_value", "dict_value"]):
        return False
    keywords = parts[1].dict_value.fields
    return "" not in keywords and len(set(map(parameter_name, keywords))) == len(keywords)


def _flat_types(values: list[Any]) -> Types:
    """Return the types of the tensors behind the leaves. A variable passed twice is one input."""
    aliases = [getattr(value, "alias_id", None) for value in values]
    first = {alias: index for index, alias in reversed([*enumerate(aliases)])}
    kept = (index for index, alias in enumerate(aliases) if alias is None or first[alias] == index)
    return joined(_leaf_types(values[index]) for index in kept)


def _leaf_types(leaf: Any) -> Types:
    if isinstance(leaf, TensorSpec):
        return [leaf.dtype]
    if isinstance(leaf, TypeSpec):  # Older files leave the count at 0.
        size = leaf.num_flat_components
        return [ANY] * size if 0 < size <= _MOST_COMPONENTS else None
    return None if isinstance(leaf, OpaqueValue) else []


def _side_misfits(noun: str, types: list[int], args: list[tuple[str, Types]]) -> Iterator[str]:
    if len(types) != len(args):
        yield f"describes {count(len(types), noun)}, and its function has {len(args)}"
        return
    for dtype, (name, declared) in zip(types, args, strict=True):
        if declared and dtype != declared[0] and not fits(declared[0], dtype):
            yield f"has {type_name(dtype)} for {noun} {name!r}, which is {type_name(declared[0])}"
