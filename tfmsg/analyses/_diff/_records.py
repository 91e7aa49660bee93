"""A model's records in canonical form: signatures, collections, metadata and the object graph.

Objects are named by their attribute paths, and not by their numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from tfmsg.analyses._diff._entries import Entry, Part, exact_bytes, hash_of, hash_text
from tfmsg.analyses._diff._generated_names import stem
from tfmsg.analyses._diff._nodes import argument_names
from tfmsg.analyses._diff._text import TextWriter
from tfmsg.models import Model, parts_of
from tfmsg.ops import OpRegistry
from tfmsg.saved_model import FUNCTION_KINDS, AnyObject, ObjectPaths, join, quoted, trace_names
from tfmsg.schema import pb
from tfmsg.wire import copy_of, try_parse

_GRAPHS = (pb.SavedModel, pb.MetaGraphDef, pb.GraphDef, pb.FunctionDefLibrary, pb.FunctionDef)
_META_GRAPH_PARTS = (
    *("meta_info_def", "graph_def", "collection_def"),
    *("signature_def", "asset_file_def", "object_graph_def"),
)
# Fields of MetaInfoDef that are ignored: they follow from the graph, or describe its encoding.
_DERIVED = ("stripped_op_list", "stripped_default_attrs", "tensorflow_git_version")
_CONTEXTS = {"cond_context": pb.CondContextDef, "while_context": pb.WhileContextDef}


def message_parts(model: Model, writer: TextWriter) -> Iterator[Part]:
    """Yield a model's signatures, asset records, collections and metadata as canonical parts."""
    root, meta_graph = parts_of(model).root, parts_of(model).meta_graph
    if not isinstance(root, (*_GRAPHS, pb.SavedObjectGraph)):
        yield Part("object", model.kind, writer.entry(root, skip=["experimental_debug_info"]))
    elif isinstance(root, pb.SavedModel):
        yield Part("metadata", "SavedModel", writer.entry(root, skip=["meta_graphs"]))
    for key, signature in meta_graph.proto.signature_def.items():
        yield Part("signature", key, _signature(signature, writer))
    for asset in meta_graph.proto.asset_file_def:
        yield Part("asset", asset.tensor_info.name, writer.entry(asset))
    for key, collection in meta_graph.proto.collection_def.items():
        yield Part("object", f"<collection {key}>", _collection(key, collection, writer))
    yield from _metadata(model, writer)


def _metadata(model: Model, writer: TextWriter) -> Iterator[Part]:
    meta_graph, library = parts_of(model).meta_graph, parts_of(model).library
    info = meta_graph.info
    entry = writer.entry(info, skip=[*_DERIVED, "function_aliases", "tags"])
    if info.tags:
        entry.fields["tags"] = ", ".join(map(writer.text, sorted(set(info.tags))))
    yield Part("metadata", "model", entry)
    built_in = OpRegistry()
    for op in info.stripped_op_list.op:
        if op.name not in built_in and op.name not in writer.functions:
            yield Part("metadata", f"op {op.name}", writer.entry(op))
    yield Part("metadata", "meta graph", writer.entry(meta_graph.proto, skip=_META_GRAPH_PARTS))
    entry = writer.entry(parts_of(model).graph, skip=["node", "library", "debug_info", "versions"])
    yield Part("metadata", "graph", entry)
    yield Part("metadata", "versions", writer.entry(parts_of(model).graph.versions))
    entry = writer.entry(library, skip=["function", "gradient", "registered_gradients"])
    # List only the gradient entries of functions that the library lacks. The others are compared
    # together with their function.
    for gradient in library.gradient:
        if gradient.function_name not in writer.functions:
            writer.put_call(entry, f"gradient of {gradient.function_name}", gradient.gradient_func)
    for registered in library.registered_gradients:
        if registered.gradient_func not in writer.functions:
            op_type = registered.registered_op_type
            writer.put_call(entry, f"registered gradient {op_type}", registered.gradient_func)
    yield Part("metadata", "library", entry)


def _signature(signature: pb.SignatureDef, writer: TextWriter) -> Entry:
    entry = writer.entry(signature, skip=["inputs", "outputs"])
    for role, tensors in ("input", signature.inputs), ("output", signature.outputs):
        for key, info in tensors.items():
            text = writer.typed(info.dtype, info.tensor_shape)
            is_composite = info.HasField("composite_tensor") and text == "invalid[]"
            entry.fields[f"{role} {key}"] = "composite" if is_composite else text
            for field, text in writer.entry(info, skip=["dtype", "tensor_shape"]).fields.items():
                entry.fields[f"{'tensor' if field == 'name' else field} of {role} {key}"] = text
    return entry


def _collection(key: str, collection: pb.CollectionDef, writer: TextWriter) -> Entry:
    """Return a collection's entry. Control-flow contexts are parsed, as their map order varies."""
    if key not in _CONTEXTS or not collection.HasField("bytes_list"):
        return writer.entry(collection)
    entry = writer.entry(collection, skip=["bytes_list"])
    for index, data in enumerate(collection.bytes_list.value):
        writer.put(entry, f"item {index}", try_parse(_CONTEXTS[key], data) or data)
    return entry


_LINKS = ("children", "dependencies", "slot_variables", "saveable_objects")
_WITH_FUNCTIONS = (*FUNCTION_KINDS, "captured_tensor")
_NAMING = ("concrete_functions", "concrete_function_name", "concrete_function")
_WORDS = {"canonicalized_input_signature": "arguments", "output_signature": "result"}
# Keras fills its `_all_variables` list from a set, so the order differs with each save.
_UNORDERED = "_all_variables"


class CanonicalObjects:
    """A model's SavedObjectGraph, prepared for comparing.

    `numbered` is a copy of it in which numbers replace the generated names of concrete functions.
    """

    def __init__(self, model: Model) -> None:
        root, inner = parts_of(model).root, parts_of(model).meta_graph.objects.proto
        self._graph = root if isinstance(root, pb.SavedObjectGraph) else inner
        self.numbered, self._names = _with_numbered_traces(self._graph)
        signatures = [function.signature for function in parts_of(model).library.function]
        self._arguments = {signature.name: signature.input_arg for signature in signatures}

    def parts(self, writer: TextWriter, shared_paths: ObjectPaths | None) -> Iterator[Part]:
        """Yield the fields that `diff` compares for each object of the object graph.

        `shared_paths` is given if the two models' object graphs are equal apart from the generated
        names of concrete functions. Then only the fields that refer to those functions are written.
        """
        paths = ObjectPaths(self.numbered) if shared_paths is None else shared_paths
        # Cached, because Keras saves the same few FunctionSpecs for every layer.
        spec = functools.cache(lambda data: writer.entry(pb.FunctionSpec.FromString(data)).fields)
        for index, node in enumerate(self.numbered.nodes[:]):
            member = node.WhichOneof("kind")
            entry = Entry({}, {})
            if shared_paths is None:
                entry.fields.update(_object(node, index, paths, writer))
                entry.fields.update(self._function(node, paths, writer, spec))
            elif member not in _WITH_FUNCTIONS:
                continue
            for position, number in enumerate(trace_names(node), 1):
                writer.put_call(entry, f"trace {position}", self._names[number])
            if member == "captured_tensor":
                entry.fields["name"] = self._captured_name(node.captured_tensor)
            yield Part("spec" if member in FUNCTION_KINDS else "object", paths[index], entry)
        for name in set(self._graph.concrete_functions).difference(self._names.values()):
            entry = Entry(_trace("trace", self._graph.concrete_functions[name], paths, writer), {})
            writer.put_call(entry, "trace", name)
            yield Part("object", f"<trace {stem(name)}>", entry)
        rest = writer.entry(self._graph, skip=["nodes", "concrete_functions"])
        yield Part("metadata", "object graph", rest)

    def _captured_name(self, captured: pb.CapturedTensor) -> str:
        """Return the tensor's name, in canonical form if it is an argument of its function."""
        args = self._arguments.get(self._names[captured.concrete_function], ())
        return quoted(argument_names(args).get(captured.name.removesuffix(":0"), captured.name))

    def _function(
        self,
        node: pb.SavedObject,
        paths: ObjectPaths,
        writer: TextWriter,
        spec: Callable[[bytes], dict[str, str]],
    ) -> dict[str, str]:
        """Return the fields to compare of a saved function, without its traces' generated names."""
        if (member := node.WhichOneof("kind")) not in _WITH_FUNCTIONS:
            return {}
        saved, traces = getattr(node, member), self.numbered.concrete_functions
        fields = writer.entry(saved, skip=[*_NAMING, "function_spec"]).fields
        if member in FUNCTION_KINDS:
            fields |= spec(saved.function_spec.SerializePartialToString())
        for position, number in enumerate(trace_names(node), 1):
            if number in traces:
                fields |= _trace(f"trace {position}", traces[number], paths, writer)
        return fields


def _with_numbered_traces(
    objects: pb.SavedObjectGraph,
) -> tuple[pb.SavedObjectGraph, dict[str, str]]:
    """Copy an object graph, renaming its concrete functions to "0", "1", ... in order of use.

    Return the copy, and a map from each new name to the original name.
    """
    numbers: dict[str, str] = {}

    def number(name: str) -> str:
        return numbers.setdefault(name, str(len(numbers)))

    numbered = copy_of(objects)
    for node in numbered.nodes[:]:
        match node.WhichOneof("kind"):
            case "function":
                traces = node.function.concrete_functions
                traces[:] = [number(name) for name in traces]
            case "bare_concrete_function":
                bare = node.bare_concrete_function
                bare.concrete_function_name = number(bare.concrete_function_name)
            case "captured_tensor":
                captured = node.captured_tensor
                captured.concrete_function = number(captured.concrete_function)
    numbered.ClearField("concrete_functions")
    for name, key in numbers.items():
        if name in objects.concrete_functions:
            numbered.concrete_functions[key].CopyFrom(objects.concrete_functions[name])
    return numbered, {key: name for name, key in numbers.items()}


def _object(
    node: pb.SavedObject, index: int, paths: ObjectPaths, writer: TextWriter
) -> dict[str, str]:
    fields = writer.entry(node, skip=_LINKS + _WITH_FUNCTIONS).fields | _links(node, index, paths)
    for dependency in node.dependencies[:]:
        fields[f"dependency {dependency.local_name}"] = paths[dependency.node_id]
    return fields


def _trace(
    label: str, trace: pb.SavedConcreteFunction, paths: ObjectPaths, writer: TextWriter
) -> dict[str, str]:
    fields = {
        f"{label} {_WORDS.get(field, field)}": text
        for field, text in writer.entry(trace, skip=["bound_inputs"]).fields.items()
    }
    if trace.bound_inputs:
        fields[f"{label} captures"] = ", ".join([paths[index] for index in trace.bound_inputs])
    return fields


def checkpoint_objects_text(data: bytes) -> str:
    """Return a hash of a checkpoint's object graph, as text.

    A hash is enough, since `diff` compares the model's objects and variables in detail elsewhere.
    """
    if not (objects := try_parse(pb.TrackableObjectGraph, data)):
        return hash_text(data)
    paths, entries = ObjectPaths(objects), {}
    for index, node in enumerate(objects.nodes[:]):
        links = _links(node, index, paths)
        node.ClearField("children")
        node.ClearField("slot_variables")
        entries[paths[index]] = links, exact_bytes(node).hex()
    objects.ClearField("nodes")
    return f"object graph sha256:{hash_of([entries, exact_bytes(objects).hex()])}"


def _links(node: AnyObject, index: int, paths: ObjectPaths) -> dict[str, str]:
    """Return a field for each edge from an object to a child, for `diff` to compare.

    An edge `b` from the object `a` is left out if the child's path is `a.b`, which says the same.
    """
    path, links = paths[index], paths.edges[index] + paths.slots(node)
    if path == _UNORDERED:
        members = sorted(paths[child] for _, child in links)
        return {"names": ", ".join(name for name, _ in links), "members": ", ".join(members)}
    return {
        f"child {name}": paths[child] for name, child in links if paths[child] != join(path, name)
    }
