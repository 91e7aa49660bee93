import numpy as np
import pytest

from tfmsg import errors
from tfmsg.functions import FunctionBuilder, FunctionLibrary
from tfmsg.ops import AttrPlaceholder, FunctionRef, NodeDefBuilder, node_attrs, node_types
from tfmsg.schema import DataType

FLOAT, INT32 = DataType.DT_FLOAT, DataType.DT_INT32
T = AttrPlaceholder("T")


@pytest.fixture
def f():
    inputs = ["x: T", "xs: N * T", "mixed: Ts", "i: int32"]
    return FunctionBuilder("F", inputs, ["y: T"], ["T: type", "N: int", "Ts: list(type)"])


def listing(function):
    return {node.name: list(node.input) for node in function.proto.node_def}


def attrs_of(function, name):
    (node,) = [node for node in function.proto.node_def if node.name == name]
    return node_attrs(node)


def library_of(*functions):
    library = FunctionLibrary()
    for function in functions:
        library.add(function)
    return library


def test_types_and_lengths_are_inferred_as_placeholders(f):
    x, xs, mixed, _ = f.inputs
    f.node("IdentityN", mixed)
    function = f.build(f.node("AddN", [f.node("AddN", xs), xs[1], x]))
    assert listing(function) == {
        "IdentityN": ["mixed"],
        "AddN": ["xs"],
        "AddN_1": ["AddN:sum:0", "xs:1", "x"],
    }
    assert attrs_of(function, "IdentityN") == {"T": AttrPlaceholder("Ts")}
    assert attrs_of(function, "AddN") == {"N": AttrPlaceholder("N"), "T": T}
    assert attrs_of(function, "AddN_1") == {"N": 3, "T": T}
    result = library_of(function).instantiate("F", {"T": FLOAT, "N": 2, "Ts": ["bool"]})
    assert (result.arg_types(), result.ret_types()) == ([1, 1, 1, 10, 3], [1])


def test_python_values_become_constants_of_the_right_type(f):
    x, _, _, i = f.inputs
    f.node("Sub", 1, f.node("Cast", i, DstT="int64"))
    f.node("Neg", 0.5)
    function = f.build(f.node("Sum", f.node("Mul", x, 0.1), [0]))
    values = [node_attrs(n)["value"] for n in function.proto.node_def if n.op == "Const"]
    assert [value.dtype for value in values] == [np.int64, np.float32, np.float64, np.int32]
    assert listing(function)["Mul"] == ["x", "Cast_1:y:0"]
    assert attrs_of(function, "Cast_1")["DstT"] == T


def test_several_outputs_and_lists(f):
    top = f.node("TopKV2", f.inputs[0], 2)
    values, indices = top
    assert (values, indices) == (top["values"], top[1])
    halves = f.node("Split", 0, indices, num_split=2, name="halves")
    assert repr(halves) == "<halves:output: 2 * int32>"
    assert [half.name for half in halves] == ["halves:output:0", halves[-1].name]
    pair = f.node("IdentityN", [halves, f.constant(True)])
    assert pair.type_spec == "[int32, int32, bool]"
    assert pair[2].dtype is DataType.DT_BOOL
    for bad in lambda: top["value"], lambda: top[2], lambda: halves[2], lambda: list(f.inputs[1]):
        with pytest.raises(errors.Error):
            bad()


def test_control_flow_devices_and_state():
    f = FunctionBuilder("F", ["x: bool"])
    check = f.node("Assert", f.inputs[0], ["it failed"], name="check", device="/CPU:0")
    done = f.node("NoOp", after=[check, check], attrs={"_note": b"$5"})
    function = f.build(control_outputs=done, attrs={"_noinline": True}).proto
    assert function.signature.is_stateful
    assert (list(function.signature.control_output), function.control_ret) == (
        ["NoOp"],
        {"NoOp": "NoOp"},
    )
    assert function.node_def[1].device == "/CPU:0"
    assert list(function.node_def[2].input) == ["^check"]
    assert function.node_def[2].attr["_note"].s == b"$5"
    assert function.attr["_noinline"].b


def test_functions_call_functions_and_themselves():
    g = FunctionBuilder("G", ["x: T"], ["y: T"], ["T: type"])
    library = library_of(g.build(g.node("G", *g.inputs)))
    f = FunctionBuilder("F", ["x: U"], ["y: U"], ["U: type"], ops=library)
    f.node("PartitionedCall", [], Tout=[], f=FunctionRef("G", {"T": "$U"}))
    function = f.build(f.node("G", *f.inputs))
    assert function.proto.node_def[1].attr["T"].placeholder == "U"
    assert attrs_of(function, "PartitionedCall")["f"] == FunctionRef(
        "G", {"T": AttrPlaceholder("U")}
    )
    call = NodeDefBuilder("call", "G", library).Input("a", 0, INT32).Finalize()
    assert node_types(call, library) == ([INT32], [INT32])


def test_a_function_cannot_take_an_ops_name():
    with pytest.raises(errors.AlreadyExistsError, match="'Square' is an op"):
        FunctionBuilder("Square")


MISTAKES = {
    "Did you mean 'Neg'": lambda f, x, xs, i: f.node("Negg", x),
    r"node 'Mul' \(Mul\): the op takes 2 inputs \(x, y\), and got 1": lambda f, x, xs, i: f.node(
        "Mul", x
    ),
    r"input 'y': attr 'T' is \$T already, but this makes it int32": lambda f, x, xs, i: f.node(
        "Mul", x, i
    ),
    "input 'x': expected bool, got <i: int32>": lambda f, x, xs, i: f.node("LogicalNot", i),
    "expected one tensor, got the list": lambda f, x, xs, i: f.node("Mul", 2, xs),
    "Pack joins them": lambda f, x, xs, i: f.node("Neg", [x, x]),
    "no value of attr 'N'": lambda f, x, xs, i: f.node("AddN", [x, xs]),
    "no value of attr 'T'": lambda f, x, xs, i: f.node("IdentityN", [x]),
    "lacks attr 'DstT'": lambda f, x, xs, i: f.node("Cast", 1),
    "Did you mean 'keep_dims'": lambda f, x, xs, i: f.node("Sum", x, 0, keepdims=True),
    "the function has no attr 'U'": lambda f, x, xs, i: f.node("Cast", x, DstT="$U"),
    r"expected type, but \$N is int": lambda f, x, xs, i: f.constant(1, "$N"),
    "not be in one": lambda f, x, xs, i: f.node("IdentityN", [x], T=["$T"]),
    "int32 is not allowed": lambda f, x, xs, i: f.node("Sqrt", i),
    "converts it": lambda f, x, xs, i: f.node("Const", value=1, dtype="$T"),
    "is a list's length": lambda f, x, xs, i: f.node("Split", 0, x, num_split=2**30),
    "has that name": lambda f, x, xs, i: f.node("Mul", x, 2, name="x"),
    "must match": lambda f, x, xs, i: f.node("Neg", x, name="a:b"),
    r"what node\(\) returned": lambda f, x, xs, i: f.node("Neg", x, after="other"),
    "another function": lambda f, x, xs, i: f.node("Neg", *FunctionBuilder("G", "x: float").inputs),
    r"has 1 output, but build\(\) got 0": lambda f, x, xs, i: f.build(),
    r"output 'y': expected \$T, got <i: int32>": lambda f, x, xs, i: f.build(i),
    r"expected \$T, got <xs": lambda f, x, xs, i: f.build(xs),
    "is an input, not a node": lambda f, x, xs, i: f.build(x, control_outputs=x),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(f, message):
    x, xs, _, i = f.inputs
    with pytest.raises(errors.Error, match=f"^function 'F'.*{message}"):
        MISTAKES[message](f, x, xs, i)
    f.constant(0)
    assert listing(f.build(x)) == {"Const": []}


@pytest.mark.parametrize("value", [1e300, [1, -1e300], 1e-300, 2**70])
def test_a_constant_of_an_open_type_keeps_all_of_a_double(f, value):
    attrs = attrs_of(f.build(f.constant(value, "$T")), "Const")
    assert (attrs["dtype"], attrs["value"].tolist()) == (DataType.DT_DOUBLE, value)
