import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tests.transforms.frozen_models import COMPARED, models  # noqa: F401
from tfmsg.ops import producer
from tfmsg.schema import DataType, pb

# ruff: noqa: F811


def nodes_of(frozen):
    return {node.name: node for node in frozen.graph.proto.node}


def value_of(node):
    return tfmsg.to_numpy(node.attr["value"].tensor)


def edited(folder):
    """A model, with the message of its graph to edit."""
    model = tfmsg.load(folder)
    return model, model.message.proto.meta_graphs[0]


@pytest.mark.parametrize("name", COMPARED)
def test_constants_hold_what_tensorflow_loads(models, name):
    frozen = tfmsg.freeze(models / name)
    nodes = nodes_of(frozen)
    with np.load(models / name / "loaded.npz") as loaded:
        # A variable gives way to an output of its name.
        places = {key: f"{key}_1" if key in frozen.outputs else key for key in loaded}
        used = {key: place for key, place in places.items() if place in nodes}
        assert used
        assert set(frozen.variables) <= set(used.values())
        for key, place in used.items():
            np.testing.assert_array_equal(value_of(nodes[place]), loaded[key], strict=True)


@pytest.mark.parametrize("name", [*COMPARED, "every_type", "awkward_keys"])
def test_the_graph_is_sorted_and_well_typed_and_has_no_variables(models, name):
    frozen = tfmsg.freeze(models / name)
    library = tfmsg.FunctionLibrary(frozen.graph.library())
    for function in library:
        result = library.instantiate(function)  # It checks the type of each edge.
        assert DataType.DT_RESOURCE not in [*result.arg_types(), *result.ret_types()]
    outputs = {}
    for node in frozen.graph.proto.node:
        assert "Variable" not in node.op
        types = tfmsg.node_types(node, library)
        outputs[node.name] = types.outputs
        if node.op != "Merge":
            sources = [tfmsg.parse_input(reference) for reference in node.input]
            assert all(source.node in outputs for source in sources)
            assert [outputs[n][port] for n, port in sources if port >= 0] == types.inputs
    assert frozen.SerializeToString() == frozen.graph.SerializeToString(deterministic=True)
    assert frozen.size == frozen.graph.ByteSizeLong()


def test_every_type(models, monkeypatch):
    monkeypatch.setattr("tfmsg.transforms._freeze._result._CHUNK_BYTES", 5)
    frozen, checkpoint = (job(models / "every_type") for job in (tfmsg.freeze, tfmsg.load))
    assert len(frozen.variables) == len(frozen.outputs) == 14
    for name, key in frozen.variables.items():
        found = value_of(nodes_of(frozen)[name])
        np.testing.assert_array_equal(found, checkpoint.variables[key], strict=True)


def test_a_function_is_copied_once_for_each_kind_of_variable(models):
    frozen = tfmsg.freeze(models / "shared_function")
    assert sum("total" in name for name in tfmsg.FunctionLibrary(frozen.graph.library())) == 2
    assert all("_noinline" in call.reason for call in frozen.kept_calls)
    assert frozen.kept_calls
    assert not tfmsg.freeze(models / "shared_function", ignore_noinline=True).kept_calls


def test_a_plain_model_has_no_scaffolding_left():
    nodes = nodes_of(tfmsg.freeze("examples/model")).values()
    assert not {"NoOp", "IdentityN"}.intersection(node.op for node in nodes)
    assert [node.input[:] for node in nodes if node.op == "MatMul"] == [["features", "kernel"]]


def test_awkward_keys(models):
    frozen = tfmsg.freeze(models / "awkward_keys")
    assert frozen.inputs == {"ids": "ids:0", "x": "x:0"}  # Nothing uses the first.
    assert frozen.outputs == {
        "NoOp": "NoOp:0",
        "_c:0": "key_c_0:0",
        "a b": "a_b_1:0",
        "a_b": "a_b:0",
        "w": "w:0",
        "x": "x_1:0",
    }
    nodes = nodes_of(frozen)
    assert {nodes[producer(name)].op for name in frozen.inputs.values()} == {"Placeholder"}
    assert {nodes[producer(name)].op for name in frozen.outputs.values()} == {"Identity"}


def test_inner_sparse_and_optional_inputs(models):
    frozen = tfmsg.freeze(models / "v1_inner_inputs_ref")
    assert {key: nodes_of(frozen)[key].op for key in frozen.inputs} == {
        "right": "Placeholder",
        "scale": "PlaceholderWithDefault",
        "sparse/indices": "Placeholder",
        "sparse/values": "Placeholder",
        "sparse/dense_shape": "PlaceholderWithDefault",
    }
    assert [*frozen.variables] == ["a"]
    assert not frozen.unlisted_inputs


def test_a_default_in_the_signature():
    model, meta_graph = edited("examples/model")
    default = meta_graph.signature_def["serving_default"].defaults["features"]
    default.CopyFrom(tfmsg.from_numpy(np.float32([[1, 2, 3]])).proto)
    nodes = nodes_of(tfmsg.freeze(model))
    assert nodes["features"].op == "PlaceholderWithDefault"
    assert value_of(nodes[nodes["features"].input[0]]).tolist() == [[1, 2, 3]]
    default.dtype = DataType.DT_INT32
    with pytest.raises(tfmsg.errors.InvalidArgumentError, match="has a default that is"):
        tfmsg.freeze(model)


def test_arguments_of_the_wrong_type(tmp_path):
    model = tfmsg.load("examples/model")
    with pytest.raises(tfmsg.errors.WrongTypeError, match="signature's key"):
        tfmsg.freeze(model, model.signatures["count"])
    for job in tfmsg.freeze, tfmsg.inline:
        with pytest.raises(tfmsg.errors.WrongTypeError, match="progress"):
            job(model, progress=True)
    with pytest.raises(tfmsg.errors.WrongTypeError, match="progress"):
        tfmsg.freeze(model).save(tmp_path / "frozen.pb", progress=True)


def test_an_omitted_input_two_keys_for_one_and_an_op_as_output(models):
    model, meta_graph = edited(models / "v1_swapped_names_ref")
    signature = meta_graph.signature_def["serving_default"]
    signature.inputs["z"].CopyFrom(signature.inputs["x"])
    signature.outputs["run"].name = "mul"
    frozen = tfmsg.freeze(model)
    assert frozen.inputs == {"x": "x:0", "z": "x:0"}
    assert nodes_of(frozen)[frozen.outputs["run"]].input == ["^mul"]
    signature.ClearField("inputs")
    assert tfmsg.freeze(model).unlisted_inputs == ["input:0"]


@pytest.mark.parametrize(
    ("name", "error", "pattern"),
    [
        ("write_deep", tfmsg.FailedPreconditionError, "'table'.*ResourceScatterUpdate.*function"),
        ("random_state", tfmsg.FailedPreconditionError, "writes the variable 'StateVar'"),
        ("asset", tfmsg.FailedPreconditionError, "asset 'words.txt'"),
        ("v1_computed_at_start_ref", tfmsg.FailedPreconditionError, "'a' gets its value from"),
        ("v1_computed_at_start_resource", tfmsg.FailedPreconditionError, "'a' gets its value"),
        ("v1_unsaved_ref", tfmsg.NotFoundError, "'b' has no value"),
        ("handle_as_data", tfmsg.UnimplementedError, r"'w' goes into .*\(Size\)"),
        ("chosen_shape", tfmsg.UnimplementedError, "chooses between the variable"),
    ],
)
def test_refusals(models, name, error, pattern):
    with pytest.raises(error, match=f"cannot freeze the signature 'serving_default': .*{pattern}"):
        tfmsg.freeze(models / name)


def test_too_large_a_graph_names_its_largest_variables(models, monkeypatch):
    model = tfmsg.load(models / "v1_swapped_names_ref")
    size = tfmsg.freeze(model).size
    monkeypatch.setattr(tfmsg.limits, "MAX_MESSAGE_BYTES", size - 1)
    with pytest.raises(tfmsg.ResourceExhaustedError, match=f"{size} bytes.*variables are 'bb'"):
        tfmsg.freeze(model)


def test_choosing_the_signature():
    model, meta_graph = edited("examples/model")
    assert "lengths" in tfmsg.freeze(model, "count").outputs
    with pytest.raises(tfmsg.NotFoundError, match="Did you mean 'count'"):
        tfmsg.freeze(model, "cuont")
    meta_graph.signature_def["other"].CopyFrom(meta_graph.signature_def["serving_default"])
    del meta_graph.signature_def["serving_default"]
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"choose one.*'count', 'other'"):
        tfmsg.freeze(model)
    del meta_graph.signature_def["count"]
    assert "scores" in tfmsg.freeze(model).outputs
    with pytest.raises(tfmsg.InvalidArgumentError, match="It is a GraphDef"):
        tfmsg.freeze(model.graph.SerializeToString())


def test_a_missing_or_foreign_checkpoint(models, tmp_path):
    folder = shutil.copytree(models / "v1_swapped_names_ref", tmp_path / "model")
    with pytest.raises(tfmsg.MissingFileError, match=r"variable 'a'.*variables\.index"):
        tfmsg.freeze((folder / "saved_model.pb").read_bytes())
    for other, pattern in ("v1_inner_inputs_ref", "lacks 'bb'"), ("nested", "lacks"):
        shutil.copytree(models / other / "variables", folder / "variables", dirs_exist_ok=True)
        with pytest.raises(tfmsg.DataLossError, match=pattern):
            tfmsg.freeze(folder)


@pytest.mark.parametrize(
    ("attr", "value", "pattern"),
    [("dtype", DataType.DT_INT32, "is int32, but float32"), ("shape", [4], "has the shape")],
)
def test_a_variable_that_differs_from_its_checkpoint(models, attr, value, pattern):
    model, meta_graph = edited(models / "v1_swapped_names_ref")
    (variable,) = (node for node in meta_graph.graph_def.node if node.name == "a")
    value = tfmsg.TensorShape(value) if attr == "shape" else value
    variable.attr[attr].CopyFrom(tfmsg.to_attr_value(value).proto)
    with pytest.raises(tfmsg.DataLossError, match=f"variable 'a' {pattern}"):
        tfmsg.freeze(model)


def test_a_damaged_shard_leaves_no_file(models, tmp_path):
    folder = shutil.copytree(models / "v1_swapped_names_ref", tmp_path / "model")
    (shard,) = folder.glob("variables/*.data-*")
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(tfmsg.DataLossError, match="checksum"):
        tfmsg.freeze(folder).save(tmp_path / "frozen.pb")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt", ".json"])
def test_saving(models, tmp_path, suffix):
    frozen, path, reports = tfmsg.freeze(models / "nested"), tmp_path / f"frozen{suffix}", []
    frozen.save(path, progress=lambda *report: reports.append(report))
    assert tfmsg.load(path).message == frozen.graph
    assert reports == sorted(reports)
    assert reports[0] < reports[-1] == (frozen.size, frozen.size)
    with pytest.raises(tfmsg.AlreadyExistsError):
        frozen.save(path)


def test_the_model_is_left_alone_and_the_result_pickles(models):
    model = tfmsg.load(models / "nested")
    before = model.message.SerializeToString(deterministic=True)
    frozen = tfmsg.freeze(model)
    assert model.message.SerializeToString(deterministic=True) == before
    assert frozen.graph == pickle.loads(pickle.dumps(frozen)).graph == tfmsg.freeze(model).graph


def nested_branches(meta_graph, depth, last=None):
    """Make the signature read the variable `a` inside `depth` branches."""

    def branch(node, handle, callee):
        node.op, node.input[:] = "Case", ["index", handle]
        node.attr["Tin"].list.type.append(DataType.DT_RESOURCE)
        node.attr["Tout"].list.type.append(DataType.DT_FLOAT)
        node.attr["branches"].list.func.add(name=callee)

    def add_index(nodes):
        node = nodes.add(name="index", op="Const")
        node.attr["dtype"].type = node.attr["value"].tensor.dtype = DataType.DT_INT32

    graph = meta_graph.graph_def
    for level in range(depth):
        function = graph.library.function.add()
        function.signature.name = f"f{level}"
        function.signature.input_arg.add(name="handle", type=DataType.DT_RESOURCE)
        function.signature.output_arg.add(name="value", type=DataType.DT_FLOAT)
        node = function.node_def.add(name="y", op="ReadVariableOp", input=["handle"])
        function.ret["value"] = "y:value:0"
        if callee := f"f{level + 1}" if level + 1 < depth else last:
            branch(node, "handle", callee)
            add_index(function.node_def)
            node.input[0], function.ret["value"] = "index:output:0", "y:output:0"
        else:
            node.attr["dtype"].type = DataType.DT_FLOAT
    add_index(graph.node)
    branch(graph.node.add(name="deep"), "a", "f0")
    meta_graph.signature_def["serving_default"].outputs["y"].name = "deep:0"
    return graph.library.function


def test_depth_is_no_limit(models):
    model, meta_graph = edited(models / "v1_set_at_start_resource")
    nested_branches(meta_graph, depth := sys.getrecursionlimit() + 100)
    library = tfmsg.FunctionLibrary(tfmsg.freeze(model).graph.library())
    assert len(library) == depth
    assert library.instantiate(f"f{depth - 1}_frozen").arg_types() == [DataType.DT_FLOAT]


def test_recursion_is_refused(models):
    model, meta_graph = edited(models / "v1_set_at_start_resource")
    nested_branches(meta_graph, 3, last="f1")
    with pytest.raises(tfmsg.UnimplementedError, match="'a' goes into the function 'f1', which"):
        tfmsg.freeze(model)


def test_a_variable_made_inside_a_function_is_refused(models):
    model, meta_graph = edited(models / "v1_set_at_start_resource")
    nested_branches(meta_graph, 1)[-1].node_def.append(pb.NodeDef(name="v", op="VarHandleOp"))
    with pytest.raises(tfmsg.UnimplementedError, match="makes the variable 'v'"):
        tfmsg.freeze(model)


@pytest.mark.parametrize("name", ["table_in_loop", "restored_table"])
def test_a_table_is_filled_before_its_users_run(models, name):
    graph = tfmsg.Graph(tfmsg.freeze(models / name))
    (fill,) = graph.find("LookupTableImportV2")
    assert [value.producer.op for value in fill.inputs[1:]] == ["Const", "Const"]
    users = [node for node in fill.inputs[0].consumers if node.op != "LookupTableSizeV2"]
    assert len(users) > 1
    assert all(node.control_inputs for node in users if node is not fill)


def test_a_vocabulary_that_tensorflow_would_refuse(tmp_path):
    graph = tfmsg.Graph()
    table = graph.add("HashTableV2", key_dtype="string", value_dtype="int64", shared_name="t")
    fill = graph.add("InitializeTableFromTextFileV2", table, "/a/w.txt", key_index=0, value_index=1)
    graph.add("NoOp", control_inputs=[fill], name="init_all_tables")
    graph.add("LookupTableSizeV2", table, name="size")
    graph.save(path := tmp_path / "graph.pb")
    with pytest.raises(tfmsg.MissingFileError, match=r"w\.txt"):
        tfmsg.freeze(path, outputs="size")
    for content, complaint in (b"a\t1\n\nb\t2", "line 2 is empty"), (b"a\tone", "lacks the int64"):
        (tmp_path / "w.txt").write_bytes(content)
        with pytest.raises(tfmsg.DataLossError, match=complaint):
            tfmsg.freeze(path, outputs="size")


def test_a_web_models_key_that_is_a_tensors_name_stays_that_tensor(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "tfjs-table", tmp_path / "web")
    model = json.loads((file := tmp_path / "web" / "model.json").read_text())
    for end in model["signature"]["inputs"], model["signature"]["outputs"]:
        end |= {f"{key}:0": end.pop(key) for key in {"x", "y"} & end.keys()}
    file.write_text(json.dumps(model))
    frozen = tfmsg.freeze(file)
    assert (frozen.inputs, frozen.outputs) == ({"x:0": "x:0"}, {"y:0": "y:0"})
