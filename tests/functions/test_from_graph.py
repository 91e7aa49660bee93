from pathlib import Path

import pytest

import tfmsg
from tfmsg import FunctionBuilder, FunctionLibrary, errors, graph_to_function
from tfmsg.ops import NodeDefBuilder
from tfmsg.schema import pb


def node(name, op, *inputs, after=(), **attrs):
    builder = NodeDefBuilder(name, op)
    for source in inputs:
        builder.Input(source)
    for other in after:
        builder.ControlInput(other)
    for item in attrs.items():
        builder.Attr(*item)
    return builder.Finalize(validate=True).proto


@pytest.fixture
def graph():
    x = node("In/X", "Placeholder", dtype="float32", shape=[None, 2])
    label = node("label", "Placeholder", dtype="int32")
    unique = node("unique", "Unique", x)
    parts = node("parts", "Unpack", unique, num=2, after=[x])
    y = node("y", "Neg", (parts, 1))
    log = node("log", "PrintV2", node("text", "AsString", label))
    text = node("text", "AsString", label)
    return pb.GraphDef(node=[y, parts, unique, label, x, text, log])


def listing(function):
    return {n.name: list(n.input) for n in function.proto.node_def}


def args(function):
    signature = function.proto.signature
    return [
        [(a.name, a.type) for a in side] for side in (signature.input_arg, signature.output_arg)
    ]


def test_needed_placeholders_become_inputs(graph):
    before = graph.SerializeToString()
    function = graph_to_function(graph, "F", outputs=["y", "unique:1", "y:0", "In/X"])
    assert args(function) == [[("in_x", 1)], [("y", 1), ("unique", 3), ("y_1", 1), ("in_x_1", 1)]]
    assert listing(function) == {
        "y": ["parts:output:1"],
        "parts": ["unique:y:0", "^in_x"],
        "unique": ["in_x"],
    }
    returned = {"y": "y:y:0", "unique": "unique:idx:0", "y_1": "y:y:0", "in_x_1": "in_x"}
    assert function.proto.ret == returned
    (shape,) = function.proto.arg_attr[0].attr["_output_shapes"].list.shape
    assert [dim.size for dim in shape.dim] == [-1, 2]
    assert not function.signature().is_stateful()
    assert graph.SerializeToString() == before


def test_cutting_at_a_tensor_with_chosen_names(graph):
    function = graph_to_function(graph, "F", {"half": "parts:1"}, {"result": "y"})
    assert args(function) == [[("half", 1)], [("result", 1)]]
    assert listing(function) == {"y": ["half"]}


def test_a_node_stays_if_another_of_its_outputs_is_needed(graph):
    function = graph_to_function(graph, "F", ["unique:0", "In/X"], ["y", "unique:1"])
    assert listing(function)["parts"] == ["unique_1", "^in_x"]
    assert listing(function)["unique"] == ["in_x"]


def test_control_outputs(graph):
    function = graph_to_function(graph, "F", control_outputs="log")
    assert args(function) == [[("label", 3)], []]
    assert listing(function) == {"text": ["label"], "log": ["text:output:0"]}
    assert function.proto.control_ret == {"log": "log"}
    assert function.signature().is_stateful()


def test_an_instantiation_goes_back():
    f = FunctionBuilder("F", ["xs: N * T"], ["y: T"], ["N: int", "T: type"])
    f.node("NoOp", name="unused")
    library = FunctionLibrary()
    library.add(f.build(f.node("AddN", *f.inputs)))
    result = library.instantiate("F", {"N": 2, "T": "int32"})
    function = graph_to_function(result, "G")
    assert args(function) == [[("xs_0", 3), ("xs_1", 3)], [("y", 3)]]
    assert listing(function) == {"unused": [], "AddN": ["xs_0", "xs_1"]}
    assert graph_to_function(list(result.nodes()), "G") == function
    library.add(function)
    assert library.instantiate("G").SerializeToString() == result.SerializeToString()


@pytest.mark.parametrize("other", ["graph.pb", None, FunctionBuilder("F").build()])
def test_what_is_not_a_graph(other):
    with pytest.raises(errors.WrongTypeError, match="expected a GraphDef"):
        graph_to_function(other, "F", outputs=[])


def test_calls_are_found_in_the_graphs_library_and_cycles_end():
    graph = pb.GraphDef(node=[pb.NodeDef(name="call", op="G", input=["call"])])
    graph.library.function.add().signature.CopyFrom(
        pb.OpDef(name="G", output_arg=[{"name": "o", "type": 1}])
    )
    assert listing(graph_to_function(graph, "F", outputs="call")) == {"call": ["call:o:0"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name its outputs"),
        ({"outputs": "uniqe"}, "no node 'uniqe'. Did you mean 'unique'"),
        ({"outputs": "parts:2"}, "has 2 outputs, so there is no 'parts:2'"),
        ({"outputs": "^log"}, "control_outputs"),
        ({"outputs": 3}, "expected names"),
        ({"outputs": {"Y": "y"}}, "must be like"),
        ({"inputs": "label", "outputs": "y"}, r"depend on \['In/X'\]"),
        ({"inputs": ["In/X", "In/X:0"], "outputs": "y"}, "twice"),
        ({"inputs": {"parts": "In/X"}, "outputs": "y"}, "already named 'parts'"),
        ({"outputs": "y", "control_outputs": "In/X"}, "is an input"),
    ],
)
def test_bad_requests(graph, options, message):
    with pytest.raises(errors.InvalidArgumentError, match=f"^function 'F': .*{message}"):
        graph_to_function(graph, "F", **options)


@pytest.mark.parametrize(
    ("extra", "code", "message"),
    [
        ({"name": "y"}, "INVALID_ARGUMENT", "two nodes are named 'y'"),
        ({"op": "NoOp", "input": ["^gone"]}, "INVALID_ARGUMENT", "node 'n'.*no node 'gone'"),
        ({"op": "Neg", "input": ["y:1"]}, "INVALID_ARGUMENT", "node 'n'.*no 'y:1'"),
        ({"op": "Neg", "input": ["y:y:0"]}, "INVALID_ARGUMENT", "node 'n'.*is none of"),
        ({"op": "Custom"}, "NOT_FOUND", "node 'n': no op is named 'Custom'"),
        ({"op": "_Arg"}, "INVALID_ARGUMENT", "index attrs"),
    ],
)
def test_broken_graphs(graph, extra, code, message):
    broken = graph.node.add(**{"name": "n"} | extra)
    with pytest.raises(errors.Error, match=f"^function 'F': .*{message}") as raised:
        graph_to_function(graph, "F", control_outputs=broken.name)
    assert raised.value.code == code


def test_no_new_function_takes_the_name_of_a_built_in_op():
    with pytest.raises(errors.AlreadyExistsError, match="'Add' is an op"):
        graph_to_function([], "Add", outputs=[])
    with pytest.raises(errors.AlreadyExistsError, match="'Add' is an op"):
        FunctionBuilder("Add")


def test_any_source_gives_the_same_function(tmp_path):
    frozen = tfmsg.freeze(Path(__file__).parents[2] / "examples" / "model")
    frozen.save(path := tmp_path / "frozen.pb")
    expected = graph_to_function(frozen.to_message(), "F", outputs="scores")
    for source in frozen, path, path.read_bytes(), tfmsg.load(path), tfmsg.Graph(path):
        assert graph_to_function(source, "F", outputs="scores") == expected


def test_an_instantiation_keeps_its_control_outputs():
    f = FunctionBuilder("F", ["x: bool"], ["y: bool"])
    check = f.node("Assert", f.inputs[0], [f.inputs[0]], name="check")
    library = FunctionLibrary()
    library.add(f.build(f.inputs[0], control_outputs=check))
    function = graph_to_function(library.instantiate("F"), "G")
    assert dict(function.control_ret()) == {"check": "check"}
