"""Read the shapes that a file records, and forget the ones that an edit may have made false.

TensorFlow trusts recorded shapes, and refuses a graph in which they contradict what it infers. So
an edit forgets every recorded shape downstream, in called functions and in callers too. A node
whose `_has_shapes` is false has nothing left to forget downstream, so many edits take linear time.

A tensor's contents can also decide a shape, as the factor of a resize does. So an edit that changes
only contents follows them to each node that computes sizes, and forgets shapes from there.
`_decides_shapes` keeps that search linear in the same way.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tfmsg.errors import Error
from tfmsg.graph import unchecked
from tfmsg.graph._calls import callees, callers, passings_of
from tfmsg.ops import BRANCH_OPS, LOOP_OPS, SAME_SHAPE_OPS, SHAPE_OPS, declared_shape
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorShape, read_shape, write_shape

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value

OUTPUT_SHAPES = "_output_shapes"
"""The attr of a node, or of a function's argument, that records the shape of each output."""
INPUT_SHAPES = "_input_shapes"
"""The attr of a function that records the shape of each argument."""

# The dtypes in which ops accept sizes. A few ops, such as StridedSlice and SplitV, accept int8 or
# int16 as well as int32 and int64.
_INTEGERS = (DataType.DT_INT8, DataType.DT_INT16, DataType.DT_INT32, DataType.DT_INT64)
# Ops whose output shape depends on the contents of an input that holds no integers.
_SIZED_BY_CONTENTS = re.compile("Range$|Where$|Decode|Parse|(Eager)?PyFunc")
_HANDLES = (DataType.DT_RESOURCE, DataType.DT_VARIANT)
_ELEMENT_OP = re.compile("Dataset|Iterator|Optional")
# How many ops `_origins` looks back through to prove that two values have the same shape. If that
# is too few, a recorded shape that was still right is dropped, which is harmless.
_NEARBY = 4


def recorded_shape(value: Value) -> TensorShape:
    """Return the shape that the file records for a value, or that its node declares."""
    node, port = value._producer, value.port
    shapes = _argument_shapes(node) if node._op == "_Arg" else _shapes_in(node._proto.attr)
    if port is not None and port < len(shapes) and not shapes[port].unknown_rank:
        return read_shape(shapes[port])
    declared = declared_shape(node._proto, producer_version(node._graph))
    return TensorShape() if declared is None else read_shape(declared)


def recorded_handle(argument: Value) -> pb.TensorShapeProto | None:
    """Return the shape that is recorded for the variable that an argument or input refers to."""
    if not (found := _as_argument(argument._producer)):
        shapes = _shapes_in(argument._producer._proto.attr, "_handle_shapes")
        return shapes[0] if len(shapes) == 1 and argument.dtype == DataType.DT_RESOURCE else None
    function, position = found
    arg = function.signature.input_arg[position]
    if arg.type != DataType.DT_RESOURCE:
        return None
    return arg.handle_data[0].shape if len(arg.handle_data) == 1 else None


def producer_version(graph: Graph) -> int:
    """Return the GraphDef version of the TensorFlow that wrote the graph."""
    return graph._library._graph_def.versions.producer


def record_shapes(node: Node, shapes: Iterable[TensorShape]) -> None:
    """Record the shape of each of the node's outputs."""
    recorded = node._proto.attr[OUTPUT_SHAPES].list
    recorded.Clear()
    for shape in shapes:
        write_shape(shape, recorded.shape.add())
    node._remember_shapes()
    unchecked.note_change(node)


def forget_shapes(nodes: Iterable[Node], keep: str = "") -> None:
    """Remove recorded shapes, such as `_output_shapes`, from these nodes and all downstream.

    An attr of these nodes that is named `keep` is not removed.
    """
    forget_inputs([use for node in nodes for use in _forget(node, keep)])


def forget_inputs(uses: Iterable[tuple[Node, int]]) -> None:
    """Remove the recorded shapes that depend on these inputs, given as (node, input index)."""
    pending = list(uses)
    for node, position in pending:
        for affected in (node, *_arguments_fed(node, position)):
            if affected._has_shapes:
                pending += _forget(affected)


def forget_values(values: Iterable[Value]) -> None:
    """Remove the recorded shapes that depend on the contents of these tensors."""
    for value in values:
        if may_be_a_shape(value):
            forget_shapes([value._producer])
        else:
            forget_contents(value._uses)


def forget_contents(uses: Iterable[tuple[Node, int]]) -> None:
    """Remove the recorded shapes that depend on the contents of these (node, index) inputs.

    Use this when the inputs' elements change but their shapes do not.
    """
    pending = list(uses)
    for node, position in pending:
        reached = [node, *_arguments_fed(node, position, whole_loop=False)]
        for each in reached:
            if not each._decides_shapes:
                continue
            each._decides_shapes = False
            if _is_result(each):
                reached += callers(each._graph)
            elif makes_sizes(each):
                forget_shapes([each])
            elif each._op not in SHAPE_OPS:
                pending += [use for value in each._values.values() for use in value._uses]


def forget_unproved_arguments(call: Node) -> None:
    """Remove the argument shapes that a function records, if a new call may pass other shapes.

    A recorded shape stays only if shape inference proves that the input of `call` has it.
    """
    if not passings_of(call):
        return
    for position, value in enumerate(call._inputs):
        if value.dtype == DataType.DT_RESOURCE:
            continue
        for argument in _arguments_fed(call, position, whole_loop=False):
            recorded = recorded_shape(argument._value(0))
            if recorded.rank is not None:
                call._remember_shapes()
                if not _surely_has(value, recorded):
                    forget_inputs([(call, position)])


def is_reshaped(value: Value) -> bool:
    """Return whether an edit may have changed the value's shape since the graph was read."""
    return value._producer._is_reshaped


def is_result_reshaped(function: Graph, position: int) -> bool:
    """Return whether an edit may have changed the shape of one of a function's results."""
    return function._results[position]._is_reshaped


def same_shape(old: Value, new: Value) -> bool:
    """Return whether `new` surely has the shape of `old`.

    If other ops may take sizes from the contents of `old`, those must be the same too.
    """
    if old is new:
        return True
    if may_be_a_shape(old):
        return not _origins(old, {"Identity"}).isdisjoint(_origins(new, {"Identity"}))
    if not _origins(old, SAME_SHAPE_OPS).isdisjoint(_origins(new, SAME_SHAPE_OPS)):
        return True
    shape = recorded_shape(old)
    return bool(shape) and shape == recorded_shape(new)


def may_be_a_shape(value: Value) -> bool:
    """Return whether the value's dtype lets it affect other tensors' shapes.

    That is so for signed integers, resources, variants and an unknown dtype.
    """
    return value.dtype in (None, *_INTEGERS, *_HANDLES)


def makes_sizes(node: Node) -> bool:
    """Return whether the node may turn the contents of its inputs into sizes.

    It may if it has an integer output, or if its output shape depends on data, as with Where.
    """
    if node._op in SHAPE_OPS or node._op == "_Arg" or passings_of(node):
        return False
    if _SIZED_BY_CONTENTS.match(node._op):
        return True
    return any(value.dtype in _INTEGERS for value in node.outputs)


def hand_over_shapes(old: Node, new: Node) -> None:
    """Copy the recorded shapes of `old` to its replacement `new`, if they still hold."""
    ours, theirs = old.outputs, new.outputs
    if old._is_reshaped or len(ours) != len(theirs) or not all(map(same_shape, ours, theirs)):
        new._is_reshaped = True
    elif old._has_shapes:
        if OUTPUT_SHAPES in old._proto.attr and OUTPUT_SHAPES not in new._proto.attr:
            new._proto.attr[OUTPUT_SHAPES].CopyFrom(old._proto.attr[OUTPUT_SHAPES])
        new._remember_shapes()
        unchecked.note_change(new)


def _forget(node: Node, keep: str = "") -> list[tuple[Node, int]]:
    """Remove one node's recorded shapes, and return the uses of its outputs as (node, index)."""
    graph, attrs = node._graph, node._proto.attr
    node._has_shapes, node._is_reshaped = False, True
    unchecked.note_change(node)
    if _is_result(node):
        uses = []
        for call in callers(graph):
            # A loop body's results are its arguments in the next iteration.
            if call._op in LOOP_OPS:
                uses += [use for each in _loop_arguments(call) for use in _forget(each)]
            uses += _forget(call)
        return uses
    if node._op == "_Arg" and (found := _as_argument(node)):
        _forget_argument(*found)
    if OUTPUT_SHAPES in attrs:
        del attrs[OUTPUT_SHAPES]
    if keep != "output_shapes" and "output_shapes" in attrs:
        _forget_output_shapes(node)
    uses = [use for value in node._values.values() for use in value._uses]
    if node._op == "MakeIterator" and len(node._inputs) == 2:
        # MakeIterator's iterator declares the shapes of the dataset's elements, so those shapes
        # must be removed too.
        iterator = node._inputs[1]._producer
        if iterator._has_shapes and iterator._op != "MakeIterator":
            uses += _forget(iterator)
    return uses


def _forget_output_shapes(node: Node) -> None:
    """Make unknown the shapes that a branch, a loop, a dataset or an iterator declares."""
    shapes = node._proto.attr["output_shapes"].list.shape
    if node._op in BRANCH_OPS or node._op in LOOP_OPS:
        # Keep one unknown shape for each output: if `output_shapes` were empty, TensorFlow would
        # assume that a loop's variables keep their initial shapes.
        count = len(node.outputs)
    elif _ELEMENT_OP.search(node._op):
        count = len(shapes)
    else:
        return
    del shapes[:]
    shapes.extend([pb.TensorShapeProto(unknown_rank=True)] * count)


def _is_result(node: Node) -> bool:
    return node._op == "_Retval" and node not in node._graph


def _surely_has(value: Value, shape: TensorShape) -> bool:
    """Return whether inference proves that the value has this shape."""
    try:
        found = value.shape
    except Error:
        return False
    if found.rank != shape.rank:
        return False
    sizes = zip(shape.dims or (), found.dims or (), strict=True)
    return all(size in (None, other) for size, other in sizes)


def _as_argument(node: Node) -> tuple[pb.FunctionDef, int] | None:
    """Return the function and the position of an argument's node, or None for any other node."""
    function, arguments = node._graph._function, node._graph._arguments
    try:
        return None if function is None else (function, arguments.index(node))  # type: ignore[arg-type]
    except ValueError:
        return None


def _forget_argument(function: pb.FunctionDef, position: int) -> None:
    """Clear all three places in which a function records an argument's shape."""
    if position in function.arg_attr:
        function.arg_attr[position].attr.pop(OUTPUT_SHAPES, None)
    if position < len(shapes := _shapes_in(function.attr, INPUT_SHAPES)):
        shapes[position].CopyFrom(pb.TensorShapeProto(unknown_rank=True))
    function.signature.input_arg[position].ClearField("handle_data")


def _argument_shapes(node: Node) -> Sequence[pb.TensorShapeProto]:
    """Return the shape recorded for a function's argument, in a list that may be empty."""
    if not (found := _as_argument(node)):
        return _shapes_in(node._proto.attr)
    function, position = found
    if function.signature.input_arg[position].type == DataType.DT_RESOURCE:
        # A resource handle is a scalar. The shape recorded for it is that of its variable.
        return [pb.TensorShapeProto()]
    own = _shapes_in(function.arg_attr[position].attr) if position in function.arg_attr else ()
    return own or _shapes_in(function.attr, INPUT_SHAPES)[position : position + 1]


def _shapes_in(
    attrs: Mapping[str, pb.AttrValue], name: str = OUTPUT_SHAPES
) -> Sequence[pb.TensorShapeProto]:
    return attrs[name].list.shape if name in attrs else ()


def _arguments_fed(node: Node, position: int, *, whole_loop: bool = True) -> Iterator[Node]:
    """Yield the arguments of called functions whose shapes depend on one input of the node."""
    if whole_loop and node._op in LOOP_OPS and node._has_shapes:
        # Over several iterations, any loop variable may affect the shape of any other.
        yield from _loop_arguments(node)
    if not node._graph._library:
        return
    for passing in passings_of(node):
        if position in passing.inputs:
            for function in callees(node, passing.functions):
                last = function._arguments[-len(passing.inputs) :]
                yield from last[position - passing.inputs.start :][:1]


def _loop_arguments(loop: Node) -> Iterator[Node]:
    """Yield the arguments of a While's condition and body that may still have recorded shapes.

    Resource handles are left out, since their shapes never change.
    """
    for passing in passings_of(loop):
        for function in callees(loop, passing.functions):
            for argument in function._arguments[-len(passing.inputs) :]:
                if argument._has_shapes and argument._arg.type != DataType.DT_RESOURCE:
                    yield argument


def _origins(value: Value, ops: frozenset[str] | set[str]) -> set[Value]:
    """Return `value` and the tensors that it comes from through a short chain of `ops` nodes.

    Only the first input of each node is followed.
    """
    found = {value}
    for _ in range(_NEARBY):
        if value._producer._op not in ops or not value._producer._inputs:
            break
        found.add(value := value._producer._inputs[0])
    return found
