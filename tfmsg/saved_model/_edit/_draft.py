"""A copy of a model while it is being changed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tfmsg.checkpoint import Variables
from tfmsg.errors import Error, FailedPreconditionError
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    Graph,
    Kept,
    Node,
    bodies,
    edit_library,
    find_value,
    graph_on,
    keep_functions,
    message_of,
    retain,
    set_keeper,
    unchecked,
    upstream,
)
from tfmsg.ops import OpRegistry, free_name, producer, to_node_name
from tfmsg.saved_model._edit._messages import rename_keys
from tfmsg.saved_model._files import ModelFiles
from tfmsg.saved_model._meta_graph import MetaGraph, tensor_names
from tfmsg.saved_model._objects import ROOT
from tfmsg.saved_model._state import ModelState
from tfmsg.schema import DataType, pb

T = TypeVar("T")


class Renamed(NamedTuple):
    """A signature's new key, and the new keys of those inputs and outputs that get one."""

    key: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


class Imported(NamedTuple):
    """The objects and shared names already imported from one model, for later imports to reuse.

    Attributes:
        objects: Our index for each of its variables and resources, by its own.
        shared_names: Our name for each shared name in its functions.
    """

    objects: dict[int, int]
    shared_names: dict[str, str]


def computing_attrs(node: pb.NodeDef) -> dict[str, bytes]:
    """Return a node's attrs in comparable form, without annotations such as recorded shapes."""
    return {
        name: value.SerializeToString(deterministic=True)
        for name, value in node.attr.items()
        if not name.startswith("_") or name == GRADIENT_OP_TYPE
    }


def _computation(node: Node) -> object:
    return node.op, [value.name for value in node.inputs], computing_attrs(node.proto)


class Draft:
    """The messages and files of a model, which changes edit in place.

    Args:
        meta_graph: The meta graph. For a bare GraphDef it is empty.
        graph_def: Its graph.
        files: The checkpoint and the assets.
        ops: The ops that the graph may use.

    Attributes:
        own_nodes: The names of the main graph's nodes that were made by `add`, and not by a user.
        imported: What came from each other model, by anything that identifies that.
    """

    def __init__(
        self,
        meta_graph: pb.MetaGraphDef,
        graph_def: pb.GraphDef,
        files: ModelFiles,
        ops: OpRegistry,
    ) -> None:
        self._graph_def, self.files, self.ops = graph_def, files, ops
        self.meta_graph = MetaGraph(meta_graph, lambda: self.graph_def)
        self.objects = self.meta_graph.objects
        self.own_nodes: set[str] = set()
        self.imported: dict[Hashable, Imported] = {}
        self._as_added: dict[Node, object] = {}
        self._counters: dict[str, int] = {}

    @functools.cached_property
    def graph(self) -> Graph:
        """The main graph and its functions. It is read on first use."""
        graph = graph_on(self._graph_def, self.ops)
        set_keeper(graph, lambda body, _: self.kept(body))
        return graph

    def kept(self, body: Graph, except_outputs: Container[str] = ()) -> Kept:
        """Return the nodes and functions that the model refers to, which a cleanup must keep.

        A signature's reference to a tensor in `except_outputs` is not a reason to keep its node.
        """
        if body.name is not None:
            tensors = self.objects.captured_tensors()
            names = [name for function, name in tensors if function == body.name]
            return Kept([body[name] for name in map(producer, names) if name in body])
        names = [
            mention.name
            for mention in self.meta_graph.named_tensors()
            if mention.kind != "signature" or mention.name not in except_outputs
        ]
        nodes = [body[name] for name in map(producer, names) if name in body]
        fed = []
        for signature in self.meta_graph.signatures().values():
            for name in tensor_names(*signature.inputs.values()):
                # Skip an input whose tensor the graph lacks. `tfmsg check` reports that.
                with contextlib.suppress(Error):
                    fed.append(find_value(body, name))
        return Kept(nodes, self.objects.named_functions(), fed)

    @property
    def has_graph(self) -> bool:
        """Whether `graph` has been built. Until then, no node can have been edited."""
        return "graph" in vars(self)

    @property
    def graph_def(self) -> pb.GraphDef:
        """The graph as a message, with every change so far. It is borrowed."""
        if self.has_graph:
            message_of(self.graph)
        return self._graph_def

    def state(self, checkpoint: Variables | None = None) -> ModelState:
        """Return where variables, tables and assets get their values, valid until the next edit."""
        checkpoint = self.files.variables if checkpoint is None else checkpoint
        return ModelState(self.meta_graph, self.graph, checkpoint)

    def require_objects(self, purpose: str) -> None:
        """Raise unless the model has an object graph."""
        if not self.objects.nodes:
            raise FailedPreconditionError(
                f"cannot {purpose}: only a SavedModel that TensorFlow 2 made from objects holds "
                "tf.functions. Edit this model through edit.graph"
            )

    # The methods below change the main graph, which sessions and servers run.

    def add(self, op: str, name: str, *inputs: Any, **attrs: Any) -> Node:
        """Add a node to the main graph, under `name` or else the next free name."""
        node = self.graph.add(op, *inputs, name=self.free_node_name(name), **attrs)
        return self._own(node)

    def add_constant(self, name: str, value: Any, dtype: str) -> Node:
        """Add a Const to the main graph, under `name` or else the next free name."""
        node = self.graph.constant(value, dtype, name=self.free_node_name(name))
        return self._own(node)

    def add_strings(self, name: str, strings: bytes | list[bytes]) -> Node:
        """Add a Const of a string or a vector of strings, without importing NumPy."""
        tensor = pb.TensorProto(dtype=DataType.DT_STRING, tensor_shape=pb.TensorShapeProto())
        if isinstance(strings, list):
            tensor.tensor_shape.dim.add(size=len(strings))
        tensor.string_val[:] = strings if isinstance(strings, list) else [strings]
        attrs = {"dtype": pb.AttrValue(type=tensor.dtype), "value": pb.AttrValue(tensor=tensor)}
        proto = pb.NodeDef(name=self.free_node_name(name), op="Const", attr=attrs)
        return self._own(unchecked.add(self.graph, proto))

    def _own(self, node: Node) -> Node:
        """Record that tfmsg added the node, so that it is not taken for a user's edit."""
        self.own_nodes.add(node.name)
        self._as_added[node] = _computation(node)
        return node

    def untouched_own_nodes(self) -> set[str]:
        """Return the names of the nodes that tfmsg itself added, and no user has edited since."""
        added = self._as_added
        edited = {n.name for n in self.graph if n in added and added[n] != _computation(n)}
        return self.own_nodes - edited

    def free_node_name(self, text: str) -> str:
        """Return a name that reads like `text`, and that no node of the main graph has."""
        return free_name(to_node_name(text), self.graph, self._counters)

    def drop_unneeded(self, tensors: Iterable[str], functions: Iterable[str] = ()) -> None:
        """Remove the nodes and functions that were needed only for `tensors` and `functions`.

        Call this after the model has stopped referring to them, as when a signature was removed.
        """
        graph = self.graph
        suspects = upstream(self._nodes(tensors))
        named = self._nodes(mention.name for mention in self.meta_graph.named_tensors())
        unneeded = suspects - upstream([*named, *(node for node in graph if node not in suspects)])
        library = self.graph_def.library
        roots = [name for name in functions if name in graph.functions]
        called = {body.name for body in bodies([node.proto for node in unneeded], library, roots)}
        graph.remove(*unneeded)
        if called - {None}:
            self.keep_functions(name for name in graph.functions if name not in called)

    def _nodes(self, names: Iterable[str]) -> list[Node]:
        return [self.graph[name] for name in map(producer, names) if name in self.graph]

    # Reading and editing the graph's function library.

    def function(self, name: str) -> pb.FunctionDef | None:
        """Return a function of the library as it is now. The message is borrowed."""
        functions = self.graph_def.library.function
        return next((function for function in functions if function.signature.name == name), None)

    def free_function_name(self, stem: str) -> str:
        """Return `stem`, or a numbered variant of it if a function or an op has that name."""
        taken = {function.signature.name for function in self.graph_def.library.function}
        return free_name(stem, taken.union([stem] if stem in self.ops else ()), {})

    def change_library(self, change: Callable[[pb.FunctionDefLibrary], T]) -> T:
        """Let `change` add, remove or replace whole functions."""
        if not self.has_graph:
            return change(self.graph_def.library)
        return edit_library(self.graph, lambda graph_def: change(graph_def.library))

    def add_functions(self, functions: Sequence[pb.FunctionDef]) -> None:
        """Add copies of functions whose names are free."""
        self.change_library(lambda library: library.function.extend(functions))

    def keep_functions(self, names: Iterable[str] = ()) -> None:
        """Remove the functions that neither the model nor any of these functions needs."""
        present = {function.signature.name for function in self.graph_def.library.function}
        roots = [
            name for name in (*self.meta_graph.objects.named_functions(), *names) if name in present
        ]
        nodes = self.graph_def.node
        self.change_library(lambda library: keep_functions(library, bodies(nodes, library, roots)))
        aliases = self.meta_graph.info.function_aliases
        kept = {function.signature.name for function in self.graph_def.library.function}
        for name in (present - kept).intersection(aliases):
            del aliases[name]

    # The methods below add, rename and remove signatures.

    def change_signatures(self, changes: Mapping[str, Renamed | None]) -> None:
        """Rename or remove signatures, both in `signature_def` and in the object graph.

        A change of None removes the signature. Every change to an existing signature comes through
        here. The caller must update the signature's function, and remove unneeded nodes.
        """
        signatures = self.meta_graph.proto.signature_def
        for key, change in changes.items():
            if change is None:
                # A damaged model may list the signature only in its object graph.
                signatures.pop(key, None)
            else:
                rename_keys(signatures[key].inputs, change.inputs)
                rename_keys(signatures[key].defaults, change.inputs)
                rename_keys(signatures[key].outputs, change.outputs)
        keys = {key: change.key for key, change in changes.items() if change}
        removed = changes.keys() - keys.keys()
        rename_keys(signatures, keys)
        if (holder := self.objects.child(ROOT, "signatures")) is not None:
            node = self.objects.nodes[holder]
            for references in node.children, node.dependencies:
                retain(references, lambda reference: reference.local_name not in removed)
                for reference in references:
                    reference.local_name = keys.get(reference.local_name, reference.local_name)
