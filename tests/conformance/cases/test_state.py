"""Every job gives a variable, a table and a vocabulary what loading gives it."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.saved_model import loader_impl

import tfmsg
from tests.conformance.cases.support import (
    KEY,
    X,
    frozen_y,
    lookups,
    may_refuse,
    run,
    run_only_output,
    run_output,
    save_module,
    serve_in_session,
    served,
    traced,
    v1,
    vocabulary,
)


def keras3_inside_a_module():
    """Save a Keras 3 model as many tutorials do. Sessions and servers then find no weights."""
    import keras

    net = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    save_module("model", traced(lambda x: {"y": net(x)}), net=net)
    wanted = tf.saved_model.load("model").signatures[KEY](x=tf.constant(X))["y"].numpy()
    np.testing.assert_allclose(wanted, net(X), rtol=1e-5)
    with pytest.raises(tf.errors.FailedPreconditionError, match="Could not find variable"):
        serve_in_session("model", {"x": X})
    return wanted


def v1_checkpoint():
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("w", initializer=X, use_resource=False)
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=1).save(session, "./old.ckpt", write_meta_graph=False)
    return tf.train.load_checkpoint("./old.ckpt").get_tensor("w")


def test_a_bare_graphs_table_is_frozen_with_its_checkpoints_content():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        table, w = (
            tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, -1.0, name="t"),
            v1.Variable(2.0, name="w"),
        )
        y = tf.identity(table.lookup(v1.placeholder(tf.string, [], "x")) * w, "y")
        bare = graph.as_graph_def()
        session.run([w.initializer, table.insert("a", 4.0)])
        v1.train.Saver().save(session, "./ckpt")
        want = session.run(y, {"x:0": "a"})
    assert run(tfmsg.freeze(bare, outputs="y", checkpoint="ckpt"), "y:0", {"x:0": "a"}) == want


def test_an_exported_graph_fills_its_mutable_table():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, -1.0)
        y = tf.identity(table.lookup(v1.placeholder(tf.string, [], "x")), "y")
        session.run(tf.group(table.insert("a", 4.0), name="init_all_tables"))
        want = session.run(y, {"x:0": "a"})
    tfmsg.export(graph.as_graph_def(), "y").save("out")
    assert served("out", b"a") == [want] * 3


def test_a_frozen_table_is_filled_whatever_its_init_op_is_called():
    with tf.Graph().as_default() as graph:
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1
        )
        tf.identity(table.lookup(v1.placeholder(tf.string, [], "x")), "y")
        v1.tables_initializer("init_tables")
    assert run(tfmsg.freeze(graph.as_graph_def(), outputs="y"), "y:0", {"x:0": "b"}) == 2


def test_a_simplified_graph_can_still_fill_its_table():
    with tf.Graph().as_default() as graph:
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1
        )
        tf.identity(table.lookup(v1.placeholder(tf.string, [], "x")), "y")
        v1.tables_initializer()
    with tf.Graph().as_default() as new, v1.Session() as session:
        tf.import_graph_def(
            v1.GraphDef.FromString(
                tfmsg.simplify(graph.as_graph_def(), "y").message.SerializeToString()
            ),
            name="",
        )
        session.run([op for op in new.get_operations() if op.name == "init_all_tables"])
        assert session.run("y:0", {"x:0": "b"}) == 2


def test_an_export_does_not_need_a_vocabulary_outside_it():
    with tf.Graph().as_default() as graph:
        tf.identity(
            vocabulary("data/words.txt", "a\nb\n").lookup(v1.placeholder(tf.string, [], "x")), "y"
        )
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with may_refuse():
        tfmsg.export("graph.pb", "y").save("out")
        shutil.rmtree("data")
        assert served("out", b"b") == [1, 1, 1]


@pytest.mark.parametrize("job", ["freeze", "export"])
def test_two_vocabularies_of_one_file_name_are_not_mixed_up(job):
    Path("labels").mkdir()
    Path("vocab.txt").write_text("cat\ndog\n")
    Path("labels/vocab.txt").write_text("dog\ncat\n")
    expected = lookups(["vocab.txt", "labels/vocab.txt"], ["cat"])
    if job == "freeze":
        assert frozen_y() == expected
    else:
        tfmsg.export("graph.meta", outputs=["y"]).save("out")
        Path("vocab.txt").unlink()
        shutil.rmtree("labels")
        with tf.Graph().as_default(), v1.Session() as session:
            signature = v1.saved_model.load(session, ["serve"], "out").signature_def[
                "serving_default"
            ]
            assert session.run(signature.outputs["y"].name).tolist() == expected


@pytest.mark.parametrize(
    "job",
    [
        "tfmsg.freeze('tables')",
        "with model.edit() as edit: edit.import_function('tables', 'f', path='t')",
    ],
    ids=["freeze", "import_function"],
)
def test_assets_are_not_all_looked_at_again_for_each_table(job):
    def looks(count):
        root = tf.Module()
        for i in range(count):
            Path(f"{i}.txt").write_text(f"w{i}\n")
        root.t = [
            tf.lookup.StaticHashTable(
                tf.lookup.TextFileInitializer(f"{i}.txt", tf.string, -2, tf.int64, -1), -1
            )
            for i in range(count)
        ]
        spec = tf.TensorSpec([None], tf.string)
        root.f = tf.function(
            lambda x: {"y": tf.add_n([t.lookup(x) for t in root.t])},
            input_signature=[spec],
            autograph=False,
        )
        tf.saved_model.save(root, "tables", root.f)
        tf.saved_model.save(tf.Module(), "empty")
        code = f"""import os, tfmsg
model, calls, lstat = tfmsg.load('empty'), [], os.lstat
os.lstat = lambda *args, **more: calls.append(1) or lstat(*args, **more)
{job}
print(len(calls))"""
        return int(
            subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
        )

    assert looks(5) * 10 >= looks(30)  # Six times the tables.


def test_check_finds_variables_that_a_server_never_restores():
    keras3_inside_a_module()
    assert tfmsg.check("model").findings


def test_freeze_finds_the_weights_of_keras3_inside_a_module():
    wanted = keras3_inside_a_module()
    frozen = tfmsg.freeze("model")
    np.testing.assert_allclose(run_output(frozen, "y", {frozen.inputs["x"]: X}), wanted, rtol=1e-5)


def test_export_restores_partitioned_variables_without_a_saver():
    """A TensorFlow 1 Hub module has no saver, and its embeddings are often partitioned."""
    with tf.Graph().as_default(), v1.Session() as session:
        ids = v1.placeholder(tf.int32, [None], "ids")
        table = v1.get_variable("table", [5, 2], partitioner=v1.fixed_size_partitioner(2))
        signature = v1.saved_model.predict_signature_def({"ids": ids}, {"y": tf.gather(table, ids)})
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder("module")
        builder.add_meta_graph_and_variables(session, [], {"default": signature})
        builder.save()
    message = loader_impl.parse_saved_model("module")
    (meta,) = message.meta_graphs
    meta.ClearField("saver_def")
    nodes = [node for node in meta.graph_def.node if not node.name.startswith("save")]
    del meta.graph_def.node[:]
    meta.graph_def.node.extend(nodes)
    Path("module/saved_model.pb").write_bytes(message.SerializeToString())
    wanted = tf.saved_model.load("module", tags=[]).signatures["default"](tf.constant([4, 0]))["y"]
    tfmsg.export("module").save("model")
    np.testing.assert_array_equal(serve_in_session("model", {"ids": [4, 0]})["y"], wanted)


def test_a_v1_checkpoint_is_read():
    wanted = v1_checkpoint()
    np.testing.assert_array_equal(tfmsg.load_checkpoint("old.ckpt")["w"], wanted)


def test_a_folder_with_a_v1_checkpoint_is_frozen():
    Path("slim").mkdir()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [], "x")
        tf.multiply(x, v1.get_variable("w", initializer=2.0, use_resource=False), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=1).save(session, "slim/model.ckpt")
    assert run_only_output(tfmsg.freeze("slim", outputs="y"), np.float32(3)) == 6
