"""The tensors of the main graph that stand for objects, and the init op that prepares them.

`tf.saved_model.load` passes a function the objects that it captured. In a session, the main graph
has to pass a tensor for each: a variable's or a table's handle, a constant, or an asset's path.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from tfmsg.errors import DataLossError, UnimplementedError
from tfmsg.graph import Node, Value, called_function, shared_name
from tfmsg.ops import FunctionRef, free_name, producer
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._extract import CUSTOM_STATE, shared_state
from tfmsg.saved_model._edit._saver import ASSIGN_VARIABLE
from tfmsg.saved_model._meta_graph import INIT_COLLECTIONS, INIT_SIGNATURE
from tfmsg.saved_model._objects import trace_names
from tfmsg.saved_model._variables import stored_keys, stored_records
from tfmsg.schema import pb
from tfmsg.tensors import read_shape


class Handles:
    """Finds the main graph's tensor for each captured object, and adds nodes where needed."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._objects = draft, draft.objects
        self._values: dict[int, Value] = {}
        self._shared_names = {shared_name(node.proto) for node in draft.graph}

    def check(self, trace: str) -> None:
        """Raise unless the main graph can supply each object that the function `trace` captures."""
        for index in self._captures(trace):
            if not 0 <= index < len(self._objects.nodes):
                raise DataLossError(f"{trace!r} captures an absent object; run `tfmsg check`")
            kind = self._objects.nodes[index].WhichOneof("kind")
            if kind not in ("constant", "asset", "resource") and index not in self._restored:
                raise UnimplementedError(
                    f"the function uses {self._objects.paths()[index]}, which the model's "
                    "saver does not restore, so sessions and servers could not run it"
                )

    def call(self, name: str, trace: str, inputs: Sequence[Value] = ()) -> Node:
        """Add a call of a trace to the main graph, with these inputs and then its captures."""
        return self._call(name, trace, [*inputs, *map(self._value, self._captures(trace))])

    def create(self, index: int) -> Value:
        """Add the handle of a variable or a resource that is new to the main graph."""
        node = self._objects.nodes[index]
        if node.HasField("variable"):
            saved = node.variable
            self._values[index] = self._variable(saved.name, saved.dtype, read_shape(saved.shape))
        else:
            (creator,) = self._traces_of(index, "_create_resource")
            self._values[index] = self._init_call("create_resource", creator).outputs[0]
        return self._values[index]

    def initialize(self, index: int) -> None:
        """Make the init op fill a resource."""
        for trace in self._traces_of(index, "_initialize"):
            add_init_steps(self._draft, [self._init_call("initialize_resource", trace)])

    def _value(self, index: int) -> Value:
        """Return the main graph's tensor for an object, and create it if there is none."""
        if index not in self._values:
            node = self._objects.nodes[index]
            if node.HasField("constant"):
                self._values[index] = self._draft.graph.value(node.constant.operation)
            elif node.HasField("asset"):
                self._values[index] = self._path_in_variable(self._fed_path(node))
            elif index in self._restored:
                self._values[index] = self._restored[index]
            elif (found := self._by_shared_name(index)) is not None:
                self._values[index] = found
            else:
                self.create(index)
                self.initialize(index)
        return self._values[index]

    @functools.cached_property
    def _restored(self) -> dict[int, Value]:
        """The handle of each object that the saver restores."""
        draft = self._draft
        handles = {
            t.key: state.handle for state in draft.state().restore_steps() for t in state.tensors
        }
        return {
            index: handle
            for index, record in stored_records(draft.meta_graph, draft.files.variables).items()
            for key in stored_keys(record, handles)
            if (handle := handles[key]) is not None
        }

    def _by_shared_name(self, index: int) -> Value | None:
        """Return the main graph's existing handle for the resource object at `index`, or None.

        The node is recognized by its shared name, or by calling the object's `_create_resource`.
        """
        library = self._draft.graph_def.library
        creators = self._traces_of(index, "_create_resource")
        names = shared_state([], library, creators) - {CUSTOM_STATE}
        for node in self._draft.graph:
            callee = called_function(node)
            if shared_name(node.proto) in names or (callee and callee.name in creators):
                return node.outputs[0]
        return None

    def _init_call(self, name: str, trace: str) -> Node:
        """Add a call of a trace for the init op to run.

        Captured assets are passed directly from the nodes to which a loader feeds their paths.
        """
        nodes = [(index, self._objects.nodes[index]) for index in self._captures(trace)]
        inputs = [self._fed_path(n) if n.HasField("asset") else self._value(i) for i, n in nodes]
        return self._call(name, trace, inputs)

    def _call(self, name: str, trace: str, inputs: Sequence[Value]) -> Node:
        return self._draft.add("StatefulPartitionedCall", name, inputs, f=FunctionRef(trace))

    def _fed_path(self, node: pb.SavedObject) -> Value:
        asset = self._draft.meta_graph.proto.asset_file_def[node.asset.asset_file_def_index]
        return self._draft.graph.value(asset.tensor_info.name)

    def _path_in_variable(self, fed: Value) -> Value:
        """Make the init op store an asset's path in a new variable, and return a read of it.

        Loaders feed asset paths only when they run the init op, so signatures need the variable.
        """
        draft, name = self._draft, f"{fed.producer.name}/variable"
        variable = self._variable(name, "string", [])
        add_init_steps(draft, [draft.add(ASSIGN_VARIABLE, f"{name}/Assign", variable, fed)])
        return draft.add("ReadVariableOp", f"{name}/Read", variable, dtype="string").outputs[0]

    def _variable(self, name: str, dtype: object, shape: object) -> Value:
        name = self._draft.free_node_name(name or "Variable")
        shared = free_name(name, self._shared_names, {})
        self._shared_names.add(shared)
        node = self._draft.add("VarHandleOp", name, dtype=dtype, shape=shape, shared_name=shared)
        return node.outputs[0]

    def _captures(self, trace: str) -> Sequence[int]:
        record = self._objects.traces.get(trace)
        return record.bound_inputs if record else ()

    def _traces_of(self, index: int, attribute: str) -> list[str]:
        child = self._objects.child(index, attribute)
        return [] if child is None else trace_names(self._objects.nodes[child])[:1]


def add_init_steps(draft: Draft, steps: Iterable[Node]) -> None:
    """Give the model a new init op, which runs the old one and these nodes."""
    meta_graph, old = draft.meta_graph, draft.meta_graph.init_op()
    if old and producer(old) in draft.own_nodes:
        draft.graph[old].control_inputs.extend(steps)
        return
    earlier = [draft.graph[producer(old)]] if old else []
    name = draft.add("NoOp", "init", control_inputs=[*earlier, *steps]).name
    info = meta_graph.proto.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE]
    info.name, info.tensor_shape.unknown_rank = name, True
    for key in set(INIT_COLLECTIONS).intersection(meta_graph.proto.collection_def):
        meta_graph.proto.collection_def[key].node_list.value[:] = [name]
