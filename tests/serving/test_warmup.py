"""Making warmup requests, checking them, and keeping them in step with the signatures."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tfmsg
from tests.serving.serving_models import shop
from tfmsg import TensorSpec, make_example, predict_request
from tfmsg.cli import main
from tfmsg.messages import PredictionLog

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
FILE = "assets.extra/tf_serving_warmup_requests"
AB = {"a": [[1.0, 2.0]], "b": [[3.0]]}

pytestmark = pytest.mark.filterwarnings("error")


def predict(key, inputs, **options):
    return PredictionLog(predict_log={"request": predict_request("m", inputs, key, **options)})


def regress(key, *examples):
    examples = {"example_list": {"examples": list(map(make_example, examples))}}
    request = {"model_spec": {"signature_name": key}, "input": examples}
    return PredictionLog(regress_log={"request": request})


def logs_in(folder):
    return list(map(PredictionLog.FromString, tfmsg.read_records(folder / FILE)))


def inputs_in(folder):
    requests = [log.predict_log().request() for log in logs_in(folder)]
    return {
        request.model_spec().signature_name(): {
            key: tfmsg.to_numpy(tensor).tolist() for key, tensor in request.inputs().items()
        }
        for request in requests
    }


def findings(model):
    return [finding for finding in tfmsg.check(model).findings if finding.kind == "warmup"]


@pytest.fixture
def saved(tmp_path):
    """A function that saves the model with some requests, and returns its folder."""

    def save(*logs):
        shop().save(folder := tmp_path / "model")
        (folder / FILE).parent.mkdir()
        tfmsg.write_records(folder / FILE, logs)
        return folder

    return save


def test_requests_are_made_where_that_is_safe(tmp_path):
    with pytest.warns(UserWarning, match="'decode'.*StringToNumber"):
        tfmsg.warmup(shop(), batch_size=2).save(tmp_path / "out")
    example = make_example({"age": 0, "tags": [b""]}).SerializeToString(deterministic=True)
    assert inputs_in(tmp_path / "out") == {
        "add": {"a": [[0, 0], [0, 0]], "b": [[0], [0]]},
        "regress": {"inputs": [example] * 2},
    }
    assert findings(tmp_path / "out") == []


def test_a_default_is_sent_if_it_fits(tmp_path):
    model = shop()
    signature = model.message.mutable_meta_graphs(0).mutable_signature_def()["add"]
    defaults = signature.mutable_defaults()
    defaults["a"], defaults["b"] = (tfmsg.from_numpy([[1.0, 2.0]], "float32") for _ in "ab")
    tfmsg.warmup(model, signatures="add").save(tmp_path / "out")
    assert inputs_in(tmp_path / "out") == {"add": {"a": [[1, 2]], "b": [[0]]}}


def test_given_inputs_tell_the_batch_size(tmp_path):
    for index, a in enumerate([np.zeros((3, 2)), TensorSpec([3, None])]):
        tfmsg.warmup(shop(), {"a": a}, signatures="add").save(folder := tmp_path / str(index))
        assert inputs_in(folder) == {"add": {"a": [[0, 0]] * 3, "b": [[0]] * 3}}


@pytest.mark.parametrize(
    ("inputs", "signatures", "message"),
    [
        ({"c": 1}, None, "no input 'c'"),
        ({"a": [1, 2, 3]}, None, r"expected float32\[\?, 2\]"),
        ({"a": TensorSpec([1, 2], "int32")}, "add", "not of type int32"),
        (None, ["add", "decode"], "needs real data"),
    ],
)
def test_refusals(inputs, signatures, message):
    with pytest.raises(tfmsg.InvalidArgumentError, match=message):
        tfmsg.warmup(shop(), inputs, signatures=signatures)


def test_only_the_batch_size_is_guessed():
    model = shop()
    inputs = model.message.mutable_meta_graphs(0).mutable_signature_def()["add"].mutable_inputs()
    inputs["a"].mutable_tensor_shape().mutable_dim(1).set_size(-1)
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"--from 'a=float32\[8,8\]'"):
        tfmsg.warmup(model, signatures="add")


def test_the_command(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["warmup", str(EXAMPLE), *map(str, arguments)])

    np.savez(tmp_path / "in.npz", features=[[1, 2, 3]])
    result = run("--from", tmp_path / "in.npz", "--from", "batch=int32[2]", "-o", tmp_path / "out")
    assert result.exit_code == 0, result.output
    assert inputs_in(tmp_path / "out") == {
        "count": {"batch": [0, 0], "batch_1": [0, 1, 2]},
        "serving_default": {"features": [[1, 2, 3]]},
    }
    assert logs_in(tmp_path / "out")[0].predict_log().request().output_filter() == ["lengths"]
    assert not tfmsg.check(tmp_path / "out").findings
    result = run("--signature", "serving_default", "--json", "-o", tmp_path / "out", "--force")
    assert json.loads(result.stdout)["requests"] == [
        {"signature": "serving_default", "inputs": {"features": "float32[1, 3]"}}
    ]
    np.savez(tmp_path / "pickled.npz", features=np.array([None]))
    (tmp_path / "text.npz").write_text("no archive")
    for source in "batch", *(tmp_path / f"{name}.npz" for name in ("pickled", "text", "absent")):
        assert run("--from", source, "-o", tmp_path / "bad").exit_code == 2
    assert run("-o", tmp_path / "bad.pb").exit_code == 2
    assert not list(tmp_path.glob("bad*"))


@pytest.mark.parametrize(
    ("log", "severity", "text"),
    [
        (predict(None, AB), "error", "no signature 'serving_default'"),
        (predict("add", {"a": AB["a"]}), "error", "needs the input 'b'"),
        (predict("add", AB | {"c": 1}), "error", "no input 'c'"),
        (predict("add", AB | {"b": [[1]]}), "error", "got int32[1, 1]"),
        (predict("add", AB | {"b": [1.0]}), "warning", "got float32[1]"),
        (predict("add", AB, outputs="nope"), "error", "no output 'nope'"),
        (predict("add", AB, outputs=["sum", "sum"]), "error", "twice"),
        (predict("regress", {"inputs": [b""]}), "error", "'age' (int64[]) is missing"),
        (regress("regress"), "error", "no examples"),
        (regress("regress", {"age": "old"}), "error", "holds string"),
        (regress("add", {}), "error", "to regress"),
        (b"\x2a\x00", "error", "SessionRun"),
        (b"\xff", "error", "record 1 is not a PredictionLog"),
    ],
)
def test_check_reports_a_request_that_does_not_fit(saved, log, severity, text):
    found = findings(saved(regress("regress", {"age": 1}), log))
    assert {finding.severity for finding in found} == {severity}
    assert text in found[0].message
    assert [str(place) for place in found[0].places] in ([], ["warmup request 1"])


def test_a_request_goes_by_the_graphs_type_and_not_the_declared_one(saved):
    model = tfmsg.load(saved(predict("add", AB)))
    add = model.message.mutable_meta_graphs(0).mutable_signature_def()["add"]
    add.mutable_inputs()["a"].set_dtype(tfmsg.DT_INT32)
    assert findings(model) == []
    with pytest.raises(tfmsg.InvalidArgumentError, match="the graph takes float32"):
        tfmsg.warmup(model, signatures="add")


def test_check_reports_a_damaged_or_overlong_file(saved):
    folder = saved(*[b""] * 1001)
    assert "more than 1,000" in findings(folder)[0].message
    (folder / FILE).write_bytes(b"not a record file")
    assert "TFRecord" in findings(folder)[0].message


def test_requests_follow_renames(saved):
    folder = saved(predict("add", AB, outputs="sum"), regress("regress", {"age": 1}))
    renamed = tfmsg.rename_signature(
        folder,
        input_keys={"a": "b", "b": "a"},
        output_keys={"sum": "total"},
        signature_keys={"add": "regress", "regress": "add"},
    )
    assert findings(renamed) == []
    swapped = predict("regress", {"a": AB["b"], "b": AB["a"]}, outputs="total")
    for _ in range(2):  # A second save must not swap them back.
        renamed.save(folder, force=True)
        assert logs_in(folder) == [swapped, regress("add", {"age": 1})]


def test_requests_follow_a_rename_after_warmup(tmp_path):
    warm = tfmsg.warmup(shop(), AB, signatures="add")
    tfmsg.rename_signature(warm, input_keys={"a": "x"}).save(tmp_path / "out")
    assert inputs_in(tmp_path / "out") == {"add": {"x": AB["a"], "b": AB["b"]}}


def test_requests_that_no_longer_fit_are_dropped(saved, tmp_path):
    folder = saved(predict("add", AB), regress("regress", {"age": 1}))
    model = tfmsg.rename_signature(folder, input_keys={"inputs": "examples"})
    with pytest.warns(UserWarning, match="dropped 1 warmup request"):
        model.save(tmp_path / "out")
    assert logs_in(tmp_path / "out") == [predict("add", AB)]
    model.message.mutable_meta_graphs(0).mutable_signature_def().erase("add")
    with pytest.warns(UserWarning, match="dropped 1 warmup request"):
        model.save(folder, force=True)
    assert not (folder / FILE).exists()


def test_other_changes_leave_the_file_alone(saved, tmp_path):
    folder = saved(predict("add", {"wrong": 1}))
    tfmsg.rename_signature(folder, signature_keys={"decode": "parse"}).save(tmp_path / "out")
    assert (tmp_path / "out" / FILE).read_bytes() == (folder / FILE).read_bytes()
