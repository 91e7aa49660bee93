"""`freeze` drops or exposes the writes to variables, and `warmup` tells which of them are felt."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance.cases.support import (
    KEY,
    X,
    cli,
    old_control_flow,
    run,
    run_only_output,
    save_module,
    save_v1,
    traced,
    v1,
)
from tests.conformance.converters import run_onnx

STEPS = [X, X * -0.5, X + 1]
SEQUENCES = np.random.default_rng(0).normal(size=(3, 2, 5, 3)).astype(np.float32)


def save(program):
    """Save `program(x, a, b)`, and return TensorFlow's answers to STEPS, one after the other."""
    a, b = tf.Variable([1.0, 2, 3], name="a"), tf.Variable([0.5, -1, 4], name="b")
    save_module("model", traced(lambda x: {"y": program(x, a, b)}), a=a, b=b)
    model = tf.saved_model.load("model")
    return [model.signatures[KEY](tf.constant(x))["y"].numpy() for x in STEPS]


def stream(
    frozen, steps, runner=lambda graph, feeds, fetches: run(graph, fetches, feeds), state=()
):
    """Return the answers of a graph that is fed the state which its last run returned."""
    state, answers = dict(state), []
    fed, fetched = zip(*frozen.state.values(), strict=True)
    x, y = next(iter(frozen.inputs.values())), next(iter(frozen.outputs.values()))
    for step in steps:
        answer, *values = runner(frozen, {x: step, **state}, [y, *fetched])
        state = dict(zip(fed, values, strict=True))
        answers.append(answer)
    return answers


def repeat(count, step, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(y)), (0, start))[1]


def after(_, result):
    return result


def positive(x):
    return tf.reduce_sum(x) > 0


def kept_call(function):
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


def slices(rows, values):
    return tf.IndexedSlices(values, tf.constant(rows))


UNOBSERVED = {
    "counter": lambda x, a, b: after(a.assign_add(x[0]), x * b),
    "feeds_itself": lambda x, a, b: after(a.assign(a * b), x * b),
    "chain": lambda x, a, b: after([a.assign(b * 2), b.assign(a + x[0])], -x),
    "in_loop": lambda x, a, b: repeat(3, lambda y: after(a.assign_add(y[0]), y * b), x),
    "in_call": lambda x, a, b: kept_call(lambda: (a.assign_add(b) + 1, x * b))()[1],
    "decides_its_own_branch": lambda x, a, b: after(
        tf.cond(a[0] < 2, lambda: a.assign_add(b) + 0, lambda: b + 0), x * b
    ),
}
OBSERVED = {
    "next_call": lambda x, a, b: (y := x * a, a.assign(y[0]))[0],
    "this_call": lambda x, a, b: x * a.assign_add(b) * a.assign_sub(x[1]),
    "through_another": lambda x, a, b: (x * b, b.assign(a), a.assign_add(x[0]))[0],
    "in_loop": lambda x, a, b: repeat(3, lambda y: y + a.assign_add(y[0] * 0.1), x) + a,
    "in_one_branch": lambda x, a, b: (
        tf.cond(positive(x), lambda: x * a.assign_add(b), lambda: x * b) + a
    ),
    "in_case": lambda x, a, b: tf.switch_case(
        tf.cast(positive(x), tf.int32), [lambda: x * b.assign(a), lambda: x * a.assign_add(b)]
    ),
    "branch_in_loop": lambda x, a, b: repeat(
        2, lambda y: tf.cond(positive(y), lambda: y - a.assign_add(b), lambda: y * a), x
    ),
    "in_call": lambda x, a, b: (f := kept_call(lambda y: y * a.assign_add(b)))(f(x)),
    "as_predicate": lambda x, a, b: tf.cond(a.assign_add(b)[0] > 1.7, lambda: x, lambda: -x),
    "as_trip_count": lambda x, a, b: repeat(tf.cast(a.assign_add(b)[2], tf.int32), tf.sin, x),
    "scatter": lambda x, a, b: (
        x * a.scatter_add(slices([0, 2, 0], x[0])) * b.scatter_update(slices([1], 7.0))
    ),
    "scatter_nd": lambda x, a, b: x * a.scatter_nd_sub([[2], [0]], x[0, :2]),
    "slice": lambda x, a, b: x * a[1:].assign(a[:2] + x[0, :2]),
}


@pytest.mark.parametrize("name", UNOBSERVED)
def test_a_write_that_reaches_no_output_is_dropped(name):
    expected = save(UNOBSERVED[name])
    frozen = tfmsg.freeze("model")
    assert_allclose([run_only_output(frozen, x) for x in STEPS], expected, rtol=1e-6)
    assert not [op for op in frozen.ops if "Var" in op]
    assert tfmsg.warmup("model").signatures


@pytest.mark.parametrize("name", OBSERVED)
def test_a_write_that_reaches_an_output_is_refused_or_exposed(name):
    expected = save(OBSERVED[name])
    with pytest.raises(tfmsg.FailedPreconditionError, match=r"--writes expose.*--writes drop"):
        tfmsg.freeze("model")
    with pytest.raises(tfmsg.InvalidArgumentError, match="changes a variable"):
        tfmsg.warmup("model")
    for simplify in False, True:
        frozen = tfmsg.freeze("model", writes="expose", simplify=simplify)
        assert_allclose(stream(frozen, STEPS), expected, rtol=1e-5)
        assert tfmsg.check(frozen).ok


def test_drop_keeps_every_variable_at_its_saved_value():
    save(OBSERVED["in_loop"])
    frozen = tfmsg.freeze("model", writes="drop")
    assert_allclose(run_only_output(frozen, X), X + 4 * np.float32([1, 2, 3]))
    assert frozen.state == {}


def test_a_loop_that_a_write_ends_is_exposed_but_not_dropped():
    def program(x, a, b):
        return tf.while_loop(lambda _: a[2] < 9, lambda y: [y + a.assign_add(b)], [x])[0]

    expected = save(program)
    with pytest.raises(tfmsg.FailedPreconditionError, match="never end"):
        tfmsg.freeze("model", writes="drop")
    assert_allclose(stream(tfmsg.freeze("model", writes="expose"), STEPS), expected)


def test_an_assertion_observes_a_variable():
    save(lambda x, a, b: after(tf.debugging.assert_less(a.assign_add(b), 99.0), x))
    with pytest.raises(tfmsg.FailedPreconditionError, match="writes the variable 'a'"):
        tfmsg.freeze("model")


def test_a_check_before_a_dropped_write_still_runs():
    def build(x):
        write = v1.Variable(0.0).assign(tf.debugging.check_numerics(x, "bad input"))
        with tf.control_dependencies([write]):
            return x + 1, None

    save_v1("model", build)
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad input"):
        run_only_output(tfmsg.freeze("model"), np.nan)


def test_warmup_minds_what_another_signature_reads():
    total = tf.Variable(0.0)
    add = traced(lambda x: {"y": after(total.assign_add(1.0), x)})
    save_module("model", {"add": add, "read": traced(lambda x: {"y": x * total})}, total=total)
    with pytest.warns(UserWarning, match="'add'.*changes a variable"):
        tfmsg.warmup("model")


@pytest.mark.parametrize("start", [1, -300])  # The second makes the counter's low half overflow.
def test_a_generator_streams(start):
    generator = tf.random.Generator.from_state([start, 5, 7], "philox")
    save_module("model", traced(lambda x: {"y": x + generator.normal([3])}), generator=generator)
    expected = [x + generator.normal([3]) for x in STEPS]
    assert_allclose(stream(tfmsg.freeze("model", writes="expose"), STEPS), expected, rtol=1e-6)
    assert_allclose(run_only_output(tfmsg.freeze("model", writes="drop"), X), expected[0])


@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflow_1_state_streams_round_a_loop(use_resource):
    def build(x):
        state = v1.Variable(0.5, use_resource=use_resource)
        new = repeat(2, lambda y: y * 0.5 + x, state + 0)
        with tf.control_dependencies([state.assign(new)]):
            return new + state, None

    with old_control_flow():
        save_v1("model", build)
    with tf.Graph().as_default(), v1.Session() as session:
        y = v1.saved_model.load(session, ["serve"], "model").signature_def[KEY].outputs["y"]
        expected = [session.run(y.name, {"x:0": x}) for x in (1, 2, 3)]
    assert_allclose(stream(tfmsg.freeze("model", writes="expose"), [1, 2, 3]), expected)


def test_a_training_step_is_not_frozen_to_nothing():
    def build(x):
        weight = v1.Variable(1.0)
        v1.train.GradientDescentOptimizer(0.1).minimize(weight * x, name="train")
        return weight * x, None

    save_v1("model", build)
    with pytest.raises(tfmsg.FailedPreconditionError, match="writes the variable"):
        tfmsg.freeze("model", outputs="train")
    with pytest.raises(tfmsg.UnimplementedError, match="ApplyGradientDescent"):
        tfmsg.freeze("model", outputs="train", writes="expose")


def test_a_keras_lstm_with_dropout_freezes_and_warms_up():
    layer = keras.layers.LSTM(4, dropout=0.3, recurrent_dropout=0.3)
    model = keras.Sequential([keras.Input((5, 3)), layer])
    model.export("model", verbose=False)
    frozen = tfmsg.freeze("model")
    assert_allclose(run_only_output(frozen, SEQUENCES[0]), model(SEQUENCES[0]), atol=1e-6)
    assert not [
        name for name in (*frozen.ops, *frozen.variables) if "Random" in name or "seed" in name
    ]
    assert cli("warmup", "model", "-o", "warm").stdout.startswith("Wrote 2 requests")


def test_a_stateful_lstm_streams_through_onnx():
    layer = keras.layers.LSTM(4, stateful=True)
    model = keras.Sequential([keras.Input((5, 3), batch_size=2), layer])
    model.export("model", verbose=False)
    expected = [model(x).numpy() for x in SEQUENCES]
    frozen = tfmsg.freeze("model", writes="expose", simplify=True)
    assert_allclose(stream(frozen, SEQUENCES), expected, atol=1e-6)

    def in_onnx(graph, feeds, fetches):
        return run_onnx(v1.GraphDef.FromString(graph.SerializeToString()), feeds, fetches)

    zeros = {fed: np.zeros((2, 4), np.float32) for fed, _ in frozen.state.values()}
    assert_allclose(stream(frozen, SEQUENCES[:2], in_onnx, zeros), expected[:2], atol=1e-5)
    printed = json.loads(
        cli("freeze", "model", "--writes", "expose", "--json", "-o", "f.pb").stdout
    )
    assert printed["state"] == {name: list(pair) for name, pair in frozen.state.items()}
