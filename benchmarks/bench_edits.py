"""Adding and replacing nodes and reading attrs, against onnx-ir, which checks no types."""

import random
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

import tfmsg
from benchmarks.harness import Row, cpu_times

NODES = 3000
DTYPES = {
    "float16": ir.DataType.FLOAT16,
    "float32": ir.DataType.FLOAT,
    "float64": ir.DataType.DOUBLE,
}
UNARY = ["Relu", "Tanh", "Sigmoid", "Neg", "Exp", "Log", "Sqrt", "Abs", "Floor", "Softmax"]
BINARY = ["AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Pow"]

Step = tuple[str, str, int, dict[str, Any]]  # A data type, an op, its number of inputs, its attrs.


def _steps(seed: int) -> list[Step]:
    """A random mix of ops and types. No two LeakyRelus have the same attr."""
    rng = random.Random(seed)
    steps = []
    for _ in range(NODES):
        choices: list[tuple[str, int, dict[str, Any]]] = [
            (rng.choice(UNARY), 1, {}),
            (rng.choice(BINARY), 2, {}),
            ("LeakyRelu", 1, {"alpha": rng.random()}),
        ]
        steps.append((rng.choice(list(DTYPES)), *rng.choice(choices)))
    return steps


def _build(steps: list[Step]) -> tuple[tfmsg.Graph, list[tfmsg.Node]]:
    graph, nodes = tfmsg.Graph(), []
    last = {dtype: graph.add("Placeholder", dtype=dtype).outputs[0] for dtype in DTYPES}
    for dtype, op, arity, attrs in steps:
        nodes.append(graph.add(op, *[last[dtype]] * arity, **attrs))
        last[dtype] = nodes[-1].outputs[0]
    return graph, nodes


def _onnx_node(op: str, inputs: list[Any], attrs: dict[str, Any]) -> Any:
    return ir.Node("", op, inputs, [ir.AttrFloat32(*item) for item in attrs.items()])


def _build_onnx(steps: list[Step]) -> tuple[Any, list[Any]]:
    last = {name: ir.Value(name=name, type=ir.TensorType(dtype)) for name, dtype in DTYPES.items()}
    graph, nodes = ir.Graph(list(last.values()), [], nodes=[]), []
    for dtype, op, arity, attrs in steps:
        nodes.append(_onnx_node(op, [last[dtype]] * arity, attrs))
        graph.append(nodes[-1])
        last[dtype] = nodes[-1].outputs[0]
    return graph, nodes


def _replace(graph: tfmsg.Graph, nodes: list[tfmsg.Node], steps: list[Step]) -> None:
    for old, (_, op, arity, attrs) in zip(nodes, steps, strict=True):
        graph.replace(old, graph.add(op, *[old.inputs[0]] * arity, **attrs))


def _replace_onnx(graph: Any, nodes: list[Any], steps: list[Step]) -> None:
    for old, (_, op, arity, attrs) in zip(nodes, steps, strict=True):
        new = _onnx_node(op, [old.inputs[0]] * arity, attrs)
        ir.convenience.replace_nodes_and_values(graph, old, [old], [new], old.outputs, new.outputs)


def rows() -> Iterator[Row]:
    steps, others = _steps(0), _steps(1)
    times = cpu_times(lambda: _build(steps), lambda: _build_onnx(steps), calls=NODES)
    yield Row("`graph.add`, against onnx-ir", times[0], times[1], within=2)

    ours, theirs = [_build(steps) for _ in range(5)], [_build_onnx(steps) for _ in range(5)]
    times = cpu_times(
        lambda: _replace(*ours.pop(), others),
        lambda: _replace_onnx(*theirs.pop(), others),
        rounds=5,
        calls=NODES,
    )
    yield Row("`graph.add` and `replace`, against onnx-ir", times[0], times[1], within=2)

    our_nodes = [node for node in _build(steps)[1] if node.op == "LeakyRelu"]
    their_nodes = [node for node in _build_onnx(steps)[1] if node.op_type == "LeakyRelu"]
    times = cpu_times(
        lambda: [node.attrs["alpha"] for node in our_nodes],
        lambda: [node.attributes["alpha"].value for node in their_nodes],
        rounds=50,
        calls=len(our_nodes),
    )
    yield Row("Read an attr, against onnx-ir", times[0], times[1], within=6)
