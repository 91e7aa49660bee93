"""Small graphs, each with at most one fault. A node named "run" is there to be run."""

# ruff: noqa: E501 (The table reads best with one case a line.)

from tfmsg.messages._text import parse_text
from tfmsg.schema import pb

FLOAT, INT = "type: DT_FLOAT", "type: DT_INT32"
FLOATS = "list { type: DT_FLOAT }"


def node(name, op, *inputs, **attrs):
    fields = [f'name: "{name}" op: "{op}"', *(f'input: "{text}"' for text in inputs)]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f"node {{ {' '.join(fields)} }}"


def const(name, dtype="DT_FLOAT"):
    value = f"tensor {{ dtype: {dtype} tensor_shape {{}} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=value)


def function(name, *nodes, returns="y:y:0", takes=FLOAT, gives=FLOAT, more=""):
    """From the argument x to the output out."""
    args = f'input_arg {{ name: "x" {takes} }} output_arg {{ name: "out" {gives} }} {more}'
    body = " ".join(text.replace("node {", "node_def {", 1) for text in nodes)
    ret = f'ret {{ key: "out" value: "{returns}" }}' if returns else ""
    return f'library {{ function {{ signature {{ name: "{name}" {args} }} {body} {ret} }} }}'


def func(name):
    return f'func {{ name: "{name}" }}'


def call(name, callee, source, takes=FLOATS, gives=FLOATS):
    return node(name, "PartitionedCall", source, f=func(callee), Tin=takes, Tout=gives)


def graph(*parts):
    result = pb.GraphDef()
    for part in parts:
        result.MergeFrom(parse_text(pb.GraphDef, part))
    return result


def calling(*nodes, **options):
    return [const("c"), call("run", "f", "c"), function("f", *nodes, **options)]


def neg(name, *inputs, **attrs):
    return node(name, "Neg", *inputs, T=FLOAT, **attrs)


def loop(back_edge):
    return [
        const("c"),
        node("enter", "Enter", "c", T=FLOAT, frame_name='s: "loop"'),
        node("merge", "Merge", "enter", "next", T=FLOAT, N="i: 2"),
        node("next", back_edge, "merge", T=FLOAT),
    ]


C = const("c")
VARIABLE = node("v", "VariableV2", dtype=FLOAT, shape="shape {}")
UNIQUE = node("y", "Unique", "x", T=FLOAT)

# What TensorFlow 2.21 calls for: the kinds of error, then the graph.
CASES = {
    "sound": ([], [C, neg("run", "c")]),
    "forward reference": ([], [neg("run", "c:0", "^c"), C]),
    "sound call": ([], calling(neg("y", "x"))),
    "call by op": ([], [C, node("run", "f", "c"), function("f", neg("y", "x"))]),
    "loop": ([], loop("NextIteration")),
    "reference read as a value": ([], [VARIABLE, neg("n", "v")]),
    "runtime attr": ([], [C, neg("run", "c", _note="i: 1")]),
    "unknown attr": ([], [C, neg("run", "c", novel="i: 1")]),
    "unknown attr in a function": ([], calling(neg("y", "x", novel="i: 1"))),
    "newer attr": ([], [node("n", "VarHandleOp", dtype=FLOAT, shape="shape {}", debug_name='s: ""')]),
    "new op": ([], [node("n", "DummyMemoryCache")]),
    "new op in a function": ([], calling(neg("y", "x"), node("r", "Ndtri", "x", T=FLOAT))),
    "new type": ([], [node("p", "Placeholder", dtype="type: DT_FLOAT8_E5M2")]),
    "newer type": ([], [node("p", "Placeholder", dtype="type: DT_INT4")]),
    "new type for an op": ([], [const("u", "DT_UINT64"), node("n", "AddV2", "u", "u", T="type: DT_UINT64")]),
    "needs version 500": ([], [C, "versions { producer: 500 min_consumer: 500 }"]),
    "needs version 1500": ([], [C, "versions { producer: 1500 min_consumer: 1500 }"]),
    "bars version 561": ([], [C, "versions { producer: 600 bad_consumers: 561 }"]),
    "old op in an old graph": ([], [C, node("n", "BatchMatrixInverse", "p", T=FLOAT), node("p", "Placeholder", dtype=FLOAT), "versions { producer: 12 }"]),
    "old op in a new graph": (["retired-op"], [node("n", "BatchMatrixInverse", "p", T=FLOAT), node("p", "Placeholder", dtype=FLOAT), "versions { producer: 13 }"]),
    "needs a future version": (["graph-version"], [C, "versions { min_consumer: 99999 }"]),
    "negative version": (["graph-version"], [C, "versions { producer: -1 }"]),
    "removed op": (["missing-op"], [node("p", "Placeholder", dtype=FLOAT), node("n", "CompareAndBitpack", "p", "p", T=FLOAT)]),
    "custom op": (["custom-op"], [C, node("z", "ZeroOut", "c"), neg("n", "z:3")]),
    "custom op in a function": (["custom-op"], calling(node("y", "ZeroOut", "x"))),
    "future type": (["dtype"], [node("p", "Placeholder", dtype="type: 77")]),
    "disallowed type": (["dtype"], [const("s", "DT_STRING"), node("n", "Neg", "s", T="type: DT_STRING")]),
    "disallowed string": (["attr-value"], [C, node("n", "BiasAdd", "c", "c", T=FLOAT, data_format='s: "X"')]),
    "attr of another kind": (["attr-value"], [C, node("n", "Neg", "c", T="i: 1")]),
    "attr below its minimum": (["attr-value"], [node("n", "AddN", T=FLOAT, N="i: 0")]),
    "placeholder in the graph": (["attr-value"], [C, node("n", "Neg", "c", T='placeholder: "T"')]),
    "missing attr": (["missing-attr"], [C, node("n", "Neg", "c"), neg("m", "n")]),
    "polymorphic function": (["polymorphic-function"], [C, node("n", "f", "c", T=FLOAT), function("f", node("y", "Neg", "x", T='placeholder: "T"'), takes='type_attr: "T"', gives='type_attr: "T"', more='attr { name: "T" type: "type" }')]),
    "missing function": (["missing-function"], [C, call("run", "f", "c")]),
    "missing function as op": (["missing-function"], [C, node("n", "__inference_f_1", "c")]),
    "duplicate node": (["duplicate-name"], [C, C]),
    "duplicate node in a function": (["duplicate-name"], calling(neg("y", "x"), neg("y", "x"))),
    "duplicate function": (["duplicate-name"], [*calling(neg("y", "x")), function("f", returns="x")]),
    "function named as an op": (["duplicate-name"], [C, function("Abs", neg("y", "x"))]),
    "name with a space": (["invalid-name"], [const("a b")]),
    "name of the runtime": (["invalid-name"], [const("_a")]),
    "dangling input": (["dangling-input"], [neg("a", "gone"), neg("b", "gone:1", "^gone")]),
    "dangling control input": (["dangling-input"], [C, neg("n", "c", "^gone")]),
    "dangling port": (["dangling-input"], [C, neg("n", "c:1")]),
    "dangling colocation": (["dangling-input"], [C, neg("n", "c", _class='list { s: "loc:@gone" }')]),
    "dangling input in a function": (["dangling-input"], calling(neg("y", "gone:y:0"))),
    "dangling output name": (["dangling-input"], calling(neg("y", "x"), returns="y:z:0")),
    "dangling element": (["dangling-input"], calling(neg("y", "x"), returns="y:y:1")),
    "graph's spelling in a function": (["dangling-input"], calling(neg("a", "x"), neg("y", "a"))),
    "no return value": (["dangling-input"], calling(neg("y", "x"), returns="")),
    "too many inputs": (["input-count"], [C, neg("n", "c", "c")]),
    "too few inputs": (["input-count"], [C, node("n", "AddN", "c", T=FLOAT, N="i: 2")]),
    "control input first": (["input-count"], [C, neg("n", "^c", "c")]),
    "wrong type": (["type-mismatch"], [const("i", "DT_INT32"), neg("a", "i"), neg("b", "i:0")]),
    "value used as a reference": (["type-mismatch"], [C, node("n", "Assign", "c", "c", T=FLOAT)]),
    "wrong type returned": (["type-mismatch"], calling(UNIQUE, returns="y:idx:0")),
    "wrong type passed": (["type-mismatch"], [const("i", "DT_INT32"), call("run", "f", "i", takes="list { type: DT_INT32 }"), function("f", neg("y", "x"))]),
    "too many results": (["type-mismatch"], [C, call("run", "f", "c", gives="list { type: [DT_FLOAT, DT_FLOAT] }"), function("f", neg("y", "x"))]),
    "cycle": (["cycle"], [neg("a", "b"), neg("b", "a"), neg("after", "b")]),
    "cycle of controls": (["cycle"], [node("a", "NoOp", "^a")]),
    "cycle through a merge": (["cycle"], loop("Identity")),
    "cycle in a function": (["cycle"], calling(neg("y", "z:y:0"), neg("z", "y:y:0"))),
}  # fmt: skip
