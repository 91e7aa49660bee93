"""check against the live TensorFlow, the manifest, and older releases' recorded answers."""

import collections
import gzip
import json
import random
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import tfmsg
from tests.analyses.check_cases import CASES, graph
from tests.conformance import confirm_releases, corpus, release_judge
from tfmsg import check
from tfmsg.schema import pb
from tools import extract_releases

# The manifest's reason why an item does not load, and the kinds of error that go with it.
REASONS = {
    "a variable is absent from the checkpoint": {"variable"},
    "variables data not in this copy": {"variable"},
    "custom ops": {"custom-op"},
    "required attrs missing": {"missing-attr"},
    "unregistered TypeSpec": {"type-spec"},
    "dangling inputs": {"dangling-input", "custom-op", "missing-attr"},
    "the Python importer rejects attr placeholders": {"polymorphic-function"},
    "invalid node name": {"invalid-name"},
}


@corpus.every_item
def test_errors_are_those_of_the_manifest(item):
    (row,) = [row for row in confirm_releases.manifest() if row["name"] == item.name]
    loads, _, reason = row["loads_in_tf_2_21"].partition(": ")
    found = {finding.kind for finding in check(item.path, tf.__version__).errors}
    assert found == (REASONS[reason] if loads == "no" else set())


@corpus.every_item
def test_verdicts_are_those_recorded_from_older_releases(item, tmp_path):
    rows = map(json.loads, gzip.decompress(confirm_releases.FIXTURE.read_bytes()).splitlines())
    recorded = {row.pop("name"): row for row in rows}
    for name, path in confirm_releases.write_item(item.name, tmp_path).items():
        ours = {release: confirm_releases.verdict(path, release).ok for release in recorded[name]}
        assert ours == recorded[name], name


def test_the_small_cases(tmp_path):
    graphs = {name: graph(*parts) for name, (_, parts) in CASES.items()}
    paths = confirm_releases.write_graphs(graphs, tmp_path)
    answers = confirm_releases.ask(sys.executable, [*paths.values()])
    theirs = {name: answer == "OK" for name, answer in zip(paths, answers, strict=True)}
    assert {name: check(graphs[name], tf.__version__).ok for name in graphs} == theirs


def damage(message, generator):
    nodes = generator.choice([message.node, *(f.node_def for f in message.library.function)])
    node, other = generator.choice(nodes), generator.choice(nodes)
    attr = generator.choice(sorted(name for name in node.attr if name[0] != "_") or ["T"])
    edits = [
        lambda: nodes.remove(node),
        lambda: setattr(node, "name", other.name),
        lambda: node.attr.pop(attr, None),
        lambda: node.input.append(f"^{other.name}"),
        lambda: node.input.extend(other.input[:1]),
        lambda: node.input.__setitem__(slice(0, 1), other.input[:1]),
        lambda: setattr(node.attr["T"], "type", generator.choice([1, 3, 7, 9])),
    ]
    generator.choice(edits)()


def test_random_damage(tmp_path):
    @tf.function
    def run(x, n):
        for _ in tf.range(n):
            x = tf.cond(tf.reduce_any(x > 1), lambda x=x: x / 2, lambda x=x: tf.exp(x) + x)
        return tf.split(x, 2), tf.cast(x, tf.int64) * 2

    specs = tf.TensorSpec(None), tf.TensorSpec([], tf.int32)
    data = run.get_concrete_function(*specs).graph.as_graph_def().SerializeToString()
    generator, outcomes = random.Random(0), collections.Counter()
    for index in range(200):
        message = pb.GraphDef.FromString(data)
        message.library.function.sort(key=lambda function: function.signature.name)
        damage(message, generator)
        (tmp_path / "graph.pb").write_bytes(message.SerializeToString())
        try:
            release_judge.load(tmp_path / "graph.pb")
            error = None
        except Exception as raised:
            error = raised
        report = check(message, tf.__version__)
        if error is None or "shape" not in str(error).lower():
            assert report.ok == (error is None), (index, error, report.errors)
            outcomes[report.ok] += 1
    assert min(outcomes[True], outcomes[False]) > 30


class Masked(tf.experimental.ExtensionType):
    __name__ = "tests.Masked"
    values: tf.Tensor
    mask: tf.Tensor


def test_unusual_arguments_and_captures_raise_no_false_alarm(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    root = tf.Module()
    root.weight = tf.Variable([1.0])
    words = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    root.table = tf.lookup.StaticHashTable(words, -1)
    root.mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    root.look_up = tf.function(lambda x: root.table.lookup(x) + root.mutable.lookup(x))
    root.look_up(tf.constant("a"))
    x = tf.constant([1.0])
    values = [
        tf.ragged.constant([[1], []]),
        tf.sparse.from_dense(x),
        tf.IndexedSlices(x, tf.constant([0])),
        tf.experimental.Optional.from_value(x),
        tf.data.Dataset.range(2),
        tf.experimental.DynamicRaggedShape.from_lengths([2, (1, 2)]),
        tf.linalg.LinearOperatorDiag(x),
        root.weight,
        (root.weight, root.weight),
        x.numpy(),
        {"b": None, "a": [x, 1, "text"]},
        collections.namedtuple("Pair", "z a")(x, tf.constant(1)),
        Masked(x, x > 0),
    ]
    root.functions = [
        tf.function(lambda a, *rest, k=1, **more: (a, root.weight + 1)) for _ in values
    ]
    for function, value in zip(root.functions, values, strict=True):
        function.get_concrete_function(value)
        function.get_concrete_function(value, x, 2, k=x, other=tf.constant(1))
    tf.saved_model.save(root, tmp_path / "model")
    tf.saved_model.load(tmp_path / "model")
    assert [str(f)[:30] for f in check(tmp_path / "model").findings] == [
        "warning[type-spec]: the TypeSp"
    ]

    (tmp_path / "model" / "assets" / "words.txt").unlink()
    with pytest.raises(FileNotFoundError):
        tf.saved_model.load(tmp_path / "model")
    assert [finding.kind for finding in tfmsg.check(tmp_path / "model").errors] == ["asset"]


def test_the_stored_release_is_what_the_tool_extracts():
    release = ".".join(tf.__version__.split(".")[:2])
    records = extract_releases.stored()
    found = extract_releases.examine(release, Path(tf.__file__).parent, sys.executable)
    records[release] = found._replace(
        facts=found.facts | {"wheel": records[release].facts["wheel"]}
    )
    files = {path.name: path.read_bytes() for path in extract_releases.FOLDER.iterdir()}
    del files["xla.json"]  # Another tool writes it.
    assert extract_releases.encode(records) == files
