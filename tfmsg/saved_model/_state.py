"""What loading a model gives each of its variables, tables and assets.

Names alone do not tell, so this reads the ops that a loader runs, in their order:

1. The saver's restore op puts tensors of the checkpoint into variables and tables. Without a saver,
   they are found in the checkpoint by name.
2. The init op fills tables, and may set variables again. It is fed the assets' paths.

`tf.saved_model.load` runs neither in a TensorFlow 2 model, and goes by the object graph. That
gives the same values, unless the saver misses a variable, as when Keras 3 is saved in a tf.Module.
"""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tfmsg.checkpoint import Variables, stored
from tfmsg.errors import FailedPreconditionError, UnimplementedError
from tfmsg.graph import (
    CallFrame,
    Graph,
    NestedNode,
    NestedValue,
    Node,
    Value,
    bodies,
    refuse_missing,
    shared_name,
    string_attr,
    upstream,
)
from tfmsg.ops import (
    ASSIGN_OPS,
    CALL_OPS,
    HASH_TABLE_OPS,
    IDENTITY_OPS,
    PIPELINE_OPS,
    PLACEHOLDER_OPS,
    RESTORE_OPS,
    TABLE_FILL_OPS,
    TABLE_INSERT_OPS,
    TABLE_OPS,
    TABLE_READ_OPS,
    VARIABLE_OPS,
    VARIABLE_READ_OPS,
    OpRegistry,
    describe_node,
    producer,
    takes_reference,
)
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._variables import stored_records
from tfmsg.schema import DataType, pb

_PARTITION = re.compile(r"(.+)/part_(\d+)")


class Restored(NamedTuple):
    """A tensor of the checkpoint.

    Attributes:
        key: Its key.
        dtype: The type that it is read as.
        part: Empty, or its whole shape and the slice that is read, as in "6 2 0,3:-".
        new_shape: The shape that `Saver(reshape=True)` gives it after reading.
    """

    key: str
    dtype: int
    part: str = ""
    new_shape: tuple[int, ...] | None = None


class AssetPath(NamedTuple):
    """The path of a file in assets/, which a loader feeds."""

    filename: str


class ConstValue(NamedTuple):
    """The value of a Const."""

    tensor: pb.TensorProto


class Computed(NamedTuple):
    """A result of ops, which only running them tells.

    Attributes:
        reason: The rest of a sentence that begins with the variable or the table.
        value: The tensor that it gets, if there is just one.
    """

    reason: str
    value: NestedValue | None = None


class TableWrite(NamedTuple):
    """A node that fills a table or inserts into it, and the origins of its other inputs."""

    node: pb.NodeDef
    origins: tuple[Origin, ...]


class TableContent(NamedTuple):
    """The writes that loading makes to a table, in their order."""

    writes: tuple[TableWrite, ...]


Origin: TypeAlias = Restored | AssetPath | ConstValue | Computed | TableContent


class StateItem(NamedTuple):
    """A variable, a table or an asset.

    Attributes:
        kind: Which of the three it is.
        node: The node that makes its handle, or that is fed its path.
        origin: What it holds after loading, or None if loading gives it nothing.
        is_served: False if sessions and servers leave a variable without a value. Its origin is
            then what `tf.saved_model.load` gives it.
    """

    kind: Literal["variable", "table", "asset"]
    node: Node
    origin: Origin | None
    is_served: bool = True


class RestoreStep(NamedTuple):
    """A variable or a table, and the tensors that `op` restores it from.

    `handle` is its tensor in the main graph, or None if the op takes no such tensor first.
    """

    handle: Value | None
    op: str
    tensors: tuple[Restored, ...]


_Identity: TypeAlias = tuple[str, str]
"""A resource's container and shared name. Nodes that have the same one make the same resource."""

_DISPUTED = Computed(
    "is set by a table initializer, and the model has no init op, so tf.saved_model.load gives it "
    "another value than sessions and servers do. Export the model with a main_op"
)


class ModelState:
    """The account of a model's state. Iterating gives a `StateItem` for each part of it.

    Each answer is worked out when it is first asked for, so the graph must not change meanwhile.

    Args:
        meta_graph: The saver, the init op and the assets. That of a bare graph is empty.
        graph: The main graph.
        checkpoint: The variables' values.
    """

    def __init__(self, meta_graph: MetaGraph, graph: Graph, checkpoint: Variables) -> None:
        self._meta_graph, self._graph, self._checkpoint = meta_graph, graph, checkpoint
        self._root, self._built_in = CallFrame(graph), OpRegistry()
        self._listed: dict[NestedNode, list[Restored] | None] = {}

    def __iter__(self) -> Iterator[StateItem]:
        for node in self._graph:
            if item := self.item(node):
                yield item

    def item(self, node: Node) -> StateItem | None:
        """Return the item that a node stands for, if any. It may be in an inlined copy."""
        if node.name in self.assets:
            return StateItem("asset", node, AssetPath(self.assets[node.name]))
        identity = _identity(NestedNode(self._root, node))
        if node.op in TABLE_OPS:
            return StateItem("table", node, self._origins.get(identity))
        if node.op not in VARIABLE_OPS:
            return None
        if identity in self._origins:
            return StateItem("variable", node, self._origins[identity])
        return StateItem("variable", node, self._by_objects.get(identity), is_served=False)

    def unserved_variables(self) -> dict[Node, Restored]:
        """Return the variables that only `tf.saved_model.load` restores, each with its tensor."""
        if not self._meta_graph.objects:
            return {}
        return {
            item.node: item.origin
            for item in self
            if not item.is_served and isinstance(item.origin, Restored)
        }

    def copies(self) -> dict[str, str]:
        """Return the keys of the weights that are stored twice, as older Keras 3 releases do.

        Sessions and servers compute with each key, and `tf.saved_model.load` with its value.
        """
        served = self._restored_origins
        return {
            origin.key: in_python.key
            for identity, in_python in self._by_objects.items()
            if isinstance(origin := served.get(identity), Restored) and origin.key != in_python.key
        }

    def overwritten_keys(self) -> set[str]:
        """Return the keys of the variables that loading restores, and then overwrites."""
        return {
            origin.key
            for identity, origin in self._restored_origins.items()
            if isinstance(origin, Restored) and self._origins[identity] != origin
        }

    def written_keys(self, targets: Iterable[Node]) -> set[str]:
        """Return the keys of the variables that running these nodes may change."""
        written = {_identity(holder) for node in self._run(targets) for holder in _written_by(node)}
        origins = (self._restored_origins.get(identity) for identity in written)
        return {origin.key for origin in origins if isinstance(origin, Restored)}

    @functools.cached_property
    def assets(self) -> dict[str, str]:
        """The file name of each asset, by the name of the node that is fed its path."""
        return {producer(a.tensor_info.name): a.filename for a in self._meta_graph.assets()}

    @functools.cached_property
    def _origins(self) -> dict[_Identity, Origin]:
        origins = dict(self._loaded)
        for identity, origin in self._effects(self._implied_run, origins).items():
            if identity not in origins:
                origins[identity] = origin
            elif not isinstance(origins[identity], TableContent):
                origins[identity] = _DISPUTED
        return origins

    @functools.cached_property
    def _loaded(self) -> dict[_Identity, Origin]:
        """What every loader gives the variables and tables."""
        return self._restored_origins | self._effects(self._init_run, self._restored_origins)

    @functools.cached_property
    def _restored_origins(self) -> dict[_Identity, Origin]:
        origins = self._effects(self._restore_run, {})
        for node, step in self._by_name.items():
            origin: Origin = step.tensors[0]
            if node.op in TABLE_OPS:
                origin = TableContent((TableWrite(pb.NodeDef(op=step.op), step.tensors),))
            origins[_identity(NestedNode(self._root, node))] = origin
        return origins

    def _run(self, targets: Iterable[Node]) -> list[NestedNode]:
        """Return the nodes that run for these, with the bodies of their plain calls."""
        needed = upstream(targets)
        refuse_missing(needed)
        return list(self._root.walk(sorted(needed, key=self._positions.__getitem__)))

    @functools.cached_property
    def _positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self._graph)}

    def _nodes(self, names: Iterable[str]) -> list[Node]:
        return [self._graph[producer(name)] for name in names if name]

    # The saver.

    @functools.cached_property
    def has_saver(self) -> bool:
        """Whether the model names a restore op."""
        return bool(self._meta_graph.proto.saver_def.restore_op_name)

    @functools.cached_property
    def _restore_run(self) -> list[NestedNode]:
        if self.has_saver:
            return self._run(self._nodes([self._meta_graph.proto.saver_def.restore_op_name]))
        # A bare graph does not say which its saver is. The first is most often that of training.
        return self._run(self._graph.find("NoOp", "*/restore_all")[:1])

    @functools.cached_property
    def restored_tensors(self) -> list[Restored]:
        """Every tensor that the saver reads from the checkpoint."""
        readers = (node for node in self._restore_run if node.op in RESTORE_OPS)
        return [tensor for node in readers for tensor in self._tensors_of(node) or ()]

    def restore_steps(self) -> list[RestoreStep]:
        """Return all that loading takes from the checkpoint, as a saver would restore it.

        Raises:
            UnimplementedError: The saver computes the keys that it reads.
        """
        steps: dict[object, RestoreStep] = {}
        for node in self._restore_run:
            if node.op in RESTORE_OPS and self._tensors_of(node) is None:
                raise UnimplementedError(
                    f"the keys that {describe_node(node.name, node.op)} reads are not constants. "
                    "Save the model again with TensorFlow's own saver"
                )
            if step := self._restore_step(node):
                steps[node if step.handle is None else step.handle] = step
        steps |= {step.handle: step for step in self._by_name.values()}
        return list(steps.values())

    def reads_only_v1_checkpoints(self) -> bool:
        """Return whether the saver has the ops from before TensorFlow 0.12."""
        return any(node.op in RESTORE_OPS - {"RestoreV2"} for node in self._restore_run)

    def _restore_step(self, node: NestedNode) -> RestoreStep | None:
        if node.op in IDENTITY_OPS or node.op == "Reshape" or node.frame.enter(node.node):
            return None
        restored = [self._restored(value) for value in node.inputs]
        if not any(restored):
            return None
        first = node.inputs[0].source(enter=False)
        is_handle = restored[0] is None and first.frame is self._root
        tensors = tuple(filter(None, restored))
        return RestoreStep(first.value if is_handle else None, node.op, tensors)

    def _restored(self, value: NestedValue) -> Restored | None:
        """Return the checkpoint's tensor that a value is, if it is one."""
        source, new_shape = value.source(), None
        if source.producer.op == "Reshape" and len(inputs := source.producer.inputs) == 2:
            if (shape := inputs[1].source().value.constant) is None:
                return None
            source, new_shape = inputs[0].source(), tuple(shape.flat)
        if source.producer.op not in RESTORE_OPS:
            return None
        tensors, port = self._tensors_of(source.producer) or [], source.value.port or 0
        return tensors[port]._replace(new_shape=new_shape) if port < len(tensors) else None

    def _tensors_of(self, restore: NestedNode) -> list[Restored] | None:
        """Return the tensor behind each output of a restore op, or None if its keys are unknown."""
        if restore not in self._listed:
            attrs = restore.node.proto.attr
            dtypes = attrs["dtypes"].list.type[:] if "dtypes" in attrs else []
            if "dt" in attrs:  # The ops for V1 checkpoints read one tensor each.
                dtypes = [attrs["dt"].type]
            lists = [_strings(value, len(dtypes)) for value in restore.inputs[1:]]
            if restore.op == "Restore":  # It takes no slices.
                lists.append([""])
            self._listed[restore] = None
            if len(lists) == 2 and lists[0] is not None and lists[1] is not None:
                self._listed[restore] = list(map(Restored, lists[0], dtypes, lists[1]))
        return self._listed[restore]

    # Without a saver.

    @functools.cached_property
    def _by_name(self) -> dict[Node, RestoreStep]:
        """The variables and tables of a model without a saver that its checkpoint has."""
        if self.has_saver:
            return {}
        collected = {producer(v.variable_name): v for v in self._meta_graph.variable_defs()}
        found = {}
        for node in self._graph.find(VARIABLE_OPS):
            if tensor := self._variable_by_name(node, collected.get(node.name)):
                op = "AssignVariableOp" if node.op == "VarHandleOp" else "Assign"
                found[node] = RestoreStep(node.outputs[0], op, (tensor,))
        tables = {node: self._table_by_name(node) for node in self._graph.find(TABLE_OPS)}
        claims = Counter(tables.values())
        for node, tensors in tables.items():
            if tensors and claims[tensors] == 1:
                op = "LookupTableImportV2" if node.op.endswith("V2") else "LookupTableImport"
                found[node] = RestoreStep(node.outputs[0], op, tensors)
        return found

    def _variable_by_name(self, node: Node, collected: pb.VariableDef | None) -> Restored | None:
        dtype = node.proto.attr["dtype"].type if "dtype" in node.proto.attr else 0
        if collected is not None and (part := collected.save_slice_info_def).full_name:
            slices = zip(part.var_offset, part.var_shape, strict=False)
            return Restored(part.full_name, dtype, _slice_text(part.full_shape, slices))
        for key in node.name, shared_name(node.proto):
            if key in self._checkpoint:
                return Restored(key, dtype)
        if (partition := _PARTITION.fullmatch(node.name)) and partition[1] in self._checkpoint:
            whole, index = stored(self._checkpoint)[partition[1]], int(partition[2])
            regions = sorted(part.region for part in whole.parts)
            if whole.is_complete and index < len(regions):
                extents = [(axis.start, axis.stop - axis.start) for axis in regions[index]]
                return Restored(partition[1], dtype, _slice_text(whole.info.shape, extents))
        return None if collected is None else Restored(node.name, dtype)

    def _table_by_name(self, node: Node) -> tuple[Restored, ...]:
        # A Saver goes by the name that the table was given, whatever scope was open around it.
        parts = node.name.split("/")
        for stem in node.name, shared_name(node.proto), parts[-1], *parts[-2:-1]:
            keys = f"{stem}-keys", f"{stem}-values"
            if all(key in self._checkpoint for key in keys):
                return tuple(Restored(key, self._checkpoint.info(key).dtype) for key in keys)
        return ()

    @functools.cached_property
    def _by_objects(self) -> dict[_Identity, Restored]:
        """The value that `tf.saved_model.load` gives each variable that a signature is passed."""
        objects, found = self._meta_graph.objects, dict[_Identity, Restored]()
        if not objects.nodes:
            return found
        records = stored_records(self._meta_graph, self._checkpoint)
        for node in self._graph:
            callee = self._root.enter(node)
            captures = objects.captures(callee.body.name or "") if callee else []
            for value, index in zip(reversed(node.inputs), reversed(captures), strict=False):
                handle = NestedValue(self._root, value).source().producer
                tensors = records[index].attributes[:] if index in records else []
                if handle.op == "VarHandleOp" and len(tensors) == 1:
                    dtype = objects.nodes[index].variable.dtype
                    found[_identity(handle)] = Restored(tensors[0].checkpoint_key, dtype)
        return found

    # Initializers.

    @functools.cached_property
    def _init_run(self) -> list[NestedNode]:
        return self._run(self._nodes([self._meta_graph.init_op() or ""]))

    @functools.cached_property
    def _implied_run(self) -> list[NestedNode]:
        return self._run(self.implied_steps)

    @functools.cached_property
    def implied_steps(self) -> list[Node]:
        """The initializers that the graph needs, and that no init op runs.

        They fill the tables, and set the local variables, such as a metric's.
        """
        meta_graph, graph = self._meta_graph, self._graph
        has_init_op = meta_graph.init_op() is not None
        listed = self._nodes(n for n in meta_graph.table_initializers() if producer(n) in graph)
        if listed and not has_init_op:  # tf.saved_model.load runs these whatever they overwrite.
            steps, optional = listed, []
        else:
            steps, optional = [], listed if has_init_op else self._unlisted_table_steps()
        if not has_init_op:
            names = [v.initializer_name for v in meta_graph.variable_defs("local_variables")]
            optional += self._nodes(name for name in names if producer(name) in graph)
        for step in optional:
            run = self._run([step])
            written = {_identity(holder) for node in run for holder in _written_by(node)}
            if written.isdisjoint(self._loaded) and step not in self._run_by_init_op:
                steps.append(step)
        return steps

    @functools.cached_property
    def _run_by_init_op(self) -> set[Node]:
        return {node.node for node in self._init_run}

    def table_setup(self, needed: Iterable[Node]) -> list[Node]:
        """Return the implied steps that fill the tables which these nodes use."""
        tables = {_identity(node) for node in self._run(needed) if node.op in TABLE_OPS}
        return [
            step
            for step in self.implied_steps
            if any(node.op in TABLE_OPS and _identity(node) in tables for node in self._run([step]))
        ]

    def _unlisted_table_steps(self) -> list[Node]:
        """Return the nodes that fill tables, in a graph that has no collection of them.

        Their init op can have any name, so they are known by what they do. They need no input, and
        no look-up waits for them, as one does in a frozen graph.
        """
        graph = self._graph
        candidates = graph.find([*TABLE_FILL_OPS, *TABLE_INSERT_OPS, *TABLE_READ_OPS, *CALL_OPS])
        ops = {node: {inner.op for inner in self._root.walk([node])} for node in candidates}
        before_lookups = upstream(node for node in ops if ops[node] & TABLE_READ_OPS)
        steps = [
            node
            for node in ops
            if ops[node] & (TABLE_FILL_OPS | TABLE_INSERT_OPS)
            and node not in before_lookups
            and self._stands_alone(node)
        ]
        if "init_all_tables" not in graph:
            return steps
        # TensorFlow's own name for the op. An insert outside it is an update, to be run at will.
        named = upstream([graph["init_all_tables"]])
        return [node for node in steps if node in named or ops[node] & TABLE_FILL_OPS]

    def _stands_alone(self, step: Node) -> bool:
        """Return whether a node can run without an input and without a checkpoint."""
        return not any(
            node.op in RESTORE_OPS
            or node.op in PIPELINE_OPS
            or (node.op in PLACEHOLDER_OPS and node.name not in self.assets)
            for node in self._root.walk(upstream([step]))
        )

    def file_paths(self) -> list[NestedValue]:
        """Return the paths of the files that initializers read, such as vocabularies."""
        readers = {"InitializeTableFromTextFile": 1, "ReadFile": 0, "TextLineDataset": 0}
        paths = []
        for node in *self._init_run, *self._implied_run:
            position = readers.get(node.op.removesuffix("V2"))
            if position is not None and position < len(node.inputs):
                paths.append(node.inputs[position].source())
        return list(dict.fromkeys(paths))

    def needs_initializer(self, node: Node) -> bool:
        """Return whether a node works only after loading, and is no variable and no table."""
        if node.op in VARIABLE_OPS or node.op in TABLE_OPS:
            return False
        prepared, has_custom_op = self._other_resources
        if self._makes_resource(node.proto):
            identity = _identity(NestedNode(self._root, node))
            if identity in prepared:
                return True
        # A custom op may find by any means what another has prepared for it.
        return has_custom_op and self._is_stateful_custom_op(node.op)

    @functools.cached_property
    def _other_resources(self) -> tuple[set[_Identity], bool]:
        """The resources that loading touches, and whether it runs a stateful custom op."""
        run = [*self._restore_run, *self._init_run, *self._implied_run]
        found = {_identity(node) for node in run if self._makes_resource(node.node.proto)}
        outermost = [node.node.proto for node in run if node.frame is self._root]
        library = self._meta_graph.graph_def.library
        protos = [n for body in bodies(outermost, library, gradients=False) for n in body.nodes]
        found |= {
            (string_attr(proto.attr, "container"), shared_name(proto))
            for proto in protos
            if self._makes_resource(proto)
        }
        return found, any(map(self._is_stateful_custom_op, {proto.op for proto in protos}))

    def _is_stateful_custom_op(self, name: str) -> bool:
        if name in self._built_in or name in self._graph.functions:
            return False
        return (op := self._op(name)) is not None and op.is_stateful

    def _makes_resource(self, node: pb.NodeDef) -> bool:
        if node.op in self._graph.functions:
            return False
        if (op := self._op(node.op)) is None:
            return "shared_name" in node.attr
        has_shared_name = any(attr.name == "shared_name" for attr in op.attr)
        gives_handle = any(arg.type == DataType.DT_RESOURCE for arg in op.output_arg)
        return op.is_stateful and (has_shared_name or gives_handle)

    def _op(self, name: str) -> pb.OpDef | None:
        ops = self._graph.ops
        return ops.lookup(name) if name in ops else None

    # What a run of some nodes leaves in the variables and tables.

    def _effects(
        self, run: Sequence[NestedNode], earlier: dict[_Identity, Origin]
    ) -> dict[_Identity, Origin]:
        """Return the new content of all that a run writes. `earlier` is the content before it."""
        variables: dict[_Identity, list[NestedNode]] = defaultdict(list)
        tables: dict[_Identity, list[NestedNode]] = defaultdict(list)
        for node in run:
            for holder in _written_by(node):
                writers = tables if holder.op in TABLE_OPS else variables
                writers[_identity(holder)].append(node)
        found = {identity: self._assigned(nodes) for identity, nodes in variables.items()}
        known = earlier | found
        for identity, nodes in tables.items():
            found[identity] = self._content(nodes, earlier.get(identity), known)
        return found

    def _assigned(self, writers: list[NestedNode]) -> Origin:
        """Return what a variable holds after these nodes, which run in no known order."""
        origins = [
            self._origin_of(node.inputs[1], {})
            if node.op in ASSIGN_OPS and len(node.inputs) > 1
            else _computed_by(node)
            for node in writers
        ]
        return (
            origins[0] if origins.count(origins[0]) == len(origins) else _computed_by(writers[-1])
        )

    def _content(
        self, writers: list[NestedNode], before: Origin | None, variables: dict[_Identity, Origin]
    ) -> Origin:
        """Return what a table holds after these nodes, which run in no known order."""
        writes: list[TableWrite] = []
        for node in writers:
            if node.op not in TABLE_FILL_OPS and node.op not in TABLE_INSERT_OPS:
                return _computed_by(node)
            origins = tuple(self._origin_of(value, variables) for value in node.inputs[1:])
            # Some models fill a table twice alike.
            if all(origins != other.origins for other in writes):
                writes.append(TableWrite(node.node.proto, origins))
        if any(write.node.op in TABLE_FILL_OPS for write in writes):
            return TableContent(tuple(writes)) if len(writes) == 1 else _computed_by(writers[-1])
        if isinstance(before, TableContent):
            return TableContent((*before.writes, *writes))
        return before or TableContent(tuple(writes))

    def _origin_of(self, value: NestedValue, variables: dict[_Identity, Origin]) -> Origin:
        source = value.source()
        node = source.producer
        if node.frame is self._root and node.name in self.assets:
            return AssetPath(self.assets[node.name])
        if node.op == "Const" and "value" in node.node.proto.attr:
            return ConstValue(node.node.proto.attr["value"].tensor)
        variable = node.inputs[0].source().producer if _is_read(node) else node
        if variable.op in VARIABLE_OPS and _identity(variable) in variables:
            return variables[_identity(variable)]
        if restored := self._restored(source):
            return restored
        outermost = (node.frame.calls or [node.node])[0]
        if any(each.name in self.assets for each in upstream([outermost])):
            return _computed_by(node)  # An asset's Const is fed, and tells nothing.
        return _computed_by(node)._replace(value=source)


def require_content(table: StateItem, needed: Container[Node]) -> None:
    """Raise for a hash table that loading leaves empty, unless the `needed` nodes fill it."""
    users = [user for user in table.node.outputs[0].consumers if user in needed]
    if table.node.op in HASH_TABLE_OPS and users and all(u.op in TABLE_READ_OPS for u in users):
        raise FailedPreconditionError(
            f"nothing fills the table {table.node.name!r}, so every look-up would fail. Its "
            "initializer is not in the graph, or needs an input"
        )


def _identity(node: NestedNode) -> _Identity:
    attrs = node.node.proto.attr
    name = string_attr(attrs, "shared_name") and shared_name(node.node.proto)
    return string_attr(attrs, "container"), name or node.name


def _written_by(node: NestedNode) -> Iterator[NestedNode]:
    """Yield the variables and tables that a node may change."""
    is_reader = node.op in VARIABLE_READ_OPS or node.op in TABLE_READ_OPS
    if is_reader or node.op in IDENTITY_OPS or node.frame.enter(node.node):
        return
    op = node.node.op_def
    for position, value in enumerate(node.inputs):
        is_reference = takes_reference(op, position)
        # An Assign passes its reference on. Any other op that does is an unknown write.
        holder = value.source(IDENTITY_OPS | {"Assign"} if is_reference else IDENTITY_OPS).producer
        is_handle = holder.op == "VarHandleOp" or holder.op in TABLE_OPS
        if is_handle or (is_reference and holder.op in VARIABLE_OPS):
            yield holder


def _is_read(node: NestedNode) -> bool:
    return node.op == "ReadVariableOp" and bool(node.inputs)


def _computed_by(node: NestedNode) -> Computed:
    return Computed(
        f"gets its value from {describe_node(node.name, node.op)} when the model is loaded, "
        "which takes TensorFlow"
    )


def _strings(value: NestedValue, count: int) -> list[str] | None:
    """Return the elements of a constant list of strings, or None if the value is none."""
    node = value.source().producer.node.proto
    if node.op != "Const" or "value" not in node.attr:
        return None
    tensor = node.attr["value"].tensor
    if tensor.tensor_content:
        array = value.source().value.constant
        elements = [] if array is None or array.dtype != object else list(array.flat)
    else:
        elements = tensor.string_val[:] or [b""]
    elements += elements[-1:] * (count - len(elements))  # The last one is repeated.
    texts = [element.decode(errors="surrogateescape") for element in elements]
    return texts if len(texts) == count else None


def _slice_text(shape: Iterable[int], slices: Iterable[tuple[int, int]]) -> str:
    """Return a slice as a saver spells it, from the start and the length along each axis."""
    return " ".join([*map(str, shape), ":".join(f"{start},{length}" for start, length in slices)])
