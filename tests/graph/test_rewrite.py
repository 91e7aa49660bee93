"""What `graph.rewrite` does for a rule. TensorFlow judges the results in conformance."""

from pathlib import Path

import pytest

import tfmsg
from tests.graph import graphs
from tfmsg import Value, raw_ops as op
from tfmsg.errors import FailedPreconditionError, InvalidArgumentError, WrongTypeError

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"


def read(*lines):
    return tfmsg.Graph(graphs.graph("x = Placeholder()", *lines))


def lines(graph):
    message = graph.to_message().proto
    return graphs.lines(message.node_def if graph.name else message.node)


def cancel_negations(value):
    match value:
        case Value("Neg", [Value("Neg", [x])]):
            return x


def spell_out_tanh(value):
    match value:
        case Value("Tanh", [x]):
            return op.Sinh(x) / op.Cosh(x)


def test_a_replacement_takes_the_name_the_device_and_the_control_edges():
    graph = read("a = NoOp()", "t = Tanh(x, ^a) device=/cpu:0", "b = NoOp(^t)", "y = Neg(t)")
    assert graph.rewrite(spell_out_tanh) == 1
    assert lines(graph)[2:] == [
        "t/Sinh = Sinh(x, ^a)",
        "t/Cosh = Cosh(x, ^a)",
        "t = RealDiv(t/Sinh, t/Cosh, ^a)",
        "b = NoOp(^t)",
        "y = Neg(t)",
    ]
    assert {node.device for node in graph.find(name="t*")} == {"/cpu:0"}


def test_nodes_go_unless_they_are_shared():
    graph = read("a = Neg(x)", "b = Neg(a)", "c = Neg(b)", "d = Neg(c)", "y = Add(d, a)")
    graph.rewrite(cancel_negations)
    assert lines(graph)[1:] == ["a = Neg(x)", "y = Add(x, a)"]


@pytest.mark.parametrize("is_declared", [False, True])
def test_an_output_keeps_its_name(is_declared):
    graph = read("a = Neg(x)", "y = Neg(a)")
    if is_declared:
        graph.outputs["out"] = graph.value("y")
        graph.add("Tanh", graph["y"], name="z")
    graph.rewrite(cancel_negations)
    assert lines(graph)[:2] == ["x = Placeholder()", "y = Identity(x)"]


def test_keep_names_leaves_an_identity():
    graph = read("a = Neg(x)", "b = Neg(a)", "y = Tanh(b)")
    graph.rewrite(cancel_negations, keep_names=True)
    assert lines(graph)[1:] == ["b = Identity(x)", "y = Tanh(b)"]


def test_a_side_effect_before_a_dropped_node_is_still_waited_for():
    graph = read(
        *("v = VarHandleOp()", "write = AssignVariableOp(v, x)"),
        *("a = Neg(x, ^write)", "b = Neg(a)", "y = Tanh(b)"),
    )
    graph.rewrite(cancel_negations)
    assert lines(graph)[3:] == ["y = Tanh(x, ^write)"]


def test_a_copy_that_an_op_overwrites_is_not_replaced_by_the_original():
    graph = read("a = Neg(x)", "b = Neg(a)", "c = Tanh(x)")
    graph.add("InplaceAdd", graph["b"], [0], [1.0])
    assert graph.rewrite(cancel_negations) == 0


def test_a_check_on_a_dropped_input_still_runs():
    graph = read("c = CheckNumerics(x) T=float message=m", "a = Neg(c)", "y = Mul(x, a)")
    graph.rewrite(lambda value: op.Square(value.inputs[0]), op="Mul")
    assert lines(graph)[1:] == ["c = CheckNumerics(x)", "y = Square(x, ^c)"]


def test_a_rule_that_declines_or_fails_leaves_nothing_behind():
    graph = read("y = Tanh(x)")
    before = graph.to_message()

    def decline(value):
        op.AddV2(value, op.Const(value=1.0))
        graph.functions.add(graphs.unary("f"))

    def fail(value):
        decline(value)
        raise KeyError

    assert graph.rewrite(decline) == 0
    with pytest.raises(KeyError):
        graph.rewrite(fail)
    assert list(graph.to_message().proto.node) == list(before.proto.node)
    assert not graph.functions


def test_a_node_that_a_rule_connects_itself_stays():
    graph = read("y = Tanh(x)")
    graph.rewrite(lambda value: value.producer.control_inputs.append(op.NoOp()), op="Tanh")
    assert lines(graph)[1:] == ["NoOp = NoOp()", "y = Tanh(x, ^NoOp)"]


def test_functions_are_rewritten_and_so_are_those_that_a_rule_adds():
    graph = read("y = Neg(x)", graphs.unary("old", "Tanh"))

    def outline(value):
        if value.op == "Neg":
            graph.functions.add(graphs.unary("new", "Tanh"))
            return graph.add("new", *value.inputs)
        return None

    assert graph.rewrite(outline, spell_out_tanh) == 3
    assert lines(graph)[1:] == ["y = new(x)"]
    for body in graph.functions.values():
        assert lines(body)[-1] == "n = RealDiv(n/Sinh:y:0, n/Cosh:y:0)"
        assert body.to_message().proto.ret["y"] == "n:z:0"


def test_a_rule_that_adds_functions_for_ever_is_stopped():
    graph = read("y = Neg(x)")

    def outline(value):
        function = graph.functions.add(graphs.unary(f"f{len(graph.functions)}"))
        return value.producer.graph.add(function.name, *value.inputs)

    with pytest.raises(FailedPreconditionError, match="keep adding functions"):
        graph.rewrite(outline, op="Neg")


def test_only_functions_with_a_wanted_op_are_given_to_rules():
    graph = read(graphs.unary("f", "Tanh"), graphs.unary("g"))
    seen = []
    graph.rewrite(lambda value: seen.append(value.producer.graph.name), op="Tanh")
    assert seen == ["f"]


def test_a_tuple_replaces_every_output():
    graph = read("u = Unpack(x) num=3", "y = Add(u, u:2)")
    graph.rewrite(lambda v: (op.Sin(*v.inputs), None, op.Cos(*v.inputs)), op="Unpack")
    assert lines(graph)[1:] == ["u/Sin = Sin(x)", "u/Cos = Cos(x)", "y = Add(u/Sin, u/Cos)"]


def test_a_value_replaces_one_of_several_outputs():
    graph = read("u = Unpack(x) num=2", "y = Add(u, u:1)")
    assert graph.rewrite(lambda v: op.Cos(*v.inputs) if v.op == "Unpack:1" else None) == 1
    assert lines(graph)[1:] == ["u = Unpack(x)", "u/Cos = Cos(x)", "y = Add(u, u/Cos)"]


def test_a_replacement_may_be_computed_from_the_old_outputs():
    graph = read("u = Unpack(x) num=2", "y = Add(u, u:1)")
    graph.rewrite(lambda v: op.IdentityN(v.producer.outputs[::-1]), op="Unpack", once=True)
    assert lines(graph)[2:] == ["IdentityN = IdentityN(u:1, u)", "y = Add(IdentityN, IdentityN:1)"]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_replacement_that_is_computed_from_an_output_takes_its_name(is_declared):
    graph = read("y = Tanh(x)")
    if is_declared:
        graph.outputs["out"] = graph.value("y")
    graph.rewrite(op.Neg, op="Tanh", once=True)
    assert lines(graph)[1:] == ["y/Tanh = Tanh(x)", "y = Neg(y/Tanh)"]
    assert all(value.name == "y:0" for value in graph.outputs.values())


def test_an_input_keeps_its_name_when_nodes_are_inserted_after_it():
    graph = read("y = Tanh(x)")
    graph.rewrite(op.Neg, op="Placeholder", once=True)
    assert lines(graph) == ["x = Placeholder()", "x/Neg = Neg(x)", "y = Tanh(x/Neg)"]


@pytest.mark.parametrize("is_returned", [False, True])
def test_only_a_random_op_that_stays_makes_its_function_stateful(is_returned):
    graph = read(graphs.unary("f"))

    def draw(value):
        noise = op.RandomUniform([2], dtype="float32")
        return noise if is_returned else None

    graph.rewrite(draw, op="Neg")
    assert graph.functions["f"].to_message().proto.signature.is_stateful == is_returned


def test_a_node_without_outputs_can_be_removed():
    graph = read("v = VarHandleOp()", "w = AssignVariableOp(v, x)", "y = Neg(x, ^w)")
    assert graph.rewrite(lambda _: (), op="AssignVariableOp") == 1
    assert lines(graph)[1:] == ["y = Neg(x)"]


def test_a_new_side_effect_in_a_function_runs():
    graph = read(graphs.unary("f"))
    graph.rewrite(lambda v: op.Print(v.inputs[0], list(v.inputs)), op="Neg")
    graph.to_message()
    assert [node.op for node in graph.functions["f"].control_outputs] == ["Print"]


def test_a_constant_that_is_fed_is_not_seen_through():
    graph = read()
    scale = graph.constant(1.0, name="scale")
    graph.add("Mul", graph["x"], scale, name="y")

    def drop_factor(value):
        match value:
            case Value("Mul", [x, Value("Const")]):
                return x

    graph.inputs["scale"] = scale
    assert graph.rewrite(drop_factor) == 0
    assert lines(graph)[1:] == ["scale = Const()", "y = Mul(x, scale)"]
    del graph.inputs["scale"]
    assert graph.rewrite(drop_factor) == 1


@pytest.mark.parametrize(("rule", "is_kept"), [(op.Cos, True), (lambda x: op.Sum(x, 0), False)])
def test_recorded_shapes_stay_only_if_they_hold(rule, is_kept):
    graph = tfmsg.Graph()
    x = graph.add("Placeholder", dtype="float32", shape=[2, 3])
    graph.add("Neg", graph.add("Tanh", x, _output_shapes=[tfmsg.TensorShape([2, 3])]), name="y")
    graph["y"].attrs["_output_shapes"] = [tfmsg.TensorShape([2, 3])]
    graph = tfmsg.Graph(graph)
    graph.rewrite(lambda value: rule(*value.inputs), op="Tanh")
    assert ("_output_shapes" in graph["y"].attrs) == is_kept


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda v: op.Shape(*v.inputs), InvalidArgumentError, "'<lambda>' cannot replace .*int32"),
        (lambda v: v.consumers[0].outputs[0], InvalidArgumentError, "cannot depend on"),
        (lambda _: (), InvalidArgumentError, "'t:0' is in use"),
        (lambda _: 1.0, WrongTypeError, "not float"),
    ],
)
def test_a_bad_replacement_is_refused_and_changes_nothing(rule, error, message):
    graph = read("t = Tanh(x)", "y = Neg(t)")
    with pytest.raises(error, match=message):
        graph.rewrite(rule, op="Tanh")
    assert lines(graph)[1:] == ["t = Tanh(x)", "y = Neg(t)"]


def test_rules_that_undo_each_other_are_stopped():
    def join_tanh(value):
        match value:
            case Value("RealDiv", [Value("Sinh", [x]), Value("Cosh")]):
                return op.Tanh(x)

    with pytest.raises(FailedPreconditionError, match=r"'spell_out_tanh'.*'join_tanh'"):
        read("y = Tanh(x)").rewrite(spell_out_tanh, join_tanh)


@pytest.mark.parametrize(("first", "second"), [("Neg", "Tanh"), ("Tanh", "Neg")])
def test_a_node_moves_along_a_chain_in_a_linear_number_of_calls(first, second):
    size, calls = 600, []
    ops = ["Neg", *["Tanh"] * size] if first == "Neg" else [*["Tanh"] * size, "Neg"]
    graph = read(*(f"n{at + 1} = {name}({f'n{at}' if at else 'x'})" for at, name in enumerate(ops)))

    def swap(value):
        calls.append(value)
        if value.op == second and value.inputs[0].op == first:
            return getattr(op, first)(getattr(op, second)(*value.inputs[0].inputs))
        return None

    assert graph.rewrite(swap) == size
    assert len(calls) < 10 * size
    assert len(graph) == size + 2


def test_the_functions_of_a_model_stay_sound_without_their_identities():
    model = tfmsg.load(EXAMPLE)
    before = model.ops["Identity"]
    with model.edit() as edit:
        for body in edit.graph.functions.values():
            if "restore" not in body.name:  # tf.saved_model.load has its own copy of that.
                body.rewrite(lambda value: value.inputs[0], op="Identity")
    assert model.ops["Identity"] < before
    assert not tfmsg.check(model).findings
