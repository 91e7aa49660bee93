"""`tfmsg show --all` against `saved_model_cli show --all`, as whole processes."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, exported, process_cpu_times, resnet50, run_process

BIN = Path(sys.executable).parent

_EXPORT_PARSER = """
import sys, tensorflow as tf
features = {
    "age": tf.io.FixedLenFeature([], tf.int64),
    "position": tf.io.FixedLenFeature([2], tf.float32, [0.5, 0.5]),
    "tags": tf.io.VarLenFeature(tf.string),
}
model = tf.Module()
model.weights = tf.Variable([1.0, 2.0])
model.serve = tf.function(
    lambda examples: tf.io.parse_example(examples, features)["position"] * model.weights,
    input_signature=[tf.TensorSpec([None], tf.string)],
)
tf.saved_model.save(model, sys.argv[1], signatures=model.serve)
"""


def _start_up_row() -> Row:
    ours, peer = process_cpu_times(
        [BIN / "tfmsg", "show", exported("example_parser", _EXPORT_PARSER)],
        [sys.executable, "-c", "import click, google.protobuf.descriptor_pb2"],
    )
    job = "`show`, a small model that parses Examples, against importing click and protobuf"
    return Row(job, ours, peer, within=2.2)


def rows() -> Iterator[Row]:
    yield _start_up_row()
    ours = [BIN / "tfmsg", "show", resnet50(), "--all"]
    theirs = [BIN / "saved_model_cli", "show", "--dir", resnet50(), "--all"]
    # They take turns, to meet the same noise. The best runs have bytecode and the file cached.
    rounds = [(min(run_process(ours) for _ in range(5)), run_process(theirs)) for _ in range(4)]
    (our_time, our_memory), (peer_time, peer_memory) = map(min, zip(*rounds, strict=True))
    yield Row("`show --all`, ResNet50", our_time, peer_time, gain=50)
    yield Row("`show --all`, ResNet50: memory", our_memory, peer_memory, "MiB", gain=10)
