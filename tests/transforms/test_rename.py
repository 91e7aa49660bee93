import json
from pathlib import Path

import pytest

import tfmsg
from tfmsg import rename_signature

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"


@pytest.fixture
def model():
    return tfmsg.load(EXAMPLE)


def meta_graph(model):
    return model.message.proto.meta_graphs[0]


def bound(model, key):
    """What each key means to a loader that binds sorted keys to the function's positions."""
    (trace,) = model.functions[f"signatures.{key}"].traces
    signature, function = model.signatures[key], model.library[trace.name].proto
    results = iter(function.ret[arg.name] for arg in function.signature.output_arg)
    arguments = function.signature.input_arg
    inputs = {
        trace.kwargs[name].name: arg.name
        for name, arg in zip(sorted(trace.kwargs), arguments, strict=False)
    }
    outputs = {
        k: [next(results) for _ in signature.outputs[k].tensors] for k in sorted(trace.outputs)
    }
    assert (inputs.keys(), outputs.keys()) == (signature.inputs.keys(), signature.outputs.keys())
    return inputs, outputs


def renamed(mapping, renames):
    return {renames.get(key, key): value for key, value in mapping.items()}


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ({"batch": "a"}, {"lengths": "a"}),
        ({"batch": "z"}, {"lengths": "z"}),
        ({"batch": "batch_1", "batch_1": "batch"}, {"lengths": "next", "next": "lengths"}),
        ({"batch": "a0", "batch_1": "a-b"}, {"next": "A"}),
    ],
)
def test_values_stay_with_their_names(model, inputs, outputs):
    result = rename_signature(model, input_keys=inputs, output_keys=outputs)
    old_inputs, old_outputs = bound(model, "count")
    assert bound(result, "count") == (renamed(old_inputs, inputs), renamed(old_outputs, outputs))
    old, new = model.signatures["count"], result.signatures["count"]
    assert (new.inputs, new.outputs) == (renamed(old.inputs, inputs), renamed(old.outputs, outputs))
    assert result.graph.proto.node == model.graph.proto.node
    assert model.message == tfmsg.load(EXAMPLE).message


def test_a_rename_that_keeps_the_order_can_be_undone(model):
    there = rename_signature(model, input_keys={"features": "x"}, output_keys={"label": "a"})
    assert str(there.functions["signatures.serving_default"].python_signature) == "(*, x)"
    back = rename_signature(there, input_keys={"x": "features"}, output_keys={"a": "label"})
    assert back.message == model.message


def test_signature_keys_and_the_files_that_go_along(model, tmp_path):
    keys = {"count": "serving_default", "serving_default": "predict"}
    result = rename_signature(model, "count", output_keys={"next": "n"}, signature_keys=keys)
    result.save(tmp_path / "out")
    saved = tfmsg.load(tmp_path / "out")
    assert list(saved.signatures["serving_default"].outputs) == ["lengths", "n"]
    assert bound(saved, "predict") == bound(model, "serving_default")
    assert saved.variables == model.variables


def test_a_function_that_two_keys_share(model):
    graph = meta_graph(model)
    graph.signature_def["twin"].CopyFrom(graph.signature_def["count"])
    nodes = graph.object_graph_def.nodes
    (edges,) = [
        nodes[c.node_id].children for c in nodes[0].children if c.local_name == "signatures"
    ]
    edges.add(local_name="twin", node_id=next(e.node_id for e in edges if e.local_name == "count"))
    result = rename_signature(model, "twin", output_keys={"lengths": "a"})
    assert bound(result, "count") == bound(model, "count")
    assert list(bound(result, "twin")[1]) == ["a", "next"]


def test_only_the_chosen_tag_set_changes(model):
    root = model.message.proto
    root.meta_graphs.add().CopyFrom(root.meta_graphs[0])
    root.meta_graphs[1].meta_info_def.tags.append("gpu")
    chosen = tfmsg.load(root.SerializeToString(), tags="serve,gpu")
    result = rename_signature(chosen, signature_keys={"count": "c"})
    assert ["c" in g.signature_def for g in result.message.proto.meta_graphs] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"signature": "cuont"}, tfmsg.NotFoundError, "Did you mean 'count'"),
        ({"output_keys": {"score": "s"}}, tfmsg.NotFoundError, "Did you mean 'scores'"),
        ({"signature": "count", "input_keys": {"x": "y"}}, tfmsg.NotFoundError, "batch, batch_1"),
        ({"signature_keys": {"__saved_model_init_op": "x"}}, tfmsg.NotFoundError, "no signature"),
        ({"signature_keys": {"count": "__saved_model_train_op"}}, ValueError, "reserved"),
        ({"signature_keys": {"count": "serving_default"}}, tfmsg.AlreadyExistsError, "both"),
        ({"output_keys": {"label": "scores"}}, tfmsg.AlreadyExistsError, "both"),
        ({"input_keys": {"batch": "batch-1"}}, tfmsg.AlreadyExistsError, "saved_model.load"),
        ({"input_keys": {"batch": "class"}}, tfmsg.InvalidArgumentError, "parameter"),
        ({"input_keys": {"batch": ""}}, tfmsg.InvalidArgumentError, "cannot be named"),
        ({"output_keys": {"label": "\udc80"}}, tfmsg.InvalidArgumentError, "cannot be named"),
        ({"input_keys": ["batch"]}, tfmsg.WrongTypeError, "must map"),
    ],
)
def test_refusals(model, arguments, error, text):
    with pytest.raises(error, match=text):
        rename_signature(model, **arguments)


def test_a_signature_that_was_renamed_by_half_is_refused(model):
    outputs = meta_graph(model).signature_def["serving_default"].outputs
    outputs["class"].CopyFrom(outputs["label"])
    del outputs["label"]
    with pytest.raises(tfmsg.UnimplementedError, match="not those of the SignatureDef"):
        rename_signature(model, output_keys={"class": "c"})


def test_a_graph_has_no_signatures(model):
    with pytest.raises(tfmsg.NotFoundError, match="GraphDef has no signatures"):
        rename_signature(tfmsg.load(model.graph.SerializeToString()), output_keys={"a": "b"})


def test_a_path_will_do():
    assert "a" in rename_signature(EXAMPLE, signature_keys={"count": "a"}).signatures


def test_renaming_again_adds_no_more_functions(model):
    once = rename_signature(model, input_keys={"batch": "z"})
    assert len(once.library) == len(model.library) + 1
    again = rename_signature(once, input_keys={"z": "a"}, output_keys={"lengths": "z"})
    assert list(again.library) == list(once.library)
    inputs, outputs = bound(model, "count")
    expected = renamed(inputs, {"batch": "a"}), renamed(outputs, {"lengths": "z"})
    assert bound(again, "count") == expected


def test_a_tensorflow_js_model_is_refused(tmp_path):
    tensor = {"name": "x:0", "dtype": "DT_FLOAT"}
    document = {
        "format": "graph-model",
        "modelTopology": {"node": [{"name": "x", "op": "Placeholder"}]},
        "weightsManifest": [],
        "signature": {"inputs": {"x": tensor}, "outputs": {"y": tensor}},
    }
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = tfmsg.load(tmp_path / "model.json")
    assert list(model.signatures["serving_default"].inputs) == ["x"]
    with pytest.raises(tfmsg.UnimplementedError, match=r"TensorFlow\.js .* holds no signature"):
        rename_signature(model, input_keys={"x": "image"})
