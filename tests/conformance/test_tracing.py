"""Traced functions against the same functions written for TensorFlow.

Each program is written once against a `Kit`, which is either library. TensorFlow loads the base
model, wraps it and saves it again. tfmsg edits it. The two results must be stored and run alike.
"""

import collections
import inspect
import random
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import tfmsg
from tests.conformance import loaders
from tests.conformance.cases import support
from tfmsg.raw_ops._functions import _TENSORFLOW_NAMES

X = np.float32([[0.25, -1, 2], [3, 0.5, -4]])
WORDS = np.array([b"b", b"zz", b"a"], object)
HALF = np.array(0.5, "float32")
Pair = collections.namedtuple("Pair", "low high")
MATRIX, TEXT = ([None, 3], "float32"), ([None], "string")


def kit(library, functions, signatures):
    return types.SimpleNamespace(
        op=library.raw_ops,
        cond=library.cond,
        while_loop=library.while_loop,
        shape=library.TensorShape,
        map_fn=tfmsg.map_fn if library is tfmsg else tf_map_fn,
        functions=functions,
        signatures=signatures,
    )


def tf_map_fn(fn, elems):
    row = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape[1:], each.dtype), elems)
    outputs = tf.function(fn, autograph=False).get_concrete_function(row).structured_outputs
    dtypes = tf.nest.map_structure(lambda each: each.dtype, outputs)
    return tf.map_fn(fn, elems, fn_output_signature=dtypes)


def save_base(folder, vocabulary="a\nb\nc\n", factor=1):
    m = tf.Module()
    m.w = tf.Variable(np.float32(factor * np.arange(9).reshape(3, 3) / 10))
    m.total = tf.Variable(1.0, trainable=False)
    m.table = support.vocabulary(f"{folder}_files/words.txt", vocabulary)
    m.asset = tf.saved_model.Asset(f"{folder}_files/words.txt")
    offset = tf.constant(np.float32(np.arange(300)))
    m.dense = tf.function(lambda x, double=False: tf.tanh(x @ m.w) * (2 if double else 1))
    for double in False, True:
        m.dense.get_concrete_function(tf.TensorSpec(*MATRIX), double)
    m.shift = support.traced(lambda x: x + offset[1:4])
    m.add = support.traced(lambda n: m.total.assign_add(n), tf.TensorSpec([]))
    m.scale = support.traced(lambda n: m.total.assign(m.total * n), tf.TensorSpec([]))
    m.read = tf.function(lambda: m.total + 0, input_signature=[])
    m.add_to = support.traced(lambda x: x + m.total, tf.TensorSpec([3]))
    m.ids = support.traced(m.table.lookup, tf.TensorSpec(*TEXT))
    m.text = tf.function(lambda: tf.io.read_file(m.asset), input_signature=[])
    m.nested = tf.function(lambda d, *, bias: Pair(d["a"] - bias, {"sum": d["a"] + d["b"][0]}))
    spec = tf.TensorSpec(*MATRIX)
    m.nested.get_concrete_function({"b": [spec], "a": spec}, bias=tf.TensorSpec([]))
    m.split = support.traced(lambda words: tf.strings.bytes_split(words), tf.TensorSpec(*TEXT))
    m.lengths = support.traced(
        lambda r: r.row_lengths(), tf.RaggedTensorSpec([None, None], "string")
    )
    tf.saved_model.save(m, str(folder), support.traced(lambda x: {"y": m.dense(x)}))
    return folder


def arithmetic(k):
    def f(x, scale=2.0, *, power=2):
        n = k.op.Cast(x=x * 4, DstT=tf.int32)
        return {
            "floats": (1 - x) * scale / 3 + abs(-x) ** power + x % 2 + 7 // (abs(x) + 1),
            "ints": [n / 2, n // 2, n % 3, ~n & 6 | 1 ^ n],
            "bools": ((x > 0) & (x <= 2) | ~(x >= -1)) ^ (x < 1),
            "packed": x * [x[0, 0], 2.0, x[1, 1]],
            "product": np.float32([[1, 2]]) @ x[:2] @ np.ones((3, 2), "float32"),
        }

    return f, [MATRIX], [X]


def slices(k):
    def f(x):
        i = k.op.Shape(input=x)[0] - 1
        return x[0], x[-1, ::-1], x[..., None, 1:], x[i], x[:i, -1], x[None, np.array(0) :, :-1:2]

    return f, [MATRIX], [X]


def structures(k):
    def f(batch, bias=HALF):
        low, high = k.functions["nested"]({"a": batch["q"], "b": [batch["p"]]}, bias=bias)
        best, index = k.op.TopKV2(input=low, k=2)
        return Pair({"Z/top": best, "a": index}, [high["sum"], 3])

    return f, [{"q": MATRIX, "p": MATRIX}], [{"q": X, "p": X * 3}]


def calls(k):
    def f(x):
        once = k.functions["dense"](k.functions["shift"](x))
        return k.functions["dense"](once, double=True) + k.signatures["serving_default"](x=x)["y"]

    return f, [MATRIX], [X]


def tables_and_assets(k):
    def f(words):
        ragged = k.functions["split"](words + "c")
        return k.functions["ids"](words), k.functions["text"](), k.functions["lengths"](ragged)

    return f, [TEXT], [WORDS]


def effects(k):
    def f(x):
        before = k.functions["read"]()
        k.functions["add"](x[0, 0])
        between = k.functions["read"]()
        k.functions["scale"](3.0)
        k.cond(x[0, 0] > 0, lambda: k.functions["add"](10.0), lambda: k.functions["add"](99.0))
        k.while_loop(lambda i: i < 3, lambda i: [(k.functions["scale"](2.0), i + 1)[1]], [0])
        after = k.functions["read"]()
        k.functions["add"](1.0)
        return after, between, before

    return f, [MATRIX], [X]


def reads_before_writes(k):
    """Each read is slow to start, so a later write overtakes it unless an edge forbids that."""

    def slow_read(x):
        for _ in range(20):
            x = k.op.Tanh(x=x)
        return k.functions["add_to"](x)

    def f(x):
        def row(item):
            k.functions["add"](1.0)
            return slow_read(item)

        k.functions["scale"](0.0)  # Other programs may have changed the variable.
        rows = k.map_fn(row, x)
        inside = k.cond(x[0, 0] > 0, lambda: slow_read(x[0]), lambda: x[0])
        k.functions["scale"](2.0)
        (total,) = k.while_loop(
            lambda _: k.functions["add"](1.0) < 10, lambda v: [slow_read(v)], [x[0]]
        )
        return rows, inside, total

    return f, [MATRIX], [X]


def known_branch(k):
    def f(x):
        has_three = k.op.Equal(x=k.op.Shape(input=x)[1], y=3)
        chosen = k.cond(k.op.Shape(input=x)[1] > 2, lambda: x * x, lambda: x[0])
        total = k.op.Sum(input=k.op.Reshape(tensor=chosen, shape=[-1]), axis=0)
        return total, k.op.Any(input=has_three[None], axis=0)

    return f, [MATRIX], [X]


def branches(k):
    def f(x):
        y = x * 2

        def inner():
            return k.cond(x[0, 1] > 0, lambda: y, lambda: k.functions["dense"](y + x))

        return k.cond(x[0, 0] > 0, lambda: {"a": inner(), "b": 1}, lambda: {"a": -x, "b": 2})

    return f, [MATRIX], [X]


def loops(k):
    def f(x):
        def body(i, state):
            return i + 1, {"h": k.functions["dense"](state["h"]) + x}

        _, state = k.while_loop(lambda i, _: i < 9, body, (0, {"h": x}), maximum_iterations=3)
        _, grown = k.while_loop(
            lambda i, _: i < 2,
            lambda i, v: [i + 1, k.op.ConcatV2(values=[v, v * 2], axis=0)],
            [0, x[0]],
            [k.shape([]), k.shape([None])],
        )
        return state["h"], grown

    return f, [MATRIX], [X]


def maps(k):
    def f(x):
        def row(pair):
            inner = k.map_fn(lambda item: item * pair[1][0] + x[0, 0], pair[0])
            return {"dense": k.functions["dense"](inner[None])[0], "sign": pair[0] > 0}

        return k.map_fn(row, (x, x + 1))

    return f, [MATRIX], [X]


def random_program(seed):
    def program(k):
        def f(x):
            return expression(k, random.Random(seed), [x], 3) + x

        return f, [MATRIX], [X]

    program.__name__ = f"random_{seed}"
    return program


def expression(k, rng, values, depth):
    """Return a value with the shape of the given ones. Each callable has a seed of its own."""
    if depth == 0:
        return rng.choice(values)
    a, seeds = expression(k, rng, values, depth - 1), [rng.random(), rng.random()]

    def inner(seed, *more):
        return expression(k, random.Random(seed), [*values, a, *more], depth - 1)

    return rng.choice(
        [
            lambda: a * inner(seeds[0]) - 0.5,
            lambda: k.op.Sin(x=a[:, ::-1]),
            lambda: k.functions["dense"](a, double=seeds[0] < 0.5),
            lambda: k.cond(a[0, 1] > 0, lambda: inner(seeds[0]), lambda: inner(seeds[1])),
            lambda: k.while_loop(
                lambda i, _: i < 2, lambda i, v: (i + 1, k.op.Tanh(x=inner(seeds[0], v))), (0, a)
            )[1],
            lambda: k.map_fn(lambda row: row * inner(seeds[0])[0], a),
        ]
    )()


PROGRAMS = [
    arithmetic,
    slices,
    structures,
    calls,
    tables_and_assets,
    effects,
    reads_before_writes,
    known_branch,
    branches,
    loops,
    maps,
]
PROGRAMS += [random_program(seed) for seed in range(6)]
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


def specs(library, given):
    if isinstance(given, tuple):
        return library.TensorSpec(*given)
    if isinstance(given, dict):
        return {key: specs(library, item) for key, item in given.items()}
    return [specs(library, item) for item in given]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folders of tfmsg's model and of TensorFlow's, which both have every program."""
    folder = tmp_path_factory.mktemp("tracing")
    base = save_base(folder / "base")
    model, loaded = tfmsg.load(base), tf.saved_model.load(str(base))
    with model.edit() as edit:
        for program in PROGRAMS:
            f, given, _ = program(kit(tfmsg, edit.functions, edit.signatures))
            edit.add_function(program.__name__, f, specs(tfmsg, given))
            edit.add_signature(program.__name__, function=program.__name__)
    model.save(folder / "ours")
    for program in PROGRAMS:
        f, given, _ = program(kit(tf, vars(loaded), loaded.signatures))
        setattr(loaded, program.__name__, support.traced(f, *specs(tf, given)))
    tf.saved_model.save(loaded, str(folder / "theirs"))
    return folder / "ours", folder / "theirs"


@pytest.fixture(scope="module")
def loaded(saved):
    return [tf.saved_model.load(str(path)) for path in saved]


def call(model, program):
    """Return a program's results, their gradients, and the state that it leaves."""
    model.total.assign(1.0)
    inputs = tf.nest.map_structure(tf.constant, program(None)[2])
    floats = [each for each in tf.nest.flatten(inputs) if each.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        result = getattr(model, program.__name__)(*inputs)
        parts = [each for each in tf.nest.flatten(result) if each.dtype == tf.float32]
        loss = sum((tf.reduce_sum(tf.sin(each)) for each in parts), tf.constant(0.0))
    gradients = tape.gradient(loss, [*floats, model.w], unconnected_gradients="zero")
    return result, [tf.convert_to_tensor(each) for each in gradients], model.total.numpy()


def assert_close(actual, expected):
    for ours, theirs in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if theirs.dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
        else:
            assert ours.tolist() == theirs.tolist()


@each_program
def test_the_stored_specs_are_tensorflows(saved, program):
    ours, theirs = (tfmsg.load(path).functions[program.__name__] for path in saved)
    assert ours.spec.proto == theirs.spec.proto
    for part in "args", "kwargs", "outputs":
        mine, other = (getattr(function.traces[0], part) for function in (ours, theirs))
        assert tfmsg.encode_structure(mine).proto == tfmsg.encode_structure(other).proto, part


def test_ops_take_the_names_that_tensorflow_gives_their_arguments():
    x = tfmsg.Graph().add("Placeholder", dtype="float32", shape=[1, 2]).outputs[0]
    for name in set(dir(tfmsg.raw_ops)) & set(dir(tf.raw_ops)):
        ours, theirs = (getattr(library.raw_ops, name) for library in (tfmsg, tf))
        renamed = _TENSORFLOW_NAMES.get(name, {})
        expected = [renamed.get(each, each) for each in inspect.signature(theirs).parameters]
        assert list(inspect.signature(ours).parameters) == expected, name
    assert tfmsg.raw_ops.Squeeze(input=x, axis=[0]).shape == [2]


def test_signature_keys_are_tensorflows(tmp_path):
    def f(Image, pair, named):
        return {"Top-1": Image + pair[0] + pair[1] + named}

    given = [MATRIX, [MATRIX, MATRIX], (*MATRIX, "Other")]
    function = support.traced(f, *specs(tf, given))
    support.save_module(str(tmp_path), function, f=function)
    model = tfmsg.load(tmp_path)
    with model.edit() as edit:
        edit.add_function("g", f, specs(tfmsg, given))
        for path in "fg":
            edit.add_signature(path, function=path)
    theirs, ours = (model.functions[path].traces[0] for path in "fg")
    assert repr((ours.args, ours.outputs)) == repr((theirs.args, theirs.outputs))
    assert {"Image", "Other"} < model.signatures["g"].inputs.keys() & model.signatures[
        support.KEY
    ].inputs
    assert model.signatures["g"].inputs.keys() == model.signatures["f"].inputs.keys()


@each_program
def test_results_gradients_and_state(loaded, program):
    ours, theirs = (call(model, program) for model in loaded)
    tf.nest.assert_same_structure(ours[0], theirs[0])
    assert_close(ours, theirs)


def feeds_of(model, program):
    keys = model.signatures[program.__name__].inputs
    if program is structures:
        return dict(zip(sorted(keys), [X * 3, X, np.float32(0.5)], strict=True))
    return dict(zip(keys, program(None)[2], strict=True))


def expected_of(loaded, program):
    loaded[1].total.assign(1.0)
    return tf.nest.flatten(getattr(loaded[1], program.__name__)(*program(None)[2]))


def in_order(outputs):
    return [outputs[key] for key in sorted(outputs)]


@pytest.mark.parametrize("loader", loaders.LOADERS)
def test_every_loader_runs_the_signatures(saved, loaded, loader):
    model = tfmsg.load(saved[0])
    with loader(saved[0]) as run:
        results = [run(program.__name__, feeds_of(model, program)) for program in PROGRAMS]
    for program, outputs in zip(PROGRAMS, results, strict=True):
        assert_close(in_order(outputs), expected_of(loaded, program))


def test_the_model_passes_check_slim_and_freeze(saved, loaded, tmp_path):
    model = tfmsg.load(saved[0])
    assert [str(finding) for finding in tfmsg.check(model).findings] == []
    tfmsg.slim(model).save(tmp_path / "slim")
    with loaders.cpp(tmp_path / "slim") as run:
        for program in PROGRAMS:
            feeds, expected = feeds_of(model, program), expected_of(loaded, program)
            assert_close(in_order(run(program.__name__, feeds)), expected)
            # These write a variable, or read a file.
            if program not in (effects, reads_before_writes, tables_and_assets):
                frozen = tfmsg.freeze(model, signature=program.__name__, simplify=True)
                fed = {frozen.inputs[key]: value for key, value in feeds.items()}
                assert_close(in_order(support.run(frozen, frozen.outputs, fed)), expected)


def test_an_imported_function_and_frozen_graphs_keep_their_own_state(saved, tmp_path):
    other = save_base(tmp_path / "other", vocabulary="zz\na\n", factor=-2)
    reference, host = tf.saved_model.load(str(other)), tf.saved_model.load(str(saved[1]))
    frozen = tfmsg.freeze(other)
    model = tfmsg.load(saved[0].with_name("base"))
    with (second := tfmsg.load(other)).edit() as edit:
        edit.add_signature("ids", function="ids")
    frozen_ids = tfmsg.freeze(second, signature="ids")
    with model.edit() as edit:
        edit.import_function(other, "dense", "second")

        def chain(x, words):
            y = edit.functions["second"](edit.functions["dense"](x))
            ids = edit.functions["ids"](words), frozen_ids(words)["output_0"]
            return frozen(x=frozen(y)["y"])["y"], *ids

        edit.add_function("chain", chain, input_signature=specs(tfmsg, [MATRIX, TEXT]))
        edit.add_signature("chain", function="chain")
    model.save(tmp_path / "chained")
    y = reference.dense(reference.dense(reference.dense(host.dense(X))))
    expected = [y, host.ids(WORDS), reference.ids(WORDS)]
    for run in loaders.RUNNERS:
        outputs = run(tmp_path / "chained", ["serve"], "chain", {"x": X, "words": WORDS})
        assert_close(in_order(outputs), expected)


def test_a_tensorflow_1_model_is_wrapped_and_exported(tmp_path):
    def build(x):
        w = support.v1.get_variable("w", initializer=1.5, use_resource=False)
        return tf.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, v * w), (0, x))[1], None

    with support.old_control_flow():
        support.save_v1(str(tmp_path / "old"), build)
    frozen = tfmsg.freeze(tmp_path / "old")

    def batched(x):
        return {"y": tfmsg.map_fn(lambda item: frozen(x=item)["y"], x) + frozen(1.0)["y"]}

    graph = tfmsg.trace(batched, [tfmsg.TensorSpec([None])])
    assert not tfmsg.check(graph).findings
    tfmsg.export(graph).save(tmp_path / "new")
    assert support.served(tmp_path / "new", np.float32([1, 2])) == [[6.75, 10.125]] * 3


def random_index(rng, shape):
    def part(size):
        bound = lambda: rng.choice([None, rng.randint(-size - 1, size + 1)])  # noqa: E731
        return rng.choice(
            [
                rng.randrange(-size, size),
                slice(bound(), bound(), rng.choice([None, 1, 2, -1, -2])),
                slice(None),
                [rng.randrange(-size, size) for _ in range(2)],
                np.array([[rng.randrange(-size, size)] for _ in range(3)]),
                np.array(rng.sample([True] * 2 + [False] * (size - 2), size)),
            ]
        )

    parts = [part(size) for size in shape]
    start = rng.randint(0, len(parts))
    if rng.random() < 0.5:
        parts[start : rng.randint(start, len(parts))] = [...]
    else:
        del parts[max(start, 1) :]
    if rng.random() < 0.3:
        parts.insert(rng.randint(0, len(parts)), None)
    return tuple(parts)


def test_indexing_and_matmul_are_numpys():
    array, rng = np.arange(120, dtype="float32").reshape(2, 3, 4, 5), random.Random(0)
    indexes = [random_index(rng, array.shape) for _ in range(150)]

    def f(x):
        results = [x[index] for index in indexes]
        results += [x[x > 50], x[x[..., 0] > 30, 1], x[0, 0, 0] @ x[1, 1, 1], x @ x[0, 0, 0]]
        return {
            f"y{number:03}": result for number, result in enumerate([*results, x[0, 0, :, 0] @ x])
        }

    graph = tfmsg.trace(f, [tfmsg.TensorSpec([None, 3, None, 5])])
    fetches = {key: value.name for key, value in graph.outputs.items()}
    actual = support.run(graph.to_message(), fetches, {"x:0": array})
    for key, expected in f(array).items():
        assert_array_equal(actual[key], expected, key, strict=True)
        assert graph.outputs[key].shape.is_compatible_with(expected.shape)


@pytest.mark.parametrize(("batch", "is_frozen"), [(None, False), (1, False), (None, True)])
def test_the_image_classifier_example(tmp_path, batch, is_frozen):
    rng = np.random.default_rng(0)
    w = tf.Variable(np.float32(rng.normal(size=(8 * 6 * 3, 4))) / 10)

    def network(x):
        return tf.nn.softmax(tf.reshape(x, [-1, 8 * 6 * 3]) @ w)

    source = str(tmp_path / "model")
    support.save_function(source, network, tf.TensorSpec([batch, 8, 6, 3]), w=w)
    (tmp_path / "labels.txt").write_text("ant\nbee\ncat\ndog\n")
    script = Path(__file__).parents[2] / "examples" / "image_classifier.py"
    options = ["--labels", tmp_path / "labels.txt", "--top", "2", "--range", "-1", "1"]
    if is_frozen:
        frozen = tfmsg.freeze(source)
        frozen.save(source := tmp_path / "frozen.pb")
        options += ["--scores", frozen.outputs["output_0"]]
    subprocess.run([sys.executable, script, source, tmp_path / "out", *options], check=True)

    pixels = [rng.integers(0, 256, size, "uint8") for size in [(20, 9, 3), (5, 7, 1)]]
    images = [tf.io.encode_jpeg(pixels[0]).numpy(), tf.io.encode_png(pixels[1]).numpy()]
    decoded = [tf.image.resize(tf.io.decode_image(image, 3), [8, 6]) for image in images]
    best, index = tf.math.top_k(network(tf.stack(decoded) / 127.5 - 1), 2)
    expected = [tf.gather(["ant", "bee", "cat", "dog"], index), best]
    key = support.KEY if is_frozen else "classify"
    for run in loaders.RUNNERS:
        outputs = run(tmp_path / "out", ["serve"], key, {"images": np.array(images, object)})
        assert_close([outputs["labels"], outputs["scores"]], expected)
