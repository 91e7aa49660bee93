"""Warmup requests are judged and made by the rules in TensorFlow Serving's source."""

import contextlib
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import tfmsg
from tests.conformance.cases.support import save_module, serve_in_session, traced, v1

WARMUP = Path("served/assets.extra/tf_serving_warmup_requests")
EXAMPLES = "input { example_list { examples {} } }"


def save_with_warmup(outputs, request):
    """Write the model `served`, whose signature `s` parses Examples, with one warmup record."""
    features, root = {"x": tf.io.FixedLenFeature([2], tf.float32, [0.0, 0.0])}, tf.Module()
    spec = tf.TensorSpec([None], tf.string, "inputs")
    root.f = tf.function(
        lambda inputs: outputs(tf.io.parse_example(inputs, features)["x"]),
        input_signature=[spec],
        autograph=False,
    )
    tf.saved_model.save(root, "served", {"s": root.f})
    WARMUP.parent.mkdir()
    with tf.io.TFRecordWriter(str(WARMUP)) as writer:
        writer.write(text_format.Parse(request, PredictionLog()).SerializeToString())


def test_check_reports_a_streamed_warmup_request():
    """saved_model_warmup.cc: kPredictStreamedLog is an "Unsupported log_type for warmup"."""
    value = 'dtype: DT_STRING tensor_shape { dim { size: 1 } } string_val: ""'
    request = f'model_spec {{ signature_name: "s" }} inputs {{ key: "inputs" value {{ {value} }} }}'
    save_with_warmup(lambda x: {"scores": x}, f"predict_streamed_log {{ request {{ {request} }} }}")
    assert not tfmsg.check("served").ok


@pytest.mark.parametrize(
    ("method", "outputs"),
    [
        ("classify", lambda x: {"classes": tf.cast(x, tf.int64), "scores": x}),
        ("classify", lambda x: {"scores": x[:, 0]}),
        ("regress", lambda x: {"outputs": x}),
        ("regress", lambda x: {"outputs": tf.cast(x[:, 0], tf.float64)}),
    ],
    ids=["int-classes", "flat-scores", "two-columns", "float64"],
)
def test_check_reports_outputs_that_classify_or_regress_refuse(method, outputs):
    """PostProcessClassificationResult and PostProcessRegressionResult."""
    save_with_warmup(
        outputs, f'{method}_log {{ request {{ model_spec {{ signature_name: "s" }} {EXAMPLES} }} }}'
    )
    assert tfmsg.check("served").findings


@pytest.mark.parametrize(
    "tasks",
    [
        [("", "tensorflow/serving/regress")],
        [("m", "tensorflow/serving/regress")] * 2,
        [("m", "regress")],
    ],
    ids=["no-model-name", "signature-twice", "short-method-name"],
)
def test_check_reports_a_multi_inference_request_that_a_server_refuses(tasks):
    """TensorFlowMultiInferenceRunner::Infer, in multi_inference.cc."""
    text = "".join(
        f'tasks {{ model_spec {{ name: "{n}" signature_name: "s" }} method_name: "{m}" }}'
        for n, m in tasks
    )
    save_with_warmup(
        lambda x: {"outputs": x[:, 0]}, f"multi_inference_log {{ request {{ {text} {EXAMPLES} }} }}"
    )
    assert not tfmsg.check("served").ok


def test_classify_allows_one_other_output():
    """PreProcessClassification wants one or two outputs, of which one is `classes` or `scores`."""
    save_with_warmup(
        lambda x: {"scores": x, "logits": x * 2},
        f'classify_log {{ request {{ model_spec {{ signature_name: "s" }} {EXAMPLES} }} }}',
    )
    tfmsg.rename_signature("served", signature_keys={"s": "t"}).save("out")
    assert (tfmsg.check("served").ok, Path("out", *WARMUP.parts[1:]).exists()) == (True, True)


def test_warmup_does_not_feed_one_tensor_twice():
    """A server feeds each key's tensor, and the session refuses one that is fed twice."""
    with tf.Graph().as_default(), v1.Session() as session:
        x, builder = v1.placeholder(tf.float32, [None], "x"), v1.saved_model.Builder("model")
        pairs = {"good": {"a": x}, "twice": {"a": x, "b": x}}
        signatures = {
            key: v1.saved_model.predict_signature_def(inputs, {"y": x * 2})
            for key, inputs in pairs.items()
        }
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    with contextlib.suppress(tfmsg.Error):
        tfmsg.warmup("model").save("served")
        assert all(
            len(PredictionLog.FromString(r).predict_log.request.inputs) == 1
            for r in tfmsg.read_records(WARMUP)
        )


def test_warmup_writes_no_request_that_saves_to_an_empty_path():
    w = tf.Variable([1.0, 2, 3])

    def store(path):
        tf.raw_ops.Save(filename=path, tensor_names=["w"], data=[w.read_value()])
        return {"path": path}

    path = tf.TensorSpec([], tf.string, "path")
    save_module(
        "model", {"infer": traced(lambda x: {"y": x * w}), "save": traced(store, path)}, w=w
    )
    tfmsg.warmup("model").save("warm")
    for record in tfmsg.read_records("warm/assets.extra/tf_serving_warmup_requests"):
        request = tfmsg.messages.PredictionLog.FromString(record).predict_log().request()
        inputs = {key: tfmsg.to_numpy(tensor) for key, tensor in request.inputs().items()}
        serve_in_session("warm", inputs, request.model_spec().signature_name())


def task(key="s", model="m", method="regress"):
    spec = f'model_spec {{ name: "{model}" signature_name: "{key}" }}'
    return f'tasks {{ {spec} method_name: "tensorflow/serving/{method}" }}'


def labels(x):
    return tf.strings.as_string(x)


@pytest.mark.parametrize(
    ("tasks", "outputs", "is_ok"),
    [
        (task(), lambda x: {"outputs": x[:, 0]}, True),
        (task(), lambda x: {"outputs": x[:, :1]}, True),
        (task(), lambda x: {"outputs": tf.zeros([3])}, False),
        (task(), lambda x: {"outputs": x[:, 0], "more": x}, False),
        (task(method="predict"), lambda x: {"outputs": x[:, 0]}, False),
        ("", lambda x: {"outputs": x[:, 0]}, False),
        (task(method="classify"), lambda x: {"classes": labels(x), "scores": x}, True),
        (task(method="classify"), lambda x: {"classes": labels(x[:, :1]), "scores": x}, False),
        (task(method="classify"), lambda x: {"classes": labels(x), "scores": x, "z": x}, False),
        (task(method="classify"), lambda x: {"logits": x}, False),
    ],
)
def test_check_holds_a_tasks_outputs_to_the_servers_rules(tasks, outputs, is_ok):
    save_with_warmup(outputs, f"multi_inference_log {{ request {{ {tasks} {EXAMPLES} }} }}")
    found = [each.severity for each in tfmsg.check("served").findings if each.kind == "warmup"]
    assert set(found) == (set() if is_ok else {"error"})


def warmed_keys(model):
    model.save("served", force=True)
    logs = map(PredictionLog.FromString, tfmsg.read_records(WARMUP))
    return [log.predict_log.request.model_spec.signature_name for log in logs]


EFFECTS = {
    "WriteFile": lambda table, text: tf.io.write_file("log.txt", text),
    "ReadFile": lambda table, text: tf.print(tf.io.read_file(text)),
    "PrintV2": lambda table, text: tf.print(text, output_stream="file://log.txt"),
    "TextLineDataset": lambda table, text: tf.print(next(iter(tf.data.TextLineDataset(text)))),
    "LookupTableInsertV2": lambda table, text: table.insert(text, 1.0),
}


@pytest.mark.parametrize("op", EFFECTS)
def test_warmup_passes_over_a_signature_with_an_effect(op):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)

    def act(text):
        EFFECTS[op](table, text)
        return {"text": text}

    spec = tf.TensorSpec([], tf.string, "text")
    signatures = {"find": traced(lambda text: {"y": table.lookup(text)}, spec)}
    save_module("model", signatures | {"act": traced(act, spec)}, table=table)
    with pytest.warns(UserWarning, match=f"'act'.*{op}"):
        assert warmed_keys(tfmsg.warmup("model")) == ["find"]
    assert warmed_keys(tfmsg.warmup("model", {"text": "a"}, signatures="act")) == ["act"]
    if op != "LookupTableInsertV2":
        with pytest.raises(tfmsg.InvalidArgumentError, match="needs real data"):
            tfmsg.warmup("model", signatures="act")


def test_warmup_lets_a_model_read_its_asset_but_no_other_file():
    Path("words.txt").write_text("a")
    asset = tf.saved_model.Asset("words.txt")
    signatures = {
        "own": traced(lambda x: {"y": tf.io.read_file(asset)}),
        "other": traced(lambda x: {"y": tf.io.read_file("words.txt")}),
    }
    save_module("model", signatures, asset=asset)
    with pytest.warns(UserWarning, match="'other'.*reads files"):
        assert warmed_keys(tfmsg.warmup("model")) == ["own"]


def test_warmup_goes_by_what_runs_once_the_inputs_are_fed():
    with tf.Graph().as_default(), v1.Session() as session:
        text = tf.io.read_file(v1.placeholder(tf.string, [], "path"))
        x, unfed = tf.strings.to_number(text), v1.placeholder(tf.float32, [], "unfed")
        define, builder = v1.saved_model.predict_signature_def, v1.saved_model.Builder("model")
        signatures = {
            "cut": define({"x": x}, {"y": x * 2}),
            "open": define({"x": x}, {"y": x * unfed}),
        }
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    with pytest.raises(tf.errors.InvalidArgumentError, match="unfed"):
        serve_in_session("model", {"x": 0.0}, "open")
    with pytest.warns(UserWarning, match="'open'.*'unfed'"):
        assert warmed_keys(tfmsg.warmup("model")) == ["cut"]
    assert serve_in_session("served", {"x": 1.0}, "cut") == {"y": 2.0}


def test_warmup_refuses_a_graph_that_is_not_the_served_one():
    builder = v1.saved_model.Builder("model")
    for tag in "serve", "eval":
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [], "x")
            signatures = {tag: v1.saved_model.predict_signature_def({"x": x}, {"y": x * 2})}
            if tag == "serve":
                builder.add_meta_graph_and_variables(session, [tag], signatures)
            else:
                builder.add_meta_graph([tag], signatures)
    builder.save()
    assert warmed_keys(tfmsg.warmup(tfmsg.load("model", tags=["serve"]))) == ["serve"]
    with pytest.raises(tfmsg.InvalidArgumentError, match="load the model with those tags"):
        tfmsg.warmup(tfmsg.load("model", tags=["eval"]))
