"""`graph_to_function`: a part of a graph as a FunctionDef."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable

from google.protobuf.message import Message

from tfmsg.errors import InvalidArgumentError, MissingFileError, WrongTypeError
from tfmsg.functions import InstantiationResult, Tensors, cut_function, refuse_op_name
from tfmsg.graph import Graph, Value
from tfmsg.messages import FunctionDef, NodeDef, wrap
from tfmsg.models import Model, Source
from tfmsg.network import TensorNames
from tfmsg.ops import Ops, as_text
from tfmsg.transforms._freeze import FrozenGraph

_FILES_AND_MODELS = str, bytes, os.PathLike, io.IOBase, Model, FrozenGraph


def graph_to_function(
    graph: Source | InstantiationResult | Iterable[NodeDef | Message],
    name: str,
    inputs: Tensors | None = None,
    outputs: Tensors | None = None,
    *,
    control_outputs: str | Iterable[str] = (),
    ops: Ops = None,
) -> FunctionDef:
    """Return a function that computes some tensors of a graph from others.

    Its body has only what the outputs and control outputs need. An instantiated function keeps
    every node if both `inputs` and `outputs` are left out.

    Args:
        graph: A graph or a model in any form, an InstantiationResult or a list of nodes.
        name: The function's name.
        inputs: Tensors, named as for `select`, or a dict from the arguments' names to tensors.
            By default they are the `_Arg` nodes, or else the Placeholders that are needed.
        outputs: Likewise. By default they are the `_Retval` nodes.
        control_outputs: The names of nodes that must run even if no output needs them.
        ops: A registry or a library, with the custom ops and the functions that the nodes use.
    """
    if not (name := as_text("a function's name", name)):
        raise InvalidArgumentError("a function needs a name")
    refuse_op_name(name)
    if isinstance(graph, _FILES_AND_MODELS):
        try:
            graph = Graph(graph)
        except MissingFileError as error:
            raise WrongTypeError(f"expected a GraphDef or the path of one, but {error}") from None
    function = cut_function(graph, name, inputs, outputs, control_outputs, ops, _finder)
    return wrap(FunctionDef, function)


def _finder(graph: Graph) -> Callable[[str, bool], Value]:
    """Return a function that finds a tensor by any of its names, as an input or an output."""
    return TensorNames(graph, dict(graph.inputs), dict(graph.outputs)).find_tensor_outside_calls
