"""Keeping the shapes that signatures and traces declare true, after an edit of the graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfmsg.errors import Error
from tfmsg.graph import (
    Graph,
    Value,
    find_target,
    forget_shapes,
    forget_values,
    is_reshaped,
    is_result_reshaped,
    recorded_shape,
)
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.schema import pb
from tfmsg.specs import decode_structure, tensor_paths
from tfmsg.tensors import TensorShape, read_shape, write_shape


def update_shapes(draft: Draft, before: Draft) -> None:
    """Correct the declared shapes that the edit has changed. `before` is the model as it was."""
    _forget_captured_constants(draft, before)
    for key in draft.meta_graph.signature_keys():
        signature = draft.meta_graph.signature(key)
        has_new_inputs = False
        for info, value in _dense(draft, signature.inputs):
            old = _value(before, info.name)
            if old is not None and old.shape != value.shape:
                _overwrite(info.tensor_shape, value.shape)
                has_new_inputs = True
        for info, value in _dense(draft, signature.outputs):
            # A new input shape can change an output's, even where inference cannot tell.
            if has_new_inputs or _is_outdated(info.tensor_shape, value, is_reshaped(value)):
                _overwrite(info.tensor_shape, value.shape)
    functions = draft.graph.functions
    for name, record in draft.objects.traces.items():
        if name in functions:
            _update_results(functions[name], record.output_signature)


def _update_results(trace: Graph, structure: pb.StructuredValue) -> None:
    """Correct the shapes in the structure that a trace is declared to return."""
    pairs = zip(_flat_shapes(structure), trace.results, strict=False)
    for position, (declared, value) in enumerate(pairs):
        is_doubtful = is_result_reshaped(trace, position)
        if isinstance(declared, pb.TypeSpecProto):
            if is_doubtful:
                _forget_sizes(declared)
        elif _is_outdated(declared, value, is_doubtful):
            _overwrite(declared, value.shape)


def _forget_captured_constants(draft: Draft, before: Draft) -> None:
    """Drop the shapes and values that traces record for captured constants that were edited.

    Only the object graph links a Const to the function arguments that capture it, so editing the
    Graph does not update these records.
    """
    graph = draft.graph
    old_nodes = {node.name: node for node in before.graph_def.node}
    # Whether each edited constant changed its shape, by its index in the object graph.
    is_resized: dict[int, bool] = {}
    for index, saved in enumerate(draft.objects.nodes):
        name = saved.constant.operation
        if name in graph and name in old_nodes:
            old, new = old_nodes[name].attr.get("value"), graph[name].proto.attr.get("value")
            if old and new and old != new:
                is_resized[index] = old.tensor.tensor_shape != new.tensor.tensor_shape
    for name, record in draft.objects.traces.items():
        if name not in graph.functions or is_resized.keys().isdisjoint(record.bound_inputs):
            continue
        arguments = graph.functions[name].arguments
        for index, argument in zip(record.bound_inputs[::-1], arguments[::-1], strict=False):
            if is_resized.get(index):
                forget_shapes([argument.producer])
            elif index in is_resized:
                forget_values([argument])


def _is_outdated(declared: pb.TensorShapeProto, value: Value, is_doubtful: bool) -> bool:
    """Return whether a declared shape must be replaced by the shape inferred for `value`.

    TensorFlow trusts a function's declared output shapes when it optimizes the callers. So if an
    edit may have changed the shape (`is_doubtful`), a declared size may stay only if shape
    inference confirms it.
    """
    if not is_doubtful and recorded_shape(value).rank is not None:
        return False
    old, new = read_shape(declared), value.shape
    if not new.is_compatible_with(old):
        return True
    if not is_doubtful or old.dims is None:
        return False
    if new.dims is None:
        return True
    return any(size not in (None, found) for size, found in zip(old.dims, new.dims, strict=True))


def _forget_sizes(spec: pb.TypeSpecProto) -> None:
    """Leave only the rank of each shape in the spec of a composite tensor, such as a ragged one."""
    pending = [spec.type_state]
    for value in pending:
        for shape in value.tensor_shape_value, value.tensor_spec_value.shape:
            for dim in shape.dim:
                dim.size = -1
        if value.HasField("type_spec_value"):
            pending.append(value.type_spec_value.type_state)
        pending += _items(value)


def _overwrite(declared: pb.TensorShapeProto, shape: TensorShape) -> None:
    declared.Clear()
    write_shape(shape, declared)


def _value(draft: Draft, name: str) -> Value | None:
    try:
        target = find_target(draft.graph, name)
    except Error:
        return None
    return target if isinstance(target, Value) else None


def _dense(draft: Draft, side: Mapping[str, pb.TensorInfo]) -> list[tuple[pb.TensorInfo, Value]]:
    return [
        (info, value) for info in side.values() if (value := _value(draft, info.name)) is not None
    ]


def _flat_shapes(value: pb.StructuredValue) -> Iterator[pb.TensorShapeProto | pb.TypeSpecProto]:
    """Yield the shape of each flat tensor in a structure.

    For a composite tensor, its TypeSpecProto is yielded once for each component instead.
    """
    if value.HasField("tensor_spec_value"):
        yield value.tensor_spec_value.shape
    elif value.HasField("bounded_tensor_spec_value"):
        yield value.bounded_tensor_spec_value.shape
    elif value.HasField("type_spec_value"):
        yield from (value.type_spec_value for _ in tensor_paths(decode_structure(value)))
    for item in _items(value):
        yield from _flat_shapes(item)


def _items(value: pb.StructuredValue) -> list[pb.StructuredValue]:
    """Return the elements of a list, a tuple or a dict, in the order in which they flatten."""
    items = [*value.list_value.values, *value.tuple_value.values]
    items += [item for _, item in sorted(value.dict_value.fields.items())]
    return items + [pair.value for pair in value.named_tuple_value.values]
