"""Taking some objects out of a model, with all that they need and nothing else.

`slim` makes a model of the result, and `import_function` adds it to another model. Besides what
objects refer to, they need the resources that they share by name, without any edge.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tfmsg.checkpoint import Variables
from tfmsg.errors import DataLossError, UnimplementedError
from tfmsg.graph import bodies, registered_gradients_of, shared_name
from tfmsg.ops import OpRegistry, UniqueNames
from tfmsg.saved_model._edit._objects import (
    LISTS,
    PLAIN_OBJECT,
    SIGNATURE_MAP,
    plain_object,
    renumber,
)
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._objects import (
    ROOT,
    Edge,
    ObjectGraph,
    edges,
    trace_names,
    walk_objects,
)
from tfmsg.saved_model._variables import StoredObject, stored_records
from tfmsg.schema import pb

STATE_KINDS = "variable", "resource"
_CONTAINERS = (*LISTS, "trackable_dict_wrapper", SIGNATURE_MAP)

K = TypeVar("K")

CUSTOM_STATE = ("custom op",)
"""Stands for the state of all custom ops, which can share it in ways that no graph shows."""


class Extract(NamedTuple):
    """Objects of a model, numbered anew. Their constants and assets still refer to that model.

    Attributes:
        objects: The objects. The root holds the variables, resources and assets among them, each
            under its old path.
        numbers: The new index of each object, by its old one. Those that were left out as `known`
            are numbered on from the end of `objects`.
        functions: The library functions that they need.
        records: The checkpoint's record of each object that has something saved, by new index.
    """

    objects: ObjectGraph
    numbers: dict[int, int]
    functions: set[str]
    records: dict[int, StoredObject]


def extract(
    meta_graph: MetaGraph,
    checkpoint: Variables,
    roots: Iterable[int],
    held: Iterable[int] = (),
    known: Collection[int] = (),
) -> Extract:
    """Return the objects `roots`, with every object and function that they depend on.

    The objects in `held` also keep their attribute paths. The objects in `known` are left out,
    because the caller already has them.
    """
    source, needs = meta_graph.objects, _Dependencies(meta_graph)
    needs.objects.update(known)
    needs.add(roots)
    while resources := needs.related_resources():
        needs.add(resources)
    needed = needs.objects.difference(known)
    records = {i: r for i, r in stored_records(meta_graph, checkpoint).items() if i in needed}
    for index, record in records.items():
        if record.registered_saver.name:
            raise UnimplementedError(
                f"{source.paths()[index]} is saved by the registered saver "
                f"{record.registered_saver.name!r}, whose tensors only its Python code knows"
            )

    kinds = (*STATE_KINDS, "asset")
    stateful = {index for index in needed if source.nodes[index].WhichOneof("kind") in kinds}
    holders, pathless = _holders(source, {*stateful, *records, *held})
    kept = sorted((holders | needed).difference(known))
    numbers = {old: new for new, old in enumerate([*kept, *known])}
    objects = ObjectGraph(pb.SavedObjectGraph())
    for index in kept:
        node = source.nodes[index]
        objects.nodes.append(node if index in needed else _only_attributes(node))
        objects.nodes[-1].ClearField("slot_variables")
    for name in needs.traces:
        objects.traces[name].CopyFrom(source.traces[name])
    # Loading restores only objects that an attribute path reaches. So attach to the root each saved
    # object without a path, such as an optimizer's slot variable.
    names = UniqueNames(child.local_name for child in source.nodes[ROOT].children)
    for index in sorted(pathless.intersection(records)):
        objects.nodes[ROOT].children.add(local_name=names.take("_captured"), node_id=index)
    renumber(objects, numbers)
    return Extract(objects, numbers, needs.functions, {numbers[i]: r for i, r in records.items()})


class _Dependencies:
    """Collects objects and functions, along with everything that they depend on."""

    def __init__(self, meta_graph: MetaGraph) -> None:
        self._library, self._graph = meta_graph.graph_def.library, meta_graph.objects
        self._nodes = self._graph.nodes[:]
        self._present = {function.signature.name for function in self._library.function}
        self._gradients = set(registered_gradients_of(self._library).values())
        self.objects: set[int] = set()
        self.functions: set[str] = set()
        # The names of the concrete functions whose captured objects are needed too.
        self.traces: set[str] = set()

    def add(self, roots: Iterable[int]) -> None:
        """Add objects, and what they need."""
        starts = [("", index) for index in roots]
        while starts:
            steps = walk_objects(starts, self._needs_of, len(self._nodes), self.objects)
            new = [self._nodes[child] for _, _, child, is_new in steps if is_new]
            names = {name for node in new for name in trace_names(node)}
            if absent := names - self._present:
                raise DataLossError(f"the library lacks {min(absent)!r}; run `tfmsg check`")
            found = {body.name for body in bodies([], self._library, names) if body.name}
            # A custom gradient function has no node in the object graph, but can capture objects,
            # so follow its captures too.
            gradients = (found - self.functions) & self._gradients
            self.functions |= found
            starts = [("", index) for name in sorted(gradients) for index in self._captures(name)]

    def related_resources(self) -> list[int]:
        """Return the other resources that share state with the collected objects.

        Their initializers may have to run for the collected objects to work.
        """
        states = {
            index: self._state([child for _, child in self._methods(index)])
            for index, node in enumerate(self._nodes)
            if node.HasField("resource") and index not in self.objects
        }
        return sharing(self._state(self.objects), states) if states else []

    def _state(self, indexes: Iterable[int]) -> set[Hashable]:
        """Return the variables and resources that these objects' functions use."""
        names = self._present & {n for index in indexes for n in trace_names(self._nodes[index])}
        records = [self._graph.traces.get(name) for name in names]
        state = shared_state([], self._library, names)
        for index in (index for record in records if record for index in record.bound_inputs):
            with contextlib.suppress(IndexError):
                if self._nodes[index].WhichOneof("kind") in STATE_KINDS:
                    state.add(index)
        return state

    def _needs_of(self, index: int) -> list[Edge]:
        """Return an edge to each object that the object at `index` directly depends on."""
        node = self._nodes[index]
        found = [dependency.node_id for dependency in node.dependencies]
        for saveable in node.saveable_objects.values():
            found += saveable.save_function, saveable.restore_function
        if not node.HasField("captured_tensor"):
            found += [index for name in trace_names(node) for index in self._captures(name)]
        if node.HasField("resource"):
            found += [child for _, child in self._methods(index)] + self._assets_under(index)
        if absent := [child for child in found if not 0 <= child < len(self._nodes)]:
            raise DataLossError(f"the model lacks its object {absent[0]}; run `tfmsg check`")
        return [("", child) for child in found]

    def _captures(self, name: str) -> list[int]:
        """Return the objects that a trace captures, and record that the trace is needed."""
        if name not in self._graph.traces:
            return []
        self.traces.add(name)
        return self._graph.traces[name].bound_inputs[:]

    def _methods(self, index: int) -> list[Edge]:
        """Return the functions that create, initialize and destroy a resource."""
        nodes, found = self._nodes, edges(self._nodes[index])
        return [(n, i) for n, i in found if 0 <= i < len(nodes) and trace_names(nodes[i])]

    def _assets_under(self, index: int) -> list[int]:
        """Return all assets reachable from a resource object.

        All are needed, because an op that is given one asset's path may read the files next to it.
        """
        nodes = self._nodes
        steps = walk_objects([("", index)], lambda i: edges(nodes[i]), len(nodes), {ROOT})
        return [child for _, _, child, _ in steps if nodes[child].HasField("asset")]


def _holders(objects: ObjectGraph, wanted: set[int]) -> tuple[set[int], set[int]]:
    """Find the objects through which the root object reaches the objects in `wanted`.

    Return two sets of indexes: the objects on the shortest attribute paths to `wanted`, and the
    objects in `wanted` that no attribute path reaches.
    """
    nodes = objects.nodes[:]
    steps = walk_objects([("", ROOT)], lambda index: edges(nodes[index]), len(nodes))
    parents = {child: parent for parent, _, child, is_new in steps if is_new}
    found = {ROOT}
    for index in wanted.intersection(parents):
        while index not in found:
            found.add(index)
            index = parents[index]
    return found, wanted.difference(parents)


def _only_attributes(node: pb.SavedObject) -> pb.SavedObject:
    """Return a generic object with the children of `node`, to replace a Keras layer or the like."""
    identifier = node.user_object.identifier
    plain = plain_object(identifier if identifier in _CONTAINERS else PLAIN_OBJECT)
    plain.children.extend(node.children)
    return plain


def shared_state(
    nodes: Sequence[pb.NodeDef], library: pb.FunctionDefLibrary, functions: Iterable[str] = ()
) -> set[Hashable]:
    """Return the shared names of the resources that these nodes and functions use, at any depth."""
    built_in = OpRegistry()
    found = list(bodies(nodes, library, functions, gradients=False))
    every_node = [node for body in found for node in body.nodes]
    state: set[Hashable] = {name for node in every_node if (name := shared_name(node))}
    ops = {node.op for node in every_node} - {body.name for body in found}
    return state if all(op in built_in for op in ops) else state | {CUSTOM_STATE}


def sharing(state: set[Hashable], candidates: Mapping[K, set[Hashable]]) -> list[K]:
    """Return the keys of the candidates that share a resource with `state`.

    Each candidate maps to the resources that it uses. Sharing is transitive: a candidate that
    shares a resource with a returned one is returned too.
    """
    state, found = set(state), dict[K, None]()
    while new := [key for key, own in candidates.items() if key not in found and own & state]:
        found |= dict.fromkeys(new)
        state.update(*(candidates[key] for key in new))
    return list(found)
