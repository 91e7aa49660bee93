"""The object graph in canonical form: objects go by attribute path, not by number."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from tfmsg.models._diff._counters import stem
from tfmsg.models._diff._entries import Entry, Part
from tfmsg.models._diff._hashes import exact_bytes, hash_of, hash_text
from tfmsg.models._diff._text import Writer
from tfmsg.models._object_paths import AnyObject, ObjectPaths, join, trace_names
from tfmsg.schema import pb
from tfmsg.wire._parse import copy_of, try_parse

_LINKS = ("children", "dependencies", "slot_variables", "saveable_objects")
_WITH_FUNCTIONS = ("function", "bare_concrete_function", "captured_tensor")
_NAMING = ("concrete_functions", "concrete_function_name", "concrete_function")
_WORDS = {"canonicalized_input_signature": "arguments", "output_signature": "result"}
_UNORDERED = "_all_variables"  # Keras fills this list from a set, in another order each time.


class ObjectWriter:
    """Object graphs that differ only in the names of their traces are written once."""

    def __init__(self) -> None:
        self._written: dict[bytes, list[tuple[Part, list[str]]]] = {}

    def parts(self, objects: pb.SavedObjectGraph, writer: Writer) -> Iterator[Part]:
        """Their kind is "spec" for a tf.function, and else "object"."""
        numbered, names = _with_numbered_traces(objects)
        if (key := exact_bytes(numbered)) not in self._written:
            self._written[key] = list(_objects(numbered, writer))
        for part, traces in self._written[key]:
            if traces:
                part = part._replace(entry=Entry(dict(part.entry.fields), {}))
                for position, number in enumerate(traces, 1):
                    writer.put_call(part.entry, f"trace {position}", names[number])
            yield part
        if unused := set(objects.concrete_functions) - set(names.values()):
            paths = ObjectPaths(objects)
            for name in unused:
                entry = Entry(_trace("trace", objects.concrete_functions[name], paths, writer), {})
                writer.put_call(entry, "trace", name)
                yield Part("object", f"<trace {stem(name)}>", entry)
        rest = writer.entry(objects, skip=["nodes", "concrete_functions"])
        yield Part("metadata", "object graph", rest)


def _with_numbered_traces(
    objects: pb.SavedObjectGraph,
) -> tuple[pb.SavedObjectGraph, dict[str, str]]:
    """A copy whose traces are numbered in order of use, and the name of each number."""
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


def _objects(objects: pb.SavedObjectGraph, writer: Writer) -> Iterator[tuple[Part, list[str]]]:
    """Each object with the names of its traces, which are not yet among its fields."""
    paths = ObjectPaths(objects)

    @functools.cache  # Keras repeats a few specs for every layer.
    def spec_fields(data: bytes) -> dict[str, str]:
        return writer.entry(pb.FunctionSpec.FromString(data)).fields

    for index, node in enumerate(objects.nodes[:]):
        fields = writer.entry(node, skip=_LINKS + _WITH_FUNCTIONS).fields
        fields |= _links(node, index, paths)
        for dependency in node.dependencies[:]:
            fields[f"dependency {dependency.local_name}"] = paths[dependency.node_id]
        kind, traces = "object", []
        if (member := node.WhichOneof("kind")) in _WITH_FUNCTIONS:
            saved, traces = getattr(node, member), trace_names(node)
            fields |= writer.entry(saved, skip=[*_NAMING, "function_spec"]).fields
            if member != "captured_tensor":
                kind = "spec"
                fields |= spec_fields(saved.function_spec.SerializePartialToString())
        for position, name in enumerate(traces, 1):
            if name in objects.concrete_functions:
                trace = objects.concrete_functions[name]
                fields |= _trace(f"trace {position}", trace, paths, writer)
        yield Part(kind, paths[index], Entry(fields, {})), traces


def _trace(
    label: str, trace: pb.SavedConcreteFunction, paths: ObjectPaths, writer: Writer
) -> dict[str, str]:
    fields = {
        f"{label} {_WORDS.get(field, field)}": text
        for field, text in writer.entry(trace, skip=["bound_inputs"]).fields.items()
    }
    if trace.bound_inputs:
        fields[f"{label} captures"] = ", ".join([paths[index] for index in trace.bound_inputs])
    return fields


def checkpoint_objects_text(data: bytes) -> str:
    """Only a hash: what changed here shows better in the variables and the model's own objects."""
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
    """A link that gives its target's path says nothing new, so only the others are fields."""
    path, links = paths[index], paths.edges[index] + paths.slots(node)
    if path == _UNORDERED:
        members = sorted(paths[child] for _, child in links)
        return {"names": ", ".join(name for name, _ in links), "members": ", ".join(members)}
    return {
        f"child {name}": paths[child] for name, child in links if paths[child] != join(path, name)
    }
