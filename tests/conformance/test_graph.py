"""TensorFlow loads what each pass gives, and computes the same numbers as from the original."""

import random
import warnings

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import c_api_util, error_interpolation, function as legacy
from tensorflow.python.util import tf_stack

import tfmsg
from tests.conformance import corpus, tf_oracle
from tests.graph import graphs
from tfmsg import import_graph, inline, prune, walk
from tfmsg.cli import main

tf1 = tf.compat.v1
X = np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)
CALL_OPS = {"PartitionedCall", "StatefulPartitionedCall"}


def session(graph_def):
    """With optimizers off, so that they can neither hide a fault nor add an order."""
    graph_def = tf1.GraphDef.FromString(graph_def.SerializeToString())
    config = tf1.ConfigProto(inter_op_parallelism_threads=4, allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf1.OptimizerOptions.L0
    for nodes in graph_def.node, *(function.node_def for function in graph_def.library.function):
        for node in nodes:
            if node.op in CALL_OPS:  # A call optimizes its function as its own attr says.
                node.attr["config_proto"].s = config.SerializeToString()
    # tf.import_graph_def does the same, but then fails to wrap a function that has attrs.
    graph, options = tf.Graph(), c_api_util.ScopedTFImportGraphDefOptions()
    with (
        graph._c_graph.get() as c_graph,
        c_api_util.tf_buffer(graph_def.SerializeToString()) as data,
    ):
        c_api.TF_GraphImportGraphDefWithResults(c_graph, data, options.options)
    graph._add_new_tf_operations(compute_devices=False)
    return tf1.Session(graph=graph, config=config)


def run(graph_def, fetches="y:0", feeds=None):
    with session(graph_def) as opened:
        if any(node.name == "init" for node in opened.graph.get_operations()):
            opened.run("init")
        return opened.run(fetches, {"x:0": X} if feeds is None else feeds)


def calls_in(graph):
    names = {function.signature().name() for function in graph.library().function()}
    return [visit for visit in walk(graph) if visit.node.op() in CALL_OPS | names]


def build(compute):
    with tf.Graph().as_default() as graph:
        tf.identity(compute(tf1.placeholder(tf.float32, [2, 2], name="x")), name="y")
        tf.group(tf1.global_variables_initializer(), name="init")
    return graph.as_graph_def(add_shapes=True)


@tf.function
def pair(x):
    return x * 2 + 1, tf.tanh(x)


@tf.function
def nested(x):
    a, b = pair(x)
    return a @ pair(b)[1]


@tf.function
def branches(x):
    x = tf.cond(tf.reduce_sum(x) > 0, lambda: nested(x), lambda: pair(x)[0])
    return tf.switch_case(tf.size(x) % 3, [lambda: x, lambda: nested(x)])


@tf.function
def loop(x):
    for _ in tf.range(3):
        x = branches(x) / 4
    return x


@tf.function
def dataset(x):
    return (
        tf.data.Dataset.from_tensors(x).repeat(3).map(nested).reduce(x, lambda a, b: a + pair(b)[1])
    )


def variables(x):
    v = tf1.Variable(X)
    bump = tf.function(lambda by: [v.assign_add(by), None][1])
    read = tf.function(lambda: v + 0)

    @tf.function
    def steps(x):
        before = read()
        for _ in tf.range(2):
            bump(read() * x)
        return before - read()

    return steps(x)


def version_1_flow(compute):
    def wrapped(x):
        tf1.disable_control_flow_v2()
        try:
            return compute(x)
        finally:
            tf1.enable_control_flow_v2()

    return wrapped


@version_1_flow
def calls_in_a_version_1_loop(x):
    constant = tf.function(lambda x: pair(tf.ones([2, 2]))[0])

    def body(i, x):
        return i + 1, tf1.cond(i > 1, lambda: nested(x) / 4, lambda: constant(x))

    return tf1.while_loop(lambda i, _: i < 4, body, [0, x])[1]


@version_1_flow
def version_1_loops_in_calls(x):
    @legacy.Defun(tf.float32)
    def halve(x):
        return tf1.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x / 2), [0, x])[1]

    return halve(halve(x)) + halve(-x * x)


def legacy_calls(x):
    split = legacy.Defun(tf.float32, func_name="split")(lambda x: tuple(tf.unstack(x, 2)))
    join = legacy.Defun(tf.float32, func_name="join")(lambda x: tf.stack(split(x)[::-1]))
    return tf.cond(x[0, 0] > 0, lambda: join(x), lambda: x)


CASES = [nested, branches, loop, dataset, variables, legacy_calls]
CASES += [calls_in_a_version_1_loop, version_1_loops_in_calls]


@pytest.mark.parametrize("compute", CASES)
def test_inline_prune_and_import(compute):
    original = build(compute)
    expected = run(original)
    flat = inline(original)
    assert not calls_in(flat)
    assert {node.name for node in original.node} <= {node.name for node in flat.proto.node}
    for result in flat, prune(flat, ["y", "init"]), prune(original, ["y", "init"]):
        np.testing.assert_array_equal(run(result), expected)

    twice = import_graph(original, flat, prefix="again", input_map={"x": "y"}).graph
    with session(twice) as opened:
        opened.run(["init", "again/init"])
        found = opened.run("again/y:0", {"x:0": X})
    np.testing.assert_array_equal(found, run(original, feeds={"x:0": expected}))


def test_a_failed_assertion_still_stops_the_result():
    @tf.function
    def checked(x):
        tf.debugging.assert_positive(x)
        return x

    with pytest.raises(tf.errors.InvalidArgumentError, match="x > 0"):
        run(inline(build(checked)))


def test_calls_that_only_a_data_edge_orders():
    """The read does not use its argument, and the write is slow and gives no result."""

    def compute(x):
        v = tf1.Variable(X)

        @legacy.Defun(tf.float32, noinline=True)
        def write(x):
            large = tf.fill([600, 600], x[0, 0])
            v.assign(x * tf.reduce_max(large @ large @ large))
            return x

        @legacy.Defun(tf.float32, noinline=True)
        def read(unused):
            return v + 0

        return read(write(x))

    original = build(compute)
    expected, flat = run(original), inline(original, ignore_noinline=True)
    assert not calls_in(flat)
    assert not np.array_equal(expected, X)
    np.testing.assert_array_equal(run(flat), expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_keep_the_order_of_their_effects(seed):
    chance = random.Random(seed)

    def compute(x):
        cells = [tf1.Variable(X * scale) for scale in (1, 2)]
        steps = [
            step
            for v in cells
            for step in (
                lambda x, v=v: x - v,
                lambda x, v=v: [v.assign(tf.tanh(x @ x)), x][1],
                lambda x, v=v: [v.assign_add(tf.ones([2, 2])), tf.sin(x)][1],
            )
        ]
        for _ in range(5):
            a, b, c = chance.choices(steps, k=3)
            shapes = [
                lambda x, a=a, b=b, c=c: c(b(a(x))),
                lambda x, a=a, b=b, c=c: a(x) + b(x) * c(x),
                lambda x, a=a, b=b, c=c: tf.cond(x[0, 0] > 0, lambda: a(b(x)), lambda: c(x)),
            ]
            steps.append(tf.function(chance.choice(shapes), autograph=False))
        return tf.function(lambda x: steps[-1](steps[-2](x)) + sum(cells), autograph=False)(x)

    original = build(compute)
    expected, flat = run(original), inline(original)
    for _ in range(3):
        np.testing.assert_array_equal(run(flat), expected)


@pytest.mark.parametrize("name", ["Softmax", "Tanh", "Mean", "Concat", "Pack"])
def test_polymorphic_functions_with_lists(name):
    """TensorFlow's own gradient functions have attrs, and lists among their inputs and outputs."""
    attrs = {"T": tf1.AttrValue(type=1)}
    row, axis = X[0], np.int32(0)
    values = {"Mean": [X, np.int32([0]), row], "Concat": [axis, X, X, np.vstack([X, -X])]}
    values |= {"Pack": [row, row, X]}
    if name in ("Concat", "Pack"):
        attrs["N"] = tf1.AttrValue(i=2)
    attrs |= {"axis": tf1.AttrValue(i=0)} if name == "Pack" else {}
    encoded = {key: value.SerializeToString() for key, value in attrs.items()}
    original = tf1.GraphDef()
    gradient = original.library.function.add()
    gradient.ParseFromString(tf_oracle.gradient_function(name, encoded))
    gradient.signature.name = "Gradient"
    inputs = []
    for position, value in enumerate(values.get(name, [X, -X])):
        tensor = tf.make_tensor_proto(value)
        own = {"value": tf1.AttrValue(tensor=tensor), "dtype": tf1.AttrValue(type=tensor.dtype)}
        inputs.append(original.node.add(name=f"in{position}", op="Const", attr=own).name)
    original.node.add(name="y", op="Gradient", input=inputs, attr=attrs)
    flat = inline(original)
    assert not calls_in(flat)
    fetches = [f"y:{port}" for port in range({"Mean": 2, "Concat": 3}.get(name, len(inputs) - 1))]
    for found, expected in zip(run(flat, fetches, {}), run(original, fetches, {}), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_part_of_a_calls_outputs_as_a_list_in_a_function():
    split = graphs.function(
        "split(x) -> n=n:y:0, rows=u:output", "n = Neg(x)", "u = Unpack(x) num=2"
    )
    rows = graphs.function("rows(x) -> rows=c:rows", "c = split(x) N=2")
    for function in split, rows:
        function.signature.attr.add(name="N", type="int")
        function.signature.output_arg[-1].number_attr = "N"
    source = graphs.graph("x = Placeholder()", "y = rows(x) N=2 _noinline=true", split, rows)
    flat = inline(source)
    assert len(calls_in(flat)) == 1
    np.testing.assert_array_equal(run(flat, ["y:0", "y:1"]), X)


def test_cutting_gives_what_feeding_gives():
    original = build(lambda x: tf.add(*tf.unstack(nested(x), name="rows")))
    expected = run(original, feeds={"rows:0": X[0], "rows:1": X[1]})
    cut = prune(original, "y", ["rows:0", "rows:1"])
    assert len(cut.node()) == 4
    np.testing.assert_array_equal(run(cut, feeds={"rows:0": X[0], "rows_1:0": X[1]}), expected)


def test_functions_of_one_name_that_tensorflow_refuses():
    def traced(op):
        leaf = legacy.Defun(tf.float32, func_name="leaf")(lambda x: op(x))
        return build(legacy.Defun(tf.float32, func_name="top")(lambda x: leaf(x)))

    first, second = traced(tf.sin), traced(tf.cos)
    with tf.Graph().as_default():
        tf.import_graph_def(first)
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="same name"):
            tf.import_graph_def(second)
    merged, _, renames = import_graph(first, second, prefix="b", input_map={"x": "x"})
    assert set(renames) == {"top", "leaf"}
    np.testing.assert_array_equal(run(merged, ["y:0", "b/y:0"]), [run(first), run(second)])


def test_an_inlined_saved_model_loads_and_differentiates(tmp_path):
    module = tf.Module()
    module.v = tf.Variable(X)
    module.f = tf.function(lambda x: loop(x * module.v), [tf.TensorSpec([2, 2])])
    tf.saved_model.save(module, tmp_path / "model", signatures=module.f)
    arguments = ["inline", str(tmp_path / "model"), "-o", str(tmp_path / "flat")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    results = []
    for name in "model", "flat":
        loaded = tf.saved_model.load(tmp_path / name)
        with tf.GradientTape() as tape:
            y = loaded.f(X)
        served = loaded.signatures["serving_default"](x=tf.constant(X))["output_0"]
        results.append([y, tape.gradient(y, loaded.v), served])
    np.testing.assert_allclose(*results, rtol=1e-5)


def _feed(info):
    shape = [1 if dim.size < 0 else dim.size for dim in info.tensor_shape.dim]
    if info.dtype == tf.string:
        return np.full(shape, b"", object)
    return np.random.default_rng(0).random(shape).astype(tf.as_dtype(info.dtype).as_numpy_dtype)


def _signature_results(graph_def, item, wanted=None):
    """What each signature gives, leaving out those that TensorFlow cannot run on made-up input."""
    meta_graph, results = item.meta_graph(), {}
    with session(graph_def) as opened:
        if wanted != {} and (item.path / "variables" / "variables.index").exists():
            saver, prefix = meta_graph.saver_def, str(item.path / "variables" / "variables")
            opened.run(saver.restore_op_name, {saver.filename_tensor_name: prefix})
        names = {node.name for node in opened.graph.get_operations()}
        for key, signature in sorted(meta_graph.signature_def.items()):
            inputs = [i for i in signature.inputs.values() if i.name.split(":")[0] in names]
            fetches = {name: info.name for name, info in signature.outputs.items()}
            try:
                if key in wanted if wanted is not None else not key.startswith("__"):
                    results[key] = opened.run(fetches, {i.name: _feed(i) for i in inputs})
            except (tf.errors.OpError, ValueError, TypeError):
                if wanted is not None:
                    raise
    return results


@corpus.every_item
def test_corpus(item):
    model, original = tfmsg.load(item.path), item.meta_graph().graph_def
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        flat = inline(model, ignore_noinline=True)
    assert bool(calls_in(flat)) == any("still calls" in str(w.message) for w in caught)
    every_node = len(original.node) + sum(len(f.node_def) for f in original.library.function)
    assert sum(1 for _ in walk(model, unused=True)) == every_node
    doubled = import_graph(model, model, prefix="again")
    in_functions = (node for f in original.library.function for node in f.node_def)
    if not any("shared_name" in node.attr for node in in_functions):  # Else each keeps its own.
        assert not set(doubled.function_renames) - set(tfmsg.OpRegistry())
    try:
        expected = _signature_results(original, item)
    except (tf.errors.OpError, ValueError):
        return  # It has custom ops, or lacks nodes: TensorFlow cannot load the original either.
    meta_graph = item.meta_graph()
    outputs = [i.name for key in expected for i in meta_graph.signature_def[key].outputs.values()]
    outputs += filter(None, [meta_graph.saver_def.restore_op_name])
    outputs += filter(None, [meta_graph.saver_def.filename_tensor_name])
    for result in flat, prune(flat, outputs or original.node[-1].name), doubled.graph:
        np.testing.assert_equal(_signature_results(result, item, expected), expected)


def test_tensorflow_finds_the_stack_traces_of_merged_graphs():
    def traces(graph_def):
        found = tf_stack.LoadTracesFromDebugInfo(graph_def.debug_info)
        return {key: [(f.filename, f.lineno) for f in trace] for key, trace in found.items()}

    with tf.Graph().as_default() as first:
        tf.negative(tf1.placeholder(tf.float32, name="x"), name="y")
    with tf.Graph().as_default() as second:
        tf.tanh(tf1.placeholder(tf.float32, name="x"), name="y")
    a, b = first.as_graph_def(), second.as_graph_def()
    for graph, graph_def in (first, a), (second, b):
        operations = [("", operation) for operation in graph.get_operations()]
        graph_def.debug_info.CopyFrom(error_interpolation.create_graph_debug_info_def(operations))
    assert len(traces(b)) == 2
    assert traces(a) != traces(b)
    merged = import_graph(a, b, prefix="b").graph.proto
    assert traces(merged) == traces(a) | {f"b/{key}": trace for key, trace in traces(b).items()}
