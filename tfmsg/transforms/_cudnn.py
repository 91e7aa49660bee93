"""Replacing cuDNN's recurrent ops, which only a GPU runs, with loops of plain ops.

    CudnnRNN, CudnnRNNV2 or CudnnRNNV3  ->  a call of a new function. For each layer and
                                            direction it has one MatMul of all the inputs, and a
                                            While that steps through time.

The op's `params` is one flat vector. It holds the matrices of each layer and direction, and then
their biases. Of each kind, those for the input come before the recurrent ones, gate by gate. The
vector is cut up as the graph runs, so it may be computed from variables.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tfmsg import raw_ops as op
from tfmsg.graph import Graph, Node, Value, bodies_with, message_of, node_references, string_attr
from tfmsg.ops import CUDNN_RNN_OPS, LOOP_OPS, FunctionRef
from tfmsg.schema import DataType, pb
from tfmsg.specs import TensorSpec
from tfmsg.tracing import Workspace, trace_function, while_loop

_Size: TypeAlias = int | Value


def _lstm_step(from_input: Value, from_state: Value, state: Sequence[Value]) -> list[Value]:
    input_gate, forget_gate, candidate, output_gate = op.Split(1, from_input + from_state, 4)
    cell = op.Sigmoid(forget_gate) * state[1] + op.Sigmoid(input_gate) * op.Tanh(candidate)
    return [op.Sigmoid(output_gate) * op.Tanh(cell), cell]


def _gru_step(from_input: Value, from_state: Value, state: Sequence[Value]) -> list[Value]:
    input_reset, input_update, input_candidate = op.Split(1, from_input, 3)
    state_reset, state_update, state_candidate = op.Split(1, from_state, 3)
    reset, update = op.Sigmoid(input_reset + state_reset), op.Sigmoid(input_update + state_update)
    candidate = op.Tanh(input_candidate + reset * state_candidate)
    return [update * state[0] + (1 - update) * candidate]


def _tanh_step(from_input: Value, from_state: Value, _: Sequence[Value]) -> list[Value]:
    return [op.Tanh(from_input + from_state)]


def _relu_step(from_input: Value, from_state: Value, _: Sequence[Value]) -> list[Value]:
    return [op.Relu(from_input + from_state)]


class _CellKind(NamedTuple):
    """A kind of recurrent cell: its number of gates, and the function for one time step.

    `step` takes `W @ input + bias`, `R @ previous_output + bias` and the state. It returns the next
    state, whose first tensor is the output.
    """

    gates: int
    step: Callable[[Value, Value, Sequence[Value]], list[Value]]


_CELLS = {
    b"lstm": _CellKind(4, _lstm_step),
    b"gru": _CellKind(3, _gru_step),
    b"rnn_tanh": _CellKind(1, _tanh_step),
    b"rnn_relu": _CellKind(1, _relu_step),
}


class _CellWeights(NamedTuple):
    """The weights of one layer in one direction. A matrix has a row for each unit of each gate."""

    input_matrix: Value
    recurrent_matrix: Value
    input_bias: Value
    recurrent_bias: Value


class _RnnSpec(NamedTuple):
    """The recurrent layers of one cuDNN node, as its attrs and input shapes describe them.

    Attributes:
        cells: The number of layers times the number of directions.
        width: The size of one input, if it is known.
        units: The size of one state, if it is known.
    """

    mode: bytes
    cells: int
    directions: int
    is_time_major: bool
    has_lengths: bool
    dtype: DataType
    width: int | None
    units: int | None


def replace_cudnn(graph: Graph) -> Counter[str]:
    """Replace cuDNN's recurrent ops, in functions too, and count the changes of each kind.

    An op that has no exact plain form stays; `check(device="cpu")` names it.
    """
    nodes = [
        node for body in bodies_with(graph, CUDNN_RNN_OPS) for node in body.find(CUDNN_RNN_OPS)
    ]
    if not nodes:
        return Counter()
    # Read every node's shapes before adding any function, since adding one discards the inferred
    # shapes.
    alternatives = _gpu_alternatives(graph)
    networks = {node: _network_of(node) for node in nodes if node.graph.name not in alternatives}
    # Even equal layers get a function each, because tf2onnx fails on loops that share a body.
    functions = {
        node: _add_plain_function(graph, network) for node, network in networks.items() if network
    }

    def cudnn_to_loops(value: Value) -> Node | None:
        node = value.producer
        if (network := networks.get(node)) is None:
            return None
        inputs = list(node.inputs)
        if network.mode != b"lstm":
            del inputs[2]  # Only an LSTM has a use for `input_c`.
        return node.graph.add("PartitionedCall", inputs, f=FunctionRef(functions[node]))

    replaced = graph.rewrite(cudnn_to_loops, op=CUDNN_RNN_OPS, once=True)
    return +Counter({"replaced a cuDNN layer with a loop": replaced})


def _gpu_alternatives(graph: Graph) -> set[str]:
    """Return the functions that are GPU implementations of an interface, and their callees."""
    functions = graph.functions
    pending = [
        name
        for name in functions
        if string_attr(message_of(functions[name]).attr, "api_preferred_device") == "GPU"
    ]
    found = set(pending)
    for name in pending:
        called = {ref.name for node in functions[name] for ref in node_references(node.proto)}
        pending += [callee for callee in called - found if callee in functions]
        found |= called
    return found


def _network_of(node: Node) -> _RnnSpec | None:
    """Describe a cuDNN node's layers, or return None if plain ops cannot take its place."""
    attrs = node.attrs
    if attrs["rnn_mode"] not in _CELLS or attrs["input_mode"] != b"linear_input":
        return None
    # The outputs after the states are cuDNN's reserve space, which only its gradient op reads.
    if attrs.get("num_proj") or any(value.uses for value in node.outputs[3:]):
        return None
    is_time_major = attrs.get("time_major", True)
    directions = 2 if attrs["direction"] == b"bidirectional" else 1
    cells = _known_size(node.inputs[1], 0 if is_time_major else 1)
    if not cells or cells % directions:
        return None
    if attrs["dropout"] and attrs["is_training"] and cells > directions:
        return None
    # TensorFlow passes batch-major states to cuDNN without transposing them, which is right only
    # for one layer in one direction.
    if not is_time_major and cells > 1:
        return None
    return _RnnSpec(
        attrs["rnn_mode"],
        cells,
        directions,
        is_time_major,
        has_lengths=len(node.inputs) > 4,
        dtype=attrs["T"],
        width=_known_size(node.inputs[0], 2),
        units=_known_size(node.inputs[1], 2),
    )


def _add_plain_function(graph: Graph, network: _RnnSpec) -> str:
    """Add a function that computes a cuDNN node's RNN layers with plain ops. Return its name."""
    dtype, units = network.dtype, network.units
    state_shape = [network.cells, None, units] if network.is_time_major else [None, 1, units]
    state = TensorSpec(state_shape, dtype)
    specs = [
        TensorSpec([None, None, network.width], dtype),
        [state, state] if network.mode == b"lstm" else [state],
        TensorSpec([None], dtype),
        [TensorSpec([None], "int32")] if network.has_lengths else [],
    ]

    def recurrent(
        sequence: Value, states: list[Value], params: Value, lengths: list[Value]
    ) -> list[Value]:
        return _run_network(network, sequence, states, params, lengths[0] if lengths else None)

    # Trace into an empty graph that has only the names of the existing functions, so that the new
    # functions get other names.
    host = pb.GraphDef()
    for name in graph.functions:
        host.library.function.add().signature.name = name
    traced = trace_function(Workspace(host, graph.ops), recurrent, specs)
    for function in traced.library.function[len(host.library.function) :]:
        for loop in graph.functions.add(function).find(LOOP_OPS):
            # Otherwise TensorFlow lowers the While to Switch and Merge nodes, which tf2onnx
            # misreads.
            loop.attrs["_lower_using_switch_merge"] = False
    return traced.name


def _run_network(
    network: _RnnSpec, sequence: Value, first: list[Value], params: Value, lengths: Value | None
) -> list[Value]:
    """Compute a CudnnRNN's `output`, `output_h` and `output_c` with plain ops.

    `first` has the initial states: `input_h` and, for an LSTM, `input_c`.
    """
    mode, cells, directions, is_time_major, *_ = network
    cell = _CELLS[mode]
    cell_axis = 0 if is_time_major else 1

    units = _size(first[0], 2)
    widths = [_size(sequence, 2)] * directions + [units * directions] * (cells - directions)
    weights = _split_params(params, widths, units, cell.gates)
    states = list(zip(*(op.Unpack(part, num=cells, axis=cell_axis) for part in first), strict=True))

    if not is_time_major:
        sequence = op.Transpose(sequence, [1, 0, 2])
    last_states = []
    for forward in range(0, cells, directions):
        output, state = _run_cell(cell, weights[forward], sequence, states[forward], lengths)
        last_states.append(state)
        if directions == 2:
            backward, reverse = forward + 1, _reversed(sequence, lengths)
            other, state = _run_cell(cell, weights[backward], reverse, states[backward], lengths)
            last_states.append(state)
            output = op.ConcatV2([output, _reversed(other, lengths)], 2)
        sequence = output
    if not is_time_major:
        sequence = op.Transpose(sequence, [1, 0, 2])

    last = [op.Pack(list(part), axis=cell_axis) for part in zip(*last_states, strict=True)]
    if mode != b"lstm":  # Other cells have no `output_c`, so the op gives a dummy scalar.
        last.append(op.Const(value=0, dtype=sequence.dtype))
    return [sequence, *last]


def _split_params(
    params: Value, widths: list[_Size], units: _Size, gates: int
) -> list[_CellWeights]:
    """Split cuDNN's flat `params` vector into the weights of each layer and direction.

    `widths` has the input size of each of them.
    """
    rows = units * gates
    start: _Size = 0

    def take(*shape: _Size) -> Value:
        nonlocal start
        size = shape[0] * shape[1] if len(shape) == 2 else shape[0]
        piece: Value = op.Slice(params, [start], [size])
        start = start + size
        if len(shape) == 2:
            piece = op.Reshape(piece, list(shape))
        return piece

    matrices = [(take(rows, width), take(rows, units)) for width in widths]
    return [_CellWeights(*pair, take(rows), take(rows)) for pair in matrices]


def _run_cell(
    cell: _CellKind,
    weights: _CellWeights,
    sequence: Value,
    state: Sequence[Value],
    lengths: Value | None,
) -> tuple[Value, Sequence[Value]]:
    """Run one cell over a time-major sequence, and return all its outputs and its last state.

    Past the length of a sequence, the output is zero and the state stays.
    """
    steps = op.Shape(sequence)[0]
    products = op.BatchMatMulV2(sequence, op.Transpose(weights.input_matrix, [1, 0]))
    from_inputs = products + weights.input_bias
    recurrent_matrix = op.Transpose(weights.recurrent_matrix, [1, 0])
    ends = None if lengths is None else op.ExpandDims(lengths, 1)
    output_shape = op.Shape(state[0])

    def step(time: Value, outputs: Value, *old: Value) -> list[Value]:
        from_state = op.MatMul(old[0], recurrent_matrix) + weights.recurrent_bias
        new = cell.step(op.GatherV2(from_inputs, time, 0), from_state, old)
        output = new[0]
        if ends is not None:
            is_running = time < ends
            output = op.SelectV2(is_running, output, op.ZerosLike(output))
            new = [op.SelectV2(is_running, *pair) for pair in zip(new, old, strict=True)]
        return [time + 1, op.TensorListSetItem(outputs, time, output), *new]

    empty = op.TensorListReserve(output_shape, steps, element_dtype=sequence.dtype)
    _, outputs, *last = while_loop(lambda time, *_: time < steps, step, [0, empty, *state])
    return op.TensorListStack(outputs, output_shape, element_dtype=sequence.dtype), last


def _reversed(sequence: Value, lengths: Value | None) -> Value:
    """Return each sequence back to front, with its padding still at the end."""
    if lengths is None:
        result: Value = op.ReverseV2(sequence, [0])
    else:
        result = op.ReverseSequence(sequence, lengths, seq_dim=0, batch_dim=1)
    return result


def _known_size(value: Value, axis: int) -> int | None:
    return value.shape[axis] if axis < (value.shape.rank or 0) else None


def _size(value: Value, axis: int) -> _Size:
    """Return a dimension: as a number if it is known, which converters prefer, or as a tensor."""
    known = _known_size(value, axis)
    return op.Shape(value)[axis] if known is None else known
