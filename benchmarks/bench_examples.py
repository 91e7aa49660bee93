"""Making and reading Examples and TFRecord files, against TensorFlow."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.lib.io.tf_record import tf_record_iterator

import tfmsg
from benchmarks.harness import Row, cpu_times

EXAMPLES = 2000
FLOATS = 150_000
RECORDS = 100_000


def _features(rng: random.Random) -> dict[str, Any]:
    return {
        "label": rng.randrange(1000),
        "weight": rng.random(),
        "name": f"item {rng.random()}",
        "ids": [rng.randrange(10**9) for _ in range(rng.randint(1, 20))],
        "embedding": [rng.random() for _ in range(rng.randint(1, 40))],
        "tokens": [rng.randbytes(6) for _ in range(rng.randint(1, 8))],
    }


def _their_example(features: dict[str, Any]) -> Any:
    """The code that TensorFlow's tutorial has users write: it knows each feature's type."""
    train = tf.train
    feature = {
        "label": train.Feature(int64_list=train.Int64List(value=[features["label"]])),
        "weight": train.Feature(float_list=train.FloatList(value=[features["weight"]])),
        "name": train.Feature(bytes_list=train.BytesList(value=[features["name"].encode()])),
        "ids": train.Feature(int64_list=train.Int64List(value=features["ids"])),
        "embedding": train.Feature(float_list=train.FloatList(value=features["embedding"])),
        "tokens": train.Feature(bytes_list=train.BytesList(value=features["tokens"])),
    }
    return train.Example(features=train.Features(feature=feature))


def _example_rows(rng: random.Random) -> Iterator[Row]:
    rows = [_features(rng) for _ in range(EXAMPLES)]
    ours, peer = cpu_times(
        lambda: [tfmsg.make_example(row).SerializeToString() for row in rows],
        lambda: [_their_example(row).SerializeToString() for row in rows],
        calls=EXAMPLES,
    )
    yield Row("`make_example` of six features, against `tf.train.Example`", ours, peer, within=1)

    images = np.random.default_rng(0).random((20, FLOATS), np.float32)
    records = [tfmsg.make_example({"image": image}).SerializeToString() for image in images]
    spec = {"image": tf.io.FixedLenFeature([FLOATS], tf.float32)}
    ours, peer = cpu_times(
        lambda: [tfmsg.read_example(data)["image"].sum() for data in records],
        lambda: [tf.io.parse_single_example(data, spec)["image"].numpy().sum() for data in records],
        calls=len(records),
    )
    job = f"`read_example` of {FLOATS:,} floats, against `tf.io.parse_single_example`"
    yield Row(job, ours, peer, within=0.5)


def _record_rows(rng: random.Random, folder: Path) -> Iterator[Row]:
    records = [rng.randbytes(rng.randint(20, 400)) for _ in range(RECORDS)]
    our_file, their_file = folder / "ours.tfrecord", str(folder / "theirs.tfrecord")

    def write_theirs() -> None:
        with tf.io.TFRecordWriter(their_file) as writer:
            for record in records:
                writer.write(record)

    ours, peer = cpu_times(
        lambda: tfmsg.write_records(our_file, records, force=True), write_theirs, calls=RECORDS
    )
    yield Row("Write a small record, against `TFRecordWriter`", ours, peer, within=1.5)
    ours, peer = cpu_times(
        lambda: list(tfmsg.read_records(our_file)),
        lambda: list(tf_record_iterator(their_file)),
        calls=RECORDS,
    )
    yield Row("Read a small record, against `tf_record_iterator`", ours, peer, within=1.5)


def rows() -> Iterator[Row]:
    rng = random.Random(0)
    yield from _example_rows(rng)
    with tempfile.TemporaryDirectory() as folder:
        yield from _record_rows(rng, Path(folder))
