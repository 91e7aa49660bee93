"""A change is either saved or refused."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tests.racing import racing_threads

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"


@pytest.mark.parametrize(
    "change",
    [
        lambda library, name: library.add(tfmsg.FunctionBuilder("New", ["x: float"], []).build()),
        lambda library, name: library.replace(library[name]),
        lambda library, name: library.remove(name),
        lambda library, name: library.add_gradient(name, name),
        lambda library, name: library.import_library(tfmsg.FunctionLibrary()),
    ],
)
def test_the_library_refuses_changes_and_its_copies_take_them(change):
    model = tfmsg.load(EXAMPLE)
    library, name = model.library, next(iter(model.library))
    with pytest.raises(tfmsg.ReadOnlyError, match=r"FunctionLibrary\(model.library.*model.edit"):
        change(library, name)
    for duplicate in tfmsg.FunctionLibrary(library), copy.copy(library), library.subset(name):
        change(duplicate, name)
    assert model.library == tfmsg.load(EXAMPLE).library


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt", "other/saved_model.pb"])
def test_edited_variables_are_not_left_behind(name, tmp_path):
    model = tfmsg.load(EXAMPLE)
    model.save(tmp_path / "other")
    with model.edit() as edit:
        edit.variables["bias"] = [1, 2]
    with pytest.raises(tfmsg.FailedPreconditionError, match="without the changes to variables"):
        model.save(tmp_path / name, force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


@pytest.mark.parametrize(
    "names",
    [["../../x"], ["/y"], ["a/../../x"], ["..\\x"], ["C:/x"], ["é" * 33_000], ["a", "a.npy"]],
    ids=lambda names: ascii(names[-1][:10]),
)
def test_names_that_an_npz_cannot_hold(names, tmp_path):
    tfmsg.save_checkpoint(tmp_path / "ckpt", dict.fromkeys(names, 1.0))
    with pytest.raises(tfmsg.InvalidArgumentError, match="--rename"):
        tfmsg.save_variables(tmp_path / "ckpt", tmp_path / "out.npz")
    assert not (tmp_path / "out.npz").exists()
    tfmsg.save_variables(tmp_path / "ckpt", tmp_path / "out.npz", rename={names[-1]: "w:0"})
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["w:0"] == 1


def test_an_edit_to_a_frozen_graph_is_saved(tmp_path):
    frozen = tfmsg.freeze(EXAMPLE)
    next(n for n in frozen.graph.mutable_node() if n.op() == "Softmax").set_op("LogSoftmax")
    frozen.save(file := tmp_path / "frozen.pb")
    assert "LogSoftmax" in tfmsg.load(file).ops
    assert frozen.size == len(frozen.SerializeToString()) == file.stat().st_size


@pytest.mark.parametrize(
    "change",
    [
        "model.signatures['new'] = signature",
        "del model.signatures['count']",
        "model.signatures.pop('count')",
        "signature.inputs['x'] = signature.inputs['features']",
        "signature.outputs.clear()",
        "signature.arguments.update(x=1)",
        "model.ops['Relu'] = 0",
        "model.variables = {}",
        "model.library = None",
        "function.path = 'other'",
        "function.python_signature = None",
        "function.input_signature = ()",
        "function.traces = ()",
        "function.traces[0].name = 'other'",
        "function.traces[0].outputs = None",
        "function.traces[0].kwargs['scale'] = 2.0",
    ],
)
def test_descriptions_refuse_changes(change):
    model = tfmsg.load(EXAMPLE)
    signature, function = model.signatures["serving_default"], model.functions["encoder.call"]
    with pytest.raises(tfmsg.ReadOnlyError, match=r"model\.edit"):
        exec(change, {"model": model, "signature": signature, "function": function})


def test_read_only_dicts_can_be_copied():
    ops = tfmsg.load(EXAMPLE).ops
    assert pickle.loads(pickle.dumps(ops)) == copy.deepcopy(ops) == ops
    changed = ops.copy()
    changed["Relu"] = 0
    assert (ops | {"Relu": 0}) == changed != ops


def test_threads_may_be_the_first_to_read_one_model():
    for _ in range(5):
        model = tfmsg.load(EXAMPLE)
        with racing_threads(), ThreadPoolExecutor(4) as pool:
            messages = list(pool.map(lambda each: each.message, [model] * 4))
        assert all(message is messages[0] for message in messages)
        assert model.message.meta_graphs_size() == 1
    assert tfmsg.check(model).ok


def test_a_change_through_the_message_drops_keras_metadata(tmp_path):
    source = tfmsg.load(EXAMPLE)
    root = source.message.proto.meta_graphs[0].object_graph_def.nodes[0].user_object
    root.identifier, root.metadata = "_tf_keras_model", "{}"
    source.save(tmp_path / "keras")
    (tmp_path / "keras/keras_metadata.pb").write_bytes(b"")

    def metadata_after_saving(name):
        model.save(tmp_path / name)
        objects = tfmsg.load(tmp_path / name).meta_graph.proto.object_graph_def
        has_file = (tmp_path / name / "keras_metadata.pb").exists()
        return has_file, objects.nodes[0].user_object.metadata

    model = tfmsg.load(tmp_path / "keras")
    functions = model.message.proto.meta_graphs[0].graph_def.library.function
    relu = next(node for function in functions for node in function.node_def if node.op == "Relu")
    relu.device = "/device:CPU:0"
    assert metadata_after_saving("moved") == (True, "{}")
    relu.op = "Tanh"
    assert metadata_after_saving("changed") == (False, "")
