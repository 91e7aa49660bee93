"""Adding and removing signatures, both as SignatureDefs and in the object graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfmsg._wording import brief
from tfmsg.errors import (
    AlreadyExistsError,
    DataLossError,
    InvalidArgumentError,
    WrongTypeError,
)
from tfmsg.graph import Graph, Node, Value, find_target, find_value, upstream
from tfmsg.network import TensorNames
from tfmsg.ops import PLACEHOLDER_OPS, producer
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._handles import Handles
from tfmsg.saved_model._edit._inner_tensors import with_outputs
from tfmsg.saved_model._edit._objects import SIGNATURE_MAP, add_object, plain_object, remove_object
from tfmsg.saved_model._edit._rename import check_signature_key
from tfmsg.saved_model._edit._slim import KERAS_METADATA
from tfmsg.saved_model._edit._wrapper import Wrapper, describe_results, describe_tensor, wrap_trace
from tfmsg.saved_model._function_index import Functions
from tfmsg.saved_model._meta_graph import dense_parts, signature_tensors, tensor_names
from tfmsg.saved_model._objects import ROOT, linked_objects, trace_names
from tfmsg.saved_model._resolve import find_function, trace_of
from tfmsg.schema import pb
from tfmsg.tensors import read_shape
from tfmsg.wire import copy_of

_PREDICT = "tensorflow/serving/predict"


def add_signature(
    draft: Draft,
    key: str,
    function: str | None,
    trace: str | int | None,
    like: str | None,
    outputs: Mapping[str, str] | None,
) -> None:
    """Add a signature that calls a saved function, or has the inputs of the signature `like`."""
    _check_request(draft, key, function, trace, like, outputs)
    model = None if like is None else draft.meta_graph.signature(like)
    if model is not None and not draft.objects.nodes:
        draft.meta_graph.proto.signature_def[key].CopyFrom(
            _main_graph_signature(draft, model, outputs)
        )
        return
    functions = Functions(draft.objects.proto)
    if function is not None:
        saved = find_function(functions, function)
        chosen = trace_of(saved, trace)
        wrapper, callee = wrap_trace(draft, key, saved, chosen), chosen.name
    else:
        wrapper = _existing_wrapper(draft, like or "")
        callee = wrapper.function.signature.name
    handles = Handles(draft)
    handles.check(callee)
    if outputs is not None:
        wrapper = with_outputs(draft, wrapper, outputs)
    elif function is not None:
        if not wrapper.function.signature.output_arg:
            raise InvalidArgumentError(
                f"{function!r} returns no tensor, and a server runs only what outputs need"
            )
        draft.add_functions([wrapper.function])

    objects, name = draft.objects, wrapper.bare.concrete_function_name
    objects.traces[name].CopyFrom(wrapper.record)
    if (holder := objects.child(ROOT, "signatures")) is None:
        holder = add_object(objects, ROOT, "signatures", plain_object(SIGNATURE_MAP))
    add_object(objects, holder, key, pb.SavedObject(bare_concrete_function=wrapper.bare))
    signature = (
        _signature_with_placeholders(draft, key, wrapper) if model is None else copy_of(model)
    )
    if model is None or outputs is not None:
        _call(draft, handles, key, wrapper, signature)
    draft.meta_graph.proto.signature_def[key].CopyFrom(signature)


def _check_request(
    draft: Draft, key: str, function: object, trace: object, like: object, outputs: object
) -> None:
    """Raise unless the arguments of `add_signature` are valid together."""
    check_signature_key(key)
    if key in draft.meta_graph.proto.signature_def or key in draft.objects.signatures():
        raise AlreadyExistsError(f"the model already has a signature {key!r}; remove that first")
    if (function is None) == (like is None) or (function is None and trace is not None):
        raise InvalidArgumentError("give either function=, with trace= if it has several, or like=")
    if outputs is None:
        return
    pairs = outputs.items() if isinstance(outputs, Mapping) else []
    if not pairs or not all(isinstance(text, str) and text for pair in pairs for text in pair):
        raise WrongTypeError(f"outputs must map keys to tensors' names, not be {brief(outputs)}")


def _existing_wrapper(draft: Draft, key: str) -> Wrapper:
    """Return the FunctionDef of the signature `key`, with copies of its object graph entries."""
    objects = draft.objects
    index = objects.child(objects.child(ROOT, "signatures") or ROOT, key)
    bare = (pb.SavedObject() if index is None else objects.nodes[index]).bare_concrete_function
    function = draft.function(name := bare.concrete_function_name)
    inputs = draft.meta_graph.proto.signature_def[key].inputs
    if not function or name not in objects.traces or {*bare.argument_keywords} != {*inputs}:
        raise DataLossError(f"the two records of signature {key!r} disagree; run `tfmsg check`")
    return Wrapper(function, copy_of(objects.traces[name]), copy_of(bare))


def _main_graph_signature(
    draft: Draft, model: pb.SignatureDef, outputs: Mapping[str, str] | None
) -> pb.SignatureDef:
    """Return a copy of the SignatureDef `model`, with `outputs` from the main graph if given."""
    signature = copy_of(model)
    if outputs is not None:
        values = _main_graph_tensors(draft.graph, model, outputs)
        if unfed := unfed_placeholders(draft, draft.graph, model, values.values()):
            raise InvalidArgumentError(
                f"these outputs need the placeholder {unfed[0]!r}, which the signature does not "
                "feed"
            )
        set_outputs(draft, signature, values)
    return signature


def _main_graph_tensors(
    graph: Graph, signature: pb.SignatureDef, outputs: Mapping[str, str]
) -> dict[str, Value]:
    """Look up each value of `outputs` in the main graph, as a tensor name or a signature's key."""
    names = TensorNames(graph, *signature_values(graph, signature), prefer_needed=True)
    found = {key: names.find_tensor(name) for key, name in outputs.items()}
    for key, tensor in found.items():
        if tensor.frame.caller is not None:
            raise InvalidArgumentError(
                f"{outputs[key]!r} is inside a function, where a TensorFlow 1 signature cannot "
                "reach it. Inline the model first"
            )
    return {key: tensor.value for key, tensor in found.items()}


def signature_values(
    graph: Graph, signature: pb.SignatureDef
) -> tuple[dict[str, Value], dict[str, Value | Node]]:
    """Return a signature's inputs and outputs by key. An output may be a node to run."""
    label = "the model's graph"
    inputs = {key: find_value(graph, i.name, label) for key, i in dense_parts(signature.inputs)}
    outputs: dict[str, Value | Node] = {}
    for key, info in dense_parts(signature.outputs):
        is_operation = ":" not in info.name and not info.dtype
        outputs[key] = find_target(graph, f"^{info.name}" if is_operation else info.name, label)
    return inputs, outputs


def set_outputs(draft: Draft, signature: pb.SignatureDef, values: Mapping[str, Value]) -> None:
    """Replace a SignatureDef's outputs by the main-graph tensors `values`.

    The SignatureDef's inputs must be filled in already.
    """
    signature.ClearField("outputs")
    signature.method_name = _PREDICT
    fed = set(map(draft.graph.value, signature_tensors(signature)))
    for key, value in values.items():
        # TensorFlow Serving refuses to fetch a tensor that is also fed, so fetch an Identity of it.
        if value in fed:
            value = draft.add("Identity", key, value).outputs[0]
        describe_tensor(signature.outputs[key], value)


def unfed_placeholders(
    draft: Draft, graph: Graph, signature: pb.SignatureDef, values: Iterable[Value]
) -> list[str]:
    """Return the placeholders that `values` need, and that no signature input or asset feeds."""
    fed = [graph.value(name) for name in tensor_names(*signature.inputs.values())]
    assets = {producer(asset.tensor_info.name) for asset in draft.meta_graph.assets()}
    needed = upstream([value.producer for value in values if value not in fed], fed)
    return sorted({node.name for node in needed if node.op in PLACEHOLDER_OPS} - assets)


def _signature_with_placeholders(draft: Draft, key: str, wrapper: Wrapper) -> pb.SignatureDef:
    """Return a SignatureDef with a new Placeholder for each input of the signature's function."""
    signature = pb.SignatureDef()
    _, keywords = wrapper.record.canonicalized_input_signature.tuple_value.values
    for value in (value for _, value in sorted(keywords.dict_value.fields.items())):
        spec = value.tensor_spec_value
        attrs = {"dtype": spec.dtype, "shape": read_shape(spec.shape)}
        placeholder = draft.add("Placeholder", f"{key}_{spec.name}", **attrs)
        describe_tensor(signature.inputs[spec.name], placeholder.outputs[0])
    return signature


def _call(
    draft: Draft, handles: Handles, key: str, wrapper: Wrapper, signature: pb.SignatureDef
) -> None:
    """Add a main-graph call of a signature's function, and make its results the outputs."""
    inputs = [draft.graph.value(signature.inputs[k].name) for k in wrapper.bare.argument_keywords]
    call = handles.call("StatefulPartitionedCall", wrapper.bare.concrete_function_name, inputs)
    signature.ClearField("outputs")
    signature.method_name = _PREDICT
    describe_results(signature, wrapper, call.outputs)


def remove_signature(draft: Draft, key: str) -> None:
    """Remove a signature, with the nodes and functions that served only it."""
    objects, functions = draft.objects, []
    index = objects.signatures().get(key)
    if index is None:
        draft.meta_graph.signature(key)  # Raises if there is no such signature.
    tensors = signature_tensors(draft.meta_graph.proto.signature_def.get(key) or pb.SignatureDef())
    draft.change_signatures({key: None})
    is_held = any(index in linked_objects(node) for node in objects.nodes)
    if index is not None and ROOT < index < len(objects.nodes) and not is_held:
        functions = trace_names(objects.nodes[index])
        # Keras's metadata and `draft.imported` both refer to objects by index.
        keep_numbers = bool(draft.files.find(KERAS_METADATA) or draft.imported)
        remove_object(objects, index, keep_numbers=keep_numbers)
        for name in set(functions).difference(*map(trace_names, objects.nodes)):
            objects.traces.pop(name, None)
    # Prune only TensorFlow 2 models. In TensorFlow 1, users fetch main-graph tensors by name, so
    # nodes that no signature needs may still be in use.
    if objects.nodes:
        draft.drop_unneeded(tensors, functions)
