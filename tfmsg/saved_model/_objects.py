"""Reading and walking an object graph, and finding the attribute path of each object.

A SavedModel and its checkpoint each have an object graph. Both number their objects by position,
with the root at 0, and both may have cycles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias

from tfmsg.schema import pb

if TYPE_CHECKING:
    from google.protobuf.internal.containers import MessageMap, RepeatedCompositeFieldContainer

AnyObject: TypeAlias = pb.SavedObject | pb.TrackableObjectGraph.TrackableObject
Edge: TypeAlias = tuple[str, int]
"""The name under which one object holds another, and the index of that other."""

ROOT = 0
NO_PARENT = -1


def edges(node: AnyObject) -> list[Edge]:
    """Return the object's attributes, and the functions that save and restore it."""
    children = node.children
    found = [(child.local_name, child.node_id) for child in children[:]] if children else []
    if isinstance(node, pb.SavedObject) and (saveables := node.saveable_objects):
        for name in sorted(saveables):
            found += [(f"{name}.save", saveables[name].save_function)]
            found += [(f"{name}.restore", saveables[name].restore_function)]
    return found


def linked_objects(node: pb.SavedObject) -> list[int]:
    """Return the index of each object that `node` refers to, apart from its traces' captures."""
    targets = [index for _, index in edges(node)]
    targets += [dependency.node_id for dependency in node.dependencies[:]]
    for slot in node.slot_variables[:]:
        targets += slot.original_variable_node_id, slot.slot_variable_node_id
    return targets


def trace_names(node: pb.SavedObject) -> list[str]:
    """Return the names of the library functions that a SavedObject refers to.

    They are the concrete functions of a tf.function or a signature. For a CapturedTensor object,
    the one name is that of the function that contains the tensor.
    """
    if node.HasField("bare_concrete_function"):
        return [node.bare_concrete_function.concrete_function_name]
    if node.HasField("captured_tensor"):
        return [node.captured_tensor.concrete_function]
    return node.function.concrete_functions[:]


def rename_traces(node: pb.SavedObject, renames: Mapping[str, str]) -> None:
    """Give new names to the library functions that `trace_names` finds in the object."""
    names = [renames.get(name, name) for name in trace_names(node)]
    if node.HasField("bare_concrete_function"):
        (node.bare_concrete_function.concrete_function_name,) = names
    elif node.HasField("captured_tensor"):
        (node.captured_tensor.concrete_function,) = names
    elif names:
        node.function.concrete_functions[:] = names


class ObjectGraph:
    """A view of a SavedObjectGraph, for looking up its objects and concrete functions.

    The message is not copied. `bool()` of the view is False if there are no objects.
    """

    def __init__(self, proto: pb.SavedObjectGraph) -> None:
        self.proto = proto

    @property
    def nodes(self) -> RepeatedCompositeFieldContainer[pb.SavedObject]:
        """The objects, by index."""
        return self.proto.nodes

    @property
    def traces(self) -> MessageMap[str, pb.SavedConcreteFunction]:
        """The record of each trace, by its name in the library."""
        return self.proto.concrete_functions

    def __len__(self) -> int:
        return len(self.nodes)

    def child(self, parent: int, name: str) -> int | None:
        """Return the index of an object's attribute `name`, or None if there is no such object."""
        children = self.nodes[parent].children if 0 <= parent < len(self) else ()
        found = (child.node_id for child in children if child.local_name == name)
        return next((index for index in found if 0 <= index < len(self)), None)

    def paths(self) -> ObjectPaths:
        """Return the attribute path of each object, by index."""
        return ObjectPaths(self.proto)

    def signatures(self) -> dict[str, int]:
        """Return the index of the object that `tf.saved_model.load` calls, by signature key."""
        holder = self.child(ROOT, "signatures")
        children = () if holder is None else self.nodes[holder].children
        return {child.local_name: child.node_id for child in children}

    def captures(self, trace: str) -> list[int]:
        """Return the objects that a trace is passed after its arguments, such as its variables."""
        return self.traces[trace].bound_inputs[:] if trace in self.traces else []

    def named_functions(self) -> list[str]:
        """Return the library functions that the object graph names, each once.

        They are the traces of tf.functions and signatures, the functions that captured tensors come
        from, and any other with a record of its captures, such as a custom gradient.
        `tf.saved_model.load` needs them all, though no node may call them. A damaged model may name
        one that its library lacks.
        """
        names = [name for node in self.nodes[:] for name in trace_names(node)]
        return list(dict.fromkeys(names + sorted(self.traces)))

    def traces_of_objects(self) -> list[str]:
        """Return the library functions that a caller can run through an object, each once."""
        objects = [node for node in self.nodes[:] if not node.HasField("captured_tensor")]
        return list(dict.fromkeys(name for node in objects for name in trace_names(node)))

    def redirect_traces(self, renames: Mapping[str, str]) -> None:
        """Point the objects at renamed functions, and move each trace's record to its new name."""
        for old, new in renames.items():
            if old in self.traces:
                self.traces[new].CopyFrom(self.traces[old])
                del self.traces[old]
        for node in self.nodes:
            if not node.HasField("captured_tensor"):
                rename_traces(node, renames)

    def clear_devices(self) -> int:
        """Clear the device of every variable and resource, and return how many had one."""
        holders = [each for node in self.nodes for each in (node.variable, node.resource)]
        pinned = [holder for holder in holders if holder.device]
        for holder in pinned:
            holder.ClearField("device")
        return len(pinned)

    def captured_tensors(self) -> list[tuple[str, str]]:
        """Return the function and the name of each tensor that a custom gradient captures."""
        found = [node.captured_tensor for node in self.nodes[:] if node.HasField("captured_tensor")]
        return [(tensor.concrete_function, tensor.name) for tensor in found]

    def captured_constants(self) -> set[str]:
        """Return the names of the main graph's constants that `tf.saved_model.load` reads."""
        return {node.constant.operation for node in self.nodes[:] if node.HasField("constant")}

    def has_keras_objects(self) -> bool:
        """Return whether Keras may rebuild the model from a configuration, not from its graph."""
        return any(node.user_object.identifier.startswith("_tf_keras_") for node in self.nodes)


def walk_objects(
    starts: Iterable[Edge],
    edges_of: Callable[[int], Iterable[Edge]],
    count: int,
    seen: set[int] | None = None,
) -> Iterator[tuple[int, str, int, bool]]:
    """Walk breadth first, and yield each edge as (parent, name, child, whether the child is new).

    Args:
        starts: The first edges, whose parent is NO_PARENT.
        edges_of: Gives the edges to follow from an object. It is called once for each, after the
            edge that first led there was yielded.
        count: The number of objects. An edge to any other index is passed over.
        seen: The objects that an earlier walk entered. This walk adds its own.
    """
    seen = set() if seen is None else seen
    queue = [NO_PARENT]
    for parent in queue:
        outgoing = starts if parent == NO_PARENT else edges_of(parent)
        for name, child in outgoing:
            if 0 <= child < count:
                if is_new := child not in seen:
                    seen.add(child)
                    queue.append(child)
                yield parent, name, child, is_new


_ROOT_PATH = "<root>"
# The most characters in an attribute path. Without a limit, the paths of a long chain of nested
# objects would take quadratic space.
_LONGEST_PATH = 400


class ObjectPaths(dict[int, str]):
    """The attribute path of each object of a SavedModel or a checkpoint, by index.

    An object gets its shortest path. Among several, public names come first, in sorted order. An
    object that no attribute holds is described in angle brackets.

    Attributes:
        edges: The edges of each object, in that order.
    """

    def __init__(self, objects: pb.SavedObjectGraph | pb.TrackableObjectGraph) -> None:
        nodes = objects.nodes[:]
        self.edges = [sorted(edges(node), key=lambda e: (e[0][:1] == "_", e)) for node in nodes]
        self._taken: set[str] = set()
        self._seen: set[int] = set()
        self._name_from([(_ROOT_PATH, ROOT)])
        for index in list(self):
            if slots := sorted(self.slots(nodes[index])):
                self._name_from([(join(self[index], name), child) for name, child in slots])
        if isinstance(objects, pb.SavedObjectGraph):
            self._name_captures(objects)
        unreached = [index for index in range(len(nodes)) if index not in self]
        self._name_from([(f"<unreached {n}>", index) for n, index in enumerate(unreached)])

    def slots(self, node: AnyObject) -> list[Edge]:
        """Return an optimizer's slot variables, each named after the variable that it serves."""
        return [
            (f"<{s.slot_name} of {self[s.original_variable_node_id]}>", s.slot_variable_node_id)
            for s in node.slot_variables
        ]

    def _name_captures(self, objects: pb.SavedObjectGraph) -> None:
        for index in list(self):
            for number, name in enumerate(trace_names(objects.nodes[index]), 1):
                saved = objects.concrete_functions.get(name) or pb.SavedConcreteFunction()
                label = f"of trace {number} of {self[index]}"
                inputs = enumerate(saved.bound_inputs)
                self._name_from([(f"<capture {i} {label}>", c) for i, c in inputs if c not in self])

    def _name_from(self, starts: list[Edge]) -> None:
        """Give a path to each object that `starts` leads to, and that has none yet."""
        steps = walk_objects(starts, self.edges.__getitem__, len(self.edges), self._seen)
        for parent, name, child, is_new in steps:
            if is_new:
                path = name if parent == NO_PARENT else join(self[parent], name)
                if path in self._taken or len(path) > _LONGEST_PATH:
                    path = f"<object {len(self)}>"
                self._taken.add(path)
                self[child] = path

    def __missing__(self, index: int) -> str:
        return f"<absent object {index}>"


def join(path: str, name: str) -> str:
    """Return the path of the attribute `name` of the object at `path`."""
    name = quoted(name) if "." in name and name[0] != "<" else name
    return name if path == _ROOT_PATH else f"{path}.{name}"


def quoted(text: str | bytes) -> str:
    """Return the text in quotes. Unlike `repr`, this does not depend on the version of Unicode."""
    data = text.encode() if isinstance(text, str) else text
    escaped = data.replace(b"\\", b"\\\\").replace(b"'", b"\\'")
    return f"'{escaped.decode(errors='backslashreplace')}'"
