"""Models in the folders that Kubernetes, DVC, Hugging Face and a Saver lay out."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfmsg
from tests.conformance.cases.support import X, call_signature, cli, save_function, v1


def save_scaler(path):
    w = tf.Variable(np.arange(50_000, dtype="float32"), name="w")
    save_function(path, lambda x: {"y": x * tf.reduce_sum(w)}, tf.TensorSpec([None], name="x"), w=w)


def test_slim_of_a_kubernetes_volume_writes_the_model_once(model):
    Path("volume").mkdir()
    shutil.move(model, "volume/..2027_01_02_10_00_00.123")
    Path("volume/..data").symlink_to("..2027_01_02_10_00_00.123")
    for name in "saved_model.pb", "variables":
        Path(f"volume/{name}").symlink_to(f"..data/{name}")
    tfmsg.slim("volume", "count").save("out")
    assert [str(path) for path in Path("out").rglob("saved_model.pb")] == [
        str(Path("out/saved_model.pb"))
    ]


def test_a_model_that_dvc_checked_out_as_links_opens_on_request(model):
    """With `cache.type symlink`, each file links into the folder of its hash's first digits."""
    for index, file in enumerate(sorted(path for path in model.rglob("*") if path.is_file())):
        stored = Path(f".dvc/cache/files/md5/{index:02x}/{'0' * 30}").absolute()
        stored.parent.mkdir(parents=True)
        file.rename(stored)
        file.symlink_to(stored)
    assert tf.saved_model.load(str(model)).w.shape == (2, 2)
    assert not tfmsg.check(model).ok  # By default no link leads out of the folder.
    assert cli("check", model, "--follow-links").returncode == 0


def test_a_hugging_face_snapshot_stays_readable_after_an_edit_in_place():
    save_scaler("plain")
    Path("repo/blobs").mkdir(parents=True)
    for file in [path for path in Path("plain").rglob("*") if path.is_file()]:
        blob = Path("repo/blobs", hashlib.sha1(file.read_bytes()).hexdigest())
        link = Path("repo/snapshots/abc", file.relative_to("plain"))
        link.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, blob)
        link.symlink_to(os.path.relpath(blob, link.parent))
    snapshot = "repo/snapshots/abc"
    assert tfmsg.check(snapshot).ok
    tfmsg.rename_signature(snapshot, output_keys={"y": "z"}).save(snapshot, force=True)
    x = np.ones(1, "float32")
    assert call_signature(snapshot, "serving_default", x) == call_signature(
        "plain", "serving_default", x
    )
    assert tfmsg.check(snapshot).ok, tfmsg.check(snapshot).errors[0].message


def test_check_names_a_missing_shard_where_it_belongs():
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("w", initializer=X)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "./model.ckpt")
    Path("model.ckpt.data-00000-of-00001").unlink()
    with pytest.raises(tf.errors.OpError, match=r"\./model.ckpt.data.*No such file"):
        tf.train.load_checkpoint("./model.ckpt").get_tensor("w")
    (finding,) = tfmsg.check("model.ckpt.meta").errors
    assert "variables/model.ckpt" not in finding.message
    assert finding.message.startswith("model.ckpt.data-00000-of-00001: ")


def test_a_model_does_not_take_the_variables_that_replaced_its_own():
    save_scaler("a")
    save_scaler("b")
    a, b = tfmsg.load("a"), tfmsg.load("b")
    with a.edit() as edit:
        edit.variables["w"] = edit.variables["w"] * 2
    a.save("b", force=True)
    for use in lambda: b.save("c"), lambda: b.variables, lambda: tfmsg.freeze(b):
        with pytest.raises(tfmsg.FailedPreconditionError, match="load the model again"):
            use()
