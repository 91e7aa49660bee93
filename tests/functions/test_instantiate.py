"""The ways to ask for an instantiation, the hook, and bad input."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfmsg
from tests.functions.encodings import delimited
from tests.functions.samples import SUM, function, library_of, no_op, sum_function
from tests.racing import racing_threads
from tfmsg import FunctionDef, FunctionLibrary, InstantiateFunction, OpRegistry, limits
from tfmsg.functions import _result
from tfmsg.schema import pb

pytestmark = pytest.mark.usefixtures("engine")

ATTRS = {"T": "float32", "N": 2}


def edited(old, new):
    assert old in SUM
    return FunctionDef.from_text(SUM.replace(old, new))


@pytest.mark.parametrize(
    "dtype", ["int64", np.int64, tfmsg.DT_INT64, tfmsg.AttrValue(type=9), pb.AttrValue(type=9)]
)
def test_attrs_are_python_values_or_messages(dtype):
    result = InstantiateFunction(sum_function(), {"T": dtype, "N": np.int8(2), "unused": [1.5]})
    assert (result.arg_types(), result.ret_types()) == ([9, 9], [9])
    assert str(result).splitlines() == [
        "x_0 = _Arg() T=int64 index=0",
        "x_1 = _Arg() T=int64 index=1",
        "add = AddN(x_0, x_1) N=2 T=int64",
        "y_RetVal = _Retval(add) T=int64 index=0",
    ]


def test_every_form_of_function_and_of_ops_gives_one_result():
    message, ops = sum_function(), OpRegistry()
    library = FunctionLibrary(library_of(message))
    expected = library.instantiate("Total", ATTRS)
    for fdef in message, message.proto, message.SerializeToString(), library["Total"]:
        for hook in None, ops, library, library.get_function, ops.__getitem__, ops.lookup:
            assert InstantiateFunction(fdef, ATTRS, hook) == expected
    out = tfmsg.InstantiationResult()
    assert InstantiateFunction(message, ATTRS, None, out) is out
    assert out == expected


def test_an_undeclared_attr_takes_its_type_from_its_use():
    result = InstantiateFunction(edited('attr { name: "T" type: "type" }', ""), ATTRS)
    assert result.ret_types() == [tfmsg.DT_FLOAT]


def test_a_list_argument_is_returned_element_by_element():
    fdef = edited('value: "add:sum:0"', 'value: "x"')
    fdef.proto.signature.output_arg[0].number_attr = "N"
    *_, first, second = InstantiateFunction(fdef, ATTRS).nodes()
    assert (first.input(0), second.input(0)) == ("x_0", "x_1")


def test_the_hook_is_asked_once_for_each_op():
    asked, shared = [], pb.OpDef()

    def hook(name):
        asked.append(name)
        shared.CopyFrom(OpRegistry().lookup(name))  # The engine may not keep what it is lent.
        return shared

    body = [("a", "NoOp", ""), ("b", "Timestamp", ""), ("c", "NoOp", 'input: "^b:ts"')]
    text = "".join(f'node_def {{ name: "{n}" op: "{op}" {rest} }}' for n, op, rest in body)
    assert InstantiateFunction(function("f", text), {}, hook).nodes()[3].input(0) == "^b"
    assert asked == ["NoOp", "Timestamp"]


@pytest.mark.parametrize(
    "error", [ZeroDivisionError(), KeyError("k"), KeyboardInterrupt(), tfmsg.DecodeError("mine")]
)
def test_the_hooks_exceptions_arrive_intact(error):
    def hook(name):
        raise error

    with pytest.raises(type(error)) as caught:
        InstantiateFunction(sum_function(), ATTRS, hook)
    assert caught.value is error
    assert caught.traceback[-1].name == "hook"


def test_the_hooks_other_answers():
    with pytest.raises(tfmsg.NotFoundError, match=r"function 'Total', node 'add': no op .* 'AddN'"):
        InstantiateFunction(sum_function(), ATTRS, lambda name: None)
    with pytest.raises(tfmsg.WrongTypeError, match=r"get_function\('AddN'\).*OpDef, not int"):
        InstantiateFunction(sum_function(), ATTRS, lambda name: 3)


def test_the_hook_may_instantiate_too():
    def hook(name):
        InstantiateFunction(sum_function(), {"T": "int8", "N": 9})
        return OpRegistry()[name]

    assert InstantiateFunction(sum_function(), ATTRS, hook).arg_types() == [1, 1]


def test_threads_share_a_library():
    library = FunctionLibrary(library_of(sum_function()))

    def lengths(n):
        return {len(library.instantiate("Total", ATTRS | {"N": n}).nodes()) for _ in range(20)}

    with racing_threads(), ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lengths, [1, 2, 3])) == [{3}, {4}, {5}]


def test_ops_added_later_are_seen():
    library = FunctionLibrary(library_of(function("f", 'node_def { name: "n" op: "Mine" }')))
    with pytest.raises(tfmsg.NotFoundError):
        library.instantiate("f")
    for k in 1, 2:
        library.ops.define("Mine", attrs=[f"k: int = {k}"], replace=True)
        assert library.instantiate("f").nodes()[1].attr()["k"].i() == k


INVALID, NOT_FOUND = tfmsg.InvalidArgumentError, tfmsg.NotFoundError


@pytest.mark.parametrize(
    ("attrs", "error", "text"),
    [
        (None, NOT_FOUND, "attr 'T': no value was given"),
        ({"T": float}, NOT_FOUND, "attr 'N': no value was given, and it has no default. The"),
        ({"T": float, "N": "2"}, INVALID, "attr 'N': expected an int"),
        ({"T": pb.AttrValue(i=1), "N": 1}, INVALID, "attr 'T': expected type, got int"),
        ({"T": tfmsg.DT_FLOAT_REF, "N": 1}, INVALID, "attr 'T': a type attr cannot be"),
        ({"T": float, "N": 0}, tfmsg.InternalError, "argument 'x': its list is empty"),
        ({"T": float, "N": -1}, INVALID, "argument 'x': attr 'N' is -1, but"),
        ({"T": float, "N": 2**32 + 1}, INVALID, "argument 'x': attr 'N' is 4294967297, but"),
        ({"T": float, "N": 2**70}, INVALID, "attr 'N': an int attr must fit"),
    ],
)
def test_bad_attrs(attrs, error, text):
    with pytest.raises(error, match=re.escape(f"function 'Total', {text}")):
        InstantiateFunction(sum_function(), attrs)


@pytest.mark.parametrize(
    ("old", "new", "error", "text"),
    [
        ('"AddN"', '"Addn"', NOT_FOUND, "no op or function is named 'Addn'. Did you mean"),
        ('input: "x"', 'input: "xx"', INVALID, "'xx' names nothing in the function. Did you"),
        ('input: "x"', 'input: "x:2"', INVALID, "Argument 'x' is written 'x', or 'x:i'"),
        ('input: "x"', 'input: "add"', INVALID, "The outputs of that node are 'add:sum'"),
        ('input: "x"', 'input: "^x"', INVALID, "control inputs come last"),
        ('input: "x"', 'input: "x:0"', INVALID, "its inputs end while 'inputs' still needs 1 more"),
        (
            'input: "x"',
            'input: ["x:0", "x"]',
            INVALID,
            "'x' is 2 tensors, where there is room for 1",
        ),
        ('input: "x"', 'input: ["x", "x"]', INVALID, "input 'x' comes after all that the op takes"),
        ('placeholder: "T"', "type: DT_BOOL", INVALID, "'x' is float32, but 'inputs' needs bool"),
        ('placeholder: "T"', "i: 1", INVALID, "should hold a type holds something else"),
        ('placeholder: "T"', 'placeholder: "U"', INVALID, "is the placeholder $U, but no attr"),
        ('placeholder: "T"', "", INVALID, "attr 'T' has no value"),
        ('placeholder: "N"', "i: -5", INVALID, "attr 'N' is -5, but"),
        ('key: "N"', 'key: "M"', NOT_FOUND, "'inputs' depends on attr 'N', which was not given"),
        ("ret {", 'node_def { name: "add" op: "NoOp" } ret {', INVALID, "'add' is used twice"),
    ],
)
def test_bad_nodes(old, new, error, text):
    with pytest.raises(error, match=f"^function 'Total', node 'add': .*{re.escape(text)}"):
        InstantiateFunction(edited(old, new), ATTRS)


def test_names_that_would_be_ambiguous():
    with pytest.raises(INVALID, match="node 'x': the name 'x' is used twice"):
        InstantiateFunction(edited("ret {", 'node_def { name: "x" op: "NoOp" } ret {'), ATTRS)
    twins = pb.OpDef(output_arg=[{"name": "out", "type": 1}] * 2)
    with pytest.raises(INVALID, match="node 'add': the name 'out' is used twice"):
        InstantiateFunction(sum_function(), ATTRS, lambda name: twins)
    # A list argument's nodes are x_0 and x_1, so here nothing is in doubt.
    fdef = FunctionDef.from_text(SUM.replace('"add', '"x'))
    assert InstantiateFunction(fdef, ATTRS).nodes()[-1].input(0) == "x"


def test_bad_returns():
    with pytest.raises(INVALID, match="output 'y': the function's `ret` has no entry"):
        InstantiateFunction(edited('key: "y"', 'key: "z"'), ATTRS)
    with pytest.raises(INVALID, match="output 'y': 'x' is 2 tensors"):
        InstantiateFunction(edited("add:sum:0", "x"), ATTRS)
    empty = edited('"y" type_attr: "T"', '"y" type_list_attr: "L"')
    with pytest.raises(tfmsg.InternalError, match="output 'y': its list is empty"):
        InstantiateFunction(empty, ATTRS | {"L": []})


@pytest.mark.parametrize(
    "arguments",
    [("Total",), (SUM, []), (b"", {1: 2}), (b"", [1]), (b"", {}, 5), (b"", {}, None, [])],
)
def test_arguments_of_the_wrong_type(arguments):
    with pytest.raises(tfmsg.WrongTypeError):
        InstantiateFunction(*arguments)


@pytest.mark.parametrize("attrs", [None, ATTRS])
def test_damage_is_reported_with_its_place(attrs):
    data = sum_function().SerializeToString()
    with pytest.raises(tfmsg.DecodeError, match=r"function 'Total': not a FunctionDef: .*UTF-8"):
        InstantiateFunction(data.replace(b"AddN", b"Add\xff"), attrs)
    for damaged in data[:-1], data.replace(b"Total", b"Tota\xff"), b"\xff":
        with pytest.raises(tfmsg.DecodeError, match="not a FunctionDef"):
            InstantiateFunction(damaged, attrs)


def test_a_group_is_read_like_any_unknown_field():
    data, group = sum_function().SerializeToString(), b"\xa3\x01\x08\x01\xa4\x01"
    library = FunctionLibrary(group + delimited(1, data + group))
    assert library.instantiate("Total", ATTRS) == InstantiateFunction(data, ATTRS)
    assert library.SerializeToString().endswith(group + group)


def test_nesting_is_bounded():
    def nested(levels):
        value = b"\x4a\x01T"  # The placeholder $T.
        for _ in range(levels):
            value = delimited(10, delimited(2, delimited(1, b"f") + delimited(2, value)))
        attr = delimited(5, delimited(1, b"f") + delimited(2, value))
        return delimited(3, delimited(2, b"NoOp") + attr)

    assert str(InstantiateFunction(nested(32), {"T": 1})).endswith("<f=1" + ">" * 32)
    for levels in 33, 3000:
        with pytest.raises(tfmsg.DecodeError, match="levels deep"):
            InstantiateFunction(nested(levels), {"T": 1})


def test_growth_is_bounded(monkeypatch):
    lists = pb.FunctionDef()
    for index in range(100):
        split = {"T": pb.AttrValue(type=1), "num_split": pb.AttrValue(i=limits.MAX_LIST_LENGTH)}
        lists.node_def.add(name=f"n{index}", op="Split", attr=split)
    with pytest.raises(tfmsg.ResourceExhaustedError, match=r"node 'n4': .*MAX_EXPANSION"):
        InstantiateFunction(lists)
    with pytest.raises(tfmsg.ResourceExhaustedError, match=r"argument 'xxx.*no GraphDef can hold"):
        InstantiateFunction(edited('name: "x"', f'name: "{"x" * 5000}"'), ATTRS | {"N": 10**6})
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 1500)
    twice = 'list { func { attr { key: "a" value { placeholder: "s" } } } }'
    fdef = function("f", no_op("_a", twice) + no_op("_b", twice).replace('"n"', '"m"'))
    with pytest.raises(tfmsg.ResourceExhaustedError, match="node 'm': the nodes would take"):
        InstantiateFunction(fdef, {"s": "s" * 1000})
    with pytest.raises(
        tfmsg.ResourceExhaustedError, match="function 'Total': the nodes would take"
    ):
        InstantiateFunction(sum_function(), ATTRS | {"N": 100})


def test_large_functions_and_attr_maps():
    """Past the sizes at which the native engine prefetches, and sorts in its arena."""
    fdef = function("f").proto
    for index in range(33_000):
        fdef.node_def.add(name=f"n{index}", op="NoOp", input=[f"^n{32_999 - index}"])
    for index in range(300):
        fdef.node_def[0].attr[f"_{index}"].i = index
    graph = pb.GraphDef.FromString(InstantiateFunction(fdef).SerializeToString())
    assert graph.node[1:-1] == fdef.node_def[:]


def test_threads_that_first_ask_for_the_nodes_get_the_same_ones(monkeypatch):
    result, building = InstantiateFunction(sum_function(), ATTRS), _result._NodeArray

    def slowly(graph):
        time.sleep(0.01)
        return building(graph)

    monkeypatch.setattr(_result, "_NodeArray", slowly)
    with racing_threads(), ThreadPoolExecutor() as pool:
        arrays = list(pool.map(lambda _: result.nodes(), range(2)))
    for position, array in enumerate(arrays):
        array[position].set_name(f"edited_{position}")
    assert [node.name() for node in result.nodes()][:2] == ["edited_0", "edited_1"]
