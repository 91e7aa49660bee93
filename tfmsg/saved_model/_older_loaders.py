"""Adjusting a model's records so that older releases of TensorFlow can load it."""

from __future__ import annotations

from collections.abc import Collection

from tfmsg.saved_model._objects import ObjectGraph, trace_names
from tfmsg.schema import pb

FIRST_WITH_CAPTURED_TENSORS = "2.6"
"""Earlier releases fail on the objects that stand for what a custom gradient captures."""


def forget_gradients(objects: ObjectGraph, functions: Collection[str]) -> None:
    """Remove the records of these gradient functions, and of the tensors that only they capture."""
    traces = objects.traces
    for name in set(functions).difference(*map(trace_names, objects.nodes)):
        traces.pop(name, None)
    captured = {index for trace in traces.values() for index in trace.bound_inputs}
    for index, node in enumerate(objects.nodes):
        if node.HasField("captured_tensor") and index not in captured:
            # Turn the unused captured tensor into an empty object instead of removing it, so that
            # the other objects keep their indexes.
            node.user_object.identifier = "_generic_user_object"
            node.user_object.version.producer = node.user_object.version.min_consumer = 1


def type_save_functions(objects: ObjectGraph) -> int:
    """Give an input signature to each function that saves an object, and return how many got one.

    TensorFlow 2.12 calls them with a Python string, which only a signature turns into a tensor.
    """
    indices = {each.save_function for n in objects.nodes for each in n.saveable_objects.values()}
    changed = 0
    for index in indices.intersection(range(len(objects.nodes))):
        function = objects.nodes[index].bare_concrete_function
        trace = objects.traces.get(function.concrete_function_name)
        args_and_kwargs = trace.canonicalized_input_signature.tuple_value.values if trace else ()
        signature = function.function_spec.input_signature
        if (
            args_and_kwargs
            and args_and_kwargs[0].tuple_value.values
            and signature.HasField("none_value")
        ):
            signature.CopyFrom(args_and_kwargs[0])
            changed += 1
    return changed


def strip_default_attrs(root: object) -> None:
    """Leave out the attrs that equal their defaults, in every graph and function of a message."""
    from tfmsg.passes import strip_graph_defaults

    if isinstance(root, pb.SavedModel):
        for meta_graph in root.meta_graphs:
            strip_default_attrs(meta_graph)
    elif isinstance(root, pb.MetaGraphDef):
        strip_graph_defaults(root.graph_def, root.meta_info_def.stripped_op_list.op)
        root.meta_info_def.stripped_default_attrs = True
    else:
        strip_graph_defaults(root)
