"""`simplify`: a graph or a model with fewer nodes and the same results."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal

from tfmsg._progress import Progress
from tfmsg._wording import a
from tfmsg.checkpoint import Variables
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.graph import Graph, Node, Value, unchecked
from tfmsg.models import (
    InputsLike,
    Interface,
    Model,
    ModelDraft,
    OutputsLike,
    Request,
    Source,
    adapt_tfjs,
    given_ops,
    main_graph_targets,
    parts_of,
    require_weights,
    table_setup,
    transforming,
)
from tfmsg.ops import CONTROL_FLOW_OPS, INPUT_OPS, SWITCH_OPS, VARIABLE_OPS, OpRegistry, producer
from tfmsg.passes import PASSES, Names, Options, simplify_graph
from tfmsg.saved_model import default_signature, tensor_names
from tfmsg.schema import pb
from tfmsg.shapes import infer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# If the result is larger than the source, it is made again with more passes skipped. Inlining
# copies a body for each call, and a constant can take a few more bytes than the node it replaces.
_MAY_GROW = "inline", "fold", "reshapes", "keras", "weights", "converters"
_SKIPS_TO_TRY = (), ("inline",), _MAY_GROW, PASSES


def simplify(
    source: Source,
    outputs: OutputsLike | None = None,
    inputs: InputsLike | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    *,
    skip: str | Iterable[str] = (),
    strip_asserts: bool = False,
    ops: OpRegistry | None = None,
    progress: Progress | None = None,
) -> Model:
    """Return a model with fewer nodes that gives the same results, up to float rounding.

    Inputs and outputs keep their names, and the file never grows. A graph gives a GraphDef. A
    SavedModel or a MetaGraphDef stays one, with its variables, signatures and functions.

    Args:
        source: A graph or a model, in any form.
        outputs: The tensors to keep, named as for `select`. By default these are the signature's,
            or else all that nothing uses. A SavedModel or a MetaGraphDef keeps them besides what
            it names itself.
        inputs: Tensors at which to cut, or inputs whose shapes to fix, as for `prune`.
        values: A value for each input that is to become a constant.
        skip: The passes to leave out, such as "weights".
        strip_asserts: Also remove the assertions that may fail.
        ops: A registry with any custom ops that the source does not declare itself.
        progress: Called with the nodes gone so far, and the nodes at the start.

    Raises:
        NotFoundError: The graph lacks a tensor that was named.
        InvalidArgumentError: `inputs` or `values` is given with a SavedModel.
    """
    request, options = Request.of(None, outputs, inputs, values), Options.of(skip, strip_asserts)
    ops, model = given_ops(source, ops), Model(parts_of(source))
    parts = parts_of(model)
    if not parts.has_graph:
        raise WrongTypeError(f"expected a graph or a model, not {a(parts.kind)}")
    if parts.has_meta_graph and (request.inputs or request.values):
        raise InvalidArgumentError(
            f"{a(parts.kind)} keeps its inputs. To change them, freeze it with "
            "simplify=True (tfmsg freeze --simplify)"
        )
    kind: Literal["same", "GraphDef"] = "same" if parts.has_meta_graph else "GraphDef"
    for more in _SKIPS_TO_TRY:
        with transforming(model, ops, result=kind) as draft:
            graph = draft.graph
            if parts.has_meta_graph:
                names, sides = _named_by_model(draft, request), None
            else:
                interface = _cut_graph(draft, request)
                names, sides = _named_by_graph(interface), interface.tensors()
            size = _size(draft.graph_def)
            trainable = parts.has_meta_graph or bool(graph.find(VARIABLE_OPS))
            chosen = options._replace(skip={*options.skip, *more}, trainable=trainable)
            simplify_graph(graph, names, chosen, progress=progress)
        if _size(draft.graph_def) <= size:
            break
    result = draft.model
    if sides and (parts.signatures or request.outputs):
        parts_of(result).set_interface(*sides)
    return result


def _named_by_model(draft: ModelDraft, request: Request) -> dict[str | None, Names]:
    """Return the nodes that must stay in the graph (None) and in each function of a model."""
    graph, meta_graph, parts = draft.graph, draft.meta_graph, draft.source
    signatures = meta_graph.signatures().values()
    outputs = [name for each in signatures for name in tensor_names(*each.outputs.values())]
    fetched = {name for name in outputs if name.endswith(":0")}
    pinned = {mention.name for mention in meta_graph.named_tensors()} - fetched
    pinned.update(m.name for m in meta_graph.named_tensors() if m.kind != "signature")
    pinned.update(name for each in signatures for name in tensor_names(*each.inputs.values()))

    ends: list[Value | Node] = []
    # Users of a MetaGraphDef, or of a model without signatures, feed and fetch tensors by name. So
    # keep all inputs, and all outputs that no node consumes.
    if parts.kind == "MetaGraphDef" or not signatures:
        ends += [*_unused(graph), *(unchecked.output(node) for node in graph.find(INPUT_OPS))]
    if request.outputs:
        ends += main_graph_targets(graph, parts, request)
    for end in ends:
        if isinstance(end, Node) or end.port:
            pinned.add(end.name)
        else:
            fetched.add(end.name)
    pinned.update(node.name for node in draft.state(Variables()).implied_steps)

    captured = collections.defaultdict(list)
    for function, name in draft.objects.captured_tensors():
        captured[function].append(producer(name))
    names: dict[str | None, Names] = {
        function: Names(pinned=captured[function])
        for function in draft.objects.named_functions()
        if function in graph.functions
    }
    names[None] = Names({*map(producer, fetched)}, {*map(producer, pinned)})
    return names


def _named_by_graph(interface: Interface) -> dict[str | None, Names]:
    """Return the names of the nodes that must stay when a plain GraphDef is simplified.

    They include every input, even a PlaceholderWithDefault that no output needs.
    """
    fetched, pinned = interface.names()
    inputs = [node.name for node in interface.graph.find(INPUT_OPS)]
    return {None: Names([*fetched, *inputs], pinned)}


def _cut_graph(draft: ModelDraft, request: Request) -> Interface:
    """Prune a plain GraphDef to the requested tensors, keeping its tables' initializers."""
    graph, parts = draft.graph, draft.source
    adapt_tfjs(graph, parts)
    interface = Interface(graph, parts, default_signature(list(parts.signatures)), request)
    has_outputs = bool(interface.outputs)
    if not has_outputs:
        interface.outputs = {end.name: end for end in _unused(graph)}
    interface.keep(table_setup(graph, interface.needed()))
    # Record shapes only on control flow ops: TensorFlow can infer those of other ops.
    interface.cut(CONTROL_FLOW_OPS, remove_branches=False)
    require_weights(graph)
    # A fixed input value may turn a branch off. Drop the guessed outputs on such a branch, since
    # they could not be fetched.
    if not has_outputs and request.values:
        dead = infer(graph, recorded=False).dead
        interface.outputs = {key: end for key, end in interface.outputs.items() if end not in dead}
    interface.add_placeholders()
    return interface


def _unused(graph: Graph) -> Iterable[Value | Node]:
    """Yield the outputs and nodes that nothing uses, except leftovers of TensorFlow 1 branches."""
    for node in graph:
        is_leftover = node.op == "Identity" and any(map(_is_pivot, node.predecessors))
        if not (node.is_used or is_leftover or node.op in SWITCH_OPS):
            outputs = node.outputs
            is_plain = len(outputs) == 1 or "BatchNorm" in node.op or "Merge" in node.op
            yield outputs[0] if is_plain and outputs else node


def _is_pivot(node: Node) -> bool:
    """Return whether the node is the pivot Switch of a TensorFlow 1 `cond` or `while_loop`."""
    inputs = node.inputs if node.op in SWITCH_OPS else ()
    return len(inputs) == 2 and (inputs[0] is inputs[1] or inputs[1].producer.op == "LoopCond")


def _size(graph: pb.GraphDef) -> int:
    """Return the bytes of the graph. Measuring it whole would hold another copy of all weights."""
    return sum(node.ByteSize() + 3 for node in graph.node) + graph.library.ByteSize()
