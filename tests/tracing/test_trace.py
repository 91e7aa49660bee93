"""Tracing, `raw_ops` and the operators. tests/conformance/test_tracing.py runs what they make."""

import inspect
import traceback
from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tfmsg import TensorSpec, Value, raw_ops as op

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
MATRIX = [TensorSpec([None, 3])]


@pytest.fixture
def x():
    return tfmsg.Graph().add("Placeholder", dtype="float32", shape=[None, 3], name="x").outputs[0]


def test_inputs_and_attrs_go_by_position_or_by_name(x):
    best, index = result = op.TopKV2(x, k=2, sorted=False)
    assert (result.values, result.indices) == (best, index)
    assert best.shape == [None, 2]
    assert best.attrs["sorted"] is False
    assert op.Cast(x, "int64").dtype == op.Cast(DstT="int64", x=x).dtype == tfmsg.DT_INT64
    assert op.AddN(x, x).inputs == op.AddN([x, x]).inputs == (x, x)
    assert [part.shape for part in op.Unpack(x, 3, axis=1)] == [[None]] * 3
    assert op.Reshape(x, [op.Shape(x)[0], 3, -1]).shape == [None, 3, 1]
    assert [op.Neg(x, name="n").name for _ in range(2)] == ["n:0", "n_1:0"]


def test_every_op_can_be_looked_at():
    for name in dir(op):
        assert getattr(op, name).__doc__.startswith(f"Add a node with the op {name}.")
        assert "name" in inspect.signature(getattr(op, name)).parameters
    assert str(inspect.signature(op.TopKV2)).startswith("(input, k, sorted=True")
    assert "padding: string, one of 'SAME', 'VALID'" in op.Conv2D.__doc__


def test_a_pattern_matches_only_the_output_that_it_names(x):
    def kind(value):
        match value:
            case Value("TopKV2", [Value("Placeholder"), Value("Const") as k], {"sorted": True}):
                return "values", k.constant
            case Value("TopKV2:1"):
                return "indices"

    assert list(map(kind, op.TopKV2(x, 2))) == [("values", 2), "indices"]
    assert kind(op.TopKV2(x, 2, sorted=False).values) is None
    assert len({x, x, -x}) == 2


def test_a_traced_graph_names_its_ends_and_holds_only_what_they_need():
    def f(Batch, /, k=2):
        op.Exp(Batch["a"])
        return {"sum": Batch["a"] + Batch["b"] * k, "same": Batch["a"], "nothing": None}

    graph = tfmsg.trace(f, [{"a": TensorSpec([2]), "b": TensorSpec([2], name="other")}])
    assert {key: value.name for key, value in graph.inputs.items()} == {
        "Batch_a": "Batch_a:0",
        "other": "other:0",
    }
    assert [value.name for value in graph.outputs.values()] == ["same:0", "sum:0"]
    assert not graph.find("Exp")
    assert not graph.functions
    assert list(tfmsg.freeze(graph, simplify=True).outputs) == ["same", "sum"]


def test_a_graph_may_come_from_a_function_with_any_defaults():
    def f(x, activation=op.Relu, *, scale=np.float32(2)):  # noqa: B008
        return activation(x) * scale

    graph = tfmsg.trace(f, MATRIX)
    assert list(graph.inputs) == ["x"]
    assert graph.find("Mul")[0].inputs[0].op == "Relu"
    assert graph.find("Mul")[0].inputs[1].constant == 2


def test_an_integer_is_divided_by_any_number(x):
    pixels = op.Cast(x, "uint8")
    for divisor in 256, 127.5:
        quotient = pixels / divisor
        assert (quotient.dtype, quotient.inputs[1].constant) == (tfmsg.DT_FLOAT, divisor)
    assert (0.5 / pixels).inputs[0].constant == 0.5


def test_a_read_ends_before_its_function_or_its_trip_does():
    model = tfmsg.load(EXAMPLE)
    with model.edit() as edit:

        def f(x):
            return tfmsg.map_fn(lambda row: edit.functions["predict"](row[None]), x)

        edit.add_function("f", f, MATRIX)
    functions = tfmsg.Graph(model).functions
    outer = functions[model.functions["f"].traces[0].name]
    (loop,) = outer.control_outputs
    body = functions[loop.attrs["body"].name]
    assert [node.op for node in body.control_outputs] == ["StatefulPartitionedCall"]


def test_results_wait_for_side_effects():
    def f(x):
        op.Assert(op.All(x > 0, [0, 1]), [x])
        return x

    graph = tfmsg.trace(f, MATRIX)
    assert graph.outputs["output_0"].producer.control_inputs == graph.find("Assert")


def test_sparse_and_ragged_arguments_reach_the_models_functions():
    model = tfmsg.load(EXAMPLE)
    (batch,) = model.functions["count"].input_signature
    with model.edit() as edit:

        def f(batch, sparse):
            return edit.functions["count"](batch), sparse, sparse.components[1]

        edit.add_function("f", f, [batch, sparse := tfmsg.SparseTensorSpec([None, 4], "int64")])
    expected = model.functions["count"].traces[0].outputs, sparse, TensorSpec([None], "int64")
    assert model.functions["f"].traces[0].outputs == expected
    assert not tfmsg.check(model).findings


def test_a_custom_op_is_declared_in_the_model():
    ops, model = tfmsg.OpRegistry(), tfmsg.load(EXAMPLE)
    ops.define("ZeroOut", inputs=["x: T"], outputs=["y: T"], attrs=["T: type"])
    assert tfmsg.trace(lambda x: op.ZeroOut(x=x), MATRIX, ops=ops).find("ZeroOut")
    with model.edit(ops=ops) as edit:
        edit.add_function("f", lambda x: op.ZeroOut(x), MATRIX)
    assert "ZeroOut" in tfmsg.Graph(model).ops


def leaks(edit, x):
    inner = []
    tfmsg.cond(x[0, 0] > 0, lambda: inner.append(x + 1), lambda: None)
    return inner[0] * 2


MISTAKES = [
    (lambda edit, x: x + x[:, :2], r"AddV2\(float32\[\?, 3\], float32\[\?, 2\]\)"),
    (lambda edit, x: x * op.Shape(x), r"Mul\(float32\[\?, 3\], int32\[2\]\)"),
    (lambda edit, x: x if x > 0 else -x, "tfmsg.cond"),
    (lambda edit, x: x == 0, "raw_ops.Equal"),
    (lambda edit, x: op.Select(x == -x, x, x), "raw_ops.Equal"),
    (lambda edit, x: list(x), "map_fn"),
    (lambda edit, x: len(x), "raw_ops.Shape"),
    (lambda edit, x: int(x[0, 0]), "raw_ops.Cast"),
    (lambda edit, x: x[op.Shape(x) :], "single integers"),
    (lambda edit, x: op.Shape(x) / x, r"RealDiv\(int32\[2\], float32"),
    (lambda edit, x: op.Sum(x, axis=0, reduction_indices=1), "two names"),
    (lambda edit, x: x[0, 0, 0], "StridedSlice"),
    (lambda edit, x: x[0.5], "an index is made of"),
    (lambda edit, x: op.Rellu(x), "Did you mean 'Relu'"),
    (lambda edit, x: op.TopKV2(x), "needs the input 'k'"),
    (lambda edit, x: op.TopKV2(x, 1, sort=True), "Did you mean 'sorted'"),
    (lambda edit, x: edit.functions["predict"](x[:, :2]), "no trace of predict"),
    (lambda edit, x: edit.signatures["serving_default"](features=x[0]), r"expected float32\[\?, 3"),
    (lambda edit, x: edit.signatures["nope"](x), "no signature 'nope'"),
    (lambda edit, x: tfmsg.cond(x > 0, lambda: x, lambda: x), "must be one bool"),
    (lambda edit, x: tfmsg.cond(x[0, 0] > 0, lambda: x, lambda: 1), "same structure and types"),
    (
        lambda edit, x: tfmsg.while_loop(lambda v: v[0, 0] > 0, lambda v: v[:, 1:], [x]),
        "invariants",
    ),
    (lambda edit, x: tfmsg.map_fn(lambda row: row, x[0, 0]), "equally many rows"),
    (lambda edit, x: tfmsg.trace(lambda: edit.functions["predict"]([[1, 2, 3]])), "its own edit"),
    (leaks, "leaves a branch or a loop only as its result"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_raises_at_its_line_and_changes_nothing(mistake, message):
    model = tfmsg.load(EXAMPLE)
    before = model.message.SerializeToString()
    with model.edit() as edit:

        def f(x):
            edit.functions["predict"](x)
            return mistake(edit, x)

        with pytest.raises(tfmsg.Error, match=message) as raised:
            edit.add_function("tools.f", f, MATRIX)
    assert mistake.__code__ in [frame.f_code for frame, _ in traceback.walk_tb(raised.tb)]
    assert tfmsg.SavedModel.FromString(before).proto == model.message.proto


def test_nothing_runs_outside_a_trace(x):
    with pytest.raises(tfmsg.FailedPreconditionError, match="no graph to add the node to"):
        op.AddV2(1, 2)
    with pytest.raises(tfmsg.FailedPreconditionError, match="does not run them"):
        tfmsg.map_fn(abs, x)
