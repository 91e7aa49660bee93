"""Reading a Graph, and each edit on its own."""

import copy
import pickle

import numpy as np
import pytest

import tfmsg
from tests.graph.graphs import FLOAT, function, functions_of, graph, lines, nodes_of, unary
from tfmsg import Graph
from tfmsg.schema import pb

NET = (
    "x = Placeholder()",
    "check = NoOp()",
    "net/a/Neg = Neg(x, ^check) device=/CPU:0 _class=[loc:@x]",
    "net/parts = Unpack(net/a/Neg) num=2",
    "y = Add(net/parts, net/parts:1, ^net/a/Neg) _class=[loc:@net/a/Neg]",
)
BODY = function(
    "f(x, v:resource) -> y=sum:z:0, same=x",
    "parts = Unpack(x) num=2",
    "sum = Add(parts:output:0, parts:output:1)",
    "write = AssignVariableOp(v, sum:z:0)",
    control=["write"],
)


@pytest.fixture
def g():
    return Graph(graph(*NET))


def written(g):
    message = g.to_message().proto
    return lines(message.node if g.name is None else message.node_def)


def test_nodes_and_values(g):
    node = g["net/a/Neg"]
    assert [each.name for each in g] == [line.split()[0] for line in NET]
    assert (len(g), "y" in g, node in g, "Neg" in g) == (5, True, True, False)
    assert (node.op, node.device, node.graph) == ("Neg", "/CPU:0", g)
    assert node.inputs == [g.value("x")]
    assert (node.control_inputs, node.control_consumers) == ([g["check"]], [g["y"]])
    second = g.value("parts:1")
    assert second is g["net/parts"].outputs[1]
    assert (second.name, second.port, second.dtype) == ("net/parts:1", 1, FLOAT)
    assert (second.uses, second.consumers) == ([(g["y"], 1)], [g["y"]])


def test_find(g):
    assert g.find(op="Neg") == g.find(name="*/a/*") == [g["net/a/Neg"]]
    assert g.find(["Add", "Un*"]) == [g["net/parts"], g["y"]]
    assert g.find("Add", "net/*") == []


def test_a_name_that_is_wrong_or_ambiguous(g):
    with pytest.raises(KeyError, match="Did you mean 'net/parts'"):
        g["parts"]
    with pytest.raises(tfmsg.InvalidArgumentError, match="has 2 outputs"):
        g.value("parts:2")
    g.add("Neg", g["x"], name="b/Neg")
    with pytest.raises(tfmsg.InvalidArgumentError, match="could be 'net/a/Neg', 'b/Neg'"):
        g.value("Neg")


def test_an_untouched_graph_comes_back_equal_and_is_a_copy():
    source = graph("y = Custom(later:0, gone:3, ^later, ^later) k=1", "later = f()", BODY)
    source.node[0].MergeFromString(b"\xf8\x07\x01")
    before = source.SerializeToString(deterministic=True)
    g = Graph(source)
    assert [value.producer.op for value in g["y"].inputs] == ["f", ""]
    assert len(g.bodies()) == 2
    assert g.to_message().proto.SerializeToString(deterministic=True) == before
    g["later"].name = "other"
    assert written(g)[0] == "y = Custom(other:0, gone:3, ^other)"
    assert g.to_message().proto.node[0].SerializeToString().endswith(b"\xf8\x07\x01")
    assert source.SerializeToString(deterministic=True) == before


def test_any_source_and_saving(g, tmp_path):
    g.save(path := tmp_path / "g.pbtxt")
    with pytest.raises(tfmsg.AlreadyExistsError):
        g.save(path)
    sources = path, path.read_bytes(), tfmsg.load(path), g, g.to_message()
    copies = [*map(Graph, sources), copy.deepcopy(g), pickle.loads(pickle.dumps(g))]
    assert all(other.to_message() == g.to_message() for other in copies)
    assert lines(tfmsg.prune(g, "x")) == ["x = Placeholder()"]
    assert tfmsg.diff(g, path) == []
    with pytest.raises(tfmsg.WrongTypeError, match="not a NodeDef"):
        Graph(tfmsg.NodeDef())


def test_add_infers_attrs_and_makes_constants():
    g = Graph()
    x = g.add("Placeholder", dtype="float64", shape=[], name="x")
    joined = g.add("ConcatV2", [g.add("Pack", x, 1), [2, 3]], 0, control_inputs=[x])
    assert written(g)[-1] == "ConcatV2 = ConcatV2(Pack, Const_1, Const_2, ^x)"
    assert joined.attrs == {"N": 2, "T": tfmsg.DT_DOUBLE, "Tidx": tfmsg.DT_INT32}
    assert joined.inputs[1].constant.dtype == np.float64
    assert x.outputs[0].shape == []


def test_a_custom_op_must_be_declared():
    with pytest.raises(tfmsg.NotFoundError, match="OpRegistry"):
        Graph().add("Qqqqq")
    ops = tfmsg.OpRegistry()
    ops.define("Qqqqq", outputs=["y: int32"])
    g = Graph(ops=ops)
    g.add("Qqqqq")
    assert Graph(g).value("Qqqqq").dtype == tfmsg.DT_INT32


def test_replace_takes_over_name_uses_edges_and_placement(g):
    old = g["net/a/Neg"]
    g.replace(old, g.add("Tanh", old.inputs[0]))
    assert written(g) == [line.split(" device")[0].split(" _")[0] for line in NET[:2]] + [
        "net/a/Neg = Tanh(x, ^check)",
        "net/parts = Unpack(net/a/Neg)",
        "y = Add(net/parts, net/parts:1, ^net/a/Neg)",
    ]
    assert (g["net/a/Neg"].device, g["net/a/Neg"].attrs["_class"]) == ("/CPU:0", [b"loc:@x"])
    assert g["y"].attrs["_class"] == [b"loc:@net/a/Neg"]
    assert old not in g


def test_bypass_keeps_the_order_of_effects(g):
    g.bypass(g["net/a/Neg"])
    assert written(g)[2:] == [
        "net/parts = Unpack(x, ^check)",
        "y = Add(net/parts, net/parts:1, ^x, ^check)",
    ]
    assert "_class" not in g["y"].attrs


def test_rename_takes_colocation_along(g):
    g["net/a/Neg"].name = "n"
    assert written(g)[-1] == "y = Add(net/parts, net/parts:1, ^n)"
    assert g["y"].attrs["_class"] == [b"loc:@n"]


def test_inserting_a_node_after_a_value(g):
    x = g.value("x")
    x.replace_all_uses_with(g.add("Tanh", g.add("Mul", x, 2)))
    assert [line for line in written(g) if "(x" in line or "(Tanh" in line] == [
        "Mul = Mul(x, Const)",
        "net/a/Neg = Neg(Tanh, ^check)",
    ]


def test_inputs_op_and_attrs_can_be_assigned(g):
    y = g["y"]
    y.op = "AddN"
    y.inputs.append(g["x"])
    y.inputs[0] = y.inputs[1]
    y.control_inputs = [g["check"]]
    assert written(g)[-1] == "y = AddN(net/parts:1, net/parts:1, x, ^check)"
    assert y.attrs["N"] == 3
    parts = g["net/parts"]
    assert parts.attrs["axis"] == 0
    parts.attrs.update(axis=1, num=3)
    assert (len(parts.outputs), nodes_of(g.to_message())["net/parts"].attr["axis"].i) == (3, 1)
    del parts.attrs["axis"]
    assert parts.attrs["axis"] == 0


def test_a_constant_can_be_set_but_not_changed_in_place():
    value = Graph().constant([1, 2], "int64").outputs[0]
    value.constant = value.constant * 2
    assert (value.constant.tolist(), value.constant.dtype) == ([2, 4], np.int64)
    with pytest.raises(ValueError, match="read-only"):
        value.constant[0] = 0


def test_a_list_attr_cannot_be_changed_in_place(g):
    with pytest.raises(tfmsg.ReadOnlyError):
        g["y"].attrs["_class"].append(b"loc:@x")


def test_a_missing_input_can_be_supplied():
    g = Graph(graph("y = Neg(gone)"))
    with pytest.raises(tfmsg.InvalidArgumentError, match="takes float32"):
        g.constant(1, name="gone")
    g.constant(1.0, name="gone")
    assert written(g) == ["gone = Const()", "y = Neg(gone)"]


def test_a_tensorflow_1_loop_can_be_closed():
    g = Graph()
    start = g.add("Enter", g.constant(0), frame_name="loop")
    merge = g.add("Merge", [start, start])
    merge.inputs[1] = g.add("NextIteration", merge.outputs[0])
    assert "Merge = Merge(Enter, NextIteration)" in written(g)


def _integer(g):
    return g["int"].outputs[0]


MISTAKES = {
    "used by 'net/parts', 'y'": lambda g: g.remove(g["net/a/Neg"]),
    "used by 'net/a/Neg'": lambda g: g.remove(g["check"]),
    "another graph": lambda g: g.add("Neg", Graph().constant(1.0)),
    "takes float32 as input 0": lambda g: g.value("x").replace_all_uses_with(_integer(g)),
    "takes float32 as input 1": lambda g: g["y"].inputs.__setitem__(1, _integer(g)),
    "takes 2 inputs": lambda g: g["y"].inputs.pop(),
    "is in use as float32": lambda g: setattr(g["net/a/Neg"], "inputs", [_integer(g)]),
    "would be gone": lambda g: g["net/parts"].attrs.update(num=1),
    "has 1 output": lambda g: g.replace(g["net/parts"], g["x"]),
    "depends on it": lambda g: g["net/a/Neg"].inputs.__setitem__(0, g["y"]),
    "cannot depend on itself": lambda g: g["y"].control_inputs.append(g["y"]),
    "cannot replace": lambda g: g.replace(g["x"], g["y"]),
    "no input to pass on": lambda g: g.bypass(g["net/parts"]),
    "has that name": lambda g: g.add("Mul", g["x"], 2, name="y"),
    "rule for names": lambda g: setattr(g["y"], "name", "_y"),
    "Did you mean .*'Tanh'": lambda g: setattr(g["y"], "op", "Tahn"),
    "Did you mean 'axis'": lambda g: g["net/parts"].attrs.update(axes=1),
    "attr 'axis'": lambda g: g["net/parts"].attrs.update(axis="one"),
    "int32 is not allowed": lambda g: g.add("Sqrt", _integer(g)),
    "give one of": lambda g: g.add("Neg", g["net/parts"]),
    "is not a Const": lambda g: setattr(g.value("x"), "constant", 1.0),
    "'int'": lambda g: setattr(_integer(g), "constant", "text"),
    "only a function": lambda g: g.add_argument("a", "float32"),
    "expected a Node": lambda g: g.remove("y"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_raises_and_changes_nothing(g, message):
    g.constant(1, name="int")
    before = g.to_message()
    with pytest.raises(tfmsg.Error, match=message):
        MISTAKES[message](g)
    assert g.to_message() == before


def test_a_removed_node_cannot_be_used(g):
    g.remove(y := g["y"])
    for use in lambda: g.add("Neg", y), lambda: setattr(y, "device", "d"), lambda: g.remove(y):
        with pytest.raises(tfmsg.FailedPreconditionError, match="was removed"):
            use()


def test_a_function_is_edited_as_a_graph_is():
    f = Graph(BODY)
    assert f.value("parts:1") is f.value("parts:output:1") is f["sum"].inputs[1]
    assert (f.results, f.control_outputs) == ([f.value("sum"), f.value("x")], [f["write"]])
    f.replace(f["sum"], f.add("AddN", *f["sum"].inputs))
    f["write"].name = "store"
    f.arguments[0].producer.name = "a"
    f.results[1] = f.add("Tanh", f.results[1])
    message = f.to_message().proto
    assert "store = AssignVariableOp(v, sum:sum:0)" in written(f)
    assert (message.ret, message.control_ret) == (
        {"y": "sum:sum:0", "same": "Tanh:y:0"},
        {"store": "store"},
    )
    assert message.signature.input_arg[0].name == "a"
    with pytest.raises(tfmsg.FailedPreconditionError, match="control outputs"):
        f.remove(f["store"])


def _caller():
    return Graph(
        graph(
            "x = Placeholder()",
            "call = PartitionedCall(x, x) f=@f Tin=[float,float] Tout=[float,float]",
            "y = Neg(call:1)",
            function("f(unused, x) -> a=x, b=n:y:0", "n = Neg(x)"),
        )
    )


def test_plain_calls_follow_their_functions_signature():
    g = _caller()
    f, call = g.functions["f"], g["call"]
    f.remove_argument("unused")
    f.remove_result("a")
    f.add_result("count", f.constant(1))
    assert written(g)[1:] == ["call = PartitionedCall(x)", "y = Neg(call)"]
    assert (call.attrs["Tin"], call.attrs["Tout"]) == ([FLOAT], [FLOAT, tfmsg.DT_INT32])
    with pytest.raises(tfmsg.FailedPreconditionError, match="'call:0' is in use"):
        f.remove_result(0)


def test_a_call_that_lacks_a_new_argument_is_not_written():
    g = _caller()
    g.functions["f"].add_argument("flag", "bool")
    with pytest.raises(tfmsg.FailedPreconditionError, match=r"takes \(float32, float32, bool\)"):
        g.to_message()
    g["call"].inputs.append(g.constant(True))
    assert len(nodes_of(g.to_message())["call"].attr["Tin"].list.type) == 3


def test_a_stateful_op_makes_its_function_and_its_calls_stateful():
    g = _caller()
    g.functions["f"].add("RandomUniform", [2], dtype="float32")
    assert g["call"].op == "StatefulPartitionedCall"
    assert functions_of(g.to_message())["f"].signature.is_stateful


def test_functions_can_be_added_called_and_removed(g):
    g.functions.add(unary("f"))
    call = g.add("PartitionedCall", [g["x"]], f="f")
    assert call.attrs["Tout"] == [FLOAT]
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"passes \(int32\)"):
        g.add("PartitionedCall", [1], f="f")
    with pytest.raises(tfmsg.FailedPreconditionError, match="names it"):
        del g.functions["f"]
    g.remove(call)
    del g.functions["f"]
    assert not functions_of(g.to_message())


def _with_shapes():
    source = graph(
        "x = Placeholder()",
        "n = Neg(x)",
        "call = PartitionedCall(n) f=@f Tin=[float] Tout=[float]",
        "y = Neg(call)",
        unary("f"),
    )
    (f,) = source.library.function
    shape = pb.TensorShapeProto(dim=[{"size": 3}])
    for node in *source.node, *f.node_def:
        node.attr["_output_shapes"].list.shape.append(shape)
    f.attr["_input_shapes"].list.shape.append(shape)
    return Graph(source)


def recorded(g):
    return [node.name for body in g.bodies() for node in body if "_output_shapes" in node.attrs]


def test_shapes_stay_when_an_edit_cannot_change_them():
    g = _with_shapes()
    g.replace(g["n"], g.add("Tanh", g["x"]))
    g.functions["f"]["n"].op = "Sigmoid"
    assert recorded(g) == ["x", "n", "call", "y", "n"]


def test_shapes_are_forgotten_downstream_and_in_callees():
    g = _with_shapes()
    g.replace(g["n"], g.add("Tile", g["x"], [2]))
    assert recorded(g) == ["x"]
    assert functions_of(g.to_message())["f"].attr["_input_shapes"].list.shape[0].unknown_rank


def test_shapes_are_forgotten_in_callers():
    g = _with_shapes()
    f = g.functions["f"]
    f.results[0] = f.add("Tile", f["n"], [2])
    assert recorded(g) == ["x", "n", "n"]


def test_a_control_output_is_no_control_consumer():
    f = Graph(BODY)
    assert (f["write"].control_consumers, f.control_outputs) == ([], [f["write"]])


def test_an_added_effect_is_connected_when_written_and_can_be_removed_until_then():
    g = _caller()
    f = g.functions["f"]
    f.remove(f.add("PrintV2", "unwanted"))
    first, second = f.add("PrintV2", "first"), f.add("PrintV2", "second")
    message = g.to_message()
    assert (f.control_outputs, second.control_inputs) == ([first, second], [first])
    assert g.to_message() == message


@pytest.mark.parametrize("how", ["add", "replace", "op", "attr"])
def test_a_new_call_of_a_function_with_an_effect_runs(how):
    g = _caller()
    loud = g.functions.add(unary("loud"))
    loud.add("PrintV2", "hello")
    g.functions.add(unary("quiet"))
    f = g.functions["f"]
    if how == "op":
        call = f["n"]
        call.op = "loud"
    else:
        call = f.add("PartitionedCall", [f.value("x")], f="quiet" if how == "attr" else "loud")
    if how == "replace":
        f.replace(f["n"], call)
    if how == "attr":
        call.attrs["f"] = "loud"
    g.to_message()
    assert f.control_outputs == [call]
    assert call.op in ("loud", "StatefulPartitionedCall")
    assert g["call"].op == "StatefulPartitionedCall"


def test_a_new_op_is_refused_if_it_has_no_place_for_an_attr():
    g = Graph()
    x = g.add("Placeholder", dtype="complex64")
    product = g.add("MatMul", x, x, transpose_b=True)
    with pytest.raises(tfmsg.FailedPreconditionError, match="transpose_b"):
        product.op = "BatchMatMulV2"  # Its adj_y would conjugate.
    leaky = g.add("LeakyRelu", [1.0], alpha=0.5)
    with pytest.raises(tfmsg.FailedPreconditionError, match="alpha"):
        leaky.op = "Relu"
    del leaky.attrs["alpha"]
    leaky.op = "Relu"
    assert leaky.attrs == {"T": FLOAT}


VALUE_EDITS = {
    "constant": lambda g: setattr(g.value("scale"), "constant", [[3.0]]),
    "op": lambda g: setattr(g["first"], "op", "Square"),
    "attr": lambda g: g["first"].attrs.update(alpha=0.5),
    "replace": lambda g: g.replace(g["first"], g.add("Square", g["scale"])),
    "input": lambda g: g["first"].inputs.__setitem__(0, g.add("Neg", g["scale"])),
    "inputs": lambda g: setattr(g["first"], "inputs", [g.add("Neg", g["scale"])]),
    "bypass": lambda g: g.bypass(g["first"]),
    "function": lambda g: setattr(g.functions["f"]["n"], "op", "Square"),
}


@pytest.mark.parametrize("kind", VALUE_EDITS)
def test_a_shape_that_rests_on_a_far_away_value_is_forgotten(kind):
    g = Graph()
    g.functions.add(unary("f"))
    value = g.add("LeakyRelu", g.constant([[2.0]], name="scale"), name="first")
    for _ in range(10):
        value = g.add("Abs", g.add("PartitionedCall", [value], f="f"))
    size = g.add("Reshape", g.add("Cast", value, DstT="int32"), [1])
    filled = g.add("Fill", size, 0.0)
    value.attrs["_output_shapes"] = [tfmsg.TensorShape([1, 1])]
    filled.attrs["_output_shapes"] = [tfmsg.TensorShape([2])]
    for edited in Graph(g), g:
        VALUE_EDITS[kind](edited)
        assert recorded(edited) == [value.name]


def test_a_new_call_with_another_shape_makes_its_function_forget():
    g = _with_shapes()
    g.add("PartitionedCall", [g["x"]], f="f")
    assert recorded(g) == ["x", "n", "call", "y", "n"]
    g.add("PartitionedCall", [g.constant([1.0, 2.0])], f="f")
    assert recorded(g) == ["x", "n"]


def test_an_op_that_was_added_before_is_checked_as_strictly_again():
    g = Graph()
    x, n = g.add("Placeholder", dtype="float32"), g.add("Placeholder", dtype="int32")
    first = g.add("BiasAdd", x, x, data_format="NCHW", device="/CPU:0")
    second, third = g.add("BiasAdd", x, x, data_format="NHWC"), g.add("BiasAdd", n, n)
    assert (first.attrs["data_format"], first.device) == (b"NCHW", "/CPU:0")
    assert (second.attrs["data_format"], second.device) == (b"NHWC", "")
    assert (second.attrs["T"], third.attrs["T"]) == (tfmsg.DT_FLOAT, tfmsg.DT_INT32)
    g.add("BiasAdd", n, n).attrs["data_format"] = "NCHW"
    assert g.add("BiasAdd", n, n).attrs["data_format"] == b"NHWC"
    g.add("Relu", x, T="float32")
    g.add("Unpack", x, num=2)
    size = len(g)
    for add, words in [
        (lambda: g.add("BiasAdd", x, x, data_format="WHCN"), "'data_format'.*not allowed"),
        (lambda: g.add("BiasAdd", x, n, data_format="NCHW"), "float32 already"),
        (lambda: g.add("Relu", x, T="int32"), "int32 already"),
        (lambda: g.add("Unpack", x, num=-1), "at least 0"),
        (lambda: g.add("Unpack", x), "lacks attr 'num'"),
        (lambda: g.add("Relu", Graph().constant(1.0), T="float32"), "another graph"),
    ]:
        with pytest.raises(tfmsg.InvalidArgumentError, match=words):
            add()
    assert len(g) == size
