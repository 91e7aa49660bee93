"""Choosing the part of a model that a job works on: which tensors, under which keys.

Every job that takes a signature, inputs or outputs does the same three things:

1. `Request.of` checks its arguments.
2. `choose_signature` finds the signature that is meant. A tf.function gets one made for it.
3. An `Interface` finds the tensors in a Graph, and can then cut the graph down to them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfmsg import passes
from tfmsg.errors import InvalidArgumentError, UnimplementedError
from tfmsg.graph import Graph, graph_on
from tfmsg.models._graph import given_ops, graph_message, graph_of, set_interface
from tfmsg.models._interface import Interface
from tfmsg.models._model import Model
from tfmsg.models._request import InputsLike, OutputsLike, Request, choose_signature
from tfmsg.models._source import Source, parts_of
from tfmsg.models._tfjs import add_table_initializer
from tfmsg.models._transform import transforming
from tfmsg.ops import VARIABLE_READ_OPS, OpRegistry
from tfmsg.saved_model import can_serve, find_trace
from tfmsg.schema import pb

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def select(
    source: Source,
    signature: str | None = None,
    *,
    outputs: OutputsLike | None = None,
    inputs: InputsLike | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    ops: OpRegistry | None = None,
) -> Graph:
    """Return the part of a model between some inputs and outputs, as a Graph that knows them.

    A tensor is named by a key of the signature, by its own name, by a layer's name as `summary`
    prints it, or by a unique ending of its name, in this order. Every job names tensors so.

    Args:
        source: A model or a graph, in any form.
        signature: A signature's key, a tf.function's path, or the name of one of its traces. By
            default it is "serving_default", or else the only one.
        outputs: The tensors to compute in place of the signature's. `"KEY=TENSOR"`, or a dict from
            keys to tensors, gives them new keys. If one lies inside a call, the graph is inlined.
        inputs: The tensors at which to cut, or inputs whose shapes to fix. Each becomes a
            Placeholder. A dict gives each a TensorSpec, a data type, a shape, or text such as
            `"float32[?,3]"`.
        values: A value for each tensor that is to become a constant. The branches that then cannot
            run are removed.
        ops: A registry with any custom ops that the source does not declare itself.

    Returns:
        A new Graph. Its `inputs` and `outputs` have the signature's keys, or the names as given.

    Raises:
        NotFoundError: The model has no such signature or tensor.
        InvalidArgumentError: A name could mean several, or a node cannot take a new input.

    >>> graph = select("examples/model", outputs=["scores"])
    >>> list(graph.inputs), list(graph.outputs)
    (['features'], ['scores'])
    """
    request = Request.of(signature, outputs, inputs, values)
    model, key = choose_signature(source, request, ops)
    with transforming(model, given_ops(source, ops), result="GraphDef") as draft:
        add_table_initializer(draft.graph, draft.source)
        interface = Interface(draft.graph, draft.source, key, request)
        if not interface.outputs:
            raise InvalidArgumentError("there is nothing to prune to: give at least one output")
        interface.cut()
        interface.add_placeholders()
    set_interface(draft.graph, interface.inputs, interface.outputs)
    return draft.graph


def read_interface(source: Source, request: Request, ops: OpRegistry | None) -> Interface:
    """Find the requested inputs and outputs, for callers that need no weights and only read.

    If the request names a function that no signature can call, such as one that exists only in the
    library, the inputs and outputs are found in that function's body.
    """
    ops, parts = given_ops(source, ops), parts_of(source).for_shapes
    name = _body_name(Model(parts), request)
    key = None
    if name is None:
        model, key = choose_signature(Model(parts), request, ops)
        parts = parts_of(model)
    # If the request names tensors, work on a copy of the graph. Finding the tensors may inline
    # calls, or replace a tensor by a constant.
    if request.names_tensors:
        graph = graph_of(Model(parts), ops)
    else:
        graph = graph_on(graph_message(parts), parts.op_registry(ops))
    if name is not None:
        if request.values:
            raise UnimplementedError(f"values cannot be set in the body of {name!r}")
        body = graph.functions[name]
        interface = Interface(body, parts_of(pb.GraphDef()), None, request)
        interface.key = request.signature or name
        return interface
    interface = Interface(graph, parts, key, request, keep_signature=True)
    if not interface.outputs:
        likely = passes.likely_outputs(graph)
        interface.outputs = {value.name.removesuffix(":0"): value for value in likely}
    if request.values and interface.outputs:
        interface.cut()
    if interface.kept_calls is not None:
        _drop_control_edges_from_reads(graph)
    return interface


def _body_name(model: Model, request: Request) -> str | None:
    """Return the library name of the requested function, if no signature can call it."""
    parts, name = parts_of(model), request.signature
    if parts.kind == "FunctionDef":
        return str(parts.root.signature.name)
    if name is None or name.removeprefix("signatures.") in parts.signatures:
        return None
    if found := find_trace(model.functions, name):
        return None if can_serve(found[1], parts.meta_graph.objects) else found[1].name
    return name if any(f.signature.name == name for f in parts.library.function) else None


def _drop_control_edges_from_reads(graph: Graph) -> None:
    """Remove every control edge that starts at a variable read, such as ReadVariableOp.

    After inlining, a call's outputs have control dependencies on every read in the function's body.
    Those edges would make pruning keep weights that no output needs.
    """
    for node in graph:
        if waited := node.control_inputs:
            node.control_inputs = [each for each in waited if each.op not in VARIABLE_READ_OPS]
