"""The files, the reports and the refusals of `save_tfjs`. The conformance tests run the models."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import tfmsg
from tfmsg.cli import main

WEIGHTS = np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)


def dense(weights=WEIGHTS, *more_ops):
    graph = tfmsg.Graph()
    x = graph.add("Placeholder", dtype="float32", shape=[None, len(weights)], name="x")
    y = graph.add("MatMul", x, graph.constant(weights, name="dense/w"), name="dense/MatMul")
    y = graph.add("BiasAdd", y, weights[0], name="dense/BiasAdd")
    y = graph.add("Relu", y, name="dense/Relu")
    for index, op in enumerate(more_ops):
        y = graph.add(op, y, name=f"layer{index}/{op}")
    graph.add("Neg", y, name="y")
    return graph.to_message()


def save(folder, graph=None, **options):
    return tfmsg.save_tfjs(graph or dense(), folder, outputs=["y"], **options)


def stored_weights(folder):
    return tfmsg.Graph(folder).find("_FusedMatMul")[0].inputs[1].constant


def test_a_layer_is_fused_and_read_back(tmp_path):
    saved = save(tmp_path / "web")
    assert dict(saved.ops) == {"Placeholder": 1, "Const": 2, "_FusedMatMul": 1, "Neg": 1}
    assert (saved.inputs, saved.outputs) == (
        {"x": ("float32", (None, 64))},
        {"y": ("float32", (None, 32))},
    )
    assert saved.files == {file.name: file.stat().st_size for file in saved.path.iterdir()}
    np.testing.assert_array_equal(stored_weights(saved.path), WEIGHTS)


def test_shards_hold_4_mib(tmp_path):
    weights = np.arange(1100 * 1000, dtype=np.float32).reshape(1100, 1000)
    saved = save(tmp_path, dense(weights))
    assert saved.files["group1-shard1of2.bin"] == 4 * 2**20
    np.testing.assert_array_equal(stored_weights(tmp_path), weights)


@pytest.mark.parametrize(("quantize", "size", "most"), [("float16", 2, 2e-3), ("uint8", 1, 2e-2)])
def test_quantizing(tmp_path, quantize, size, most):
    saved = save(tmp_path, quantize=quantize)
    assert saved.files["group1-shard1of1.bin"] == WEIGHTS.size * size + WEIGHTS[0].nbytes
    error = np.abs(stored_weights(tmp_path) - WEIGHTS).max()
    assert 0 < error < most
    assert saved.rounding_error == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("quantize", ["float16", "uint8"])
@pytest.mark.parametrize("extreme", [-1e9, np.inf, np.nan])
def test_extreme_constants_stay_exact(tmp_path, quantize, extreme):
    weights = WEIGHTS.copy()
    weights[5, 5] = extreme
    assert save(tmp_path, dense(weights), quantize=quantize).rounding_error == 0
    np.testing.assert_array_equal(stored_weights(tmp_path), weights)


def test_a_refusal_lists_each_op_with_its_layer(tmp_path):
    with pytest.raises(tfmsg.UnimplementedError) as caught:
        save(tmp_path / "web", dense(WEIGHTS, "Lgamma", "Digamma", "Lgamma"))
    assert caught.value.details == (
        "Lgamma, which the runtime lacks, in 'layer0', 'layer2'",
        "Digamma, which the runtime lacks, in 'layer1'",
    )
    assert not list(tmp_path.iterdir())


def test_force_replaces_only_a_model(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(tfmsg.InvalidArgumentError, match="not replaced even by force"):
        save(tmp_path, force=True)
    folder = save(tmp_path / "web", dense(np.ones((1100, 1000), np.float32).cumsum(0))).path
    (folder / "index.html").write_text("mine")
    with pytest.raises(tfmsg.AlreadyExistsError):
        save(folder)
    saved = save(folder, force=True)
    assert {file.name for file in folder.iterdir()} == {*saved.files, "index.html"}
    np.testing.assert_array_equal(stored_weights(folder), WEIGHTS)


def test_an_unknown_quantization_is_refused(tmp_path):
    with pytest.raises(tfmsg.InvalidArgumentError, match="quantize must be"):
        save(tmp_path, quantize="int4")


def test_the_command_reports(tmp_path):
    graph = tfmsg.Graph(dense())
    graph.add("CheckNumerics", graph["y"], message="bad", name="checked")
    graph.save(tmp_path / "graph.pb")
    arguments = ["tfjs", f"{tmp_path}/graph.pb", "--to", "checked", "-o", f"{tmp_path}/web"]
    text = CliRunner().invoke(main, [*arguments, "--quantize", "uint8"]).output
    assert "largest rounding error" in text
    assert "Removed 1 assertion" in text
    assert 'tf.loadGraphModel("web/model.json")' in text
    assert 'model.execute(inputs, "checked")' in text
    data = json.loads(CliRunner().invoke(main, [*arguments, "--force", "--json"]).output)
    assert data["size"] == sum(file.stat().st_size for file in (tmp_path / "web").iterdir())
