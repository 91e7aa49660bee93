import os
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given, settings, strategies as st

import tfmsg
from tests.analyses.check_cases import node as node_text
from tests.analyses.diff_cases import COSMETIC, copy_of, real_edit
from tfmsg import Change, diff, digest
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
META = tfmsg.load(EXAMPLE).meta_graph.proto
DIGEST = digest(META)


def changes(a, b, **options):
    """The diff, once it is seen to agree with the digests."""
    found = diff(a, b, **options)
    assert (digest(a, **options) == digest(b, **options)) == (not found)
    return found


def graph(text):
    return text_format.Parse(text, pb.GraphDef())


def calls(roots, **functions):
    """Each function, and the graph, is given as the ops of its nodes."""
    result = pb.GraphDef(
        node=[pb.NodeDef(name=f"n{i}", op=op) for i, op in enumerate(roots.split())]
    )
    for name, ops in functions.items():
        result.library.function.add(signature=pb.OpDef(name=name), node_def=calls(ops).node)
    return result


def constant(tensor):
    tensor = tensor if isinstance(tensor, pb.TensorProto) else tfmsg.from_numpy(tensor).proto
    return pb.GraphDef(
        node=[pb.NodeDef(name="c", op="Const", attr={"value": pb.AttrValue(tensor=tensor)})]
    )


@settings(max_examples=12)
@given(st.lists(st.sampled_from(COSMETIC), min_size=1, max_size=4), st.integers())
def test_no_cosmetic_edit_is_seen(edits, seed):
    edited, rng = copy_of(META), random.Random(seed)
    for edit in edits:
        edit(edited, rng)
    assert changes(META, edited) == []


@settings(max_examples=50)
@given(st.sampled_from(COSMETIC), st.integers())
def test_every_real_edit_is_seen(disguise, seed):
    edited, rng = copy_of(META), random.Random(seed)
    disguise(edited, rng)
    what = real_edit(edited, rng)
    assert diff(META, edited), what
    assert digest(edited) != DIGEST, what


@settings(max_examples=100)
@given(st.integers())
def test_digest_and_diff_agree_on_tangled_calls(seed):
    rng = random.Random(seed)
    names = ["f_1", "f_2", "f_3"]
    a, b = (
        calls(rng.choice(names), **{n: rng.choice([*names, "Relu"]) for n in names}) for _ in "ab"
    )
    assert bool(changes(a, b)) == bool(changes(b, a))


def test_a_changed_function_is_reported_once():
    a = calls("top_1 top_1 mid_2", top_1="mid_2 leaf_3", mid_2="leaf_3", leaf_3="Relu")
    b = calls("top_7 top_7 mid_8", top_7="mid_8 leaf_9", mid_8="leaf_9", leaf_9="Tanh")
    assert changes(a, b) == [Change("node", "changed", "n0", "op", "Relu", "Tanh", "leaf_9")]


def test_functions_of_one_stem_are_paired_by_their_callers():
    a = calls("f_1 f_2", f_1="Relu Abs", f_2="Tanh Abs")
    b = calls("f_4 f_3", f_4="Relu Neg", f_3="Tanh Exp")
    assert [(c.function, c.after) for c in changes(a, b)] == [("f_3", "Exp"), ("f_4", "Neg")]


def test_a_call_of_another_function_is_the_callers_change():
    a, b = (calls(roots, f_1="Relu", f_2="Tanh") for roots in ("f_1", "f_2"))
    assert changes(a, b) == [Change("node", "changed", "n0", "op", "f_1", "f_2")]


def test_recursion():
    a = calls("f_1", f_1="g_2", g_2="f_1 Relu")
    assert changes(a, calls("f_5", g_3="f_5 Relu", f_5="g_3")) == []
    assert [c.function for c in changes(a, calls("f_5", g_3="f_5 Abs", f_5="g_3"))] == ["g_3"]


def test_a_deep_chain_of_calls():
    def chain(op):
        return calls("f_2000", f_0=op, **{f"f_{i + 1}": f"f_{i}" for i in range(2000)})

    assert [change.function for change in diff(chain("Relu"), chain("Abs"))] == ["f_0"]


def test_added_and_removed_functions():
    found = changes(calls("", f_1="Relu"), calls("", g_1="Relu"))
    assert list(map(str, found)) == ["- function f_1", "+ function g_1"]


def test_the_most_important_come_first():
    edited = copy_of(META)
    edited.graph_def.versions.producer += 1
    for function in edited.graph_def.library.function:
        for node in function.node_def:
            if node.op == "Softmax":
                node.op = "LogSoftmax"
            if node.op == "ArgMax":
                node.attr["output_type"].type = tfmsg.DT_INT32
            if node.name == "ArgMax/dimension":
                node.attr["value"].tensor.int_val[0] = 0
    next(
        n for n in edited.object_graph_def.nodes if n.HasField("function")
    ).function.function_spec.jit_compile = 1
    edited.signature_def["serving_default"].inputs["features"].tensor_shape.dim[1].size = 4
    found = changes(META, edited)
    assert [c.kind for c in found] == ["signature", "spec", "node", "attr", "constant", "metadata"]
    assert found[0].detail == "serving_default: input features: float32[?, 3] -> float32[?, 4]"
    assert found[3][:6] == ("attr", "changed", "ArgMax", "output_type", "int64", "int32")
    assert pickle.loads(pickle.dumps(found)) == found


def test_constants_go_by_value():
    shape = {"dim": [{"size": 2**20}] * 2}
    zeros = constant(pb.TensorProto(dtype=1, tensor_shape=shape))
    assert not changes(
        zeros, constant(pb.TensorProto(dtype=1, tensor_shape=shape, float_val=[0, 0]))
    )
    assert changes(zeros, constant(pb.TensorProto(dtype=1, tensor_shape=shape, float_val=[0, 1])))
    assert changes(constant(0.0), constant(-0.0))
    assert not changes(constant(np.full(2, np.nan)), constant(-np.full(2, np.nan)))
    assert changes(constant([b"a", b"bc"] * 9), constant([b"ab", b"c"] * 9))
    values = np.arange(100.0)
    (change,) = changes(constant(values), constant(values + (values < 3) / 4))
    assert str(change) == "~ constant c: value: 3 of 100 values differ, by at most 0.25"


@pytest.mark.parametrize("dtype", [t for t in tfmsg.DataType if t.is_numeric and not t.is_ref])
def test_constants_of_every_type(dtype):
    arrays = [np.zeros(3, dtype.numpy_dtype), np.ones(3, dtype.numpy_dtype)]
    zeros, ones = (constant(tfmsg.from_numpy(array, dtype).proto) for array in arrays)
    assert changes(zeros, ones)[0].note.startswith("3 of 3 values differ")
    assert not changes(
        zeros, constant(pb.TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": 3}]}))
    )


def test_unknown_fields_and_repeated_names_count():
    a = graph("node { name: 'a' op: 'Relu' } node { name: 'a' op: 'Abs' }")
    assert not changes(a, pb.GraphDef(node=a.node[::-1]))
    assert changes(a, pb.GraphDef(node=a.node[1:]))
    b = copy_of(a)
    b.node[0].MergeFromString(b"\xf8\x06\x01")
    assert [change.field for change in changes(a, b)] == ["field 111"]


def test_variables_and_assets(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "copy")
    assert not changes(EXAMPLE, copy)
    shutil.rmtree(copy / "variables")
    (copy / "assets").mkdir()
    (copy / "assets" / "words.txt").write_text("a")
    assert [c[:3] for c in changes(EXAMPLE, copy, variables=False)] == [
        ("asset", "added", "assets/words.txt")
    ]
    removed = [c.before for c in changes(EXAMPLE, copy) if c.kind == "variable"]
    assert removed == ["string[]", "float32[2]", "float32[3, 2]"]


def test_single_messages_and_wrong_types():
    a, b = (tfmsg.function_spec(fn) for fn in (lambda x, k=1: x, lambda x, k=2: x))
    assert [change.field for change in changes(a, b)] == ["fullargspec"]
    with pytest.raises(tfmsg.WrongTypeError):
        digest(3)


def test_the_digest_is_the_same_on_the_other_protobuf_runtime():
    code = "import sys, tfmsg; print(tfmsg.digest(sys.argv[1]))"
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    output = subprocess.check_output([sys.executable, "-c", code, EXAMPLE], env=environment)
    assert output.decode().strip() == digest(EXAMPLE)


def test_one_cause_is_one_change():
    edited = copy_of(META)
    del edited.signature_def["serving_default"].outputs["label"]
    (trace,) = tfmsg.load(EXAMPLE).functions["predict"].traces
    edited.object_graph_def.concrete_functions[trace.name].bound_inputs.pop()
    assert [(change.name, change.field) for change in changes(META, edited)] == [
        ("serving_default", "output label"),
        ("predict", "trace 1 captures"),
    ]


def test_an_empty_message():
    assert [str(change) for change in changes(pb.GraphDef(), calls("NoOp"))] == [
        "+ node n0: NoOp()"
    ]


def test_an_archive_equals_its_folder(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "copy")
    (copy / "assets" / "deep").mkdir(parents=True)
    (copy / "assets" / "deep" / "words.txt").write_text("a")
    archive = shutil.make_archive(tmp_path / "packed", "zip", copy)
    assert not changes(copy, archive)
    (copy / "assets" / "deep" / "words.txt").write_text("b")
    assert [change.name for change in changes(copy, archive)] == ["assets/deep/words.txt"]


def with_all_variables(order):
    """As Keras exports: a list of variables that have other paths, in both object graphs."""
    meta = copy_of(META)
    variables = [i for i, n in enumerate(meta.object_graph_def.nodes) if n.HasField("variable")]
    (tensor,) = [n.attr["value"].tensor for n in meta.graph_def.node if n.name == "Const"]
    stored = pb.TrackableObjectGraph.FromString(tensor.string_val[0])
    for objects in meta.object_graph_def, stored:
        for name, members in ("_all_variables", order), ("variables", [0, 1]):
            objects.nodes[0].children.add(local_name=name, node_id=len(objects.nodes))
            children = objects.nodes.add().children
            for position, member in enumerate(members):
                children.add(local_name=str(position), node_id=variables[member])
    tensor.string_val[0] = stored.SerializeToString()
    return meta


def test_the_list_that_keras_shuffles_has_members_but_no_order():
    assert changes(with_all_variables([0, 1]), with_all_variables([1, 0])) == []
    found = changes(with_all_variables([0, 1]), with_all_variables([0, 0]))
    assert [(change.name, change.field) for change in found] == [
        ("Const", "value"),
        ("_all_variables", "members"),
    ]
    assert found[0].before.startswith("object graph sha256:")


@pytest.mark.parametrize(
    ("attr", "first", "again", "other"),
    [
        ("shared_name", "v_load_48", "v_load_5361", "w_load_48"),
        ("shared_name", "words.txt_-2_-1_load_3_7", "words.txt_-2_-1_load_9_12", "words.txt_-2_0"),
        ("token", "pyfunc_0", "pyfunc_12", "mine_0"),
    ],
)
def test_counters_of_the_saving_process(attr, first, again, other):
    def node(text):
        return graph(
            f"node {{ name: 'n' op: 'X' attr {{ key: '{attr}' value {{ s: '{text}' }} }} }}"
        )

    assert changes(node(first), node(again)) == []
    assert len(changes(node(first), node(other))) == 1


def test_a_name_can_be_an_op_in_one_model_and_a_function_in_the_other():
    a, b = calls("g_1", g_1="f_2"), calls("g_1", g_1="f_2", f_2="Relu")
    assert [str(change) for change in changes(a, b)] == [
        "+ function f_2",
        "~ node n0: op: f_2 -> @f (in g_1)",
    ]
    assert len(changes(b, a)) == 2


def test_equal_bodies_keep_their_own_gradients():
    a, b = (calls("f_1 f_2", f_1="Relu", f_2="Relu", g_3="Neg") for _ in "ab")
    b.library.gradient.add(function_name="f_2", gradient_func="g_3")
    assert [(change.name, change.field) for change in changes(a, b)] == [("f_2", "gradient")]


@pytest.mark.parametrize("values", [[1, 2, 2], [0.0, -0.0, -0.0], [1.5, np.nan, np.nan]])
def test_a_short_list_equals_the_whole_one(values):
    dtype, field = ("int32", "int_val") if values[0] == values[1] - 1 else ("float32", "float_val")
    whole = tfmsg.from_numpy(np.array(values, dtype)).proto
    short = pb.TensorProto(dtype=whole.dtype, tensor_shape=whole.tensor_shape)
    getattr(short, field).extend(values[:2])
    assert changes(constant(whole), constant(short)) == []
    getattr(short, field).pop()
    assert len(changes(constant(whole), constant(short))) == 1


def test_equal_checksums_do_not_make_equal_variables(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "copy")
    (shard,) = (copy / "variables").glob("*.data-*")
    variables = tfmsg.load(EXAMPLE).variables
    name = max((name for name in variables if name[0] != "_"), key=lambda n: variables[n].size)
    data = bytearray(shard.read_bytes())
    start = data.index(variables[name].tobytes())
    for offset, byte in enumerate(0x105EC76F1.to_bytes(5, "little")):  # CRC-32C's polynomial.
        data[start + offset] ^= byte
    shard.write_bytes(data)
    assert [(change.name, change.field) for change in changes(EXAMPLE, copy)] == [(name, "values")]


def test_a_call_is_read_by_its_own_models_defaults():
    a, b = (calls("g_1", g_1="f_2", f_2="Relu") for _ in "ab")
    for model, default in (a, 1), (b, 2):
        caller, callee = model.library.function
        caller.node_def[0].attr["k"].i = 1
        callee.signature.attr.add(name="k", type="int", default_value={"i": default})
    plain = copy_of(a)
    del plain.library.function[0].node_def[0].attr["k"]
    assert changes(a, plain) == []
    assert [(c.kind, c.action) for c in changes(a, b)] == [
        ("function", "changed"),
        ("attr", "added"),
    ]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, scale=3.0, *, mode="a": x, "scale=1.0 -> 3.0"),
        (lambda x, scale=1, *, mode=None: x, "scale=1.0 -> 1, mode='a' -> None"),
        (lambda x, scale, *, mode="a": x, "scale=1.0 -> (required)"),
        (lambda x, by=1.0: x, "(x, scale=1.0, *, mode='a') -> (x, by=1.0)"),
    ],
)
def test_changed_parameters_are_shown_as_in_python(function, expected):
    def with_spec(function):
        objects = pb.SavedObjectGraph(nodes=[{"children": [{"local_name": "f", "node_id": 1}]}])
        objects.nodes.add().function.function_spec.CopyFrom(tfmsg.function_spec(function).proto)
        return objects

    (change,) = diff(with_spec(lambda x, scale=1.0, *, mode="a": x), with_spec(function))
    assert str(change) == f"~ spec f: {expected}"


def nodes_with(attr, *values):
    nodes = [
        {"name": f"n{index}", "op": "VarHandleOp", "attr": {attr: pb.AttrValue(s=value.encode())}}
        for index, value in enumerate(values)
    ]
    return pb.GraphDef(node=nodes)


@pytest.mark.parametrize(("attr", "stem"), [("shared_name", "w_load_"), ("token", "pyfunc_")])
def test_counters_are_ignored_but_not_who_shares_one(attr, stem):
    apart, again, shared = (
        nodes_with(attr, *(f"{stem}{counter}" for counter in counters))
        for counters in [(1, 2), (9, 10), (1, 1)]
    )
    assert not changes(apart, again)
    assert changes(apart, shared)


def typed_node(name, op, *inputs, **attrs):
    return node_text(name, op, *inputs, dtype="type: DT_FLOAT", **attrs)


ONE, TWO = (
    typed_node(name, "Const", value=f"tensor {{ dtype: DT_FLOAT float_val: {value} }}")
    for name, value in [("a", 1), ("b", 2)]
)


def results_named(p, q):
    def result(name, source):
        arg = f'signature {{ output_arg {{ name: "{name}" type: DT_FLOAT }} }}'
        return f'{arg} ret {{ key: "{name}" value: "{source}" }}'

    def function(name, nodes, *results):
        message = pb.FunctionDef(signature={"name": name}, node_def=graph(nodes).node)
        for text in results:
            text_format.Merge(text, message)
        return f"function {{ {text_format.MessageToString(message)} }}"

    inner = function("inner", ONE + TWO, result(p, "a:output:0"), result(q, "b:output:0"))
    outer = function("outer", node_text("c", "inner"), result("r", "c:out_1:0"))
    return f"{node_text('y', 'outer')} versions {{ producer: 1000 }} library {{ {inner} {outer} }}"


def variables_named(*shared_names):
    nodes = [
        typed_node(name, "VarHandleOp", shape="shape {}", shared_name=f's: "{shared}"')
        for name, shared in zip("uv", shared_names, strict=True)
    ]
    nodes += [
        typed_node("set_u", "AssignVariableOp", "u", "a"),
        typed_node("set_v", "AssignVariableOp", "v", "b", "^set_u"),
        typed_node("y", "ReadVariableOp", "u", "^set_v"),
    ]
    return " ".join([ONE, TWO, *nodes, "versions { producer: 1000 }"])


COUNTERS_THAT_COUNT = {
    "results change places": (results_named("out_1", "out_2"), results_named("out_2", "out_1")),
    "two variables become one": (
        variables_named("w_load_1", "w_load_2"),
        variables_named("w_load_1", "w_load_1"),
    ),
}


@pytest.mark.parametrize("name", COUNTERS_THAT_COUNT)
def test_a_counter_that_carries_identity_counts(name):
    assert changes(*map(graph, COUNTERS_THAT_COUNT[name]))
