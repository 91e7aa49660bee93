"""Graph edits keep side effects, TensorFlow 1 loops and branches, and recorded shapes right."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance import loaders
from tests.conformance.cases.support import (
    KEY,
    may_refuse,
    old_control_flow,
    run,
    run_only_output,
    save_function,
    save_v1,
    served,
    traced,
    v1,
)


def test_an_assertion_that_is_added_to_a_function_runs():
    tf.saved_model.save(
        tf.Module(), "m", traced(lambda x: {"y": tf.nn.relu(x)}, tf.TensorSpec([], name="x"))
    )
    model = tfmsg.load("m")
    with model.edit() as edit:
        for body in edit.graph.bodies():
            for relu in body.find(op="Relu"):
                body.add("Assert", body.add("Greater", relu.inputs[0], 0.0), [relu.inputs[0]])
    model.save("out")
    for load in loaders.RUNNERS:
        with pytest.raises(Exception, match="assertion failed"):
            load("out", ["serve"], "serving_default", {"x": np.float32(-1)})


def test_a_number_can_be_an_input_within_an_old_loop():
    with old_control_flow(), tf.Graph().as_default() as original:
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(
            tf.while_loop(
                lambda i, a: i < 2, lambda i, a: (i + 1, tf.nn.relu(a + 1, "act")), (0, x)
            )[1],
            "y",
        )
    graph = tfmsg.Graph(original.as_graph_def())
    graph.value("act").replace_all_uses_with(graph.add("Mul", graph.value("act"), 2.0))
    assert run(graph.to_message(), "y:0", {"x:0": 1}) == 10


def test_a_replacement_stays_in_its_old_branch():
    with old_control_flow(), tf.Graph().as_default() as original:
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.cond(x > 0, lambda: tf.nn.relu(x, "act"), lambda: -x), "y")
    graph = tfmsg.Graph(original.as_graph_def())
    graph.replace(graph["cond/act"], graph.constant(9.0))
    assert [run(graph.to_message(), "y:0", {"x:0": x}) for x in (1, -2)] == [9, 2]


def test_a_declared_output_shape_follows_an_edit_that_makes_it_unknown():
    root = tf.Module()
    root.f = traced(lambda x: tf.nn.relu(x), tf.TensorSpec([3]))
    tf.saved_model.save(root, "m")
    model = tfmsg.load("m")
    with model.edit() as edit:
        for body in edit.graph.bodies():
            for relu in body.find(op="Relu"):
                body.replace(
                    relu, body.add("Identity", body.add("Unique", relu.inputs[0]).outputs[0])
                )
    model.save("out")
    loaded, x = tf.saved_model.load("out"), tf.constant([1.0, 1.0, 2.0])
    assert tf.function(lambda x: tf.size(loaded.f(x)), autograph=False)(x) == len(loaded.f(x)) == 2


def test_a_captured_constant_can_take_another_shape():
    root, table = tf.Module(), tf.constant([1.0, 2.0, 3.0])
    root.f, root.g = (traced(f, tf.TensorSpec([])) for f in (lambda x: table * x, lambda x: x))
    tf.saved_model.save(root, "m")
    model = tfmsg.load("m")
    with may_refuse():
        with model.edit() as edit:
            (value,) = (
                node.outputs[0]
                for node in edit.graph.find(op="Const")
                if node.outputs[0].constant.shape == (3,)
            )
            value.constant = [1.0] * 5
        model.save("out")
        assert tf.saved_model.load("out").f(2.0).numpy().tolist() == [2] * 5


def test_a_new_scale_factor_leaves_no_stale_shapes():
    with tf.Graph().as_default() as original:
        size = tf.maximum(
            tf.floor(tf.constant([4.0, 4.0]) * tf.constant(2.0, name="scale") + 0.5), 1.0
        )
        tf.raw_ops.ResizeBilinear(
            images=v1.placeholder(tf.float32, [1, 4, 4, 1], "x"),
            size=tf.cast(size, tf.int32),
            name="y",
        )
    graph = tfmsg.Graph(original.as_graph_def(add_shapes=True))
    graph.value("scale").constant = 3.0
    assert run(graph.to_message(), "y:0", {"x:0": np.ones((1, 4, 4, 1))}).shape == (1, 12, 12, 1)


def slice_to(end):
    return tf.raw_ops.StridedSlice(
        input=[1.0, 2.0, 3.0], begin=np.int16([0]), end=end, strides=np.int16([1])
    )


@pytest.mark.parametrize(
    ("program", "old", "new"),
    [
        (slice_to, np.int16([1]), np.int16([2])),
        (lambda data: tf.io.decode_raw(data, tf.uint8), b"a", b"ab"),
    ],
)
def test_narrow_integers_and_strings_decide_shapes_too(program, old, new):
    with tf.Graph().as_default() as original:
        result = program(tf.constant(old, name="given"))
        result.set_shape([1])
        tf.raw_ops.Size(input=result, name="y")
    graph = tfmsg.Graph(original.as_graph_def(add_shapes=True))
    graph.value("given").constant = new
    assert graph.value(result.name).shape.is_compatible_with([2])
    assert run(graph.to_message(), "y:0") == 2


def test_a_new_op_does_not_drop_an_attr_that_matters():
    with tf.Graph().as_default() as original:
        tf.matmul(
            v1.placeholder(tf.float32, [1, 2], "x"),
            [[1.0, 2.0], [3.0, 4.0]],
            transpose_b=True,
            name="y",
        )
    graph, feeds = tfmsg.Graph(original.as_graph_def()), {"x:0": [[1, 0]]}
    with may_refuse():
        graph["y"].op = "BatchMatMulV2"
        assert_allclose(
            run(graph.to_message(), "y:0", feeds), run(original.as_graph_def(), "y:0", feeds)
        )


def test_control_consumers_are_nodes_that_can_be_edited():
    count = tf.Variable(0)

    def counted(x):
        count.assign_add(1)
        return {"y": x * 2}

    save_function("m", counted, tf.TensorSpec([], name="x"), count=count)
    model = tfmsg.load("m")
    with model.edit() as edit:
        body = edit.graph.functions[model.functions["f"].traces[0].name]
        (write,) = body.find(op="AssignAddVariableOp")
        for consumer in write.control_consumers:
            consumer.control_inputs.remove(write)
        if write in body.control_outputs:
            body.control_outputs.remove(write)
        body.remove(write)
    assert run_only_output(tfmsg.freeze(model), np.float32(3)) == 6


def nested_flow(x, act=lambda a, outer: tf.nn.relu(a, "act")):
    """An activation on a branch, in a loop, in a loop, on a branch."""
    outer = tf.identity(x * 3, "outer")

    def step(j, a):
        return j + 1, tf.cond(a < 5, lambda: act(a, outer), lambda: a - 7) + 1

    def inner(i, a):
        return i + 1, tf.while_loop(lambda j, a: j < 3, step, (0, a))[1]

    return tf.cond(x > 0, lambda: tf.while_loop(lambda i, a: i < 2, inner, (0, x))[1], lambda: -x)


def plain_loop(x, act=lambda a, outer: tf.nn.relu(a, "act")):
    """The activation goes straight to the next trip, so it must stop when the loop does."""
    outer = tf.identity(x * 3, "outer")
    return tf.while_loop(lambda i, a: i < 3, lambda i, a: (i + 1, act(a, outer)), (0, x))[1] + outer


def old_graph(program, *act):
    with old_control_flow(), tf.Graph().as_default() as graph:
        tf.identity(program(v1.placeholder(tf.float32, [], "x"), *act), "y")
    return graph.as_graph_def(add_shapes=True)


def bypass_a_product(g, act, outer):
    g.replace(act, product := g.add("Mul", outer, act.inputs[0]))
    g.bypass(product)


SCOPED_EDITS = {
    "number": (
        lambda g, act, outer: g.replace(act, g.add("Mul", act.inputs[0], 2.0)),
        lambda a, outer: a * 2,
    ),
    "outer input": (
        lambda g, act, outer: g.replace(act, g.add("Sub", outer, act.inputs[0])),
        lambda a, outer: outer - a,
    ),
    "constant": (
        lambda g, act, outer: g.replace(act, g.constant(4.0)),
        lambda a, outer: tf.constant(4.0),
    ),
    "outer node": (
        lambda g, act, outer: g.replace(act, g.add("Neg", outer)),
        lambda a, outer: -outer,
    ),
    "node in use": (
        lambda g, act, outer: g.replace(act, outer.producer),
        lambda a, outer: outer + 0,
    ),
    "uses": (
        lambda g, act, outer: act.outputs[0].replace_all_uses_with(outer),
        lambda a, outer: outer + 0,
    ),
    "one input": (
        lambda g, act, outer: act.inputs.__setitem__(0, g.constant(4.0)),
        lambda a, outer: tf.constant(4.0),
    ),
    "all inputs": (
        lambda g, act, outer: setattr(act, "inputs", [outer]),
        lambda a, outer: tf.nn.relu(outer),
    ),
    "control": (
        lambda g, act, outer: act.control_inputs.append(outer.producer),
        lambda a, outer: tf.nn.relu(a),
    ),
    "bypass": (bypass_a_product, lambda a, outer: outer + 0),
}


@pytest.mark.parametrize("program", [nested_flow, plain_loop])
@pytest.mark.parametrize("kind", SCOPED_EDITS)
def test_an_edit_in_old_control_flow_computes_what_the_changed_program_does(program, kind):
    edit, act = SCOPED_EDITS[kind]
    graph, expected = tfmsg.Graph(old_graph(program)), old_graph(program, act)
    assert graph["y"].op == "Identity"
    edit(graph, graph.value("act").producer, graph.value("outer"))
    config = v1.ConfigProto(operation_timeout_in_ms=20_000)
    for x in 1, 6, -2:
        feeds = {"x:0": x}
        assert run(graph.to_message(), "y:0", feeds, config) == run(expected, "y:0", feeds)


def test_a_value_cannot_leave_its_loop_or_cross_to_the_other_branch():
    graph = tfmsg.Graph(old_graph(nested_flow))
    before, act = graph.to_message(), graph.value("act")
    with pytest.raises(tfmsg.InvalidArgumentError, match="inside the loop"):
        graph["y"].inputs[0].replace_all_uses_with(act)
    with pytest.raises(tfmsg.InvalidArgumentError, match="another branch"):
        act.replace_all_uses_with(graph.value("sub"))
    with pytest.raises(tfmsg.InvalidArgumentError, match="result of the loop"):
        graph.add("Mul", act, graph["y"])
    assert graph.to_message() == before


def call(f, x):
    return tf.function(f, autograph=False)(x)


CALLERS = {
    "call": lambda f, x: call(lambda x: call(f, x), x),
    "unused call": lambda f, x: [call(f, x), x][1],
    "branch": lambda f, x: tf.cond(x < 5, lambda: f(x), lambda: x),
    "loop": lambda f, x: tf.while_loop(lambda i, a: i < 2, lambda i, a: (i + 1, f(a)), (0, x))[1],
}


def edit_at_relu(change):
    model = tfmsg.load("m")
    with model.edit() as edit:
        for body in edit.graph.bodies():
            for relu in body.find(op="Relu"):
                change(body, relu)
    model.save("out")


@pytest.mark.parametrize("caller", CALLERS)
def test_an_added_assertion_runs_through_every_caller(caller):
    save_function("m", lambda x: {"y": CALLERS[caller](tf.nn.relu, x)}, tf.TensorSpec([], name="x"))
    edit_at_relu(lambda body, relu: body.add("Assert", body.add("Greater", relu, 0.0), [relu]))
    assert served("out", np.float32(2)) == [2, 2, 2]
    for load in loaders.RUNNERS:
        with pytest.raises(Exception, match="assertion failed"):
            load("out", ["serve"], "serving_default", {"x": np.float32(-1)})


@pytest.mark.parametrize("caller", CALLERS)
def test_added_writes_run_in_order_with_the_other_uses_of_their_variable(caller):
    def save(folder, writes):
        v = tf.Variable(1.0)

        def inner(x):
            y = tf.nn.relu(x * v)
            if writes:
                v.assign(3.0)
                v.assign_add(4.0)
            return y

        def outer(x):
            return {"y": v * 1000 + CALLERS[caller](inner, x) + v * 100}

        save_function(folder, outer, tf.TensorSpec([], name="x"), v=v)

    def write(body, relu):
        (handle,) = (value for value in body.arguments if value.dtype == tfmsg.DT_RESOURCE)
        body.add("AssignVariableOp", handle, 3.0)
        body.add("AssignAddVariableOp", handle, 4.0)

    save("m", writes=False)
    save("expected", writes=True)
    edit_at_relu(write)
    assert served("out", np.float32(2)) == served("expected", np.float32(2))


@pytest.mark.parametrize("program", [nested_flow, plain_loop])
def test_an_assertion_runs_in_the_old_control_flow_of_a_function(program):
    original = old_graph(program)
    graph = tfmsg.Graph()
    body = graph.functions.add(tfmsg.graph_to_function(original, "f", inputs=["x"], outputs=["y"]))
    (a,) = body.find(op="Relu")[0].inputs
    body.add("Assert", body.add("NotEqual", a, 0.5), [a])
    x = graph.add("Placeholder", dtype="float32", shape=[], name="x")
    graph.add("PartitionedCall", [x], f="f", name="y")
    for x in 1, 6, -2:
        assert run(graph.to_message(), "y:0", {"x:0": x}) == run(original, "y:0", {"x:0": x})
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        run(graph.to_message(), "y:0", {"x:0": 0.5})


def test_a_loop_takes_a_body_whose_result_now_grows():
    def program(x):
        def body(i, a):
            return i + 1, tf.nn.relu(a) + tf.cast(tf.size(a, tf.int64), tf.float32)

        return {"y": tf.while_loop(lambda i, a: i < 2, body, (0, x))[1]}

    save_function("m", program, tf.TensorSpec([1], name="x"))
    edit_at_relu(lambda body, relu: body.replace(relu, body.add("Tile", relu.inputs[0], [2])))
    assert served("out", np.float32([1])) == [[3] * 4] * 3


@pytest.mark.parametrize("op", ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"])
def test_a_transpose_is_carried_over_to_a_new_op_and_back(op):
    with tf.Graph().as_default() as original:
        x = v1.placeholder(tf.float32, [2, 2], "x")
        tf.matmul(x, [[1.0, 2.0], [3.0, 4.0]], transpose_a=True, name="y")
    graph, feeds = tfmsg.Graph(original.as_graph_def()), {"x:0": [[1, 5], [0, 2]]}
    for each in op, "MatMul":
        graph["y"].op = each
        assert_allclose(
            run(graph.to_message(), "y:0", feeds), run(original.as_graph_def(), "y:0", feeds)
        )


def test_a_write_in_an_old_loop_comes_between_the_reads_before_and_after_it():
    with old_control_flow(), tf.Graph().as_default() as original:
        v = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="v", name="v")
        x = v1.placeholder(tf.float32, [], "x")
        start = tf.raw_ops.AssignVariableOp(resource=v, value=x)
        last = plain_loop(x)
        with tf.control_dependencies([start, last]):
            tf.identity(tf.raw_ops.ReadVariableOp(resource=v, dtype=tf.float32), "y")
    graph = tfmsg.Graph()
    function = tfmsg.graph_to_function(original.as_graph_def(), "f", ["x"], ["y"])
    body = graph.functions.add(function)
    body.add("AssignAddVariableOp", body["v"], body.find(op="Relu")[0])
    graph.add("PartitionedCall", [graph.constant(2.0)], f="f", name="y")
    config = v1.ConfigProto(operation_timeout_in_ms=20_000)
    assert run(graph.to_message(), "y:0", config=config) == 2 + 3 * 2


def test_the_shapes_of_a_datasets_elements_follow_an_edit():
    def program(x):
        elements = iter(tf.data.Dataset.from_tensors(x).map(tf.nn.relu))
        return {"y": tf.size(next(elements))}

    save_function("m", program, tf.TensorSpec([2], name="x"))
    model = tfmsg.load("m")
    with model.edit() as edit:
        for body in edit.graph.bodies():
            for relu in body.find(op="Relu"):
                body.replace(relu, body.add("Tile", relu.inputs[0], [2]))
            for get in body.find(op="IteratorGetNext"):
                (size,) = (node for node in body.find(op="Const") if node.name == "Size")
                body.replace(size, body.add("Size", get))
    model.save("out")
    assert served("out", np.float32([1, 2])) == [4, 4, 4]


def test_the_declared_shape_of_a_ragged_result_follows_an_edit():
    root = tf.Module()
    root.f = traced(
        lambda x: tf.RaggedTensor.from_row_splits(tf.nn.relu(x), [0, 1, 2], validate=False),
        tf.TensorSpec([2, 3]),
    )
    tf.saved_model.save(root, "m")
    edit_at_relu(lambda body, relu: body.replace(relu, body.add("Tile", relu.inputs[0], [1, 2])))
    loaded = tf.saved_model.load("out")
    size = tf.function(lambda x: tf.size(loaded.f(x).flat_values), autograph=False)
    assert size(tf.ones([2, 3])) == 12


def test_an_assertion_in_an_old_main_graph_runs_or_is_refused():
    save_v1("m", lambda x: (tf.nn.relu(x), None))

    def add_assertion(body, relu):
        return body.add("Assert", body.add("Greater", relu.inputs[0], 0.0), [relu.inputs[0]])

    with pytest.raises(tfmsg.FailedPreconditionError) as caught:
        edit_at_relu(add_assertion)
    assert "would never run" in caught.value.details[0]
    edit_at_relu(lambda body, relu: relu.control_inputs.append(add_assertion(body, relu)))
    for load in loaders.RUNNERS:
        with pytest.raises(Exception, match="assertion"):
            load("out", ["serve"], KEY, {"x": np.float32(-1)})
