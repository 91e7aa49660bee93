"""Finding the checkpoint's tensor that loading puts into each variable and table.

Sessions and servers run the saver's restore op. A model without a saver is matched to its
checkpoint by name. `tf.saved_model.load` restores a TensorFlow 2 model by its object graph.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable

from tfmsg.checkpoint import Variables, stored
from tfmsg.errors import UnimplementedError
from tfmsg.graph import (
    NestedNode,
    NestedValue,
    Node,
    shared_name,
)
from tfmsg.ops import (
    IDENTITY_OPS,
    RESTORE_OPS,
    TABLE_OPS,
    VARIABLE_OPS,
    describe_node,
    producer,
)
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._origins import (
    LoaderGraph,
    ResourceId,
    Restored,
    RestoreStep,
    resource_id,
)
from tfmsg.saved_model._variables import stored_records
from tfmsg.schema import pb

_PARTITION = re.compile(r"(.+)/part_(\d+)")


class CheckpointRestore:
    """Reads how a model is restored from its checkpoint. The graph must not change meanwhile."""

    def __init__(self, meta_graph: MetaGraph, loader: LoaderGraph, checkpoint: Variables) -> None:
        self._meta_graph = meta_graph
        self._loader = loader
        self._checkpoint = checkpoint
        self._root = loader.root
        self._graph = loader.root.body
        self._listed: dict[NestedNode, list[Restored] | None] = {}

    # The methods below follow the saver's restore op.

    @functools.cached_property
    def has_saver(self) -> bool:
        """Whether the model names a restore op."""
        return bool(self._meta_graph.proto.saver_def.restore_op_name)

    @functools.cached_property
    def nodes(self) -> list[NestedNode]:
        """The nodes that the saver's restore op runs."""
        if self.has_saver:
            return self._loader.nodes_run_for(
                self._loader.producers([self._meta_graph.proto.saver_def.restore_op_name])
            )
        # Without a SaverDef, use the graph's first restore_all op, which most often belongs to the
        # Saver that was used in training.
        return self._loader.nodes_run_for(self._graph.find("NoOp", "*/restore_all")[:1])

    @functools.cached_property
    def tensors(self) -> list[Restored]:
        """Every tensor that the saver reads from the checkpoint."""
        readers = (node for node in self.nodes if node.op in RESTORE_OPS)
        return [tensor for node in readers for tensor in self._tensors_of(node) or ()]

    def steps(self) -> list[RestoreStep]:
        """Return a step for each variable and table that loading takes from the checkpoint.

        Raises:
            UnimplementedError: The saver computes the keys that it reads.
        """
        steps: dict[object, RestoreStep] = {}
        for node in self.nodes:
            if node.op in RESTORE_OPS and self._tensors_of(node) is None:
                raise UnimplementedError(
                    f"the keys that {describe_node(node.name, node.op)} reads are not constants. "
                    "Save the model again with TensorFlow's own saver"
                )
            if step := self._restore_step(node):
                steps[node if step.handle is None else step.handle] = step
        steps |= {step.handle: step for step in self.steps_by_name.values()}
        return list(steps.values())

    def _restore_step(self, node: NestedNode) -> RestoreStep | None:
        """Return the step that a node performs, or None if it stores no restored tensor."""
        if node.op in IDENTITY_OPS or node.op == "Reshape" or node.frame.enter(node.node):
            return None
        restored = [self.tensor_behind(value) for value in node.inputs]
        if not any(restored):
            return None
        first = node.inputs[0].source(enter=False)
        is_handle = restored[0] is None and first.frame is self._root
        tensors = tuple(filter(None, restored))
        return RestoreStep(first.value if is_handle else None, node.op, tensors)

    def tensor_behind(self, value: NestedValue) -> Restored | None:
        """Return the checkpoint's tensor that `value` holds, or None if it holds another."""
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
            # Unlike RestoreSlice, Restore has no `shape_and_slice` input.
            if restore.op == "Restore":
                lists.append([""])
            self._listed[restore] = None
            if len(lists) == 2 and lists[0] is not None and lists[1] is not None:
                self._listed[restore] = list(map(Restored, lists[0], dtypes, lists[1]))
        return self._listed[restore]

    # Models without a saver: variables and tables are found in the checkpoint by name.

    @functools.cached_property
    def steps_by_name(self) -> dict[Node, RestoreStep]:
        """For a model without a saver, the variables and tables that its checkpoint holds."""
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
        """Find a variable's tensor by its slice info, node name, shared name or partition."""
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
        """Return the checkpoint's keys and values for a table, or () if it has none."""
        # tf.train.Saver stores a table under the name that its author gave it, without the
        # enclosing name scopes, so try parts of the node's name too.
        parts = node.name.split("/")
        for stem in node.name, shared_name(node.proto), parts[-1], *parts[-2:-1]:
            keys = f"{stem}-keys", f"{stem}-values"
            if all(key in self._checkpoint for key in keys):
                return tuple(Restored(key, self._checkpoint.info(key).dtype) for key in keys)
        return ()

    @functools.cached_property
    def by_objects(self) -> dict[ResourceId, Restored]:
        """Where `tf.saved_model.load` finds the value of each variable that a signature uses."""
        objects, found = self._meta_graph.objects, dict[ResourceId, Restored]()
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
                    found[resource_id(handle)] = Restored(tensors[0].checkpoint_key, dtype)
        return found


def _strings(value: NestedValue, count: int) -> list[str] | None:
    """Return the `count` strings of a Const, or None if `value` is no such constant."""
    node = value.source().producer.node.proto
    if node.op != "Const" or "value" not in node.attr:
        return None
    tensor = node.attr["value"].tensor
    if tensor.tensor_content:
        array = value.source().value.constant
        elements = [] if array is None or array.dtype != object else list(array.flat)
    else:
        elements = tensor.string_val[:] or [b""]
    # A TensorProto with fewer values than its shape needs repeats the last value.
    elements += elements[-1:] * (count - len(elements))
    texts = [element.decode(errors="surrogateescape") for element in elements]
    return texts if len(texts) == count else None


def _slice_text(shape: Iterable[int], slices: Iterable[tuple[int, int]]) -> str:
    """Return a slice as a saver spells it, from the start and the length along each axis."""
    return " ".join([*map(str, shape), ":".join(f"{start},{length}" for start, length in slices)])
