"""Features, examples, requests and responses. conformance/test_serving.py asks TensorFlow."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import tfmsg
from tests.serving.serving_models import shop
from tfmsg import FeatureSpec, TensorValue, make_example, messages, predict_request, read_example
from tfmsg.cli import main

SIGNATURES = shop().signatures
REGRESS, ADD = SIGNATURES["regress"], SIGNATURES["add"]


def test_features():
    assert REGRESS.features == {
        "age": FeatureSpec("dense", tfmsg.DT_INT64, [], required=True),
        "price": FeatureSpec("dense", tfmsg.DT_FLOAT, [2], default=TensorValue([0.5, 1.5])),
        "tags": FeatureSpec("sparse", tfmsg.DT_STRING, [None]),
    }
    assert ADD.features == SIGNATURES["decode"].features == {}
    with pytest.raises(tfmsg.ReadOnlyError):
        REGRESS.features["more"] = None


def test_a_damaged_parser_gives_no_features():
    model = shop()
    nodes = model.message.mutable_meta_graphs(0).mutable_graph_def().mutable_node()
    next(node for node in nodes if node.op() == "ParseExampleV2").mutable_input().Truncate(3)
    assert model.signatures["regress"].features == {}


def test_show_prints_features():
    data = shop().message.SerializeToString()
    lines = CliRunner().invoke(main, ["show", "-"], input=data).stdout.splitlines()
    assert [line.split(None, 2) for line in lines[-5:-1]] == [
        ["in", "inputs", "tf.Example[?]"],
        ["age", "int64[]"],
        ["price", "float32[2]", "default [0.5, 1.5]"],
        ["tags", "string[?]", "sparse"],
    ]
    shown = json.loads(CliRunner().invoke(main, ["show", "-", "--json"], input=data).stdout)
    age = {"dtype": "int64", "shape": [], "kind": "dense", "required": True, "default": None}
    assert shown["signatures"]["regress"]["features"]["age"] == age


@pytest.mark.parametrize(
    ("value", "dtype", "stored"),
    [
        (True, "int64", [1]),
        (-(2**63), "int64", [-(2**63)]),
        (np.eye(2, dtype="uint8"), "int64", [1, 0, 0, 1]),
        ([1, 2.5], "float32", [1.0, 2.5]),
        (np.float64(0.5), "float32", [0.5]),
        (np.zeros(0, "int32"), "int64", []),
        ("é", "object", ["é".encode()]),
        ([b"a\0", "b"], "object", [b"a\0", b"b"]),
    ],
)
def test_examples_round_trip(value, dtype, stored):
    arrays = read_example(make_example({"x": value, "absent": None}).SerializeToString())
    assert (list(arrays), arrays["x"].dtype, arrays["x"].tolist()) == (["x"], dtype, stored)
    assert make_example(arrays) == make_example({"x": value})


@pytest.mark.parametrize("value", [2**63, 1j, 1e300, [1, "a"], [[1], []], {"a": 1}])
def test_values_that_an_example_cannot_hold(value):
    with pytest.raises(tfmsg.InvalidArgumentError, match="feature 'x'"):
        make_example({"x": value})


def test_a_signature_converts_and_fills_in():
    assert make_example({"age": 1.0, "price": [1, 2]}, REGRESS) == make_example(
        {"age": 1, "price": [1.0, 2.0]}
    )
    arrays = read_example(make_example({"age": 3, "other": 1}), REGRESS)
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "age": 3,
        "price": [0.5, 1.5],
        "tags": [],
    }


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({}, r"'age' \(int64\[\]\) is missing"),
        ({"age": 1, "prise": 1}, "Did you mean 'price'"),
        ({"age": [1, 2]}, "of length 2"),
        ({"age": 1.5}, "cannot hold"),
    ],
)
def test_an_example_that_does_not_fit(features, message):
    with pytest.raises(tfmsg.InvalidArgumentError, match=message):
        make_example(features, REGRESS)


def test_a_request_takes_its_signatures_types():
    request = predict_request("m", {"a": [[1, 2]], "b": np.ones((1, 1))}, ADD, outputs="sum")
    assert request == messages.PredictRequest(
        model_spec={"name": "m", "signature_name": "add"},
        inputs={"a": tfmsg.from_numpy([[1.0, 2.0]]), "b": tfmsg.from_numpy([[1.0]])},
        output_filter=["sum"],
    )
    assert predict_request("m", {}, "add", version="canary").model_spec() == messages.ModelSpec(
        name="m", signature_name="add", version_label="canary"
    )
    assert predict_request("m", {}, version=0).model_spec().has_version()


def test_a_request_lists_all_that_does_not_fit():
    with pytest.raises(tfmsg.InvalidArgumentError) as caught:
        predict_request("m", {"a": [1, 2], "c": 1}, ADD, outputs=["summ"])
    assert caught.value.details == (
        "input 'a' of signature 'add': expected float32[?, 2], got float32[2]",
        "signature 'add' has no input 'c'. It has 'a', 'b'.",
        "signature 'add' needs the input 'b' (float32[?, 1])",
        "signature 'add' has no output 'summ'. Did you mean 'sum'?",
    )


def test_a_request_serializes_and_checks_examples():
    good = make_example({"age": 1})
    request = predict_request("m", {"inputs": [good]}, REGRESS)
    assert request.inputs()["inputs"].string_val() == [good.SerializeToString()]
    for bad, message in (make_example({}), "example 1: feature 'age'"), (b"\xff", "not a serial"):
        with pytest.raises(tfmsg.InvalidArgumentError, match=message):
            predict_request("m", {"inputs": [good, bad]}, REGRESS)


def test_classify_and_regress_responses():
    row = {"classes": [{"label": "a", "score": 0.25}, {"label": "b", "score": 0.75}]}
    arrays = tfmsg.read_response(messages.ClassificationResponse(result={"classifications": [row]}))
    assert (arrays["classes"].tolist(), arrays["scores"].tolist()) == (
        [[b"a", b"b"]],
        [[0.25, 0.75]],
    )
    response = messages.RegressionResponse(result={"regressions": [{"value": 2}]})
    assert tfmsg.read_response(response)["outputs"].tolist() == [2.0]
    with pytest.raises(tfmsg.WrongTypeError):
        tfmsg.read_response(messages.PredictRequest())
    with pytest.raises(tfmsg.NotFoundError):
        tfmsg.served_signatures(messages.GetModelMetadataResponse())


@pytest.mark.parametrize(
    "values",
    [
        [0.1, -3e38, 1e-50],
        [float("inf"), 1.0],
        [2**63 - 1, -(2**63)],
        [1, 2.5],
        [True],
        [0.25] * 99,
    ],
)
def test_a_list_is_stored_as_its_array_is(values):
    example = make_example({"x": values})
    assert example == make_example({"x": np.array(values)})
    found = read_example(example.SerializeToString())["x"]
    assert found.flags.writeable
    np.testing.assert_array_equal(found, np.array(values, found.dtype))


@pytest.mark.parametrize("values", [1e39, [float("nan"), 1e39], 2**63, [0, -(2**63) - 1], "\ud800"])
def test_a_plain_value_that_cannot_be_stored_is_refused(values):
    with pytest.raises(tfmsg.InvalidArgumentError, match="feature 'x'"):
        make_example({"x": values})
