"""The function behind a signature, which takes flat keywords and returns a flat dict."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from inspect import Parameter
from typing import Any, NamedTuple

from tfmsg.errors import DataLossError, UnimplementedError
from tfmsg.graph import INPUT_SHAPES, Value, graph_on, string_attr
from tfmsg.ops import UniqueNames, to_arg_name
from tfmsg.saved_model._describe import named_arguments
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._function_specs import as_spec
from tfmsg.saved_model._edit._messages import reorder, reorder_arguments, sorted_order, structured
from tfmsg.saved_model._edit._rename import free_input_key
from tfmsg.saved_model._functions import Function, Trace, trace_record
from tfmsg.saved_model._objects import ObjectGraph
from tfmsg.schema import TypeSpecClass, pb
from tfmsg.specs import (
    TensorSpec,
    TypeSpec,
    VariableSpec,
    decode_structure,
    leaves,
    make_signature,
    parameter_name,
    tensor_paths,
)
from tfmsg.tensors import write_shape
from tfmsg.wire import copy_of


class Wrapper(NamedTuple):
    """The function behind a signature: its FunctionDef, its trace's record and its object."""

    function: pb.FunctionDef
    record: pb.SavedConcreteFunction
    bare: pb.SavedBareConcreteFunction


def wrap_trace(draft: Draft, key: str, function: Function, trace: Trace) -> Wrapper:
    """Build the function for a new signature, which calls `trace`. The model is not changed."""
    callee, record = draft.function(trace.name), copy_of(trace_record(trace))
    if callee is None:
        raise DataLossError(f"the library lacks the trace {trace.name!r}; run `tfmsg check`")
    keys, outputs = _input_keys(function, trace, callee), _outputs(trace.outputs)
    owners = [name for name, spec in outputs.items() for _ in tensor_paths(spec)]
    arguments, results = callee.signature.input_arg, callee.signature.output_arg
    if len(keys) + len(record.bound_inputs) != len(arguments) or len(owners) != len(results):
        raise UnimplementedError(
            f"cannot make a signature of {function.path!r}: its arguments and results are not all "
            "tensors, or sparse or ragged ones"
        )
    values = graph_on(copy_of(callee), draft.ops).arguments
    inputs = {k: TensorSpec(values[i].shape, arguments[i].type, k) for i, k in enumerate(keys)}

    name = draft.free_function_name(f"__inference_signature_wrapper_{to_arg_name(key)}")
    wrapper = _forwarding_function(callee, name)
    for position, alias in enumerate(keys):
        wrapper.arg_attr[position].attr["_user_specified_name"].s = alias.encode()
    order = sorted_order(list(map(parameter_name, keys)))
    reorder_arguments(wrapper, order)
    reorder(wrapper.signature.output_arg, sorted_order(owners))
    parameters = {parameter_name(keys[position]): inputs[keys[position]] for position in order}
    record.canonicalized_input_signature.CopyFrom(structured(((), parameters)))
    record.output_signature.CopyFrom(structured(outputs))
    signature = make_signature((p, Parameter.KEYWORD_ONLY, Parameter.empty) for p in parameters)
    bare = pb.SavedBareConcreteFunction(
        concrete_function_name=name,
        argument_keywords=[keys[position] for position in order],
        allowed_positional_arguments=int(len(keys) == 1),
        function_spec=as_spec(signature),
    )
    return Wrapper(wrapper, record, bare)


def _input_keys(function: Function, trace: Trace, callee: pb.FunctionDef) -> list[str]:
    """Return a key for each of the trace's tensors: its spec's name, or else its parameter's."""
    taken: set[str] = set()
    keys: list[str] = []
    arguments = list(named_arguments(function, trace).items())
    positional, keywords = arguments[: len(trace.args)], arguments[len(trace.args) :]
    for parameter, value in positional + sorted(keywords, key=lambda item: item[0]):
        for path, leaf in leaves(value):
            if isinstance(leaf, VariableSpec):
                raise UnimplementedError(
                    f"cannot make a signature of {function.path!r}: it takes a variable as "
                    f"{parameter}{path}, and a request holds only tensors"
                )
            stem = (leaf.name if isinstance(leaf, TensorSpec) else None) or parameter
            # An element of *args, such as "args[0]", gets the key "args_0".
            stem = re.sub(r"\[(\d+)\]$", r"_\1", stem)
            # TensorFlow lowercases a parameter's name in its TensorSpec, but keeps the case in the
            # signature's input key.
            if stem == parameter.lower() and _given_name(callee, len(keys)) == parameter:
                stem = parameter
            keys += [free_input_key(stem, taken) for _ in tensor_paths(leaf)]
    return keys


def _given_name(function: pb.FunctionDef, position: int) -> str:
    """Return the name that the author gave the argument at `position`, or ""."""
    if position not in function.arg_attr:
        return ""
    return string_attr(function.arg_attr[position].attr, "_user_specified_name")


def _outputs(structure: Any) -> dict[str, Any]:
    """Return a result's tensors in flat order: by their keys in a dict, or else by position."""
    specs = [(p, leaf) for p, leaf in leaves(structure) if isinstance(leaf, TensorSpec | TypeSpec)]
    names, found = UniqueNames(), {}
    for position, (path, spec) in enumerate(specs):
        stem = f"output_{position}"
        if isinstance(structure, Mapping):
            stem = next(
                (k for k in structure if path == f"[{k!r}]"), "_".join(re.findall(r"\w+", path))
            )
        key = names.take(stem)
        found[key] = (
            TensorSpec(spec.shape, spec.dtype, key) if isinstance(spec, TensorSpec) else spec
        )
    return found


def _forwarding_function(callee: pb.FunctionDef, name: str) -> pb.FunctionDef:
    """Return a function with the callee's arguments and results, which only calls it."""
    signature = callee.signature
    function = pb.FunctionDef(arg_attr=callee.arg_attr)
    function.signature.name, function.signature.is_stateful = name, signature.is_stateful
    function.signature.input_arg.extend(signature.input_arg)
    function.signature.output_arg.extend(signature.output_arg)
    if INPUT_SHAPES in callee.attr:
        function.attr[INPUT_SHAPES].CopyFrom(callee.attr[INPUT_SHAPES])
    op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
    call = function.node_def.add(name=op, op=op, input=[arg.name for arg in signature.input_arg])
    call.attr["f"].func.name = signature.name
    call.attr["Tin"].list.type.extend(arg.type for arg in signature.input_arg)
    call.attr["Tout"].list.type.extend(arg.type for arg in signature.output_arg)
    if "_XlaMustCompile" in callee.attr:
        call.attr["_XlaMustCompile"].CopyFrom(callee.attr["_XlaMustCompile"])
    for position, arg in enumerate(signature.output_arg):
        function.ret[arg.name] = f"{op}:output:{position}"
    if signature.is_stateful:
        function.signature.control_output.append(op)
        function.control_ret[op] = op
    return function


def describe_results(signature: pb.SignatureDef, wrapper: Wrapper, values: Iterable[Value]) -> None:
    """Fill in a SignatureDef's outputs from the results of the signature's function.

    `values` are the main graph's tensors for those results, in flattened order.
    """
    rest = iter(values)
    for alias, spec in sorted(wrapper.record.output_signature.dict_value.fields.items()):
        _describe_result(signature.outputs[alias], spec, rest)


def _describe_result(
    info: pb.TensorInfo, spec: pb.StructuredValue, values: Iterator[Value]
) -> None:
    """Describe one dense, sparse or composite output, taking its tensors from `values`."""
    if not spec.HasField("type_spec_value"):
        dense = getattr(spec, spec.WhichOneof("kind") or "tensor_spec_value")
        info.name, info.dtype = next(values).name, dense.dtype
        info.tensor_shape.CopyFrom(dense.shape)
    elif spec.type_spec_value.type_spec_class == TypeSpecClass.SPARSE_TENSOR_SPEC:
        shape, dtype = spec.type_spec_value.type_state.tuple_value.values
        info.dtype = dtype.tensor_dtype_value
        sparse = info.coo_sparse
        sparse.indices_tensor_name = next(values).name
        sparse.values_tensor_name = next(values).name
        sparse.dense_shape_tensor_name = next(values).name
        info.tensor_shape.CopyFrom(shape.tensor_shape_value)
    else:
        info.composite_tensor.type_spec.CopyFrom(spec.type_spec_value)
        for _ in tensor_paths(decode_structure(spec)):
            describe_tensor(info.composite_tensor.components.add(), next(values))


def describe_tensor(info: pb.TensorInfo, value: Value) -> None:
    """Write a tensor's name, dtype and shape into an input or an output of a signature."""
    info.name, info.dtype = value.name, value.dtype or 0
    write_shape(value.shape, info.tensor_shape)


def can_serve(trace: Trace, objects: ObjectGraph) -> bool:
    """Return whether a signature can call the trace: it takes no variable, and gives a tensor."""
    arguments = [leaf for _, leaf in leaves([trace.args, dict(trace.kwargs)])]
    captures = [objects.nodes[i] for i in objects.captures(trace.name) if 0 <= i < len(objects)]
    return (
        bool(_outputs(trace.outputs))
        and not any(isinstance(leaf, VariableSpec) for leaf in arguments)
        and not any(node.HasField("captured_tensor") for node in captures)
    )
