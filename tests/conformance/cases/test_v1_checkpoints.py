"""Checkpoints in the format from before TensorFlow 0.12, in every job that reads variables."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.training.saver import BaseSaverBuilder

import tfmsg
from tests.conformance.cases.support import X, run_only_output, served, v1

KERNEL = np.float32(np.arange(12).reshape(3, 4)) / 7
BIAS = np.float16([0.5, -1, 2, 0.25])
Y = X @ KERNEL + BIAS
LAYOUTS = {
    "plain": {},
    "resource": {"use_resource": True},
    "partitioned": {"parts": 2},
    "sharded": {"sharded": True, "parts": 2},
    "restore_slice": {"old_ops": True, "parts": 2},
}


def initial_kernel(shape, dtype, partition_info=None):
    return tf.slice(KERNEL, partition_info.var_offset if partition_info else [0, 0], shape)


def save(*, parts=1, sharded=False, use_resource=False, old_ops=False):
    """Write run/model.ckpt-7, its .meta file and the state file."""
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        partitioner = v1.fixed_size_partitioner(parts, axis=1) if parts > 1 else None
        with tf.device("/cpu:0"):
            kernel = v1.get_variable(
                "kernel",
                KERNEL.shape,
                initializer=initial_kernel,
                partitioner=partitioner,
                use_resource=use_resource,
            )
        with tf.device("/cpu:1" if sharded else "/cpu:0"):
            bias = v1.get_variable("bias", initializer=BIAS, use_resource=use_resource)
        x = v1.placeholder(tf.float32, [None, 3], "x")
        tf.add(tf.matmul(x, kernel), tf.cast(bias, tf.float32), name="y")
        builder = OldBuilder(write_version=1) if old_ops else None
        saver = v1.train.Saver(write_version=1, sharded=sharded, builder=builder)
        session.run(v1.global_variables_initializer())
        saver.save(session, "run/model.ckpt", global_step=7)


class OldBuilder(BaseSaverBuilder):
    """Restores with RestoreSlice, as the savers of that time did."""

    def restore_op(self, filename_tensor, saveable, preferred_shard):
        return [
            tf.raw_ops.RestoreSlice(
                file_pattern=filename_tensor,
                tensor_name=spec.name,
                shape_and_slice=spec.slice_spec,
                dt=spec.dtype.base_dtype,
            )
            for spec in saveable.specs
        ]


@pytest.fixture(params=LAYOUTS)
def meta(request):
    Path("run").mkdir()
    save(**LAYOUTS[request.param])
    assert not list(Path("run").glob("*.index"))
    return "run/model.ckpt-7.meta"


def assert_served(folder, expected):
    assert_allclose(served(folder, X), [expected] * 3, rtol=1e-6)


def test_it_is_read_by_any_of_its_paths(meta):
    shutil.copytree("run", "moved")
    for path in "moved", "run/model.ckpt-7", *Path("run").iterdir():
        variables = tfmsg.load_checkpoint(path)
        assert sorted(variables) == ["bias", "kernel"]
        assert_array_equal(variables["kernel"], KERNEL, strict=True)
        assert_array_equal(variables["bias"], BIAS, strict=True)


def test_freeze_and_check(meta):
    assert_allclose(run_only_output(tfmsg.freeze(meta, outputs="y"), X), Y, rtol=1e-6)
    assert tfmsg.check(meta).ok


def test_an_export_is_served_after_every_other_job(meta):
    tfmsg.export(meta, "y").save("exported")
    assert_served("exported", Y)
    tfmsg.simplify(tfmsg.slim("exported")).save("small")
    assert_served("small", Y)
    model = tfmsg.load("exported")
    with model.edit() as edit:
        edit.variables["kernel"] = KERNEL * 2
    model.save("edited")
    assert_served("edited", X @ (KERNEL * 2) + BIAS)


def test_a_saved_model_that_holds_one(meta):
    saved = tfmsg.export(meta, "y")
    saved.save("model")
    shutil.rmtree("model/variables")
    Path("model/variables").mkdir()
    for file in Path("run").glob("model.ckpt-7*"):
        if file.suffix != ".meta":
            shutil.copy(file, "model/variables/" + file.name.replace("model.ckpt-7", "variables"))
    assert_allclose(run_only_output(tfmsg.freeze("model"), X), Y, rtol=1e-6)
    tfmsg.slim("model").save("slim")
    assert_served("slim", Y)


def test_it_is_written_again_in_the_format_of_today(meta):
    tfmsg.save_variables(tfmsg.load_checkpoint("run"), "new/model")
    reader = tf.train.load_checkpoint("new/model")
    assert_array_equal(reader.get_tensor("kernel"), KERNEL, strict=True)
    assert_array_equal(reader.get_tensor("bias"), BIAS, strict=True)


def test_damage_is_an_error_and_never_another_value():
    Path("run").mkdir()
    save()
    file = Path("run/model.ckpt-7")
    whole = file.read_bytes()
    value = whole.index(KERNEL.tobytes()) + 9
    flipped = whole[:value] + bytes([whole[value] ^ 1]) + whole[value + 1 :]
    for damaged in flipped, whole[: len(whole) // 2], whole[20:]:
        file.write_bytes(damaged)
        with pytest.raises(tfmsg.Error, match=r"model\.ckpt-7"):
            tfmsg.freeze("run/model.ckpt-7.meta", outputs="y")


def test_a_missing_shard_is_named():
    Path("run").mkdir()
    save(sharded=True)
    Path("run/model.ckpt-7-00001-of-00002").unlink()
    with pytest.raises(tfmsg.Error, match="00001-of-00002"):
        tfmsg.load_checkpoint("run")


def save_value(path, value):
    Path(path).parent.mkdir(exist_ok=True)
    tf.raw_ops.Save(filename=path, tensor_names=[Path(path).name[:7]], data=[value])


def test_the_shards_of_an_earlier_save_are_not_taken():
    save_value("run/m-00000-of-00001", 1.0)
    save_value("run/m-00000-of-00002", 2.0)
    save_value("run/m-00001-of-00002", 3.0)
    Path("run/checkpoint").write_text('model_checkpoint_path: "m-?????-of-00002"')
    for path in "run", "run/m-00001-of-00002":
        assert dict(tfmsg.load_checkpoint(path)) == {"m-00000": 2, "m-00001": 3}
    with pytest.raises(tfmsg.InvalidArgumentError, match="several sets of shards"):
        tfmsg.load_checkpoint("run/m")


def test_a_namesake_does_not_stand_for_the_checkpoint_that_the_state_file_names():
    save_value("first/m", 1.0)
    save_value("second/m", 2.0)
    Path("second/checkpoint").write_text(f'model_checkpoint_path: "{Path("first/m").absolute()}"')
    with pytest.raises(tfmsg.FailedPreconditionError, match="outside its folder"):
        tfmsg.load_checkpoint("second")
