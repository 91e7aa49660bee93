"""Replacing the FunctionDef of a concrete function, without affecting its other callers."""

from __future__ import annotations

from collections.abc import Collection

from tfmsg.graph import GRADIENT_OP_TYPE, bodies, registered_gradients_of, string_attr
from tfmsg.ops import free_name
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._objects import rename_traces, trace_names
from tfmsg.schema import pb
from tfmsg.wire import copy_of


def replace_trace(
    draft: Draft,
    owners: Collection[int],
    function: pb.FunctionDef,
    record: pb.SavedConcreteFunction,
) -> None:
    """Make the objects `owners` run `function` in place of the trace of the same name.

    If other objects have the same trace, or callers need its arguments in the old order, the
    original stays for them, and the owners get a function with another name.
    """
    objects, name = draft.objects, function.signature.name
    others = [node for index, node in enumerate(objects.nodes) if index not in owners]
    users = [node for node in others if name in trace_names(node)]
    is_shared = any(not node.HasField("captured_tensor") for node in users)
    original = draft.function(name)
    is_alike = original is not None and function.signature == original.signature
    if not is_shared and (is_alike or not _is_called(draft.graph_def, name)):
        if function != original:
            draft.change_library(lambda library: _replace(library, function))
    else:
        if not is_shared:
            del objects.traces[name]
        function.signature.name = draft.free_function_name(name)
        add_copy(draft, function, name)
        for index in owners:
            rename_traces(objects.nodes[index], {name: function.signature.name})
    objects.traces[function.signature.name].CopyFrom(record)


def _replace(library: pb.FunctionDefLibrary, function: pb.FunctionDef) -> None:
    """Replace a function by a new message, so that a Graph notices and reads its body again."""
    position = [f.signature.name for f in library.function].index(function.signature.name)
    del library.function[position]
    library.function.insert(position, function)


def _is_called(graph: pb.GraphDef, name: str) -> bool:
    """Return whether the graph, another function or a gradient entry relies on the function."""
    library = graph.library
    if any(entry.function_name == name for entry in library.gradient):
        return True
    others = {function.signature.name for function in library.function} - {name}
    return any(body.name == name for body in bodies(graph.node, library, others))


def gradient_captures(draft: Draft, name: str) -> dict[str, dict[int, str]]:
    """Return the tensors of the function `name` that custom gradient functions capture.

    The result maps each gradient's `_gradient_op_type` to a dict, from the index of a
    CapturedTensor in the object graph to the tensor's name.
    """
    objects = draft.objects
    tensors = {
        index: node.captured_tensor.name
        for index, node in enumerate(objects.nodes)
        if node.captured_tensor.concrete_function == name
    }
    found = {}
    for op_type, gradient in registered_gradients_of(draft.graph_def.library).items():
        record = objects.traces.get(gradient) or pb.SavedConcreteFunction()
        if captured := {index: tensors[index] for index in record.bound_inputs if index in tensors}:
            found[op_type] = captured
    return found


def add_copy(draft: Draft, function: pb.FunctionDef, original: str) -> None:
    """Add a changed copy of a function, whose name is free and whose nodes kept their names.

    A custom gradient that captures tensors of the original is copied too, to capture the copy's.
    """
    captures = gradient_captures(draft, original)
    new_types: dict[str, str] = {}
    for node in function.node_def:
        if (old := string_attr(node.attr, GRADIENT_OP_TYPE)) in captures:
            if old not in new_types:
                new_types[old] = _copy_gradient(draft, old, captures[old], function.signature.name)
            node.attr[GRADIENT_OP_TYPE].s = new_types[old].encode()
    draft.add_functions([function])


def _copy_gradient(draft: Draft, op_type: str, captured: dict[int, str], owner: str) -> str:
    """Copy a custom gradient function, so that it captures tensors of the function `owner`.

    `captured` has the tensors' names. Return the `_gradient_op_type` under which the copy is
    registered.
    """
    objects, library = draft.objects, draft.graph_def.library
    registered = registered_gradients_of(library)
    gradient = copy_of(draft.function(registered[op_type]) or pb.FunctionDef())
    record = copy_of(objects.traces[registered[op_type]])
    for position, index in enumerate(record.bound_inputs):
        if index in captured:
            record.bound_inputs[position] = len(objects.nodes)
            objects.nodes.add(captured_tensor={"name": captured[index], "concrete_function": owner})
    gradient.signature.name = name = draft.free_function_name(registered[op_type])
    draft.add_functions([gradient])
    objects.traces[name].CopyFrom(record)
    new_type = free_name(op_type, registered, {})
    library.registered_gradients.add(gradient_func=name, registered_op_type=new_type)
    return new_type
