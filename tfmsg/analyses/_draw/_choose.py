"""`draw`: decide from its arguments whether to draw layers, calls or nodes, and draw them."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfmsg._wording import suggestion, warn
from tfmsg.analyses._draw._calls import draw_calls
from tfmsg.analyses._draw._drawing import Drawing
from tfmsg.analyses._draw._fold import fold, in_scope
from tfmsg.analyses._draw._network import draw_network
from tfmsg.analyses._draw._nodes import node_picture
from tfmsg.analyses._shapes import given_shapes, network_of
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.graph import Graph, Value, graph_on
from tfmsg.models import (
    InputsLike,
    Interface,
    Model,
    OutputsLike,
    Request,
    Source,
    given_ops,
    graph_of,
    parts_of,
    read_interface,
)
from tfmsg.network import Network
from tfmsg.ops import CALL_OPS, OpRegistry
from tfmsg.saved_model import (
    Function,
    Trace,
    default_signature,
    find_function,
    trace_of,
)
from tfmsg.schema import pb
from tfmsg.shapes import Inference, infer, signature_feeds
from tfmsg.tensors import TensorShape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

READABLE_SIZE = 50


def draw(
    model: Source,
    function: str | Function | Trace | None = None,
    *,
    graph: bool = False,
    scope: str | None = None,
    max_nodes: int = READABLE_SIZE,
    layers: bool | None = None,
    inputs: InputsLike | None = None,
    outputs: OutputsLike | None = (),
    values: Mapping[str, ArrayLike] | None = None,
    ops: OpRegistry | None = None,
) -> Drawing:
    """Draw a network's layers, the calls between functions, or the nodes of a function or graph.

    Args:
        model: A model, a graph, a library or a function, in any form.
        function: What to draw: a signature's key, a name in the library, a trace, or else a
            tf.function or its attribute path, which stands for its first trace, with a warning if
            it has more.
        graph: Draw the nodes of the main graph.
        scope: Draw only this name scope and its direct neighbours.
        max_nodes: Fold parts of the picture until this many boxes remain.
        layers: Whether to draw the layers that `summary` lists, and not nodes or calls. By default
            that is done for a signature, for a function that only calls another, and for a graph
            that has weights and no tf.functions.
        inputs: The tensors that are fed, with their shapes, as for `select`.
        outputs: Draw only the layers that these tensors need.
        values: Draw only the layers that run if these tensors have these values.
        ops: A registry with any custom ops that the source does not declare itself.

    Returns:
        The picture, which can be written as DOT, Mermaid, SVG or PNG.

    Raises:
        NotFoundError: The model has no such function or scope.
    """
    asked = Request.of(None, outputs, inputs, values)
    names = asked.outputs or asked.values
    _check_options(max_nodes, scope)
    if graph and function is not None:
        raise InvalidArgumentError("ask for the graph or for a function, not for both")
    if names and (graph or layers is False):
        raise InvalidArgumentError(
            "outputs and values choose among layers; to draw fewer nodes, prune first"
        )
    if names:
        layers = True
    source = model
    parts = parts_of(source).for_shapes
    model = Model(parts)
    whole = parts.graph if parts.has_graph else pb.GraphDef(library=parts.library)
    if not whole.node and not whole.library.function:
        raise InvalidArgumentError(f"this {model.kind} holds no nodes or functions to draw")
    if function is None and isinstance(parts.root, pb.FunctionDef):
        function = parts.root.signature.name
    artist = _Artist(model, whole, scope, max_nodes, asked, given_ops(source, ops))
    if function is not None:
        return artist.function(function, layers)
    if layers or (inputs and layers is None and not graph):
        return artist.layers(None)
    if layers is None and not (graph or model.functions) and (found := artist.likely_layers()):
        return found
    if whole.library.function and not (graph or scope or inputs):
        return draw_calls(whole, _entry_points(model), max_nodes)
    return artist.nodes(None, "Graph")


def _check_options(max_nodes: object, scope: object) -> None:
    if not isinstance(max_nodes, int) or max_nodes < 2:
        raise InvalidArgumentError(f"max_nodes must be an integer of 2 or more, not {max_nodes!r}")
    if not isinstance(scope, str | None):
        raise WrongTypeError(f"scope must be a str, not {type(scope).__name__}")


class _Artist:
    """Draws the parts of one model, with the same options."""

    def __init__(
        self,
        model: Model,
        whole: pb.GraphDef,
        scope: str | None,
        max_nodes: int,
        request: Request,
        ops: OpRegistry | None,
    ) -> None:
        self._model, self._whole, self._ops = model, whole, ops
        self._scope, self._max_nodes, self._request = scope, max_nodes, request

    @functools.cached_property
    def _main(self) -> Graph:
        return graph_on(self._whole, parts_of(self._model).op_registry(self._ops))

    def function(self, wanted: object, layers: bool | None) -> Drawing:
        """Draw a function or a signature."""
        model = self._model
        title, name = _function_name(model, self._whole.library, wanted)
        key = title.removeprefix("signatures.")
        is_signature = key in model.signatures and (name is None or key != title)
        if is_signature and layers is not False:
            return self.layers(key, title)
        if name is None:
            raise NotFoundError(f"the signature {key!r} has no function; draw the graph instead")
        as_layers = _only_calls(self._main.functions[name]) if layers is None else layers
        return self.layers(name, title) if as_layers else self.nodes(name, title)

    def layers(self, signature: str | None, title: str | None = None) -> Drawing:
        """Draw the layers of a signature or a function."""
        key, network = self._network(signature)
        return draw_network(title or key or "Graph", network, self._max_nodes, self._scope)

    def likely_layers(self) -> Drawing | None:
        """Draw the layers of the graph, if it is a network."""
        try:
            key, network = self._network(None)
            if any(layer.parameters for layer in network.layers):
                return draw_network(key or "Graph", network, self._max_nodes, self._scope)
        # No layers can be drawn: the model is damaged or has several signatures, or the requested
        # name scope contains no layer.
        except Error:
            return None
        return None

    def nodes(self, function: str | None, title: str) -> Drawing:
        """Draw the nodes of a function, or of the main graph."""
        parts, fed = parts_of(self._model), dict[Value, TensorShape]()
        graph = self._main if function is None else self._main.functions[function]
        if function is None:
            fed = signature_feeds(graph, parts.signatures.values())
        if self._request.inputs:
            key = None
            # Work on a copy of the graph, since looking up its inputs may inline function calls.
            if function is None:
                graph = graph_of(self._model, self._ops)
                key, fed = default_signature(list(parts.signatures)), {}
            fed |= given_shapes(Interface(graph, parts, key, self._request, keep=graph))
        try:
            shapes = infer(graph, fed)
        # The graph has a cycle. Draw it without shapes, since the picture helps to find the cycle.
        except InvalidArgumentError:
            shapes = Inference(graph)
        if self._request.inputs and (found := shapes.contradiction()):
            raise found.error()
        items, arrows = node_picture(shapes, _captures(self._model, graph))
        if scope := self._scope:
            return fold(f"{title}: {scope}", *in_scope(items, arrows, scope), self._max_nodes)
        return fold(title, items, arrows, self._max_nodes)

    def _network(self, signature: str | None) -> tuple[str | None, Network]:
        request = self._request._replace(signature=signature)
        interface = read_interface(self._model, request, self._ops)
        inside = tuple(self._scope.strip("/").split("/")) if self._scope else ()
        return interface.key, network_of(interface, inside=inside)


def _only_calls(body: Graph) -> bool:
    """Return whether a function does nothing but call one other function."""
    ops = [node.op for node in body if node.op not in ("Identity", "NoOp")]
    return len(ops) == 1 and ops[0] in CALL_OPS


def _entry_points(model: Model) -> dict[str, str]:
    """Map the function of each trace to its attribute path, with signatures first."""
    functions = sorted(model.functions.values(), key=lambda f: not f.path.startswith("signatures."))
    paths: dict[str, str] = {}
    for function in functions:
        for trace in function.traces:
            paths.setdefault(trace.name, function.path)
    return paths


def _captures(model: Model, body: Graph) -> dict[Value, str]:
    """Map each captured argument of a concrete function to the captured object's attribute path.

    The path is "" if the object has none.
    """
    objects = parts_of(model).meta_graph.objects
    if not (captures := objects.captures(body.name or "")):
        return {}
    paths = objects.paths()
    pairs = zip(
        reversed(body.arguments), (paths[index] for index in reversed(captures)), strict=False
    )
    return {argument: "" if path.startswith("<") else path for argument, path in pairs}


def _function_name(
    model: Model, library: pb.FunctionDefLibrary, wanted: object
) -> tuple[str, str | None]:
    """Return the picture's title, and the name of the library function to draw.

    The name is None for a TensorFlow 1 signature, which has no function.
    """
    if not isinstance(wanted, str | Function | Trace):
        raise WrongTypeError(f"expected a function or its name, not {type(wanted).__name__}")
    names = [function.signature.name for function in library.function]
    if isinstance(wanted, str) and wanted not in names:
        if wanted in model.functions or f"signatures.{wanted}" in model.functions:
            wanted = find_function(model.functions, wanted)
        elif wanted in model.signatures:
            return wanted, None
    if isinstance(wanted, Function):
        if (total := len({trace.name for trace in wanted.traces})) > 1:
            warn(f"this is the first of {total} traces of {wanted.path}; choose one with --trace")
        wanted = trace_of(wanted, 0)
    name = wanted if isinstance(wanted, str) else wanted.name
    if name not in names:
        near = suggestion(name, [*model.functions, *model.signatures, *names])
        raise NotFoundError(f"the model has no function {name!r}.{near}")
    return _entry_points(model).get(name, name), name
