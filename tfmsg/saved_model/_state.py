"""Working out the value that loading a model gives each of its variables, tables and assets.

Names alone do not tell, so this reads the ops that a loader runs, in their order:

1. The saver's restore op puts tensors of the checkpoint into variables and tables. Without a saver,
   they are found in the checkpoint by name.
2. The init op fills tables, and may set variables again. It is fed the assets' paths.

`tf.saved_model.load` runs neither in a TensorFlow 2 model, and goes by the object graph. That
gives the same values, unless the saver misses a variable, as when Keras 3 is saved in a tf.Module.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from tfmsg.checkpoint import Variables
from tfmsg.errors import FailedPreconditionError
from tfmsg.graph import (
    Graph,
    NestedNode,
    NestedValue,
    Node,
    bodies,
    shared_name,
    string_attr,
    upstream,
)
from tfmsg.ops import (
    ASSIGN_OPS,
    CALL_OPS,
    HASH_TABLE_OPS,
    PIPELINE_OPS,
    PLACEHOLDER_OPS,
    RESTORE_OPS,
    TABLE_FILL_OPS,
    TABLE_INSERT_OPS,
    TABLE_OPS,
    TABLE_READ_OPS,
    VARIABLE_OPS,
    OpRegistry,
    describe_node,
    producer,
)
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._origins import (
    AssetPath,
    Computed,
    ConstValue,
    LoaderGraph,
    Origin,
    ResourceId,
    Restored,
    RestoreStep,
    StateItem,
    TableContent,
    TableWrite,
    resource_id,
    written_by,
)
from tfmsg.saved_model._restore import CheckpointRestore
from tfmsg.schema import DataType, pb

_DISPUTED = Computed(
    "is set by a table initializer, and the model has no init op, so tf.saved_model.load gives it "
    "another value than sessions and servers do. Export the model with a main_op"
)


class ModelState:
    """Tells where each variable, table and asset gets its value. Iterating gives `StateItem`s.

    Each answer is worked out when it is first asked for, so the graph must not change meanwhile.

    Args:
        meta_graph: The saver, the init op and the assets. That of a bare graph is empty.
        graph: The main graph.
        checkpoint: The variables' values.
    """

    def __init__(self, meta_graph: MetaGraph, graph: Graph, checkpoint: Variables) -> None:
        self._meta_graph = meta_graph
        self._graph = graph
        self._loader = LoaderGraph(graph)
        self._root = self._loader.root
        self._restore = CheckpointRestore(meta_graph, self._loader, checkpoint)
        self._built_in = OpRegistry()

    def __iter__(self) -> Iterator[StateItem]:
        for node in self._graph:
            if item := self.item(node):
                yield item

    def item(self, node: Node) -> StateItem | None:
        """Return the variable, table or asset that a node makes, or None.

        The node may belong to an inlined copy of the graph.
        """
        if node.name in self.assets:
            return StateItem("asset", node, AssetPath(self.assets[node.name]))
        identity = resource_id(NestedNode(self._root, node))
        if node.op in TABLE_OPS:
            return StateItem("table", node, self._origins.get(identity))
        if node.op not in VARIABLE_OPS:
            return None
        if identity in self._origins:
            return StateItem("variable", node, self._origins[identity])
        return StateItem("variable", node, self._restore.by_objects.get(identity), is_served=False)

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

        The result maps the key that sessions and servers read to the key that `tf.saved_model.load`
        reads.
        """
        served = self._restored_origins
        return {
            origin.key: in_python.key
            for identity, in_python in self._restore.by_objects.items()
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
        written = {
            resource_id(holder)
            for node in self._loader.nodes_run_for(targets)
            for holder in written_by(node)
        }
        origins = (self._restored_origins.get(identity) for identity in written)
        return {origin.key for origin in origins if isinstance(origin, Restored)}

    @functools.cached_property
    def assets(self) -> dict[str, str]:
        """The file name of each asset, by the name of the node that is fed its path."""
        return {producer(a.tensor_info.name): a.filename for a in self._meta_graph.assets()}

    @functools.cached_property
    def _origins(self) -> dict[ResourceId, Origin]:
        """Where each variable and table gets its value, counting every loading step.

        The steps are the restore op, the init op, and the initializers in `implied_steps`.
        """
        origins = dict(self._origins_after_init)
        for identity, origin in self._origins_written_by(self._implied_run, origins).items():
            if identity not in origins:
                origins[identity] = origin
            elif not isinstance(origins[identity], TableContent):
                origins[identity] = _DISPUTED
        return origins

    @functools.cached_property
    def _origins_after_init(self) -> dict[ResourceId, Origin]:
        """The origin of each variable and table after the restore op and the init op."""
        return self._restored_origins | self._origins_written_by(
            self._init_run, self._restored_origins
        )

    @functools.cached_property
    def _restored_origins(self) -> dict[ResourceId, Origin]:
        """The origin of each variable and table that is restored from the checkpoint."""
        origins = self._origins_written_by(self._restore.nodes, {})
        for node, step in self._restore.steps_by_name.items():
            origin: Origin = step.tensors[0]
            if node.op in TABLE_OPS:
                origin = TableContent((TableWrite(pb.NodeDef(op=step.op), step.tensors),))
            origins[resource_id(NestedNode(self._root, node))] = origin
        return origins

    # The methods below tell what the saver restores from the checkpoint.

    @property
    def has_saver(self) -> bool:
        """Whether the model names a restore op."""
        return self._restore.has_saver

    @property
    def restored_tensors(self) -> list[Restored]:
        """Every tensor that the saver reads from the checkpoint."""
        return self._restore.tensors

    def restore_steps(self) -> list[RestoreStep]:
        """Return a step for each variable and table that loading takes from the checkpoint."""
        return self._restore.steps()

    def reads_only_v1_checkpoints(self) -> bool:
        """Return whether the saver has the ops from before TensorFlow 0.12."""
        return any(node.op in RESTORE_OPS - {"RestoreV2"} for node in self._restore.nodes)

    # The methods below tell which ops fill tables and set variables after the restore.

    @functools.cached_property
    def _init_run(self) -> list[NestedNode]:
        return self._loader.nodes_run_for(
            self._loader.producers([self._meta_graph.init_op() or ""])
        )

    @functools.cached_property
    def _implied_run(self) -> list[NestedNode]:
        return self._loader.nodes_run_for(self.implied_steps)

    @functools.cached_property
    def implied_steps(self) -> list[Node]:
        """The initializers that the graph needs, and that no init op runs.

        They fill the tables, and set the local variables, such as a metric's.
        """
        meta_graph, graph = self._meta_graph, self._graph
        has_init_op = meta_graph.init_op() is not None
        listed = self._loader.producers(
            n for n in meta_graph.table_initializers() if producer(n) in graph
        )
        steps: list[Node] = []
        optional: list[Node] = []
        if has_init_op:
            optional = listed
        elif listed:
            # Without an init op, tf.saved_model.load runs every op in the table initializers
            # collection, even one that overwrites a restored value.
            steps = listed
        else:
            optional = self._unlisted_table_steps()
        if not has_init_op:
            names = [v.initializer_name for v in meta_graph.variable_defs("local_variables")]
            optional += self._loader.producers(name for name in names if producer(name) in graph)
        for step in optional:
            run = self._loader.nodes_run_for([step])
            written = {resource_id(holder) for node in run for holder in written_by(node)}
            if written.isdisjoint(self._origins_after_init) and step not in self._run_by_init_op:
                steps.append(step)
        return steps

    @functools.cached_property
    def _run_by_init_op(self) -> set[Node]:
        return {node.node for node in self._init_run}

    def table_setup(self, needed: Iterable[Node]) -> list[Node]:
        """Return the initializers in `implied_steps` that fill the tables used by `needed`."""
        tables = {
            resource_id(node) for node in self._loader.nodes_run_for(needed) if node.op in TABLE_OPS
        }
        return [
            step
            for step in self.implied_steps
            if any(
                node.op in TABLE_OPS and resource_id(node) in tables
                for node in self._loader.nodes_run_for([step])
            )
        ]

    def _unlisted_table_steps(self) -> list[Node]:
        """Return the nodes that fill tables, in a graph without a table initializers collection.

        Such a node is recognized by its behavior: it writes to a table, needs no fed input, and no
        lookup depends on it. In a frozen graph, lookups already depend on their initializers.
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
            and self._needs_no_input(node)
        ]
        if "init_all_tables" not in graph:
            return steps
        # tf.tables_initializer() makes "init_all_tables". A table insert that this op does not run
        # is an update at run time, and no initializer.
        named = upstream([graph["init_all_tables"]])
        return [node for node in steps if node in named or ops[node] & TABLE_FILL_OPS]

    def _needs_no_input(self, step: Node) -> bool:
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
        """Return whether a node may need a resource that is set up when the model is loaded.

        Variables and tables do not count. An example is a resource that a custom op initializes.
        """
        if node.op in VARIABLE_OPS or node.op in TABLE_OPS:
            return False
        prepared, has_custom_op = self._other_resources
        if self._makes_resource(node.proto):
            identity = resource_id(NestedNode(self._root, node))
            if identity in prepared:
                return True
        # Custom ops can share state in ways that the graph does not show.
        return has_custom_op and self._is_stateful_custom_op(node.op)

    @functools.cached_property
    def _other_resources(self) -> tuple[set[ResourceId], bool]:
        """The resources that loading touches, and whether it runs a stateful custom op."""
        run = [*self._restore.nodes, *self._init_run, *self._implied_run]
        found = {resource_id(node) for node in run if self._makes_resource(node.node.proto)}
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

    # Working out the values that running some nodes gives to variables and tables.

    def _origins_written_by(
        self, run: Sequence[NestedNode], earlier: dict[ResourceId, Origin]
    ) -> dict[ResourceId, Origin]:
        """Return the new origin of each variable and table that the nodes in `run` write.

        `earlier` has the origins from before the run.
        """
        variables: dict[ResourceId, list[NestedNode]] = defaultdict(list)
        tables: dict[ResourceId, list[NestedNode]] = defaultdict(list)
        for node in run:
            for holder in written_by(node):
                writers = tables if holder.op in TABLE_OPS else variables
                writers[resource_id(holder)].append(node)
        found = {identity: self._variable_origin(nodes) for identity, nodes in variables.items()}
        known = earlier | found
        for identity, nodes in tables.items():
            found[identity] = self._table_origin(nodes, earlier.get(identity), known)
        return found

    def _variable_origin(self, writers: list[NestedNode]) -> Origin:
        """Return where a variable gets its value, once its `writers` have run in any order."""
        origins: list[Origin] = []
        for node in writers:
            if node.op in ASSIGN_OPS and len(node.inputs) > 1:
                origins.append(self._origin_of(node.inputs[1], {}))
            else:
                origins.append(_computed_by(node))
        if all(origin == origins[0] for origin in origins[1:]):
            return origins[0]
        return _computed_by(writers[-1])

    def _table_origin(
        self, writers: list[NestedNode], before: Origin | None, variables: dict[ResourceId, Origin]
    ) -> Origin:
        """Return a table's origin after `writers`, which run in no known order."""
        writes: list[TableWrite] = []
        for node in writers:
            if node.op not in TABLE_FILL_OPS and node.op not in TABLE_INSERT_OPS:
                return _computed_by(node)
            origins = tuple(self._origin_of(value, variables) for value in node.inputs[1:])
            # Some models run the same initializer twice, which counts as one write.
            if all(origins != other.origins for other in writes):
                writes.append(TableWrite(node.node.proto, origins))
        if any(write.node.op in TABLE_FILL_OPS for write in writes):
            return TableContent(tuple(writes)) if len(writes) == 1 else _computed_by(writers[-1])
        if isinstance(before, TableContent):
            return TableContent((*before.writes, *writes))
        return before or TableContent(tuple(writes))

    def _origin_of(self, value: NestedValue, variables: dict[ResourceId, Origin]) -> Origin:
        """Return where a tensor comes from. `variables` has the origins that are known so far."""
        source = value.source()
        node = source.producer
        if node.frame is self._root and node.name in self.assets:
            return AssetPath(self.assets[node.name])
        if node.op == "Const" and "value" in node.node.proto.attr:
            return ConstValue(node.node.proto.attr["value"].tensor)
        variable = node.inputs[0].source().producer if _is_read(node) else node
        if variable.op in VARIABLE_OPS and resource_id(variable) in variables:
            return variables[resource_id(variable)]
        if restored := self._restore.tensor_behind(source):
            return restored
        outermost = (node.frame.calls or [node.node])[0]
        if any(each.name in self.assets for each in upstream([outermost])):
            # The value depends on an asset's path, which a loader feeds at load time. So do not
            # record the tensor for constant folding, which would use the stale path in the asset's
            # Const.
            return _computed_by(node)
        return _computed_by(node)._replace(value=source)


def require_content(table: StateItem, needed: Container[Node]) -> None:
    """Raise for a hash table that loading leaves empty, unless the `needed` nodes fill it."""
    users = [user for user in table.node.outputs[0].consumers if user in needed]
    if table.node.op in HASH_TABLE_OPS and users and all(u.op in TABLE_READ_OPS for u in users):
        raise FailedPreconditionError(
            f"nothing fills the table {table.node.name!r}, so every look-up would fail. Its "
            "initializer is not in the graph, or needs an input"
        )


def _is_read(node: NestedNode) -> bool:
    return node.op == "ReadVariableOp" and bool(node.inputs)


def _computed_by(node: NestedNode) -> Computed:
    return Computed(
        f"gets its value from {describe_node(node.name, node.op)} when the model is loaded, "
        "which takes TensorFlow"
    )
