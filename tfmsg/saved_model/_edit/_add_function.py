"""Making a Python function or a FunctionDef a tf.function of the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from inspect import Parameter
from typing import Any

from tfmsg._wording import count
from tfmsg.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from tfmsg.graph import INPUT_SHAPES, Graph, Value, funcs_in, graph_on, refuse_missing, upstream
from tfmsg.ops import is_custom_op
from tfmsg.saved_model._edit._callable import ModelWorkspace
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._function_specs import SpecLike, as_spec, function_with
from tfmsg.saved_model._edit._import_library import add_library
from tfmsg.saved_model._edit._messages import reorder, reorder_arguments, sorted_order, structured
from tfmsg.saved_model._edit._objects import add_object, free_path, make_parents
from tfmsg.schema import pb
from tfmsg.specs import (
    TensorSpec,
    function_spec,
    leaves,
    make_signature,
    structure_text,
    tensor_paths,
)
from tfmsg.tensors import write_shape
from tfmsg.tracing import trace_arguments, trace_function
from tfmsg.wire import copy_of


def add_function(draft: Draft, path: str, given: pb.FunctionDef, spec: SpecLike | None) -> None:
    """Add the function as the attribute at `path`, with one trace."""
    draft.require_objects("add a function")
    names = free_path(draft.objects, path)
    function = copy_of(given)
    _check_self_contained(draft, function)
    message = _with_input_signature(spec, graph_on(function, draft.ops))
    _, (arguments, keywords) = trace_arguments(message)
    _fit_arguments(function, graph_on(function, draft.ops), arguments, keywords)
    outputs = _sort_results(function, graph_on(function, draft.ops))

    function.signature.name = name = draft.free_function_name(function.signature.name or "function")
    draft.add_functions([function])
    _add_object(draft, names, message, name, (arguments, keywords), outputs)


def add_traced_function(
    draft: Draft, path: str, function: Callable[..., Any], input_signature: Sequence[Any]
) -> None:
    """Trace a Python function, and add it as the attribute at `path`."""
    draft.require_objects("add a function")
    names = free_path(draft.objects, path)
    sizes = _sizes(draft)
    traced = trace_function(ModelWorkspace(draft), function, input_signature)
    if _sizes(draft) != sizes:
        raise FailedPreconditionError(
            f"the model was edited while {path!r} was traced. Import and add functions before that"
        )
    # Called only to raise early, before the model changes, if the result structure cannot be saved.
    structured(traced.outputs)
    add_library(draft, traced.library)
    _declare_custom_ops(draft, traced.library.function[sizes[0] :])
    _add_object(draft, names, traced.spec, traced.name, tuple(traced.arguments), traced.outputs)
    draft.objects.traces[traced.name].bound_inputs.extend(traced.objects)


def _sizes(draft: Draft) -> tuple[int, int]:
    return len(draft.graph_def.library.function), len(draft.objects)


def _declare_custom_ops(draft: Draft, functions: Sequence[pb.FunctionDef]) -> None:
    """List the custom ops of these functions in the model, so that its readers know them."""
    declared = draft.meta_graph.info.stripped_op_list.op
    used = {node.op for function in functions for node in function.node_def}
    new = sorted(used - {op.name for op in declared})
    declared.extend(draft.ops.lookup(name) for name in new if is_custom_op(draft.ops, name))


def _add_object(
    draft: Draft, path: list[str], spec: pb.FunctionSpec, trace: str, arguments: Any, outputs: Any
) -> None:
    """Put a tf.function with one trace into the object graph."""
    record = draft.objects.traces[trace]
    record.canonicalized_input_signature.CopyFrom(structured(arguments))
    record.output_signature.CopyFrom(structured(outputs))
    node = pb.SavedObject(function=pb.SavedFunction(concrete_functions=[trace], function_spec=spec))
    add_object(draft.objects, make_parents(draft.objects, path[:-1]), path[-1], node)


def _check_self_contained(draft: Draft, function: pb.FunctionDef) -> None:
    """Raise if a function has attrs, or uses an op, a function or a node that does not exist."""
    name, library = function.signature.name, draft.graph.functions
    if function.signature.attr:
        raise InvalidArgumentError(
            f"{name!r} has the attr {function.signature.attr[0].name!r}, and a tf.function has "
            "none. Build it with fixed types, or specialize it with FunctionLibrary.instantiate"
        )
    for node in function.node_def:
        callees = [func.name for value in node.attr.values() for func in funcs_in(value)]
        if node.op not in draft.ops:
            callees.insert(0, node.op)
        for used in callees:
            if used not in library:
                raise NotFoundError(
                    f"{name!r} uses {used!r}, which is no known op and no function of the model. "
                    "Add a function with edit.graph.functions.add, and an op with edit(ops=...)"
                )
    body = graph_on(function, draft.ops)
    refuse_missing(upstream([*body, *(result.producer for result in body.results)]))


def _with_input_signature(spec: SpecLike | None, body: Graph) -> pb.FunctionSpec:
    """Return `spec` as a FunctionSpec that has an input signature.

    If `spec` has none, one is made from the arguments of the function `body`.
    """
    if spec is None:
        kind = Parameter.POSITIONAL_OR_KEYWORD
        names = [value.producer.name for value in body.arguments]
        spec = make_signature((name, kind, Parameter.empty) for name in names)
    message = as_spec(spec)
    described = function_with(message)
    if described.input_signature is not None:
        return message
    specs = [_spec_of_value(value, None) for value in body.arguments]
    return as_spec(function_spec(described.python_signature, specs, described.jit_compile))


def _fit_arguments(
    function: pb.FunctionDef, body: Graph, arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    """Check a FunctionDef's arguments against its input signature, and reorder them.

    The new order is the one in which `tf.saved_model.load` passes the flattened tensors.
    """
    specs = [spec for value in (*arguments, *keywords.values()) for spec in _flat_specs(value)]
    name, values = function.signature.name, body.arguments
    if len(specs) != len(values):
        raise InvalidArgumentError(
            f"the input signature has {count(len(specs), 'tensor')}, but {name!r} takes "
            f"{len(values)}"
        )
    shapes = pb.AttrValue(list=pb.AttrValue.ListValue())
    for spec, value in zip(specs, values, strict=True):
        own = _spec_of_value(value, None)
        if spec and not (spec.dtype == own.dtype and spec.shape.is_compatible_with(own.shape)):
            raise InvalidArgumentError(
                f"the argument {value.producer.name!r} of {name!r} is {structure_text(own)}, but "
                f"the input signature has {structure_text(spec)} for it"
            )
        write_shape((spec or own).shape, shapes.list.shape.add())
    function.attr[INPUT_SHAPES].CopyFrom(shapes)
    keys = [key for key, value in keywords.items() for _ in _flat_specs(value)]
    reorder_arguments(function, sorted_order([""] * (len(specs) - len(keys)) + keys))


def _flat_specs(structure: Any) -> Iterator[TensorSpec | None]:
    """Yield the spec of each tensor, or None for a component of a composite one."""
    for _, leaf in leaves(structure):
        yield from (leaf if isinstance(leaf, TensorSpec) else None for _ in tensor_paths(leaf))


def _sort_results(function: pb.FunctionDef, body: Graph) -> Any:
    """Sort the function's results by name, and return the structure that a call returns.

    Several results make a dict, which loaders fill in sorted order.
    """
    names = [arg.name for arg in function.signature.output_arg]
    specs = [_spec_of_value(value, name) for name, value in zip(names, body.results, strict=True)]
    reorder(function.signature.output_arg, sorted_order(names))
    return dict(zip(names, specs, strict=True)) if len(specs) > 1 else next(iter(specs), None)


def _spec_of_value(value: Value, name: str | None) -> TensorSpec:
    if value.dtype is None:
        raise InvalidArgumentError(f"the type of {value.name!r} is unknown, so no spec fits it")
    return TensorSpec(value.shape, value.dtype, name)
