"""Variables against `tf.train.load_checkpoint`."""

import importlib
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tfmsg
from tests.checkpoint import samples, tables
from tests.conformance import corpus
from tests.conformance.record_checkpoints import save, save_slices
from tfmsg import load_checkpoint
from tfmsg.checkpoint._table import read_table


def assert_agree(variables, prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    assert list(variables) == sorted(shapes)
    for name, shape in shapes.items():
        info = variables.info(name)
        assert (info.dtype, info.shape) == (dtypes[name].as_datatype_enum, tuple(shape))
        try:
            expected = reader.get_tensor(name)
        except (tf.errors.OpError, IndexError):
            with pytest.raises(tfmsg.Error, match=r"variables\.data-"):
                variables[name]
        else:
            samples.assert_same(variables[name], np.asarray(expected, dtypes[name].as_numpy_dtype))


@corpus.every_item
def test_corpus(item):
    variables = tfmsg.load(item.path).variables
    if (item.path / "variables" / "variables.index").exists():
        assert_agree(variables, item.path / "variables" / "variables")
    else:
        assert not variables


def test_every_type(tmp_path):
    arrays = samples.every_type()
    save(tmp_path / "c", list(arrays.items()))
    assert load_checkpoint(tmp_path / "c") == arrays


def test_an_index_of_many_blocks(tmp_path):
    names = [f"layer_{n}/{'x' * (n % 300)}/kernel" for n in range(3000)]
    save(tmp_path / "c", [(name, np.array([n], np.int32)) for n, name in enumerate(names)])
    assert (tmp_path / "c.index").stat().st_size > 2**18
    assert_agree(load_checkpoint(tmp_path / "c"), tmp_path / "c")


def test_random_slices(tmp_path):
    rng, slices = random.Random(0), []
    # The sizes straddle those at which a slice's key gets another byte.
    for number, shape in enumerate([[5], [200], [9000, 2], [3, 4, 5], [1_100_000], [64, 65]]):
        whole = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        cuts = [sorted({0, dim - 1, dim, rng.randrange(dim)}) for dim in shape]
        sides = [list(itertools.starmap(slice, itertools.pairwise(cut))) for cut in cuts]
        slices += [(f"v{number}", whole, region) for region in itertools.product(*sides)]
    save_slices(tmp_path / "c", slices)
    assert_agree(load_checkpoint(tmp_path / "c"), tmp_path / "c")


def test_variables_that_the_sharding_policy_splits(tmp_path):
    state = tf.train.Checkpoint(w=tf.Variable(tf.reshape(tf.range(6000.0), [20, 30, 10])))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=5000)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    prefix = state.write(str(tmp_path / "c"), options)
    variables = load_checkpoint(prefix)
    assert len(variables.info("w/.ATTRIBUTES/VARIABLE_VALUE").checksums) > 1
    assert_agree(variables, prefix)


def test_a_saver_with_partitioned_variables(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("table", [100, 4], partitioner=v1.fixed_size_partitioner(3))
        session.run(v1.global_variables_initializer())
        prefix = v1.train.Saver().save(session, str(tmp_path / "model.ckpt"), global_step=5)
    assert_agree(tfmsg.load(f"{prefix}.meta").variables, prefix)


@pytest.mark.parametrize("snappy", [False, True])
def test_tensorflow_reads_what_the_tests_write(tmp_path, snappy):
    save(tmp_path / "c", [(f"v{n}", np.arange(n)) for n in range(10)])
    index = tmp_path / "c.index"
    index.write_bytes(tables.table(read_table(index.read_bytes()), snappy=snappy))
    assert_agree(load_checkpoint(index), tmp_path / "c")


def test_tensorflow_reads_every_type_that_is_written(tmp_path):
    arrays = dict(sorted(samples.every_type().items()))
    arrays |= {f"z/{n:04}/{'x' * (n % 300)}": np.array([n], np.int32) for n in range(3000)}
    save(tmp_path / "theirs", list(arrays.items()))
    tfmsg.save_checkpoint(tmp_path / "ours", arrays)
    for suffix in "data-00000-of-00001", "index":
        ours, theirs = (tmp_path / f"{name}.{suffix}" for name in ("ours", "theirs"))
        assert ours.read_bytes() == theirs.read_bytes()


def test_partitions_are_copied_even_if_some_are_absent(tmp_path):
    whole = np.arange(12, dtype=np.float32).reshape(6, 2)
    save_slices(tmp_path / "c", [("w", whole, np.s_[0:2, :]), ("w", whole, np.s_[4:6, :])])
    tfmsg.save_variables(tmp_path / "c", tmp_path / "d", rename={"w": "v"})
    (restored,) = tf.raw_ops.RestoreV2(
        prefix=str(tmp_path / "d"), tensor_names=["v"], shape_and_slices=["6 2 4,2:-"], dtypes=[1]
    )
    assert restored.numpy().tolist() == whole[4:].tolist()
    variables = load_checkpoint(tmp_path / "d")
    assert variables.info("v").shape == (6, 2)
    assert [(whole[region] == values).all() for region, values in variables.slices("v")] == [1, 1]
    with pytest.raises(tfmsg.FailedPreconditionError, match="only some of its partitions"):
        variables["v"]


def test_a_managers_latest_restores_after_renaming_and_dropping(tmp_path):
    def state(start):
        items = iter(tf.data.Dataset.range(9))
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, -1)
        a, b = tf.Variable(start, name="a"), tf.Variable(start, name="b")
        return {"a": a, "b": b, "items": items, "table": table}

    old, new = tf.train.Checkpoint(**state(1.0)), state(0.0)
    inner = tf.train.Checkpoint(x=new["a"], words=new["table"])
    renamed = tf.train.Checkpoint(inner=inner, b=new["b"], items=new["items"])
    manager = tf.train.CheckpointManager(old, str(tmp_path / "run"), 3)
    manager.save()
    old.a.assign(2.0)
    old.table.insert("k", 5)
    next(old.items)
    manager.save()
    rename = {"a": "inner/x", "table": "inner/words"}
    tfmsg.save_variables(tmp_path / "run", tmp_path / "c", rename=rename, drop="b")
    renamed.read(str(tmp_path / "c")).expect_partial()
    found = new["a"], new["b"], next(new["items"]), new["table"].lookup(tf.constant("k"))
    assert [each.numpy() for each in found] == [2, 0, 1, 5]


@pytest.mark.parametrize("kind", ["keras", "tf_keras", "legacy"])
def test_names_and_roles_are_those_of_keras(tmp_path, kind):
    keras = importlib.import_module("keras" if kind == "keras" else "tf_keras")
    layers = [keras.layers.Dense(2, name="dense"), keras.layers.BatchNormalization(name="norm")]
    model = keras.Sequential([keras.Input([3]), *layers])
    model.compile((keras.optimizers.legacy if kind == "legacy" else keras.optimizers).Adam(), "mse")
    model.train_on_batch(np.ones([2, 3]), np.ones([2, 2]))
    tf.saved_model.save(model, str(tmp_path / "m"))
    rows = tfmsg.list_variables(tmp_path / "m")
    names = {getattr(w, "path", w.name).removesuffix(":0"): w for w in model.weights}
    assert {row.name for row in rows if row.trainable} >= {n for n in names if names[n].trainable}
    trained = [tuple(weight.shape) for weight in model.trainable_weights]
    assert sorted(row.shape for row in rows if row.is_slot) == sorted(trained * 2)
    tfmsg.save_variables(tmp_path / "m", tmp_path / "w.npz")
    arrays = np.load(tmp_path / "w.npz")
    assert all((arrays[name] == weight.numpy()).all() for name, weight in names.items())


@pytest.mark.parametrize("is_resource", [False, True])
def test_a_savers_files(tmp_path, is_resource):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.Variable([1.0, 2.0], name="w", use_resource=is_resource)
        v1.train.AdamOptimizer(name="Mine").minimize(tf.reduce_sum(w * w))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "new"))
        v1.train.Saver(write_version=1).save(session, str(tmp_path / "old"), write_state=False)
    for path in tmp_path, tmp_path / "new", tmp_path / "new.meta":
        rows = tfmsg.list_variables(path)
        assert [row.name for row in rows if row.trainable] == ["w"]
        assert [row.name for row in rows if row.is_slot] == ["w/Mine", "w/Mine_1"]
    old = tfmsg.load(tmp_path / "old.meta")
    assert tfmsg.check(old).ok
    assert old.variables == tfmsg.load_checkpoint(tmp_path / "new")
    assert [row.name for row in tfmsg.list_variables(tmp_path / "old") if row.trainable] == ["w"]


def test_models_with_only_some_partitions_can_be_compared(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        first, second, _ = v1.get_variable("w", [6, 2], partitioner=v1.fixed_size_partitioner(3))
        saver, step = v1.train.Saver([first, second]), second.assign_add(tf.ones([2, 2]))
        session.run(v1.global_variables_initializer())
        a, same = (saver.save(session, str(tmp_path / name)) + ".meta" for name in ("a", "same"))
        session.run(step)
        b = saver.save(session, str(tmp_path / "b")) + ".meta"
    assert [(change.kind, change.name) for change in tfmsg.diff(a, b)] == [("variable", "w")]
    assert tfmsg.digest(a) == tfmsg.digest(same) != tfmsg.digest(b)
