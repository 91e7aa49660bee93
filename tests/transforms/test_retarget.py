"""`retarget` mends what changes no result, and refuses the rest by name."""

import pytest

import tfmsg
from tests.analyses.check_cases import FLOAT, const, function, graph, node
from tests.analyses.damage_cases import EXAMPLE
from tfmsg.passes import expand_fused_ops


def test_a_model_keeps_its_files_and_the_original_is_left_alone(tmp_path):
    model = tfmsg.load(EXAMPLE)
    before = tfmsg.digest(model)
    tfmsg.retarget(model, "2.4").save(tmp_path / "older")
    older = tfmsg.load(tmp_path / "older")
    assert tfmsg.digest(model) == before
    assert not tfmsg.check(model, "2.4").ok
    assert tfmsg.check(older, "2.4").findings == tfmsg.check(older).findings == ()
    assert older.variables == model.variables
    declared = older.meta_graph.proto.meta_info_def.stripped_op_list.op
    assert "DisableCopyOnRead" not in {op.name for op in declared}


def test_a_release_that_lacks_nothing_changes_nothing():
    same = tfmsg.retarget(EXAMPLE, "2.21")
    assert (same.message, same.notes) == (tfmsg.load(EXAMPLE).message, ())


def test_every_graph_of_a_saved_model_is_changed():
    message = tfmsg.load(EXAMPLE).message.proto
    message.meta_graphs.append(message.meta_graphs[0])
    message.meta_graphs[1].meta_info_def.tags[:] = ["train"]
    data = tfmsg.retarget(tfmsg.load(message.SerializeToString(), tags="train"), "2.4").message
    for meta_graph in data.proto.meta_graphs:
        assert "DisableCopyOnRead" not in tfmsg.load(meta_graph.SerializeToString()).ops


def test_a_library_and_a_function():
    checked = node("y", "CheckNumericsV2", "x", T=FLOAT, message='s: "m"')
    library = graph(function("f", checked, returns="y:output:0")).library
    for source in library, library.function[0]:
        older = tfmsg.retarget(source, "2.0")
        assert (older.kind, [*older.ops]) == (type(source).__name__, ["CheckNumerics"])


def test_each_obstacle_is_named():
    nodes = node("a", "AnonymousIteratorV3"), node("e", "Erfinv", "c", T=FLOAT)
    with pytest.raises(tfmsg.UnimplementedError) as refusal:
        tfmsg.retarget(graph(const("c"), *nodes), "2.0")
    first, second = refusal.value.details
    assert "'AnonymousIteratorV3'" in first
    assert "At node 'e'" in second


def test_an_attr_that_the_release_would_ignore_is_refused():
    def gather(policy):
        result = tfmsg.Graph()
        result.add("GatherNd", result.constant([1.0]), [[0]], bad_indices_policy=policy)
        return result

    assert tfmsg.check(gather("IGNORE"), "2.12").ok
    with pytest.raises(tfmsg.UnimplementedError, match="bad_indices_policy"):
        tfmsg.retarget(gather("IGNORE"), "2.12")
    assert tfmsg.retarget(gather("DEFAULT"), "2.12").notes


def test_custom_ops_stay_and_a_band_of_diagonals_is_refused():
    assert [*tfmsg.retarget(graph(node("m", "Mine")), "2.4").ops] == ["Mine"]
    band = tfmsg.Graph()
    band.add("MatrixDiagPartV3", band.constant([[1.0, 2], [3, 4]]), [0, 1], 0.0)
    with pytest.raises(tfmsg.UnimplementedError, match="MatrixDiagPartV3"):
        tfmsg.retarget(band, "2.0")


def test_a_fused_convolution_with_weights_in_another_layout_is_refused():
    graph = b"""
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "y" op: "_FusedConv2D" input: "x" input: "x"
             attr { key: "T" value { type: DT_FLOAT } }
             attr { key: "filter_format" value { s: "OIHW" } } }"""
    with pytest.raises(tfmsg.UnimplementedError, match=r"'y'.* has its weights in a layout"):
        expand_fused_ops(tfmsg.Graph(graph))
