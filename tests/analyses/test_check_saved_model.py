"""What surrounds a SavedModel's graph, each time with one thing damaged in the example model."""

import shutil
from pathlib import Path

import pytest

import tfmsg
from tests.formats.test_sources import LFS_POINTER
from tfmsg import check
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
SHARD = "variables/variables.data-00000-of-00001"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "model")


@pytest.fixture
def model(folder):
    return tfmsg.load(folder)


@pytest.fixture
def meta_graph(model):
    return model.message.proto.meta_graphs[0]


@pytest.fixture
def trace(meta_graph):
    traces = meta_graph.object_graph_def.concrete_functions
    return next(traces[name] for name in traces if name.startswith("__inference_predict"))


def only(source, kind, severity="error"):
    (finding,) = check(source).findings
    assert (finding.severity, finding.kind) == (severity, kind)
    return f"{finding.message} {'; '.join(map(str, finding.places))}"


def test_the_example_is_sound():
    report = check(EXAMPLE)
    assert (report.findings, report.unchecked) == ((), ("GPU kernels",))


def test_bytes_have_no_files_to_check():
    report = check((EXAMPLE / "saved_model.pb").read_bytes())
    assert report.ok
    assert report.unchecked == ("GPU kernels", "variables", "assets")


@pytest.mark.parametrize("name", ["gone:0", "gone", "StatefulPartitionedCall:9", "", "a:b"])
def test_a_signature_names_an_absent_tensor(model, meta_graph, name):
    meta_graph.signature_def["serving_default"].outputs["label"].name = name
    assert only(model, "signature").endswith("output 'label' of signature 'serving_default'")


def test_a_component_of_a_ragged_output_is_absent(model, meta_graph):
    meta_graph.signature_def["count"].outputs["next"].composite_tensor.components[1].name = "gone:0"
    assert "no node is named 'gone'" in only(model, "signature")


def test_a_signature_declares_another_type(model, meta_graph):
    meta_graph.signature_def["serving_default"].inputs["features"].dtype = tfmsg.DT_INT32
    assert "is float32, and is declared as int32" in only(model, "signature", "warning")


def test_the_saver_and_a_collection_name_an_absent_node(model, meta_graph):
    meta_graph.saver_def.restore_op_name = "gone"
    meta_graph.collection_def["train_op"].node_list.value.append("gone")
    assert only(model, "dangling-input").endswith("collection 'train_op'; the saver")


def test_a_missing_function_is_one_finding_for_nodes_and_traces(model, meta_graph):
    functions = meta_graph.graph_def.library.function
    functions.remove(
        next(f for f in functions if f.signature.name.startswith("__inference_predict"))
    )
    text = only(model, "missing-function")
    assert "tf.function 'predict'" in text
    assert "node 'StatefulPartitionedCall'" in text


def test_a_trace_captures_too_little(model, trace):
    del trace.bound_inputs[0]
    assert "describes 2 inputs, and its function has 3" in only(model, "spec")


def test_a_trace_captures_what_does_not_exist(model, trace):
    trace.bound_inputs[0] = 999
    assert "captures object 999" in only(model, "spec")


def test_a_trace_returns_another_type(model, trace):
    trace.output_signature.dict_value.fields["label"].tensor_spec_value.dtype = tfmsg.DT_BOOL
    assert "has bool for output 'identity', which is int64" in only(model, "spec")


@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (lambda x, y: x, None, "missing a required argument: 'y'"),
        (lambda x: x, [None, 4], "where the input signature has TensorSpec([None, 4]"),
    ],
)
def test_a_spec_does_not_fit_its_trace(model, meta_graph, function, shape, expected):
    nodes = meta_graph.object_graph_def.nodes
    index = next(child.node_id for child in nodes[0].children if child.local_name == "predict")
    spec = tfmsg.function_spec(function, input_signature=shape and [tfmsg.TensorSpec(shape)])
    nodes[index].function.function_spec.CopyFrom(spec.proto)
    assert expected in only(model, "spec")


@pytest.mark.parametrize(("kind", "severity"), [(12, "error"), (13, "warning")])
def test_a_type_spec_needs_an_import(model, trace, kind, severity):
    spec = tfmsg.TypeSpec("my.Masked", (), kind=kind, num_flat_components=2)
    trace.output_signature.CopyFrom(tfmsg.encode_structure([spec]).proto)
    assert "'my.Masked' needs its Python module imported" in only(model, "type-spec", severity)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (tfmsg.TensorValue(1.0), "tensor_value"),
        (tfmsg.TypeSpec("tf.X", ()), "REGISTERED_TYPE_SPEC"),
    ],
)
def test_an_old_loader_cannot_decode_a_default(model, meta_graph, value, name):
    function = next(n.function for n in meta_graph.object_graph_def.nodes if n.HasField("function"))
    pairs = function.function_spec.fullargspec.named_tuple_value.values
    defaults = next(pair.value for pair in pairs if pair.key == "kwonlydefaults")
    defaults.CopyFrom(tfmsg.encode_structure({"k": [value]}).proto)
    (finding,) = [f for f in check(model, "2.4").errors if f.kind == "python-value"]
    assert f"cannot decode a {name}" in finding.message
    assert "python-value" not in [f.kind for f in check(model, finding.first_release).findings]


def test_the_checkpoint_is_absent(folder):
    shutil.rmtree(folder / "variables")
    assert "variable 'encoder/bias/" in only(folder, "variable")


@pytest.mark.parametrize(
    ("file", "size", "expected"),
    [
        (SHARD, None, "the file is missing"),
        (SHARD, 4, "cut short"),
        ("variables/variables.index", None, "is missing"),
        ("variables/variables.index", 4, "variables.index"),
    ],
)
def test_a_file_of_the_checkpoint_is_lost_or_cut(folder, file, size, expected):
    data = (folder / file).read_bytes()
    (folder / file).unlink()
    if size:
        (folder / file).write_bytes(data[:size])
    assert expected in only(folder, "variable")


def test_a_variable_is_absent(model, meta_graph):
    for function in meta_graph.graph_def.library.function:
        for node in function.node_def:
            if node.name == "RestoreV2/tensor_names":
                node.attr["value"].tensor.string_val[0] = b"other"
    assert only(model, "variable").endswith("variable 'other'")


def test_an_absent_asset_is_an_error_if_an_op_may_read_it(model, meta_graph, folder):
    meta_graph.asset_file_def.add(filename="words.txt")
    assert only(model, "asset", "warning").endswith("asset 'words.txt'")
    meta_graph.graph_def.node.add(name="read", op="ReadFile", input=["saver_filename"])
    assert only(model, "asset").endswith("asset 'words.txt'")
    (folder / "assets").mkdir()
    (folder / "assets" / "words.txt").touch()
    assert not check(model).findings


def test_an_asset_that_is_a_git_lfs_pointer(model, meta_graph, folder):
    meta_graph.asset_file_def.add(filename="words.txt")
    (folder / "assets").mkdir()
    (folder / "assets" / "words.txt").write_text(LFS_POINTER)
    assert "git lfs pull" in only(model, "asset", "warning")


def test_an_asset_of_tensorflow_1_leads_out_of_the_folder(model, meta_graph):
    packed = meta_graph.collection_def["saved_model_assets"].any_list.value.add()
    packed.value = pb.AssetFileDef(filename="../saved_model.pb").SerializeToString()
    assert "leads out" in only(model, "asset")


def test_call_paths_start_at_a_signature_or_a_tf_function():
    (finding,) = check(EXAMPLE, deny="Relu").errors
    assert sorted((place.call_path[0], len(place.call_path)) for place in finding.places) == [
        ("signature 'serving_default'", 4),
        ("tf.function 'encoder.call'", 1),
        ("tf.function 'encoder.call'", 1),
    ]


def first_variable(meta_graph):
    return next(node for node in meta_graph.object_graph_def.nodes if node.HasField("variable"))


def test_the_checkpoint_is_of_another_model(model, meta_graph):
    variable = first_variable(meta_graph).variable
    variable.shape.dim.add(size=7)
    assert "7]. variable '" in only(model, "variable")
    variable.shape.CopyFrom(pb.TensorShapeProto(unknown_rank=True))
    assert check(model).ok
    variable.dtype = tfmsg.DT_HALF
    assert "for a variable of float16[...]" in only(model, "variable")


@pytest.mark.parametrize(
    ("edit", "kind", "words"),
    [
        (lambda node: node.dependencies.add(node_id=999), "spec", "no object 999"),
        (lambda node: node.slot_variables.add(slot_variable_node_id=-1), "spec", "no object -1"),
        (lambda node: node.ClearField("variable"), "spec", "no known kind"),
        (lambda node: setattr(node.constant, "operation", "gone"), "dangling-input", "'gone'"),
        (lambda node: node.asset.SetInParent(), "asset", "no asset number 0"),
    ],
)
def test_an_object_points_to_nothing(model, meta_graph, edit, kind, words):
    edit(first_variable(meta_graph))
    assert words in only(model, kind)


def test_an_unused_trace_and_a_custom_gradient_need_their_function(model, meta_graph, trace):
    meta_graph.object_graph_def.concrete_functions["gone"].CopyFrom(trace)
    library = meta_graph.graph_def.library
    library.registered_gradients.add(gradient_func="gone", registered_op_type="Custom")
    assert only(model, "missing-function").endswith("the gradient 'Custom'; the object graph")


def test_an_asset_and_a_collected_variable_need_their_node(model, meta_graph, folder):
    (folder / "assets").mkdir(exist_ok=True)
    (folder / "assets" / "words.txt").touch()
    meta_graph.asset_file_def.add(filename="words.txt").tensor_info.name = "gone:0"
    variable = pb.VariableDef(variable_name="gone:0").SerializeToString()
    meta_graph.collection_def["variables"].bytes_list.value.append(variable)
    assert only(model, "dangling-input").endswith("asset 'words.txt'; collection 'variables'")


def test_recursion_and_a_control_output_without_a_node(model, meta_graph):
    function = meta_graph.graph_def.library.function.add(signature=pb.OpDef(name="again"))
    function.signature.control_output.append("done")
    assert "control output 'done'" in only(model, "dangling-input")
    function.control_ret["done"] = function.node_def.add(name="call", op="again").name
    assert "recursion: 'again' -> 'again'" in only(model, "cycle")


def test_a_constant_holds_another_type(model, meta_graph):
    node = meta_graph.graph_def.node.add(name="c", op="Const")
    node.attr["dtype"].type, node.attr["value"].tensor.dtype = tfmsg.DT_HALF, tfmsg.DT_FLOAT
    assert "a constant of float16 holds float32" in only(model, "type-mismatch")


def test_python_code_is_not_saved(model, meta_graph):
    node = meta_graph.graph_def.node.add(name="p", op="PyFunc")
    node.attr["token"].s = b"pyfunc_0"
    for name in "Tin", "Tout":
        node.attr[name].list.SetInParent()
    assert "any other process" in only(model, "python-callback", "warning")
