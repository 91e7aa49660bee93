"""`check` and `retarget` for a CPU and for float32. The numbers are judged in conformance/."""

import numpy as np
import pytest

import tfmsg

POOL = {"ksize": [1, 1, 2, 2], "strides": [1, 1, 2, 2], "padding": "VALID"}


def pooled(layout):
    graph = tfmsg.Graph()
    x = graph.add("Placeholder", dtype="float32", name="x")
    graph.add("MaxPool", x, data_format=layout, name="y", **POOL)
    return graph


def test_only_a_cpu_is_a_device():
    for job in tfmsg.check, tfmsg.retarget:
        with pytest.raises(tfmsg.InvalidArgumentError, match="must be 'cpu'"):
            job(pooled("NHWC"), device="gpu")


def test_a_layout_is_left_alone_unless_a_cpu_is_asked_for():
    graph = pooled("NCHW")
    assert [finding.kind for finding in tfmsg.check(graph).warnings] == ["layout"]
    assert not tfmsg.retarget(graph, "2.15").notes
    assert not tfmsg.check(tfmsg.retarget(graph, "2.15", device="cpu"), device="cpu").findings


def test_a_vectorized_layout_is_refused():
    with pytest.raises(tfmsg.UnimplementedError, match=r"NCHW_VECT_C.*node 'y'"):
        tfmsg.retarget(pooled("NCHW_VECT_C"), device="cpu")


def test_a_missing_kernel_for_a_16_bit_type_points_to_float32():
    graph = tfmsg.Graph()
    x = graph.add("Placeholder", dtype="float16", name="x")
    graph.add("Cholesky", x, name="y")
    with pytest.raises(tfmsg.UnimplementedError, match="--float32"):
        tfmsg.retarget(graph, device="cpu")
    assert tfmsg.check(tfmsg.retarget(graph, device="cpu", float32=True), device="cpu").ok


def test_a_lone_function_keeps_its_types_under_float32():
    builder = tfmsg.FunctionBuilder("Twice", ["x: half"], ["y: half"])
    function = builder.build(builder.node("AddV2", *builder.inputs * 2))
    body = tfmsg.Graph(tfmsg.retarget(function, float32=True))
    assert {value.dtype for value in (*body.arguments, *body.results)} == {tfmsg.DT_HALF}
    assert body.find("AddV2")[0].outputs[0].dtype == tfmsg.DT_FLOAT


@pytest.mark.parametrize("values", [[0.1], [0.1, -np.inf, 6e-8, 65504]])
def test_constants_keep_their_values_under_float32(values):
    graph = tfmsg.Graph()
    graph.add("Neg", graph.constant(np.float16(values), name="c"))
    found = tfmsg.Graph(tfmsg.retarget(graph, float32=True)).value("c").constant
    np.testing.assert_array_equal(found, np.float16(values).astype(np.float32), strict=True)
