"""`summary`, and the pictures of its layers. Each expected figure is worked out by hand."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings, strategies as st

import tfmsg
from tfmsg.cli import main

MODEL = str(Path(__file__).parents[2] / "examples" / "model")


def weight(*shape):
    return np.random.default_rng(0).random(shape, "float32")


def start(*shape):
    g = tfmsg.Graph()
    return g, g.add("Placeholder", dtype="float32", shape=shape, name="x")


def dense(g, x, name, size=4):
    kernel = g.constant(weight(x.outputs[0].shape[-1] or 4, size))
    product = g.add("MatMul", x, kernel, name=f"{name}/MatMul")
    return g.add("BiasAdd", product, weight(size), name=f"{name}/BiasAdd")


def residual(blocks):
    g, x = start(None, 4)
    for n in range(blocks):
        y = g.add("Relu", dense(g, x, f"net/a{n}"), name=f"net/relu{n}/Relu")
        x = g.add("AddV2", x, dense(g, y, f"net/b{n}"), name=f"net/sum{n}/add")
    return g


def rows(found):
    return [(row.name, row.shape.as_list(), row.parameters, row.flops) for row in found.layers]


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_row_for_each_scope_without_the_models_own():
    found = tfmsg.summary(residual(1))
    assert rows(found) == [
        ("x", [None, 4], 0, 0),
        ("a0", [None, 4], 20, 36),
        ("relu0", [None, 4], 0, 4),
        ("b0", [None, 4], 20, 36),
        ("sum0", [None, 4], 0, 4),
    ]
    assert (found.parameters, found.flops, found.uncounted) == (40, 80, ())
    assert found.layers[-1].inputs == ("x", "b0")
    assert "counts as 1" in str(found)
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_given_batch_size_and_a_wrong_shape():
    found = tfmsg.summary(residual(1), inputs={"x": [10, 4]})
    assert (found.flops, found.notes, found.layers[1].shape) == (800, (), [10, 4])
    with pytest.raises(tfmsg.InvalidArgumentError, match="net/a0/MatMul"):
        tfmsg.summary(residual(1), inputs={"x": [10, 5]})


def test_other_ends():
    found = tfmsg.summary(residual(2), inputs={"relu0/Relu": None}, outputs="b0/BiasAdd")
    assert (found.parameters, found.flops) == (20, 36)


def test_a_saved_model_is_followed_through_its_calls():
    found = tfmsg.summary(MODEL)
    assert [weight.name for weight in found.weights] == ["kernel", "bias"]
    assert found.ops["MatMul"] == 1
    assert not {"SaveV2", "StatefulPartitionedCall"} & set(found.ops)
    frozen = tfmsg.summary(tfmsg.freeze(MODEL))
    assert (frozen.parameters, frozen.flops) == (8, found.flops)
    for trace in tfmsg.load(MODEL).functions["encoder.call"].traces:
        assert tfmsg.summary(MODEL, trace.name).parameters == 8
    with pytest.raises(tfmsg.InvalidArgumentError, match="has 2 traces"):
        tfmsg.summary(MODEL, "encoder.call")
    with pytest.raises(tfmsg.NotFoundError, match="Did you mean 'serving_default'"):
        tfmsg.summary(MODEL, "serving")


def test_a_weight_counts_once_and_only_if_it_is_read():
    g, x = start(1, 4)
    w, slot = (g.add("VariableV2", dtype="float32", shape=[4, 4], name=n) for n in ("w", "slot"))
    y = g.add("MatMul", g.add("MatMul", x, w), w)
    g.add("Mul", g.add("Reshape", y, [2, 2]), 1e-3, name="y")
    g.add("ApplyMomentum", w, slot, 0.1, weight(4, 4), 0.9)
    assert [(w.name, w.parameters) for w in tfmsg.summary(g).weights] == [("w", 16)]


def test_what_cannot_be_counted_is_listed():
    g, x = start(1, None, 4)
    g.add("MatrixInverse", g.add("Tanh", x, name="a"), name="b")
    found = tfmsg.summary(g)
    assert [(each.name, each.reason) for each in found.uncounted] == [
        ("a", "a size is unknown"),
        ("b", "there is no formula for the op"),
    ]
    assert [layer.flops for layer in found.layers] == [0, None, None]
    assert "at least 0" in str(found)
    assert "give the shape of x" in str(found)


def test_a_length_that_cannot_be_one_is_no_batch_size():
    g, x = start(None)
    g.add("Tanh", g.add("Reshape", x, [-1, 8]))
    found = tfmsg.summary(g)
    assert (found.notes, len(found.uncounted)) == ((), 1)


def test_a_dropout_rate_without_a_shape_is_a_scalar():
    g, x = start(1, 4)
    dense(g, g.add("RealDiv", x, g.add("Placeholder", dtype="float32", name="keep_prob")), "d")
    found = tfmsg.summary(g)
    assert (found.flops, found.uncounted) == (40, ())
    assert "keep_prob has no shape" in found.notes[0]


def test_weights_that_stay_in_the_file_keep_their_shapes(tmp_path):
    g, x = start(1, 2048)
    dense(g, x, "d", 4096)
    g.save(tmp_path / "large.pb")
    model = tfmsg.load(tmp_path / "large.pb")
    (tmp_path / "large.pb").write_bytes(b"")  # Reading a weight would now fail.
    assert tfmsg.summary(model).parameters == 2049 * 4096
    assert tfmsg.infer_shapes(model)["d/MatMul:0"].shape == [1, 4096]


def test_the_command():
    text = run("summary", MODEL, "--from", "features=float32[5,3]", "--all").stdout
    assert text.splitlines()[2].split() == [
        "matmul",
        "MatMul,",
        "Relu",
        "float32[5,",
        "2]",
        "8",
        "80",
    ]
    assert ["Softmax:0", "float32[5,", "2]"] in [line.split() for line in text.splitlines()]
    data = json.loads(run("summary", MODEL, "--json").stdout)
    assert list(data) == list(tfmsg.Summary._fields)
    assert (data["parameters"], data["layers"][1]["shape"]) == (8, [None, 2])
    assert run("summary", MODEL, "--from", "nothing").exit_code == 2


def test_names_stay_text():
    graph = b'node { name: "a\\n\\033" op: "Placeholder" }'
    assert "a\\n\\x1b" in str(tfmsg.summary(graph))


# Pictures.


def test_a_picture_has_the_same_layers_and_every_shape():
    drawing = tfmsg.draw(residual(1), inputs={"x": [3, 4]})
    names = [box.lines[0] for box in drawing.boxes]
    assert names == [*(layer.name for layer in tfmsg.summary(residual(1)).layers), "net/sum0/add"]
    assert drawing.boxes[1].lines[1:] == ("MatMul", "4\N{MULTIPLICATION SIGN}4 (20 parameters)")
    assert [arrow.label for arrow in drawing.arrows] == ["float32[3, 4]"] * 6
    assert len(tfmsg.draw(residual(1), graph=True).boxes) == len(residual(1))


def test_a_signature_is_drawn_through_its_wrappers():
    def texts(**options):
        return {line for box in tfmsg.draw(MODEL, **options).boxes for line in box.lines}

    assert {"features", "MatMul + Relu", "scores"} <= texts(function="serving_default")
    assert "MatMul + Relu" in texts(layers=True)
    assert "StatefulPartitionedCall" in texts(function="serving_default", layers=False)


def test_blocks_that_repeat_share_a_box():
    boxes = tfmsg.draw(residual(30)).boxes
    assert [box.lines[0] for box in boxes[1:-1]] == ["a0 to relu0", "b0", "sum0", "a1 to sum29"]
    assert boxes[-2].lines[1] == "29 more blocks like the one"


def test_a_scope_shows_the_parts_of_a_layer():
    g = residual(2)
    boxes = tfmsg.draw(g, scope="b0").boxes
    assert [(box.lines[0], box.kind) for box in boxes] == [
        ("relu0", "outside"),
        ("MatMul", "layer"),
        ("sum0", "outside"),
    ]


@settings(max_examples=25)
@given(st.integers(), st.integers(2, 30))
def test_folding_layers_keeps_the_limit_the_flow_and_every_parameter(seed, most):
    rng = random.Random(seed)
    g, x = start(1, 4)
    made = [x, g.add("Placeholder", dtype="float32", shape=[1, 4])]
    for n in range(rng.randint(1, 80)):
        a, b = rng.choice(made[-3:]), rng.choice(made)
        made.append(dense(g, a, f"d{n}") if n % 3 < 2 else g.add("AddV2", a, b, name=f"s{n}/add"))
    drawing = tfmsg.draw(g, max_nodes=most)
    assert len(drawing.boxes) <= most
    assert all(arrow.source < arrow.target and arrow.label for arrow in drawing.arrows)
    last_lines = [box.lines[-1].replace("(", "").replace(",", "").split() for box in drawing.boxes]
    drawn = sum(int(words[-2]) for words in last_lines if words[-1].startswith("parameter"))
    assert drawn == 20 * len(g.find("MatMul"))
