"""A whole model in canonical form: what `digest` hashes and `diff` compares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tfmsg._paths import reading
from tfmsg._paths._content import content
from tfmsg._paths._links import check_inside
from tfmsg._paths._place import children
from tfmsg.errors import Error
from tfmsg.graph._source import ops_of
from tfmsg.models._digest_nodes import Body, GraphWriter, by_name, exact_bytes, hash_of
from tfmsg.models._digest_objects import checkpoint_objects_text, object_entries
from tfmsg.models._digest_text import Entry
from tfmsg.models._digest_values import hash_text
from tfmsg.models._model import Model
from tfmsg.models._object_paths import OBJECT_GRAPH_KEY, savers_objects
from tfmsg.ops import OpRegistry
from tfmsg.schema import DataType, pb
from tfmsg.specs._describe import tensor_text
from tfmsg.tensors import TensorShape
from tfmsg.wire._parse import try_parse

Part = tuple[str, str, Entry]

_GRAPHS = (pb.SavedModel, pb.MetaGraphDef, pb.GraphDef, pb.FunctionDefLibrary, pb.FunctionDef)
_META_GRAPH_PARTS = (
    *("meta_info_def", "graph_def", "collection_def"),
    *("signature_def", "asset_file_def", "object_graph_def"),
)
# These follow from the graph, or only say how it was written.
_DERIVED = ("stripped_op_list", "stripped_default_attrs", "tensorflow_git_version")
_CONTEXTS = {"cond_context": pb.CondContextDef, "while_context": pb.WhileContextDef}
_ASSET_FOLDERS = ("assets", "assets.extra")


class Form:
    """`parts` is by kind and name, and `functions` by name. `hashes` cover callees too.

    Two exports by one script have much in common, so what the form `like` worked out is reused.
    """

    def __init__(self, model: Model, *, variables: bool, like: Form | None = None) -> None:
        self.model = model
        self._objects_text: Callable[[bytes], str] = (
            like._objects_text if like else functools.cache(checkpoint_objects_text)
        )
        library, info = model._library, model._meta_graph.meta_info_def
        writer = GraphWriter(library, model._graph, ops_of(model), info.function_aliases)
        self._context: list[Any] = [exact_bytes(info.stripped_op_list), writer.context()]
        if like and like._context != self._context:
            like = None
        writer = like.writer if like else writer
        self.writer: GraphWriter = writer
        self.nodes = writer.nodes(model._graph.node)
        if (found := savers_objects(model._meta_graph)) and found[0] in self.nodes:
            self.nodes[found[0]].fields["attr value"] = self._objects_text(found[1])
        self.functions = by_name((f.signature.name, writer.function(f)) for f in library.function)
        self.hashes = _deep_hashes(self.functions)
        root = model._root
        objects = (
            root if isinstance(root, pb.SavedObjectGraph) else model._meta_graph.object_graph_def
        )
        self._objects: dict[bytes, list[Part]] = like._objects if like else {}
        if (key := exact_bytes(objects)) not in self._objects:
            self._objects[key] = list(object_entries(objects, writer))
        parts = [*self._objects[key], *_message_parts(model, writer), *_metadata(model, writer)]
        parts += _assets(model)
        if variables:
            try:
                parts += _variables(model, self._objects_text)
            except Error as error:
                advice = "To leave the checkpoint out, pass variables=False (--no-variables)"
                raise type(error)(f"{error}. {advice}") from None
        grouped: dict[str, list[tuple[str, Entry]]] = {}
        for kind, name, entry in parts:
            if entry.fields or kind != "metadata":
                grouped.setdefault(kind, []).append((name, entry))
        self.parts = {kind: by_name(entries) for kind, entries in grouped.items()}

    def digest(self) -> str:
        def resolved(entry: Entry) -> Any:
            calls = {key: [self.hashes[n] for n in names] for key, names in entry.calls.items()}
            return entry.fields, calls

        sections = [
            {name: resolved(entry) for name, entry in entries.items()}
            for entries in (self.nodes, *(self.parts[kind] for kind in sorted(self.parts)))
        ]
        return hash_of([sorted(self.parts), sections, sorted(set(self.hashes.values()))])


def _callees(body: Body) -> list[str]:
    entries = [
        body.head,
        *(body.nodes[k] for k in sorted(k for k, n in body.nodes.items() if n.calls)),
    ]
    return [name for entry in entries for key in sorted(entry.calls) for name in entry.calls[key]]


def _deep_hashes(functions: Mapping[str, Body]) -> dict[str, str]:
    """Callees first. Equal hashes mean equal functions all the way down, whatever their names."""
    callees = {name: _callees(body) for name, body in functions.items()}
    hashes = {name: body.local_hash for name, body in functions.items()}
    waiting = {name: set(names) for name, names in callees.items()}
    callers: dict[str, list[str]] = {name: [] for name in functions}
    for name, names in waiting.items():
        for callee in names:
            callers[callee].append(name)

    def with_callees(name: str) -> str:
        return hash_of([hashes[name], [hashes[callee] for callee in callees[name]]])

    ready = [name for name, names in waiting.items() if not names]
    for name in ready:
        hashes[name] = with_callees(name)
        del waiting[name]
        for caller in callers[name]:
            waiting[caller].remove(name)
            if not waiting[caller]:
                ready.append(caller)
    # The rest lead into cycles. They are rehashed until that tells no more of them apart, and then
    # the set of their hashes describes all their calls.
    count = 0
    while count < (count := len({hashes[name] for name in waiting})):
        hashes |= {name: with_callees(name) for name in waiting}
    cycles = hash_of(sorted({hashes[name] for name in waiting}))
    return hashes | {name: hash_of([hashes[name], cycles]) for name in waiting}


def _message_parts(model: Model, writer: GraphWriter) -> Iterator[Part]:
    root, meta_graph = model._root, model._meta_graph
    if not isinstance(root, (*_GRAPHS, pb.SavedObjectGraph)):
        yield "object", model.kind, writer.entry(root, skip=["experimental_debug_info"])
    elif isinstance(root, pb.SavedModel):
        yield "metadata", "SavedModel", writer.entry(root, skip=["meta_graphs"])
    for key, signature in meta_graph.signature_def.items():
        yield "signature", key, _signature(signature, writer)
    for asset in meta_graph.asset_file_def:
        yield "asset", asset.tensor_info.name, writer.entry(asset)
    for key, collection in meta_graph.collection_def.items():
        yield "object", f"<collection {key}>", _collection(key, collection, writer)


def _metadata(model: Model, writer: GraphWriter) -> Iterator[Part]:
    meta_graph, library = model._meta_graph, model._library
    info = meta_graph.meta_info_def
    entry = writer.entry(info, skip=[*_DERIVED, "function_aliases", "tags"])
    if info.tags:
        entry.fields["tags"] = ", ".join(map(writer.text, sorted(set(info.tags))))
    yield "metadata", "model", entry
    built_in = OpRegistry()
    for op in info.stripped_op_list.op:
        if op.name not in built_in and op.name not in writer.functions:
            yield "metadata", f"op {op.name}", writer.entry(op)
    yield "metadata", "meta graph", writer.entry(meta_graph, skip=_META_GRAPH_PARTS)
    entry = writer.entry(model._graph, skip=["node", "library", "debug_info", "versions"])
    yield "metadata", "graph", entry
    yield "metadata", "versions", writer.entry(model._graph.versions)
    entry = writer.entry(library, skip=["function", "gradient", "registered_gradients"])
    for gradient in library.gradient:  # Those of functions are fields of the functions.
        if gradient.function_name not in writer.functions:
            writer.put_call(entry, f"gradient of {gradient.function_name}", gradient.gradient_func)
    yield "metadata", "library", entry


def _signature(signature: pb.SignatureDef, writer: GraphWriter) -> Entry:
    entry = writer.entry(signature, skip=["inputs", "outputs"])
    for role, tensors in ("input", signature.inputs), ("output", signature.outputs):
        for key, info in tensors.items():
            text = writer.typed(info.dtype, info.tensor_shape)
            is_composite = info.HasField("composite_tensor") and text == "invalid[]"
            entry.fields[f"{role} {key}"] = "composite" if is_composite else text
            for field, text in writer.entry(info, skip=["dtype", "tensor_shape"]).fields.items():
                entry.fields[f"{'tensor' if field == 'name' else field} of {role} {key}"] = text
    return entry


def _collection(key: str, collection: pb.CollectionDef, writer: GraphWriter) -> Entry:
    """Control-flow contexts are stored serialized, with their maps in any order."""
    if key not in _CONTEXTS or not collection.HasField("bytes_list"):
        return writer.entry(collection)
    entry = writer.entry(collection, skip=["bytes_list"])
    for index, data in enumerate(collection.bytes_list.value):
        writer.put(entry, f"item {index}", try_parse(_CONTEXTS[key], data) or data)
    return entry


def _variables(model: Model, objects_text: Callable[[bytes], str]) -> Iterator[Part]:
    variables = model.variables
    for name in variables:
        info = variables.info(name)
        # The stored checksums would be quicker, but 32 bits do not prove that nothing changed.
        values = hash_text(variables.raw(name) if info.dtype.size else variables[name])
        if (name, info.dtype, info.shape) == (OBJECT_GRAPH_KEY, DataType.DT_STRING, ()):
            values = objects_text(variables[name].item())
        variables.release(name)
        fields = {"type": tensor_text(info.dtype, TensorShape(info.shape)), "values": values}
        yield "variable", name, Entry(fields, {})


def _assets(model: Model) -> Iterator[Part]:
    if model._file is None or not isinstance(model._root, pb.SavedModel):
        return
    pending = [(name, model._file.parent / name) for name in _ASSET_FOLDERS]
    for name, place in pending:
        check_inside(place, model._file)
        with reading(place):
            if place.is_file():
                yield "asset", name, Entry({"content": hash_text(content(place))}, {})
            # A link to a folder can lead in a circle.
            elif name in _ASSET_FOLDERS or not (isinstance(place, Path) and place.is_symlink()):
                pending += [(f"{name}/{child.name}", child) for child in children(place)]
