"""`export`: a SavedModel from a frozen graph, a `.meta` file or a TensorFlow.js model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, cast

from tfmsg._wording import a, listing, warn, within
from tfmsg.checkpoint import stored
from tfmsg.errors import (
    AlreadyExistsError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tfmsg.files import relative_name
from tfmsg.graph import Graph, Node, Value, bodies
from tfmsg.models import (
    InputsLike,
    Interface,
    Model,
    ModelDraft,
    ModelParts,
    OutputsLike,
    Request,
    Source,
    adapt_tfjs,
    choose_signature,
    given_ops,
    names_signature,
    parts_of,
    require_weights,
    signature_key,
    transforming,
)
from tfmsg.ops import (
    ARG_OPS,
    PIPELINE_OPS,
    PLACEHOLDER_OPS,
    OpRegistry,
    describe_node,
    producer,
)
from tfmsg.passes import clear_devices, likely_outputs
from tfmsg.saved_model import (
    DEFAULT_SIGNATURE,
    Draft,
    ModelFiles,
    Renamed,
    add_signature,
    check_signature_key,
    default_signature,
    free_input_key,
    keep_servable,
    keep_signatures,
    set_only_signature,
    signature_values,
)
from tfmsg.schema import DataType
from tfmsg.specs import GivenSpec
from tfmsg.transforms._freeze._steps import freeze_request

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_HUB_DEFAULT = "default"  # The key of a TensorFlow 1 Hub module's main signature.


def export(
    source: Source,
    outputs: OutputsLike | None = None,
    inputs: InputsLike | None = None,
    *,
    values: Mapping[str, ArrayLike] | None = None,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    ops: OpRegistry | None = None,
) -> Model:
    """Return a SavedModel that serves a graph, with only what its outputs need and no device pins.

    Tensors are named as for `select`. The key of one is that of the source's signature, or else
    its layer's or its node's name. `"KEY=TENSOR"`, or a dict of keys to tensors, gives it another.

    Args:
        source: A frozen graph, a `.meta` file beside its checkpoint, a TensorFlow.js graph model or
            a SavedModel. Its files are read when the result is saved.
        outputs: The tensors to return. By default those of the source's signature, or else the
            ones that nothing uses but savers, summaries and training.
        inputs: The tensors to feed, at which the graph is cut. Any other placeholder that the
            outputs need is an input too. A type and a shape can be given as for `prune`, or as in
            `"image=x=float32[?,3]"`.
        values: A value for each tensor that is to become a constant.
        signature: The key of the new signature, by default "serving_default". If the source has
            a signature with this key, or a tf.function with this path, that one is exported.
        tags: Chooses among a SavedModel's graphs, as for `load`.
        ops: A registry with any custom ops that the source does not declare itself.

    Raises:
        NotFoundError: The graph lacks an input or an output.
        FailedPreconditionError: It needs weights that are absent, or reads an input pipeline.
    """
    request, ops = Request.of(signature, outputs, inputs, values), given_ops(source, ops)
    model = Model(parts_of(source, tags))
    key = DEFAULT_SIGNATURE if request.signature is None else request.signature
    key = signature_key(model, key) or key
    if not parts_of(model).has_graph:
        raise InvalidArgumentError(f"export takes a graph, not {a(model.kind)}")
    is_unchanged = request.signature is None and not request.names_tensors
    keeps_signatures = is_unchanged and parts_of(model).has_meta_graph and bool(model.signatures)
    if not names_signature(model, key) or request.signature is None:
        request = request._replace(signature=None)
    try:
        check_signature_key(key)
        if parts_of(model).meta_graph.objects:
            return _export_objects(model, key, request, ops, keeps_signatures)
        with transforming(model, ops, result="SavedModel") as draft:
            _take_files(draft)
            adapt_tfjs(draft.graph, draft.source)
            if keeps_signatures:
                _serve_by_default(draft)
            else:
                _set_signature(draft, key, request)
            keep_servable(draft, draft.source.file)
            _check_runs(draft)
            clear_devices(draft.graph, keep_colocation=True)
    except Error as error:
        raise within(f"cannot export {model.path or 'the graph'}", error) from None
    return draft.model


def _export_objects(
    model: Model, key: str, request: Request, ops: OpRegistry | None, keeps_signatures: bool
) -> Model:
    """Export a signature or a tf.function of a TensorFlow 2 model."""
    if keeps_signatures:
        raise InvalidArgumentError(
            "this is a TensorFlow 2 model with signatures, which needs no export. To serve a part "
            "of it, name a signature, a function or some tensors, or see edit.add_signature and "
            "slim"
        )
    # A tf.function cannot be pruned at inner tensors, so freeze it and export the frozen graph.
    if request.names_tensors:
        return export(freeze_request(model, request, ops), signature=key, ops=ops)
    model, chosen = choose_signature(model, request, ops)
    if chosen is None:
        raise InvalidArgumentError("it has no signature and no traced function to serve")
    with transforming(model, ops, result="SavedModel") as draft:
        draft.meta_graph.info.tags[:] = ["serve"]
        keep_signatures(draft, [chosen])
        draft.change_signatures({chosen: Renamed(key, {}, {})})
        clear_devices(draft.graph, keep_colocation=True)
    return draft.model


def _take_files(draft: ModelDraft) -> None:
    """Tag the draft for serving, and give it the checkpoint and the assets of a `.meta` file."""
    draft.meta_graph.info.tags[:] = ["serve"]
    if draft.source.kind != "SavedModel":
        source = draft.source.files
        names = [f"assets/{relative_name(asset.filename)}" for asset in draft.meta_graph.assets()]
        present = source.listing(["assets"]) if names else {}
        draft.files = ModelFiles().with_variables(stored(source.variables))
        draft.files = draft.files.with_copies(source, {n: n for n in names if n in present})


def _serve_by_default(draft: ModelDraft) -> None:
    """Offer the main signature under "serving_default" too, which clients ask for by default."""
    keys = draft.meta_graph.signature_keys()
    main = default_signature(keys) or (_HUB_DEFAULT if _HUB_DEFAULT in keys else None)
    if main not in (None, DEFAULT_SIGNATURE):
        add_signature(draft, DEFAULT_SIGNATURE, None, None, main, None)


def _set_signature(draft: ModelDraft, key: str, request: Request) -> None:
    """Prune the graph to the requested inputs and outputs, and make them its only signature."""
    graph, source = draft.graph, draft.source
    _, chosen = choose_signature(Model(source), request, draft.ops)
    known = _own_keys(graph, source, chosen)
    draft.change_signatures(dict.fromkeys(draft.meta_graph.signature_keys()))
    # Keep all of the saver's and the initializers' nodes for now. `keep_servable` later removes the
    # ones that are not needed.
    names = {producer(mention.name) for mention in draft.meta_graph.named_tensors()}
    keep = [node for node in graph if node.name in names] + draft.state().implied_steps
    interface = Interface(graph, source, chosen, request, keep=keep, keep_signature=True)
    if not interface.outputs:
        interface.outputs = {value.name: value for value in likely_outputs(graph)}
    outputs = _output_keys(interface, known)
    keys = {name: _key(interface, name, value, known) for name, value in interface.inputs.items()}
    interface.drop_unneeded_inputs()
    # A request must give every input of a signature, so an input with a default becomes a plain
    # Placeholder.
    for name, value in interface.inputs.items():
        if value.producer.op == "PlaceholderWithDefault":
            interface.specs.setdefault(name, GivenSpec())
    interface.cut(record_on=())
    interface.add_placeholders()

    inputs, parameters = {}, set[str]()
    for name in sorted(interface.inputs, key=lambda name: name not in interface.new_keys):
        alias = free_input_key(keys.get(name, name), parameters)
        if alias != name and name in interface.new_keys:
            raise InvalidArgumentError(
                f"an input cannot have the key {name!r}: tf.saved_model.load could not make a "
                "parameter of its own of it. Choose another"
            )
        inputs[alias] = interface.inputs[name]
    values = {alias: cast(Value, interface.outputs[name]) for alias, name in outputs.items()}
    set_only_signature(draft, key, inputs, values)


def _own_keys(graph: Graph, source: ModelParts, signature: str | None) -> dict[Value | Node, str]:
    """Return each tensor's key in the source's signature, except keys that are just its name."""
    if signature is None:
        return {}
    try:
        inputs, outputs = signature_values(graph, source.signatures[signature])
    except Error:
        return {}
    pairs = [*inputs.items(), *outputs.items()]
    return {end: key for key, end in reversed(pairs) if key != end.name}


def _key(interface: Interface, name: str, end: Value, known: Mapping[Value | Node, str]) -> str:
    """Return the signature key for an input or an output that the interface calls `name`."""
    if name in interface.keys and name != end.name:
        return name
    return known.get(end, end.producer.name + (f"_{end.port}" if end.port else ""))


def _output_keys(interface: Interface, known: Mapping[Value | Node, str]) -> dict[str, str]:
    """Map each output's key in the new signature to its current name in `interface.outputs`."""
    if not interface.outputs:
        raise InvalidArgumentError("it has no evident output; name one with outputs= (--to)")
    found: dict[str, str] = {}
    for name, end in interface.outputs.items():
        if isinstance(end, Node):
            raise InvalidArgumentError(f"{name!r} is a node to run, and a server needs a tensor")
        if end.dtype is None:
            raise NotFoundError(
                f"the type of {describe_node(end.producer.name, end.producer.op)} is unknown. "
                "Declare a custom op with ops= (--ops); `tfmsg check` finds what a node lacks"
            )
        key = _key(interface, name, end, known)
        if interface.outputs[found.setdefault(key, name)] is not end:
            raise AlreadyExistsError(f"two outputs would have the key {key!r}")
    return found


def _check_runs(draft: Draft) -> None:
    """Raise if the graph could not answer a request, and warn of custom ops that servers lack."""
    for node in draft.graph:
        place = describe_node(node.name, node.op)
        if node.op in PIPELINE_OPS | ARG_OPS:
            raise FailedPreconditionError(
                f"it reads its data from {place}, and not from a request. Make that an input, "
                f"with inputs= (--from {node.name})"
            )
        if node.op == "SymbolicGradient" and draft.graph_def.library.gradient:
            raise UnimplementedError(
                f"for {place}, tf.saved_model.load would ignore the graph's own gradient functions"
            )
        if node.op in PLACEHOLDER_OPS and node.outputs[0].dtype == DataType.DT_RESOURCE:
            raise UnimplementedError(f"{place} is a table or a variable, which no request can hold")
    require_weights(draft.graph)
    graph, built_in = draft.graph_def, OpRegistry()
    used = {node.op for body in bodies(graph.node, graph.library) for node in body.nodes}
    custom = sorted(op for op in used if op not in built_in and op not in draft.graph.functions)
    if custom:
        warn(
            f"only a TensorFlow that has these custom ops can load the model: {listing(custom, 8)}"
        )
        declared = draft.meta_graph.info.stripped_op_list.op
        missing = set(custom) - {op.name for op in declared}
        declared.extend(draft.ops.lookup(name) for name in sorted(missing) if name in draft.ops)
