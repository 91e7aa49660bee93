"""Prune a graph at inputs with new shapes, check those shapes, and update `_output_shapes`."""

from collections.abc import Collection, Container, Iterable, Mapping

from tfmsg import shapes
from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import Graph, Node, Value, record_shapes, recorded_shape, unchecked
from tfmsg.ops import PLACEHOLDER_OPS, SWITCH_OPS, AttrLike, free_name
from tfmsg.passes._prune import prune_graph
from tfmsg.schema import DataType
from tfmsg.specs import GivenSpec
from tfmsg.tensors import TensorShape, write_shape


def prune_and_record(
    graph: Graph,
    outputs: Collection[Value | Node],
    inputs: Mapping[Value, GivenSpec],
    ops: Container[str] | None = None,
) -> dict[Value, Node]:
    """Run `prune_graph`, then write the shapes that follow from new input shapes into the graph.

    They go into `_output_shapes`, on the nodes whose op is in `ops`, or on all if that is None.
    Nodes in functions get none, since a function may be called with several shapes. Raise
    InvalidArgumentError if a node cannot take a new shape, or hard-codes the old one.
    """
    new_shapes = {
        value: spec.shape
        for value, spec in inputs.items()
        if spec.shape is not None and spec.shape != recorded_shape(value)
    }
    old_shapes = _current_shapes(graph, inputs)
    placeholders = prune_graph(graph, outputs, inputs)
    for value, spec in inputs.items():
        if spec.shape is None:
            _keep_held_shape(placeholders[value], old_shapes[value])
    changes = {
        unchecked.output(placeholders[v]): (old_shapes[v], shape) for v, shape in new_shapes.items()
    }
    _release_old_sizes(graph, changes, outputs)
    reshaped = [placeholders[value] for value in new_shapes]
    for node, inferred in check_shapes_after(graph, reshaped).items():
        # `_output_shapes` needs one shape for each output, and only the OpDef tells how many there
        # are.
        if (ops is None or node.op in ops) and node.op_def and any(inferred):
            record_shapes(node, inferred)
    return placeholders


def check_shapes_after(graph: Graph, inputs: Iterable[Node]) -> dict[Node, list[TensorShape]]:
    """Return the output shapes of these inputs, and of all that is computed from them.

    Raises:
        InvalidArgumentError: One of those nodes, or a function that it calls, cannot take them.
    """
    if not (nodes := list(inputs)):
        return {}
    found, inference = set(nodes), shapes.infer(graph)
    for node in nodes:
        if contradiction := inference.contradiction_at(node) or inference.unimportable.get(node):
            raise contradiction.error()
        users = {user: None for value in node.used_outputs for user in value.consumers}
        nodes += [user for user in users if user not in found]
        found.update(users)
    return {node: [inference.shape(value) for value in node.outputs] for node in nodes}


def _current_shapes(graph: Graph, values: Collection[Value]) -> dict[Value, TensorShape]:
    """Return the shapes that these tensors have now, before pruning makes them Placeholders."""
    if all(value.producer.op in PLACEHOLDER_OPS for value in values):
        return {value: recorded_shape(value) for value in values}
    inference = shapes.infer(graph)
    return {value: inference.shape(value) for value in values}


def _keep_held_shape(placeholder: Node, shape: TensorShape) -> None:
    """Give a Placeholder the shape that its tensor had, if the graph hard-codes that shape.

    A tensor without a recorded shape would otherwise become an input that takes any size.
    """
    fed = unchecked.output(placeholder)
    if shapes.find_held_size(placeholder.graph, {fed: (shape, recorded_shape(fed))}):
        write_shape(shape, placeholder.proto.attr["shape"].shape)


def _release_old_sizes(
    graph: Graph,
    changes: Mapping[Value, tuple[TensorShape, TensorShape]],
    outputs: Container[Value | Node],
) -> None:
    """Rewrite the shape inputs that hard-code an input's old size, as that of a Reshape may.

    `changes` gives each input's old and new shape. Raise if a node cannot be made to follow.
    """
    while changes and (held := shapes.find_held_size(graph, changes)):
        if held.remedy and all(map(_can_replace, held.remedy)):
            for free in held.remedy:
                _replace_shape(free, outputs)
            continue
        wishes = " and ".join(
            f"{value.producer.name!r} from {old} to {new}" for value, (old, new) in changes.items()
        )
        raise InvalidArgumentError(
            f"cannot change {wishes}, because the graph holds the old size: {held.found.error()}. "
            "Keep that size, cut after this node, or export the model with the shape that you need"
        )


def _can_replace(free: shapes.FreeShape) -> bool:
    """Return whether a Const can replace a node's shape input, such as that of a Reshape."""
    maker = free.node.inputs[free.position].producer
    # Inside a function, a computed shape may differ from call to call, so only a Const is replaced.
    if maker.graph.name is not None:
        return maker.op == "Const"
    # The new Const would get a control edge from `maker`, the node that computes the old shape.
    # From a Switch, that edge would fire in both branches.
    return maker.op not in SWITCH_OPS


def _replace_shape(free: shapes.FreeShape, outputs: Container[Value | Node]) -> None:
    """Give a node a shape input that fits the new size, and remove the old Const if unused."""
    import numpy as np

    node, graph = free.node, free.node.graph
    old = node.inputs[free.position]
    dtype = old.dtype or DataType.DT_INT32
    # Control edges from these nodes keep new constants in the same TensorFlow 1 loop or branch.
    after = list(old.producer.control_inputs) if old.producer.op == "Const" else [old.producer]

    def add(op: str, *inputs: Value, **attrs: AttrLike) -> Value:
        name = free_name(f"{node.name}/shape", graph, {})
        waits = [] if inputs else after
        return unchecked.output(
            graph.add(op, *inputs, name=name, attrs=attrs, control_inputs=waits)
        )

    def constant(value: object) -> Value:
        return add("Const", value=np.array(value, dtype.numpy_dtype), dtype=dtype)

    shape = constant(free.sizes)
    if free.batch_of is not None:
        sizes = add("Shape", free.batch_of, out_type=dtype)
        batch = add("Slice", sizes, constant([0]), constant([1]))
        shape = add("ConcatV2", batch, shape, constant(0))
    unchecked.set_input(node, free.position, shape)
    is_output = old in outputs or old.producer in outputs
    if old.producer.op == "Const" and not (old.producer.is_used or is_output):
        unchecked.remove(graph, [old.producer])
