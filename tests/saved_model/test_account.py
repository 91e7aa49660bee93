"""What saved_model/ knows of a meta graph: its names, its init op and its variables."""

from pathlib import Path

import pytest

import tfmsg
from tfmsg import saved_model
from tfmsg.models import parts_of
from tfmsg.saved_model import MetaGraph, ModelState
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
INIT = "__saved_model_init_op"


@pytest.fixture
def meta_graph():
    return parts_of(EXAMPLE).meta_graph


def collections(**lists):
    return {key: pb.CollectionDef(node_list={"value": names}) for key, names in lists.items()}


def test_the_walk_enters_each_object_once_and_reports_every_edge():
    edges = {0: [("a", 1), ("b", 2), ("lost", 9)], 1: [("up", 0), ("c", 2)], 2: []}
    assert list(saved_model.walk_objects([("", 0)], edges.get, 3)) == [
        (-1, "", 0, True),
        (0, "a", 1, True),
        (0, "b", 2, True),
        (1, "up", 0, False),
        (1, "c", 2, False),
    ]


def test_named_functions_are_the_traces_and_those_of_captured_tensors(meta_graph):
    traces = {t.name for f in tfmsg.load(EXAMPLE).functions.values() for t in f.traces}
    meta_graph.objects.nodes.add(captured_tensor={"name": "x", "concrete_function": "f"})
    assert set(meta_graph.objects.named_functions()) == traces | {"f"}
    assert meta_graph.objects.captured_tensors() == [("f", "x")]


def test_named_tensors_cover_every_record():
    variable = pb.VariableDef(variable_name="v:0", initializer_name="v/Assign")
    inner = {"cond_ctxt": {"pred_name": "pred:0"}}
    loop = pb.WhileContextDef(pivot_name="pivot:0", nested_contexts=[inner])
    meta_graph = pb.MetaGraphDef(
        signature_def={
            "s": pb.SignatureDef(
                inputs={"x": pb.TensorInfo(coo_sparse={"values_tensor_name": "x:0"})}
            )
        },
        saver_def={"restore_op_name": "restore"},
        asset_file_def=[{"tensor_info": {"name": "path:0"}}],
        object_graph_def={"nodes": [{"constant": {"operation": "Const"}}]},
        collection_def=collections(train_op=["train"])
        | {
            "variables": pb.CollectionDef(bytes_list={"value": [variable.SerializeToString()]}),
            "while_context": pb.CollectionDef(bytes_list={"value": [loop.SerializeToString()]}),
        },
    )
    assert {mention.name: mention.kind for mention in MetaGraph(meta_graph).named_tensors()} == {
        "x:0": "signature",
        "restore": "saver",
        "path:0": "asset",
        "Const": "constant",
    } | dict.fromkeys(["train", "v:0", "v/Assign", "pivot:0", "pred:0"], "collection")


def test_the_init_op_is_the_first_that_loaders_find():
    meta_graph = pb.MetaGraphDef(
        signature_def={INIT: pb.SignatureDef(outputs={INIT: pb.TensorInfo(name="a")})},
        collection_def=collections(
            saved_model_main_op=["b"], legacy_init_op=["c"], table_initializer=["d"]
        ),
    )
    assert MetaGraph(meta_graph).init_op() == "a"
    del meta_graph.signature_def[INIT]
    assert MetaGraph(meta_graph).init_op() == "b"
    del meta_graph.collection_def["saved_model_main_op"]
    assert MetaGraph(meta_graph).init_op() == "c"
    meta_graph.collection_def["legacy_init_op"].node_list.value.append("e")
    with pytest.raises(tfmsg.InvalidArgumentError, match="2 init ops"):
        MetaGraph(meta_graph).init_op()
    del meta_graph.collection_def["legacy_init_op"]
    assert MetaGraph(meta_graph).init_op() is None


def test_the_records_of_a_variable_find_each_other(meta_graph):
    checkpoint = tfmsg.load(EXAMPLE).variables
    records = saved_model.variable_records(meta_graph, checkpoint)
    keys = [f"encoder/{name}/.ATTRIBUTES/VARIABLE_VALUE" for name in ("kernel", "bias")]
    assert [record[:4] for record in records] == [
        (keys[0], "kernel", True, False),
        (keys[1], "bias", True, False),
    ]
    alone = saved_model.variable_records(MetaGraph(), checkpoint)
    assert [record[:3] for record in alone] == [(keys[0], "kernel", None), (keys[1], "bias", None)]
    restored = dict.fromkeys(keys, tfmsg.DT_FLOAT) | {saved_model.OBJECT_GRAPH_KEY: tfmsg.DT_STRING}
    state = ModelState(meta_graph, tfmsg.Graph(EXAMPLE), checkpoint)
    assert {tensor.key: tensor.dtype for tensor in state.restored_tensors} == restored
    assert {item.node.name: item.origin.key for item in state} == {
        "kernel": keys[0],
        "bias": keys[1],
    }
