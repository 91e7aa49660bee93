"""Every job means the same tensor by a name, and keeps the model's outputs."""

import numpy as np
import tensorflow as tf

import tfmsg
from tests.conformance.cases.support import (
    KEY,
    X,
    call_signature,
    command,
    run_output,
    save_module,
    save_v1,
    serve_in_session,
    served,
    traced,
    v1,
    write_tfjs,
)


def save_two_signatures(path):
    """Two signatures, as in a TF-Hub classifier: the features, and the logits after them."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        features = tf.nn.relu(
            x @ v1.get_variable("a", initializer=[[1.0, 2.0], [3.0, 4.0]]), "features"
        )
        logits = tf.matmul(
            features, v1.get_variable("b", initializer=[[5.0, 6.0], [7.0, 8.0]]), name="logits"
        )
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def
        signatures = {
            "serving_default": signature({"x": x}, {"y": logits}),
            "embed": signature({"x": x}, {"y": features}),
        }
        builder = v1.saved_model.Builder(path)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


def tfjs_from_a_frozen_graph():
    """Its signature has only the outputs' names, as in a model converted from a frozen graph."""
    with tf.Graph().as_default() as graph:
        tf.nn.relu(v1.placeholder(tf.float32, [None, 3], "x"), "y")
    write_tfjs(graph.as_graph_def(), {"outputs": {"y": {"name": "y"}}})
    return tf.nn.relu(X).numpy()


def test_export_does_not_serve_another_signature_under_an_existing_key():
    """`export --signature embed` writes serving_default's tensors under the key `embed`."""
    save_two_signatures("m")
    tfmsg.export("m", signature="embed").save("out")
    x = np.ones((1, 2), "float32")
    np.testing.assert_allclose(call_signature("out", "embed", x), call_signature("m", "embed", x))


def test_a_node_that_is_inserted_after_a_signatures_output_is_served():
    save_v1("m", lambda x: (tf.nn.relu(x), None))
    model = tfmsg.load("m")
    with model.edit() as edit:
        for relu in edit.graph.find(op="Relu"):
            relu.outputs[0].replace_all_uses_with(edit.graph.add("Neg", relu))
    model.save("out")
    assert served("out", np.float32(2)) == [-2, -2, -2]


def test_freeze_keeps_tfjs_outputs_that_declare_no_type():
    wanted = tfjs_from_a_frozen_graph()
    got = run_output(tfmsg.freeze("model.json"), "y", {"x:0": X})
    assert got is not None, "the output became a NoOp"
    np.testing.assert_array_equal(got, wanted)


def test_export_keeps_the_count_of_detections():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], "x")
        kept = tf.boolean_mask(x, x > 0)
        tf.identity(tf.pad(kept, [[0, 4]])[:4], "detection_scores")
        count = tf.identity(tf.cast(tf.shape(kept)[0], tf.float32), "num_detections")
        wanted = session.run(count, {x: X[0]})
    tfmsg.export(graph.as_graph_def().SerializeToString()).save("model")
    got = serve_in_session("model", {"x": X[0]})
    assert "num_detections" in got
    assert got["num_detections"] == wanted


def test_add_signature_takes_an_output_key_for_that_output():
    save_module("model", traced(lambda x: {"y": x * 2, "anchors": tf.ones([7, 4])}))
    model = tfmsg.load("model")
    with model.edit() as edit:
        edit.add_signature("lean", like=KEY, outputs={"y": "y"})
    model.save("lean")
    got, wanted = (
        serve_in_session("lean", {"x": X}, "lean")["y"],
        serve_in_session("model", {"x": X})["y"],
    )
    np.testing.assert_array_equal(got, wanted, err_msg="it took the constant 'mul/y'")


def test_show_gives_no_scalar_shape_to_a_tfjs_output_that_declares_none():
    assert tfjs_from_a_frozen_graph().ndim == 2
    status, text = command("show", "model.json")
    assert status == 0
    assert "?[]" not in text


def test_a_variable_is_no_likely_output_of_a_model_without_signatures():
    w = tf.Variable([1.0, 2, 3])
    save_module("model", {}, w=w, predict=traced(lambda x: x * w))
    loaded = tf.saved_model.load("model")
    np.testing.assert_array_equal(loaded.predict(X), X * [1, 2, 3])
    for arguments in ["show", "model"], ["freeze", "model", "-o", "frozen.pb"]:
        text = command(*arguments)[1]
        assert "Read/ReadVariableOp" not in text, text
