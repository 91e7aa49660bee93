import pytest

import tfmsg
from tests.graph.graphs import FLOAT, functions_of, graph, lines, nodes_of, unary
from tfmsg import prune

LOOP = (
    "x = Placeholder()",
    "enter = Enter(x) frame_name=loop",
    "merge = Merge(next, enter) N=2",
    "less = Less(merge, merge)",
    "cond = LoopCond(less)",
    "switch = Switch(merge, cond)",
    "body = Neg(switch:1)",
    "next = NextIteration(body)",
    "exit = Exit(switch)",
)


def test_keeps_data_and_control_inputs_in_order_and_leaves_its_input_alone():
    kept = ["x = Placeholder()", "c = NoOp()", "y = Neg(x, ^c)"]
    source = graph(kept[0], "dead = Neg(x)", *kept[1:])
    before = source.SerializeToString()
    assert lines(prune(source, "y:0")) == kept
    assert source.SerializeToString() == before


def test_drops_functions_and_their_gradient_entries():
    source = graph("a = f()", "b = g()", *map(unary, ["f", "g", "df", "dg"]))
    for name in "fg":
        source.library.gradient.add(function_name=name, gradient_func=f"d{name}")
    result = prune(source, ["a"])
    assert list(functions_of(result)) == ["f", "df"]
    assert [entry.function_name for entry in result.proto.library.gradient] == ["f"]


def test_versions_and_unknown_fields_survive():
    source = graph("a = NoOp()", "b = NoOp()")
    source.versions.producer = 27
    source.MergeFromString(b"\xf8\x07\x01")
    result = prune(source, "a")
    assert result.versions().producer() == 27
    assert result.SerializeToString().endswith(b"\xf8\x07\x01")


def test_a_loop_survives_whole():
    assert len(lines(prune(graph(*LOOP, "other = Neg(x)"), "exit"))) == len(LOOP)


def test_a_loop_can_be_cut_around_but_not_within():
    source = graph(*LOOP, "y = Neg(exit)")
    assert lines(prune(source, "y", "exit")) == ["exit = Placeholder()", "y = Neg(exit)"]
    with pytest.raises(tfmsg.InvalidArgumentError, match="inside a TensorFlow 1 loop"):
        prune(source, "y", "body")


def test_a_cut_has_the_name_type_and_recorded_shape():
    source = graph("x = Placeholder()", "h = Neg(x)", "y = Neg(h:0, ^h)")
    source.node[1].attr["_output_shapes"].list.shape.add().dim.add(size=3)
    result = prune(source, "y", "h")
    assert lines(result) == ["h = Placeholder()", "y = Neg(h, ^h)"]
    attrs = nodes_of(result)["h"].attr
    assert (attrs["dtype"].type, attrs["shape"].shape.dim[0].size) == (FLOAT, 3)


def test_cuts_at_a_node_with_several_outputs():
    source = graph("x = Placeholder()", "u = Unpack(x) num=2", "y = Add(u, u:1)")
    assert lines(prune(source, "y", ["u", "u:1"]))[-1] == "y = Add(u, u_1)"
    assert "x" not in nodes_of(prune(source, "y", ["u", "u:1"]))
    assert lines(prune(source, "y", "u:0")) == [
        "u_0 = Placeholder()",
        "x = Placeholder()",
        "u = Unpack(x)",
        "y = Add(u_0, u:1)",
    ]


def test_types_and_shapes_can_be_given():
    source = graph("a = Custom()", "y = Neg(a)")
    with pytest.raises(tfmsg.InvalidArgumentError, match="does not follow from its op"):
        prune(source, "y", "a")
    result = prune(source, "y", {"a": tfmsg.TensorSpec([None, 2], "float32")})
    assert [dim.size for dim in nodes_of(result)["a"].attr["shape"].shape.dim] == [-1, 2]
    with pytest.raises(tfmsg.InvalidArgumentError, match="not int32"):
        prune(source, "y", {"y": "int32"})


def test_a_variable_that_is_written_cannot_be_cut():
    source = graph("v = VariableV2() dtype=float", "y = Neg(v)", "w = Assign(v, y) T=float")
    assert lines(prune(source, "y", "v"))[0] == "v = Placeholder()"
    with pytest.raises(tfmsg.InvalidArgumentError, match="node 'w' needs 'v' as a reference"):
        prune(source, "w", "v")


def test_colocation_with_a_dropped_node_is_forgotten():
    source = graph("a = NoOp()", "b = NoOp()", "c = NoOp(^a) _class=[loc:@a,loc:@b]")
    assert nodes_of(prune(source, "c"))["c"].attr["_class"].list.s == [b"loc:@a"]


@pytest.mark.parametrize(
    ("outputs", "error", "message"),
    [
        ("net/logit", tfmsg.NotFoundError, "Did you mean 'net/logits'"),
        ("logist", tfmsg.NotFoundError, "Did you mean 'net/logits'"),
        ("logits", tfmsg.InvalidArgumentError, "'net/logits' has the input 'gone'"),
        ("n", tfmsg.NotFoundError, "'f' has 'n': inline the graph first"),
        ("net/logits:1", tfmsg.InvalidArgumentError, "has 1 output"),
        ("net/logits", tfmsg.InvalidArgumentError, "'gone', which the graph lacks"),
        ([], tfmsg.InvalidArgumentError, "at least one output"),
        (1, tfmsg.WrongTypeError, "must be a str"),
    ],
)
def test_errors(outputs, error, message):
    with pytest.raises(error, match=message):
        prune(graph("net/logits = Neg(gone)", unary("f")), outputs)


def test_a_long_chain():
    source = graph("n0 = Placeholder()", *(f"n{i + 1} = Neg(n{i})" for i in range(5000)))
    assert len(lines(prune(source, "n4000", "n1000"))) == 3001
