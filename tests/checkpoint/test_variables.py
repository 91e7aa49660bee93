import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tests.checkpoint import samples, tables
from tests.checkpoint.samples import FOLDER, assert_same
from tfmsg import load_checkpoint
from tfmsg.checkpoint._table import read_table
from tfmsg.files import checksum
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
BIAS = "encoder/bias/.ATTRIBUTES/VARIABLE_VALUE"
SHARD = "variables.data-00000-of-00001"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "model")


@pytest.mark.parametrize(("name", "expected"), samples.every_type().items())
def test_every_type(name, expected):
    variables = load_checkpoint(FOLDER / "types")
    assert_same(variables[name], expected)
    assert not variables[name].flags.writeable
    info = variables.info(name)
    assert (info.dtype.numpy_dtype, info.shape) == (expected.dtype, expected.shape)
    if expected.dtype != object:
        assert variables.raw(name) == expected.tobytes()
        assert (info.size, info.checksums) == (expected.nbytes, (checksum(expected.tobytes()),))


def test_slices_in_several_shards():
    variables, expected = load_checkpoint(FOLDER / "sliced.index"), samples.sliced()
    assert list(variables) == ["grid", "wörds"]
    assert variables == expected
    assert variables != expected | {"grid": expected["grid"] + 1}
    assert variables.raw("grid") == expected["grid"].tobytes()
    assert len(variables.info("grid").checksums) == 3


def test_a_variant_is_listed_but_has_no_array():
    variables = load_checkpoint(FOLDER / "variant")
    assert variables.info("list").dtype == tfmsg.DT_VARIANT
    assert variables["step"] == 7
    with pytest.raises(tfmsg.UnimplementedError, match=r"'list'.*variant"):
        variables["list"]
    with pytest.raises(tfmsg.InvalidArgumentError, match="no flat bytes"):
        variables.raw("list")


def test_snappy_blocks(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    index = tmp_path / "types.index"
    index.write_bytes(tables.table(read_table(index.read_bytes()), snappy=True))
    assert load_checkpoint(index) == samples.every_type()


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_big_endian(tmp_path, dtype):
    expected = np.arange(3).astype(dtype)
    data = expected.byteswap().tobytes()
    entry = pb.BundleEntryProto(
        dtype=tfmsg.as_data_type(dtype),
        shape={"dim": [{"size": 3}]},
        size=len(data),
        crc32c=checksum(data),
    )
    header = pb.BundleHeaderProto(num_shards=1, endianness="BIG")
    entries = [(b"", header.SerializeToString()), (b"v", entry.SerializeToString())]
    (tmp_path / "c.index").write_bytes(tables.table(entries))
    (tmp_path / "c.data-00000-of-00001").write_bytes(data)
    assert_same(load_checkpoint(tmp_path / "c")["v"], expected)
    assert load_checkpoint(tmp_path / "c").raw("v") == expected.tobytes()


def test_a_model_is_a_mapping_that_pickles():
    variables = tfmsg.load(EXAMPLE).variables
    assert variables[BIAS].tolist() == [0.5, -0.5]
    assert len(variables) == 3
    assert [] not in variables
    assert variables.get("absent") is None
    assert pickle.loads(pickle.dumps(variables)) == variables == load_checkpoint(EXAMPLE)
    with pytest.raises(tfmsg.NotFoundError, match="Did you mean 'encoder/bias/"):
        variables[BIAS.replace("bias", "bais")]


@pytest.mark.parametrize("typed", ["encoder/bias", "encoder.bias"])
def test_the_bare_path_suggests_the_whole_key(typed):
    with pytest.raises(tfmsg.NotFoundError, match=f"Did you mean '{BIAS}'"):
        tfmsg.load(EXAMPLE).variables[typed]


def test_arrays_are_views_that_outlive_everything():
    variables = tfmsg.load(EXAMPLE).variables
    array, raw = variables[BIAS], variables.raw(BIAS)
    assert np.shares_memory(array, np.frombuffer(raw, np.uint8))
    variables.release(BIAS)
    del variables
    assert array.tolist() == raw.cast("f").tolist() == [0.5, -0.5]


def test_raw_bytes_need_no_numpy():
    code = (
        f"import sys, tfmsg; tfmsg.load(sys.argv[1]).variables.raw({BIAS!r}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, EXAMPLE], text=True).split()
    assert "numpy" not in modules


def test_the_working_folder_may_change(monkeypatch, tmp_path):
    monkeypatch.chdir(EXAMPLE)
    model = tfmsg.load(".")
    monkeypatch.chdir(tmp_path)
    assert model.variables[BIAS].shape == (2,)


def test_models_without_a_checkpoint(folder):
    assert not tfmsg.load((folder / "saved_model.pb").read_bytes()).variables
    shutil.rmtree(folder / "variables")
    assert not tfmsg.load(folder).variables


def test_the_checkpoint_beside_a_meta_file(folder):
    meta = folder / "variables" / "variables.meta"
    meta.write_bytes(tfmsg.load(folder).meta_graph.SerializeToString())
    assert BIAS in tfmsg.load(meta).variables


def test_a_folder_of_checkpoints_lists_them():
    with pytest.raises(tfmsg.InvalidArgumentError, match="sliced, types, variant"):
        load_checkpoint(FOLDER)


def test_a_missing_index(folder):
    (folder / "variables" / "variables.index").unlink()
    with pytest.raises(tfmsg.MissingFileError, match=r"variables\.index"):
        tfmsg.load(folder).variables  # noqa: B018


@pytest.mark.parametrize(
    ("damage", "error", "cause"),
    [
        (Path.unlink, tfmsg.MissingFileError, "missing"),
        (lambda file: file.write_bytes(b""), tfmsg.DataLossError, "cut short"),
        (lambda file: file.write_bytes(file.read_bytes()[::-1]), tfmsg.DataLossError, "checksum"),
    ],
)
def test_a_bad_shard_names_the_file_and_the_variable(folder, damage, error, cause):
    damage(folder / "variables" / SHARD)
    variables = tfmsg.load(folder).variables
    assert variables.info(BIAS).shape == (2,)
    for read in variables.__getitem__, variables.get, variables.raw:
        with pytest.raises(error, match=f"'{BIAS}' in .*{SHARD}: .*{cause}"):
            read(BIAS)


def test_every_byte_of_a_shard_is_verified(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    shard = tmp_path / "sliced.data-00004-of-00005"
    data = shard.read_bytes()
    for position in range(len(data)):
        shard.unlink()
        shard.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        with pytest.raises(tfmsg.DataLossError, match=shard.name):
            load_checkpoint(tmp_path / "sliced")["wörds"]


@pytest.mark.parametrize("name", ["variables", f"variables/{SHARD}", "variables/variables.index"])
def test_a_link_out_of_the_model_is_not_followed(folder, name):
    (folder / name).rename(folder.parent / "elsewhere")
    (folder / name).symlink_to(folder.parent / "elsewhere")
    with pytest.raises(tfmsg.FailedPreconditionError, match="leads out of its folder"):
        tfmsg.load(folder).variables[BIAS]


def test_a_cache_of_links_into_one_store(folder):
    (store := folder.parent / "blobs").mkdir()
    for file in [path for path in folder.rglob("*") if path.is_file()]:
        file.symlink_to(file.rename(store / f"{file.name}.blob"))
    assert tfmsg.load(folder).variables == tfmsg.load(EXAMPLE).variables


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for(folder):
    (folder / "variables" / SHARD).unlink()
    os.mkfifo(folder / "variables" / SHARD)
    with pytest.raises(tfmsg.MissingFileError):
        tfmsg.load(folder).variables[BIAS]
