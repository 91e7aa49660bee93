"""An edit of a model holds for every loader, or is refused."""

import contextlib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance.cases.support import (
    cli,
    may_refuse,
    save_module,
    save_v1,
    serve_in_session,
    served,
    traced,
    v1,
)


def test_an_edit_of_a_function_does_not_excuse_one_of_the_main_graph():
    tf.saved_model.save(
        tf.Module(), "m", traced(lambda x: {"y": tf.nn.relu(x)}, tf.TensorSpec([], name="x"))
    )
    model = tfmsg.load("m")
    with may_refuse():
        with model.edit() as edit:
            x = edit.graph.value("serving_default_x")
            x.replace_all_uses_with(edit.graph.add("Mul", x, 0.5))
            for body in edit.graph.bodies():
                for relu in body.find(op="Relu"):
                    body.replace(relu, body.add("Square", relu.inputs[0]))
        model.save("out")
        assert served("out", np.float32(4)) == [4, 4, 4]


def test_an_edit_reaches_the_copy_of_a_weight_that_has_an_equal_namesake():
    """The layout is that of the Keras 3 releases that export each weight twice."""
    root = tf.Module()
    root.weights, root._all_variables = (
        [tf.Variable(0.0, name="dense/bias") for _ in range(2)] for _ in range(2)
    )
    tf.saved_model.save(
        root,
        "m",
        traced(lambda x: {"y": x + sum(root._all_variables)}, tf.TensorSpec([], name="x")),
    )
    model = tfmsg.load("m")
    with may_refuse():
        with model.edit() as edit:
            edit.variables["weights.0"] = 5.0
        model.save("out")
        assert served("out", np.float32(0)) == [5, 5, 5]


def test_a_variable_that_the_init_op_sets_takes_an_edit():
    def build(x):
        v = v1.Variable(5.0, name="v")
        return x * v, v.assign(1.0, read_value=False)

    save_v1("m", build)
    model = tfmsg.load("m")
    with may_refuse():
        with model.edit() as edit:
            edit.variables["v"] = 7.0
        model.save("out")
        assert serve_in_session("out", {"x": 1.0})["y"] == 7


def test_keras_does_not_load_the_model_from_before_an_edit():
    import tf_keras

    tf_keras.Sequential(
        [tf_keras.layers.Dense(1, "relu", kernel_initializer="ones", input_shape=[2])]
    ).save("m")
    model, x = tfmsg.load("m"), tf.constant([[1.0, 2.0]])
    with model.edit() as edit:
        for body in edit.graph.bodies():
            for relu in body.find(op="Relu"):
                body.replace(relu, body.add("Tanh", relu.inputs[0]))
    model.save("out")
    with contextlib.suppress(ValueError, OSError):  # Keras may refuse what it cannot rebuild.
        assert_allclose(
            tf_keras.models.load_model("out")(x), tf.saved_model.load("out")(x), rtol=1e-5
        )


def test_an_edit_of_what_fills_a_table_holds_for_every_loader():
    root = tf.Module()
    root.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7.0]), -1.0)
    tf.saved_model.save(
        root, "m", traced(lambda x: {"y": root.table.lookup(x)}, tf.TensorSpec([], tf.string, "x"))
    )
    model = tfmsg.load("m")
    with may_refuse():
        with model.edit() as edit:
            (values,) = (
                n.outputs[0]
                for n in edit.graph.find(op="Const")
                if n.outputs[0].constant.tolist() == [7.0]
            )
            values.replace_all_uses_with(edit.graph.add("Neg", values))
        model.save("out")
        assert served("out", b"a") == [-7, -7, -7]


def test_a_change_to_the_library_is_not_dropped_by_saving():
    tf.saved_model.save(tf.Module(), "m", traced(lambda x: {"y": x}, tf.TensorSpec([], name="x")))
    model, builder = tfmsg.load("m"), tfmsg.FunctionBuilder("Negate", ["x: float"], ["y: float"])
    with may_refuse():
        model.library.add(builder.build(builder.node("Neg", *builder.inputs)))
        model.save("out")
        with tf.Graph().as_default() as graph, v1.Session() as session:
            v1.saved_model.load(session, ["serve"], "out")
        assert "Negate" in [
            function.signature.name for function in graph.as_graph_def().library.function
        ]


def test_a_renamed_checkpoint_still_restores():
    tf.train.Checkpoint(a=tf.Variable(3.0, name="dense/kernel")).write("ckpt")
    with may_refuse():
        tfmsg.save_variables("ckpt", "out", rename={"dense": "head"})
        places = [tf.Variable(0.0) for _ in range(3)]
        tf.train.Checkpoint(a=places[0]).read("out").expect_partial()
        tf.train.Checkpoint(head=places[1]).read("out").expect_partial()
        tf.train.Checkpoint(head=tf.train.Checkpoint(kernel=places[2])).read("out").expect_partial()
        assert 3 in [place.numpy() for place in places]


@pytest.mark.parametrize("output", ["out.npz", "out.ckpt"])
def test_variables_keeps_to_the_fill_limit(output):
    shape = "tensor_shape { dim { size: 2000 } dim { size: 2000 } }"
    tensor = f"tensor {{ dtype: DT_FLOAT {shape} float_val: 2 }}"
    attrs = 'attr { key: "dtype" value { type: DT_FLOAT } } '
    attrs += f'attr {{ key: "value" value {{ {tensor} }} }}'
    Path("graph.pbtxt").write_text(f'node {{ name: "w" op: "Const" {attrs} }}')
    result = cli(
        "--limit", "MAX_TENSOR_FILL_BYTES=1000000", "variables", "graph.pbtxt", "-o", output
    )
    assert result.returncode == 2, result.stderr


def test_an_npz_has_no_member_that_leads_out_of_its_folder():
    tfmsg.save_checkpoint("ckpt", {"../../x": 1.0, "/y": 2.0})
    with contextlib.suppress(tfmsg.Error):
        tfmsg.save_variables("ckpt", "out.npz")
        assert not [
            name for name in zipfile.ZipFile("out.npz").namelist() if name.startswith(("/", "../"))
        ]


def test_a_name_too_long_for_a_zip_is_an_error_of_one_line():
    tfmsg.save_checkpoint("ckpt", {"x" * 70_000: 1.0})
    assert "Traceback" not in cli("variables", "ckpt", "-o", "out.npz").stderr


SCALAR = tf.TensorSpec([], name="x")


def refused(complaint):
    return pytest.raises(tfmsg.FailedPreconditionError, match=complaint)


def table_model():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7.0]), -1.0)
    look_up = traced(lambda x: {"y": table.lookup(x)}, tf.TensorSpec([], tf.string, "x"))
    save_module("m", look_up, table=table)
    return tfmsg.load("m")


def test_the_constant_that_fills_a_table_can_be_set():
    model = table_model()
    with model.edit() as edit:
        for node in edit.graph.find(op="Const"):
            if node.outputs[0].constant.tolist() == [7.0]:
                node.outputs[0].constant = [8.0]
    model.save("out")
    assert served("out", b"a") == [8, 8, 8]


def test_both_functions_that_fill_a_table_need_the_same_edit():
    def change(model, ops):
        with model.edit() as edit:
            fills = [n for body in edit.graph.bodies() for n in body.find(op="LookupTableImportV2")]
            for fill, op in zip(fills, ops, strict=True):
                if op:
                    fill.inputs[2] = fill.graph.add(op, fill.inputs[2])

    # Older releases give the init op a copy of the table's initializer.
    model = table_model()
    graph = model.message.proto.meta_graphs[0].graph_def
    (initializer,) = (f for f in graph.library.function if "initializer" in f.signature.name)
    duplicate = graph.library.function.add()
    duplicate.CopyFrom(initializer)
    duplicate.signature.name = "fill_again"
    for node in graph.node:
        if "f" in node.attr and node.attr["f"].func.name == initializer.signature.name:
            node.attr["f"].func.name = "fill_again"
    for ops in ("Neg", None), (None, "Neg"), ("Neg", "Square"):
        with refused("would ignore the change"):
            change(model, ops)
    change(model, ("Neg", "Neg"))
    model.save("out")
    assert served("out", b"a") == [-7, -7, -7]


def change_what_is_restored(edit):
    for function in edit.graph.functions.values():
        for assign in function.find(op="AssignVariableOp"):
            assign.inputs[1] = function.add("Neg", assign.inputs[1])


def change_an_output(edit):
    (call,) = (node for node in edit.graph.value("serving_default_x").consumers)
    edit.graph.replace(call, edit.graph.constant(1.0))


def add_a_node_that_nothing_uses(edit):
    edit.graph.add("Neg", edit.graph.value("serving_default_x"), name="extra")


def rewire_a_new_signature(edit):
    edit.add_signature("sub", function="sub")
    (call,) = edit.graph.value("sub_a").consumers
    call.inputs[0], call.inputs[1] = call.inputs[1], call.inputs[0]


@pytest.mark.parametrize(
    "change",
    [
        change_what_is_restored,
        change_an_output,
        add_a_node_that_nothing_uses,
        rewire_a_new_signature,
    ],
)
def test_an_edit_that_only_sessions_would_see_is_refused(change):
    v = tf.Variable(2.0)
    sub = traced(lambda a, b: a - b, tf.TensorSpec([], name="a"), tf.TensorSpec([], name="b"))
    save_module("m", traced(lambda x: {"y": x * v}, SCALAR), v=v, sub=sub)
    with refused("tf.saved_model.load would ignore"), tfmsg.load("m").edit() as edit:
        change(edit)


def test_equal_namesakes_take_an_edit_of_both_copies():
    listed, used = ([tf.Variable(0.0, name="dense/bias") for _ in range(2)] for _ in range(2))
    serve = traced(lambda x: {"y": x + used[0] + 2 * used[1]}, SCALAR)
    save_module("m", serve, weights=listed, _all_variables=used)
    model = tfmsg.load("m")
    with refused("stores each weight twice"), model.edit() as edit:
        edit.variables["_all_variables.1"] = 5.0
    with model.edit() as edit:
        edit.variables.update({"weights.0": 5.0, "_all_variables.1": 5.0})
    with model.edit() as edit:  # The values now tell the pairs apart.
        edit.variables["weights.1"] = 1.0
    model.save("out")
    assert served("out", np.float32(0)) == [11, 11, 11]
    assert [weight.numpy() for weight in tf.saved_model.load("out").weights] == [5, 1]


def test_two_variables_that_are_both_read_are_no_copies():
    a, b = tf.Variable(0.0), tf.Variable(0.0)
    save_module("m", traced(lambda x: {"y": x + a + b}, SCALAR), a=a, _all_variables=[b])
    model = tfmsg.load("m")
    with model.edit() as edit:
        edit.variables["a"] = 5.0
    model.save("out")
    assert served("out", np.float32(0)) == [5, 5, 5]


def test_a_variable_that_the_init_op_only_reads_takes_an_edit():
    def build(x):
        v, w = v1.Variable(5.0, name="v"), v1.Variable(0.0, name="w")
        return x * w, w.assign(v * 2, read_value=False)

    save_v1("m", build)
    model = tfmsg.load("m")
    with refused("init op sets"), model.edit() as edit:
        edit.variables["w"] = 7.0
    with model.edit() as edit:
        edit.variables["v"] = 7.0
    model.save("out")
    assert served("out", np.float32(1)) == [14, 14, 14]


def test_keras_metadata_goes_only_when_the_computation_changes():
    import tf_keras

    normalize = tf_keras.layers.Normalization(input_shape=[2])
    normalize.adapt(np.float32([[0, 2], [4, 10]]))
    dense = tf_keras.layers.Dense(1, "relu", kernel_initializer="ones", name="dense")
    tf_keras.Sequential([normalize, dense]).save("m")
    model, x = tfmsg.load("m"), tf.constant([[4.0, 10.0]])
    with model.edit() as edit:
        edit.variables["dense/bias"] = [3.0]
        edit.add_signature("again", like="serving_default")
        for body in edit.graph.bodies():
            for relu in body.find(op="Relu"):
                relu.name, relu.device = "activation", "/device:CPU:0"
    model.save("m", force=True)
    assert_allclose(tf_keras.models.load_model("m")(x), [[5]])

    # Normalization's traces hold its statistics as constants.
    with refused("holds its old value"), model.edit() as edit:
        edit.variables["mean"] = [0.0, 0.0]
    # Before TensorFlow 2.5, the metadata was in the object graph.
    model.message.proto.meta_graphs[0].object_graph_def.nodes[0].user_object.metadata = "{}"
    with model.edit() as edit:
        for node in edit.graph.find(op="Const"):
            if node.outputs[0].constant.tolist() == [[2, 6]]:
                node.outputs[0].constant = [[0.0, 6.0]]
    model.save("graph.pb")  # The dropped metadata is no change that stays behind.
    with model.edit() as edit:
        edit.variables["mean"] = [0.0, 6.0]
    model.save("m", force=True)
    assert_allclose(tf.saved_model.load("m")(x), [[6]])
    assert not Path("m/keras_metadata.pb").exists()
    with pytest.raises(ValueError, match="lacks the TF-Keras metadata"):
        tf_keras.models.load_model("m")


def test_a_table_whose_keys_are_renamed_apart_from_its_values_is_refused():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    table.insert(["a"], tf.constant([3], tf.int64))
    tf.train.Checkpoint(table=table).write("ckpt")
    key = tfmsg.list_variables("ckpt")[0].key
    with pytest.raises(tfmsg.InvalidArgumentError, match="would not restore"):
        tfmsg.save_variables("ckpt", "out", rename={key: f"other/{key}"})
    tfmsg.save_variables("ckpt", "out", rename={"table": "words"})
    restored = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    tf.train.Checkpoint(words=restored).read("out").assert_consumed()
    assert restored.lookup(tf.constant("a")) == 3
