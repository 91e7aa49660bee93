"""Files that other programs define are read and written as those programs do it."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfmsg
from tests.conformance.cases.support import cli, frozen_y, lookups, run
from tfmsg.transforms._freeze._vocabulary import read_vocabulary


def tfjs(**more):
    """Return a TensorFlow.js model's JSON, in which `y` is a constant, and write its shard."""
    tensor = {"dtype": "DT_FLOAT", "tensorShape": {"dim": [{"size": "1"}]}}
    node = {
        "name": "y",
        "op": "Const",
        "attr": {"dtype": {"type": "DT_FLOAT"}, "value": {"tensor": tensor}},
    }
    manifest = [{"paths": ["w.bin"], "weights": [{"name": "y", "shape": [1], "dtype": "float32"}]}]
    Path("w.bin").write_bytes(np.float32(7).tobytes())
    return json.dumps(
        {
            "modelTopology": {"node": [node], "versions": {"producer": 1000}},
            "weightsManifest": manifest,
        }
        | more
    )


@pytest.mark.parametrize("data", [b"ab\nc\rd\n", b"ab\r\r\ncd\r\r\n"], ids=["inside", "doubled"])
def test_a_vocabulary_loses_only_the_carriage_return_that_ends_a_line(data):
    """InputBuffer::ReadLine, in xla/tsl/lib/io/inputbuffer.cc."""
    Path("vocab.txt").write_bytes(data)
    expected = lookups(["vocab.txt"], ["ab", "ab\r", "cd", "c\rd"])
    assert frozen_y() == expected


def test_the_offset_is_added_to_a_vocabularys_int32_column():
    """TextFileLineIterator::SetValue, in core/kernels/lookup_util.cc."""
    Path("vocab.txt").write_text("a\t1\nb\t2\n")
    expected = lookups(
        ["vocab.txt"], ["a", "b"], value_dtype=tf.int32, key_index=0, value_index=1, offset=10
    )
    assert frozen_y() == expected


@pytest.mark.parametrize("text", ["a\nb\na\n", ""], ids=["repeated-word", "empty"])
def test_freeze_refuses_a_vocabulary_that_leaves_a_graph_that_cannot_run(text):
    Path("vocab.txt").write_text(text)
    with pytest.raises(tf.errors.OpError):
        lookups(["vocab.txt"], ["a"])
    with contextlib.suppress(tfmsg.Error):
        frozen_y()  # TensorFlow's error is what must not come.


@pytest.mark.parametrize("is_absolute", [False, True], ids=["relative", "absolute"])
def test_a_folders_checkpoint_is_the_one_that_its_state_file_names(is_absolute):
    Path("run/best").mkdir(parents=True)
    tfmsg.save_checkpoint("run/ckpt", {"w": 1.0})
    tfmsg.save_checkpoint("run/best/ckpt", {"w": 9.0})
    if is_absolute:
        tfmsg.save_checkpoint("run/other", {"w": 2.0})
    path = str(Path("run/best/ckpt").absolute()) if is_absolute else "best/ckpt"
    Path("run/checkpoint").write_text(f"model_checkpoint_path: {json.dumps(path)}\n")
    assert tfmsg.load_checkpoint("run")["w"] == tf.train.load_checkpoint("run").get_tensor("w")


def test_a_gzip_tfrecord_file_may_be_named_gz():
    tfmsg.write_records("data.tfrecord.gz", [b"a"], compression="gzip")
    assert [r.numpy() for r in tf.data.TFRecordDataset("data.tfrecord.gz", "GZIP")] == [b"a"]


def test_force_replaces_a_gzip_tfrecord_file():
    tfmsg.write_records("data.tfrecord", [b"a"], compression="gzip")
    tfmsg.write_records("data.tfrecord", [b"b"], compression="gzip", force=True)
    assert list(tfmsg.read_records("data.tfrecord")) == [b"b"]


def test_zlib_records_with_a_smaller_window_are_read():
    with tf.io.TFRecordWriter("data", tf.io.TFRecordOptions("ZLIB", window_bits=12)) as writer:
        writer.write(b"a")
    assert list(tfmsg.read_records("data")) == [b"a"]


def test_a_tfjs_model_with_a_comment_line_freezes_as_it_loads():
    Path("model.json").write_text("// converted on Monday\n" + tfjs())
    assert cli("show", "model.json").returncode == 0
    result = cli("freeze", "model.json", "--to", "y", "-o", "out.pb")
    assert result.returncode == 0, result.stderr[-200:]


def test_a_null_model_initializer_is_none():
    """graph_model.ts: `artifacts.modelInitializer != null`."""
    Path("model.json").write_text(tfjs(modelInitializer=None))
    assert run(tfmsg.freeze("model.json", outputs=["y"]), "y:0") == [7]


def table_in_tensorflow(data, types, attrs):
    """Return the entries as sorted text, in which NaN equals NaN, or None for a refusal."""
    Path("vocab.txt").write_bytes(data)
    table = tf.raw_ops.AnonymousHashTable(key_dtype=types[0], value_dtype=types[1])
    try:
        tf.raw_ops.InitializeTableFromTextFileV2(table_handle=table, filename="vocab.txt", **attrs)
    except (tf.errors.OpError, UnicodeDecodeError):  # Its message may quote any bytes.
        return None
    columns = tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=types[0], Tvalues=types[1])
    return sorted(set(map(repr, zip(*(each.numpy().tolist() for each in columns), strict=True))))


def assert_same_table(data, types, **attrs):
    """Return whether the file is accepted."""
    attrs = {"vocab_size": -1, "delimiter": b"\t", "offset": 0} | attrs
    try:
        columns = read_vocabulary(data, attrs, *(tfmsg.DataType(t.as_datatype_enum) for t in types))
        ours = sorted(set(map(repr, zip(*columns, strict=True))))
    except tfmsg.Error:
        ours = None
    assert ours == table_in_tensorflow(data, types, attrs), (data, types, attrs)
    return ours is not None


NUMBERS = [
    *b"7 +7 -7 --7 +-7 007 -0 1_000 1,5 1. .5 . 1e3 1E+3 1e e3 1.5f 1d3 0b1 0o7 true".split(),
    *b"0x10 0X1P3 -0x.8p1 +0x1 0x 0x1p 0x-1 0x1p99999 0x1p-99999 0xinf ff".split(),
    *b"inf -INF +Infinity infinit nan -NaN nan(1) nan() nan( 1e39 -1e999 1e-46 1e-999".split(),
    *b"2147483647 2147483648 -2147483648 -2147483649 9223372036854775808".split(),
    *b"-9223372036854775808 1e-40 0.1 16777217 16777217.0000000001 16777218.9999999999".split(),
    *b"3.4028235677973366e38 3.4028235677973367e38 1e99999999999999999999".split(),
    *(b"", b" ", b" 7 ", b"\v7\f", b"7\r\r", b"- 7", b"7 7", b"7\0", b"7\0x", b"\x007", b"\x1c7"),
    *("\u0667".encode(), "\u22127".encode(), "\ufeff7".encode(), "7\xa0".encode()),
]


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64, tf.float32, tf.float64, tf.bool], ids=repr)
def test_a_vocabularys_numbers_are_spelled_as_in_tensorflow(dtype):
    for number in NUMBERS:
        data = b"a\t" + number + b"\n"
        assert_same_table(data, (tf.string, dtype), key_index=0, value_index=1, offset=3)


def test_random_vocabularies_give_tensorflows_table_or_its_refusal():
    rng, accepted = random.Random(0), 0
    fields = [b"1", b"2", b"3", b" 4", b"5", b"6", b"7", b"", b"a", b"\r", b"\xff", b"nan"]
    ends = [b"\n"] * 6 + [b"\r\n", b"\r\r\n", b"\n\n", b"\r", b"", b"\n\r"]
    pairs = [(tf.string, tf.int64), (tf.int64, tf.string), (tf.int32, tf.int32)]
    pairs += [(tf.string, tf.string), (tf.string, tf.float32), (tf.int64, tf.int64)]
    for _ in range(1500):
        rows = [rng.choices(fields, k=rng.choice([1, 2, 2, 3])) for _ in range(rng.randrange(5))]
        accepted += assert_same_table(
            b"".join(b"\t".join(row) + rng.choice(ends) for row in rows),
            rng.choice(pairs),
            key_index=rng.randint(-2, 1),
            value_index=rng.randint(-2, 1),
            vocab_size=rng.choice([-1, -1, -1, 0, 1, 2, 3]),
            delimiter=rng.choice([b"\t"] * 8 + [b" ", b"", b"\t\t"]),
            offset=rng.choice([0, 5, -5, 2**31]),
        )
    assert accepted > 100


def test_a_frozen_table_holds_infinities_and_a_repeated_line():
    Path("vocab.txt").write_text("a\t1e39\nb\t-inf\nc\t0x1p-1\nc\t.5\n")
    expected = lookups(
        ["vocab.txt"], list("abc"), value_dtype=tf.float32, key_index=0, value_index=1
    )
    assert frozen_y() == expected


def test_a_folder_wins_over_a_prefix_of_its_name():
    Path("run").mkdir()
    tfmsg.save_checkpoint("run/ckpt", {"w": 1.0})
    tfmsg.save_checkpoint("other", {"w": 2.0})
    for suffix in ".index", ".data-00000-of-00001":
        shutil.move(f"other{suffix}", f"run{suffix}")
    Path("run/checkpoint").write_text('model_checkpoint_path: "ckpt"')
    assert tfmsg.load_checkpoint("run")["w"] == tf.train.load_checkpoint("run").get_tensor("w")


@pytest.mark.parametrize("window_bits", [*range(9, 16), 25, 31])
@pytest.mark.parametrize("level", [0, 1, 6, 9])
def test_records_are_read_with_every_window_and_level(window_bits, level):
    options = tf.io.TFRecordOptions("ZLIB", window_bits=window_bits, compression_level=level)
    records = [b"", b"abc" * 20_000]
    with tf.io.TFRecordWriter("data", options) as writer:
        for record in records:
            writer.write(record)
    assert list(tfmsg.read_records("data")) == records
