"""Ways to damage the example model. A conformance test confirms that TensorFlow refuses each."""

# ruff: noqa: E501 (The tables read best with one case a line.)

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tfmsg
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
INIT = "__saved_model_init_op"


class Damaged:
    """The example model's messages, under short names."""

    def __init__(self, folder=EXAMPLE):
        self.model = tfmsg.load(folder)
        self.message = self.model.message.proto
        self.meta = meta = self.message.meta_graphs[0]
        self.objects = meta.object_graph_def.nodes
        self.signature = meta.signature_def["serving_default"]
        self.predict, self.served = self.at("predict"), self.at("signatures.serving_default")
        self.spec = self.predict.function.function_spec
        self.trace = self.trace_of(self.predict.function.concrete_functions[0])
        self.body = self.function(self.predict.function.concrete_functions[0])
        self.wrapper = self.function(self.served.bare_concrete_function.concrete_function_name)
        self.restore = self.function("__inference__traced_restore")
        self.argspec = self.spec.fullargspec.named_tuple_value.values
        self.label = self.trace.output_signature.dict_value.fields["label"]
        self.count_spec = self.at("count").function.function_spec
        self.ragged = self.count_spec.input_signature.tuple_value.values[0].dict_value.fields["tokens"].type_spec_value  # fmt: skip

    def index(self, path):
        index = 0
        for name in path.split("."):
            index = next(c.node_id for c in self.objects[index].children if c.local_name == name)
        return index

    def at(self, path):
        return self.objects[self.index(path)]

    def trace_of(self, name):
        return self.meta.object_graph_def.concrete_functions[name]

    def function(self, start):
        functions = self.meta.graph_def.library.function
        return next(f for f in functions if f.signature.name.startswith(start))

    def node(self, name, function=None):
        nodes = function.node_def if function else self.meta.graph_def.node
        return next(node for node in nodes if name in (node.name, node.op))

    def shapes(self, name, function=None):
        return self.node(name, function).attr["_output_shapes"].list.shape

    def tensor(self, name):
        return self.node(name, self.restore).attr["value"].tensor


class Case(NamedTuple):
    kind: str
    words: str
    edit: Callable[[Damaged], object]


def _use_main_ops(m, *names):
    del m.meta.signature_def[INIT]
    m.meta.collection_def["saved_model_main_op"].node_list.value[:] = names


def _without_objects(m):
    """Make it a model that tf.saved_model.load takes for one of TensorFlow 1."""
    m.meta.ClearField("object_graph_def")
    return m


def _swap_outputs(m):
    a, b = list(m.signature.outputs.values())
    data = a.SerializeToString()
    a.CopyFrom(b)
    b.ParseFromString(data)
    for info in a, b:
        info.ClearField("tensor_shape")
        info.tensor_shape.unknown_rank = True


def _rename_key(tensors, old, new):
    tensors[new].CopyFrom(tensors[old])
    del tensors[old]


def _trace_with_scale(m):
    spec = tfmsg.function_spec(lambda x, scale=3.0: x).proto
    m.spec.CopyFrom(spec)
    m.at("predict.trace_0").bare_concrete_function.function_spec.CopyFrom(spec)
    arguments = m.trace.canonicalized_input_signature.tuple_value.values[0]
    arguments.tuple_value.values.add(float64_value=1.0)


# fmt: off
ERRORS = {
    "a call of no function": Case("missing-function", "names no function", lambda m: m.node("StatefulPartitionedCall", m.wrapper).attr["f"].func.ClearField("name")),
    "an argument with an absent attr": Case("type-mismatch", "attr 'N'", lambda m: setattr(m.wrapper.signature.input_arg[0], "number_attr", "N")),
    "an argument without a type": Case("type-mismatch", "has no type", lambda m: m.wrapper.signature.input_arg[0].ClearField("type")),
    "a repeated function": Case("duplicate-name", "twice", lambda m: m.meta.graph_def.library.function.append(m.body)),
    "a repeated control output": Case("duplicate-name", "listed twice", lambda m: m.restore.signature.control_output.extend(m.restore.signature.control_output[:1])),
    "an attr without a value": Case("attr-value", "has no value", lambda m: m.node("RestoreV2", m.restore).attr["_empty"].Clear()),
    "a malformed device": Case("device", "'/device:CPU:x'", lambda m: setattr(m.node("kernel"), "device", "/device:CPU:x")),
    "a negative dimension": Case("attr-value", "dimension of -7", lambda m: setattr(m.node("kernel").attr["shape"].shape.dim[0], "size", -7)),
    "a constant of unknown shape": Case("attr-value", "unknown rank", lambda m: setattr(m.tensor("RestoreV2/tensor_names").tensor_shape, "unknown_rank", True)),
    "strings that are cut short": Case("attr-value", "'value' of 'Const'", lambda m: setattr(m.tensor("RestoreV2/tensor_names"), "tensor_content", b"x")),
    "too few recorded shapes": Case("shape", "0 shapes", lambda m: m.shapes("saver_filename").pop()),
    "a placeholder with another record": Case("shape", "'Placeholder' gives", lambda m: m.shapes("serving_default_features")[0].dim.add(size=1)),
    "an op with another record": Case("shape", "'Softmax' gives", lambda m: m.shapes("Softmax", m.body)[0].dim.add(size=1)),
    "a call with another record": Case("shape", "its function gives", lambda m: m.shapes(m.signature.outputs["label"].name[:-2])[0].dim.add(size=1)),
    "more types than keys to restore": Case("shape", "'RestoreV2' cannot", lambda m: m.node("RestoreV2", m.restore).attr["dtypes"].list.type.append(1)),
    "a malformed slice": Case("variable", "not a slice", lambda m: m.tensor("RestoreV2/shape_and_slices").string_val.__setitem__(0, b"x")),
    "a saver without a restore op": Case("metadata", "restore_op_name", lambda m: m.meta.saver_def.ClearField("restore_op_name")),
    "a version that is no number": Case("metadata", "'custom build'", lambda m: setattr(m.meta.meta_info_def, "tensorflow_version", "custom build")),
    "two main ops": Case("metadata", "2 init ops", lambda m: _use_main_ops(m, "NoOp", "NoOp")),
    "an init op that needs an input": Case("metadata", "no loader feeds", lambda m: _use_main_ops(m, m.signature.outputs["label"].name[:-2])),
    "a damaged collection": Case("metadata", "no VariableDef", lambda m: m.meta.collection_def["variables"].bytes_list.value.append(b"x")),
    "a signature without its input": Case("signature", "not an input", lambda m: m.signature.inputs.clear()),
    "a trace without results": Case("spec", "is missing", lambda m: m.trace.ClearField("output_signature")),
    "a trace without kwargs": Case("spec", "pair of args and kwargs", lambda m: m.trace.canonicalized_input_signature.tuple_value.values.pop()),
    "a spec without a dtype": Case("spec", "DT_INVALID", lambda m: m.label.tensor_spec_value.ClearField("dtype")),
    "a namedtuple without a name": Case("spec", "no namedtuple", lambda m: m.spec.fullargspec.named_tuple_value.ClearField("name")),
    "a fullargspec without a field": Case("spec", "no 'annotations'", lambda m: m.argspec.pop()),
    "two parameters of one name": Case("spec", "two parameters", lambda m: m.argspec[0].value.list_value.values.extend([pb.StructuredValue(string_value="a")] * 2)),
    "a method without self": Case("spec", "for self", lambda m: setattr(m.served.bare_concrete_function.function_spec, "is_method", True)),
    "too long an input signature": Case("spec", "more specs", lambda m: m.count_spec.input_signature.tuple_value.values.append(m.label)),
    "a TypeSpec without a class": Case("spec", "no class", lambda m: m.ragged.ClearField("type_spec_class")),
    "a ragged scalar": Case("spec", "RAGGED_TENSOR_SPEC", lambda m: m.ragged.type_state.tuple_value.values[0].tensor_shape_value.ClearField("dim")),
    "an object graph without objects": Case("spec", "no objects", lambda m: m.meta.object_graph_def.ClearField("nodes")),
    "a captured module": Case("spec", "for no tensor", lambda m: m.trace.bound_inputs.__setitem__(0, 0)),
    "objects that need each other": Case("cycle", "'predict'", lambda m: m.at("encoder.bias").dependencies.add(node_id=m.index("predict"))),
    "a saver that is no function": Case("spec", "no traced function", lambda m: m.objects[0].saveable_objects["a"].SetInParent()),
    "slots of no optimizer": Case("spec", "optimizer", lambda m: m.objects[0].slot_variables.add(original_variable_node_id=m.index("encoder.kernel"), slot_variable_node_id=m.index("encoder.bias"))),
    "a variable under another path": Case("variable", "at this object's path", lambda m: setattr(m.objects[0].children[0], "local_name", "other")),
    "a tensor of no function": Case("missing-function", "'gone'", lambda m: m.objects.add(captured_tensor={"concrete_function": "gone"})),
    "a tensor that a function lacks": Case("dangling-input", "'gone:0'", lambda m: m.objects.add(captured_tensor={"concrete_function": m.body.signature.name, "name": "gone:0"})),
}

WARNINGS = {
    "a signature without a SignatureDef": Case("signature", "no SignatureDef", lambda m: m.meta.signature_def.pop("count")),
    "a signature without an object": Case("signature", "not in the object graph", lambda m: m.meta.signature_def["more"].CopyFrom(m.signature)),
    "an input with two keys": Case("signature", "['x'] in the SignatureDef", lambda m: _rename_key(m.signature.inputs, "features", "x")),
    "an output with two keys": Case("signature", "the outputs are", lambda m: _rename_key(m.signature.outputs, "label", "x")),
    "an input with two shapes": Case("signature", "the shape of input", lambda m: m.signature.inputs["features"].tensor_shape.dim.add(size=1)),
    "an output of another shape": Case("signature", "is declared as", lambda m: _without_objects(m).signature.outputs["label"].tensor_shape.dim.add(size=1)),
    "outputs that change places": Case("signature", "different outputs", _swap_outputs),
    "a default that no trace has": Case("spec", "scale=3.0", _trace_with_scale),
    "a pin to a GPU": Case("device", "is a GPU", lambda m: setattr(m.node("kernel"), "device", "/gpu:0")),
    "a pin to a worker": Case("device", "another machine", lambda m: setattr(m.node("kernel"), "device", "/job:ps/task:0")),
    "a pin to a second task": Case("device", "another machine", lambda m: setattr(m.node("kernel"), "device", "/task:10")),
}
# fmt: on
