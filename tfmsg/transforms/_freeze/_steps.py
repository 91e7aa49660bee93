"""`freeze` and its steps.

`freeze` is the public function, and checks the user's arguments. It calls `freeze_request`, which
chooses the signature and copies the graph. That calls `_freeze`, which runs the steps on the copy,
in order.

Each step raises rather than give a graph that might be wrong. The variables' values stay in the
checkpoint until the result is saved, unless simplifying needs them.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from tfmsg import passes
from tfmsg._progress import Progress, as_progress
from tfmsg._wording import a, listing, within
from tfmsg.analyses import check
from tfmsg.checkpoint import Variables, load_checkpoint
from tfmsg.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from tfmsg.files import PathLike
from tfmsg.formats import meta_file_for
from tfmsg.graph import Graph, Node, Value, graph_on, message_of, retain, unchecked
from tfmsg.models import (
    Inlining,
    InputsLike,
    Interface,
    Model,
    OutputsLike,
    Request,
    Source,
    adapt_tfjs,
    choose_signature,
    count_ops,
    given_ops,
    graph_of,
    parts_of,
    require_weights,
    transforming,
)
from tfmsg.ops import (
    CONTROL_FLOW_OPS,
    INPUT_OPS,
    PIPELINE_OPS,
    TABLE_OPS,
    VARIABLE_OPS,
    OpRegistry,
    describe_node,
    is_for_cpu,
)
from tfmsg.passes import (
    LARGE_BYTES,
    Constants,
    KeptCall,
    Options,
    likely_outputs,
    prune_graph,
    tidy,
)
from tfmsg.saved_model import ModelState
from tfmsg.schema import DataType
from tfmsg.transforms._cudnn import replace_cudnn
from tfmsg.transforms._freeze._ends import add_defaults, add_output_nodes, name_after_keys
from tfmsg.transforms._freeze._result import FrozenGraph
from tfmsg.transforms._freeze._stored import locate, needs_asset, read_array
from tfmsg.transforms._freeze._tables import freeze_tables
from tfmsg.transforms._freeze._variables import (
    PassedVariables,
    VariableWritten,
    Writes,
    make_constants,
    pass_variables,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# The resources of an input pipeline, which are empty until some other op fills them.
_PIPELINE_RESOURCE = re.compile(r"(Iterator|\w+Queue)(V2)?")
_MOST_FLAGS = 4  # How many boolean inputs `_advice` tries, since each try inlines the model again.


class _Job(NamedTuple):
    """The model to freeze, and the checked arguments of `freeze`."""

    model: Model
    key: str | None
    request: Request
    ops: OpRegistry | None
    options: Options
    progress: Progress
    checkpoint: Variables | None
    writes: Writes
    for_cpu: bool
    clear_devices: bool
    simplify: bool


def freeze(
    model: Source,
    signature: str | None = None,
    *,
    outputs: OutputsLike | None = None,
    inputs: InputsLike | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    checkpoint: PathLike | Variables | None = None,
    writes: Writes = "refuse",
    device: str | None = None,
    clear_devices: bool = False,
    simplify: bool = False,
    skip: str | Iterable[str] = (),
    strip_asserts: bool = False,
    tags: str | Iterable[str] | None = None,
    ignore_noinline: bool = False,
    ops: OpRegistry | None = None,
    progress: Progress | None = None,
) -> FrozenGraph:
    """Return a graph that runs alone: its calls inlined, and its variables and tables constants.

    Tensors are named as for `select`: by key, by name, by layer, or by a unique ending.

    Args:
        model: A SavedModel, a `.meta` file or its prefix, a graph or a TensorFlow.js model.
        signature: A signature's key, or a tf.function's path. It may be left out if it is
            "serving_default", or the only one.
        outputs: The tensors to compute, in place of a signature's.
        inputs: Tensors at which to cut, or inputs whose shapes to fix, as for `prune`.
        values: A value for each input that is to become a constant. The branches that then cannot
            run are removed.
        checkpoint: Where the variables' values are, if not beside the model.
        writes: What to do if a variable is written. "refuse" drops the writes that provably reach
            no output, and raises for the others. "drop" freezes every variable at its saved
            value. "expose" makes each written variable an input and an output: see `state`.
        device: "cpu" to make it run on a machine that has nothing else, as `retarget` does.
        clear_devices: Remove what pins nodes to devices.
        simplify: Also do what `simplify` does.
        skip: The passes that `simplify` leaves out.
        strip_asserts: With `simplify`, also remove the assertions that may fail.
        tags: Which graph, in a SavedModel that has several.
        ignore_noinline: Inline even the functions that are marked to stay calls.
        ops: A registry with any custom ops that the model does not declare itself.
        progress: Called with the nodes inlined so far, and the nodes in all.

    Raises:
        FailedPreconditionError: A write may reach the outputs, or they need an initializer.
    """
    if isinstance(model, str | Path):
        model = meta_file_for(str(model))
    request = Request.of(signature, outputs, inputs, values)
    options = Options.of(skip, strip_asserts)
    if writes not in get_args(Writes):
        raise InvalidArgumentError(f"writes must be 'refuse', 'drop' or 'expose', not {writes!r}")
    if not simplify and (options.skip or strip_asserts):
        raise InvalidArgumentError("skip and strip_asserts need simplify=True (--simplify)")
    if checkpoint is not None and not isinstance(checkpoint, Variables):
        checkpoint = load_checkpoint(checkpoint)
    return freeze_request(
        Model(parts_of(model, tags)),
        request,
        given_ops(model, ops),
        options._replace(ignore_noinline=ignore_noinline),
        checkpoint=checkpoint,
        writes=writes,
        device=device,
        clear_devices=clear_devices,
        simplify=simplify,
        progress=progress,
    )


def freeze_request(
    model: Model,
    request: Request,
    ops: OpRegistry | None,
    options: Options | None = None,
    *,
    checkpoint: Variables | None = None,
    writes: Writes = "refuse",
    device: str | None = None,
    clear_devices: bool = False,
    simplify: bool = False,
    progress: Progress | None = None,
) -> FrozenGraph:
    """Do the work of `freeze` for a loaded Model and a parsed `Request` of inputs and outputs.

    This chooses the signature, runs `_freeze` on a copy of the graph, and names the signature in
    any error. `export` calls it too.
    """
    label = model.path or "the model"
    if not parts_of(model).has_graph:
        raise InvalidArgumentError(f"{label} has no signature to freeze. It is {a(model.kind)}")
    model, key = choose_signature(model, request, ops)
    if key is None and not request.outputs:
        raise _no_outputs(model, ops)
    job = _Job(
        model,
        key,
        request,
        ops,
        options or Options(),
        as_progress(progress),
        checkpoint=checkpoint,
        writes=writes,
        for_cpu=is_for_cpu(device),
        clear_devices=clear_devices,
        simplify=simplify,
    )
    try:
        with transforming(model, ops, result="GraphDef") as draft:
            frozen = _freeze(job, draft.graph)
        return frozen.finish()
    except Error as error:
        is_of_signature = key is not None and (request.signature or not request.outputs)
        subject = f"the signature {key!r}" if is_of_signature else model.path or "the graph"
        raise within(f"cannot freeze {subject}", error) from None


def _no_outputs(model: Model, ops: OpRegistry | None) -> Error:
    """Return the error for a model without a signature, which suggests likely outputs."""
    parts = parts_of(model).outline
    found = [repr(v.name) for v in likely_outputs(graph_on(parts.graph, parts.op_registry(ops)))]
    again = " Or save it again with signatures." if model.kind == "SavedModel" else ""
    advice = f" The likely ones are {listing(found, 8)}" if found else ""
    return InvalidArgumentError(
        f"{model.path or 'the model'} has no signature to freeze. It is {a(model.kind)}; name its "
        f"outputs with outputs= (--to).{again}{advice}"
    )


class _Frozen(NamedTuple):
    """A frozen graph in which the variables are constants that have yet to get their values.

    `values` maps each such Const to its place in the checkpoint, or to an array that simplifying
    computed.
    """

    interface: Interface
    values: Mapping[Node, Any]
    variables: dict[str, str]
    state_keys: dict[str, tuple[str, str]]
    checkpoint: Variables
    kept_calls: list[KeptCall]
    ops_before: Mapping[str, int] | None

    def finish(self) -> FrozenGraph:
        """Return the public result, which encodes the variables' constants only when needed."""
        message = message_of(self.interface.graph)
        values = {node.name: value for node, value in self.values.items()}
        retain(message.node, lambda node: node.name not in values)
        inputs, outputs = self.interface.tensors()
        state = {name: (inputs[old], outputs[new]) for name, (old, new) in self.state_keys.items()}
        return FrozenGraph(
            message,
            values,
            self.variables,
            self.checkpoint,
            inputs,
            outputs,
            self.kept_calls,
            self.ops_before,
            state,
        )


def _freeze(job: _Job, graph: Graph) -> _Frozen:
    """Run the steps of freezing on `graph`, which is a copy of the model's graph."""
    parts = parts_of(job.model)

    # 1. Inline the calls, and cut the graph down to what the outputs need.
    interface = _prepare(job, graph)
    if job.for_cpu:
        _fit_to_cpu(interface, job.options)

    # 2. Remove the writes, and pass each variable's value wherever its handle went.
    handles, state_keys = _pass_variables(job, interface)

    # 3. Give the variables and the tables the content that loading the model would.
    checkpoint = job.checkpoint
    if checkpoint is None:
        needs_checkpoint = handles or graph.find("Mutable*Table*")
        checkpoint = job.model.variables if needs_checkpoint else Variables()
    state = ModelState(parts.meta_graph, graph_on(parts.graph, graph.ops), checkpoint)
    restored = make_constants(handles, state)
    tidy(graph, set(interface.nodes))
    freeze_tables(graph, state, parts.files, checkpoint)
    prune_graph(graph, interface.nodes)
    _check_self_contained(interface, state)

    # 4. Clear the devices, name the inputs and outputs after their keys, and simplify.
    if job.clear_devices:
        passes.clear_devices(graph)
    name_after_keys(interface)
    stored = {n: locate(handles[n], at, checkpoint) for n, at in restored.items() if n in graph}
    variables = {node.name: place.key for node, place in stored.items()}
    kept_calls = interface.kept_calls or []
    frozen = _Frozen(interface, stored, variables, state_keys, checkpoint, kept_calls, None)
    return _simplified(frozen, job.options) if job.simplify else frozen


def _prepare(job: _Job, graph: Graph) -> Interface:
    """Inline a copy of the model's graph, and cut it down to the part that can run."""
    parts = parts_of(job.model)
    message_of(graph).ClearField("debug_info")
    adapt_tfjs(graph, parts)
    inlining = Inlining(job.options.ignore_noinline, job.progress)
    interface = Interface(graph, parts, job.key, job.request, inlining=inlining)
    if not interface.outputs:
        raise InvalidArgumentError("it has no outputs, so its graph would be empty")
    add_output_nodes(interface)
    # Record shapes only on control flow ops: TensorFlow can infer those of other ops.
    interface.cut(record_on=CONTROL_FLOW_OPS)
    add_defaults(interface)
    if interface.key is None:
        interface.add_placeholders()
    require_weights(graph)
    return interface


def _fit_to_cpu(interface: Interface, options: Options) -> None:
    """Rewrite the nodes that a CPU cannot run, and raise if any remain."""
    graph = interface.graph
    # Declare the inputs and outputs on the graph, so that rewriting keeps track of them.
    graph.inputs.update(interface.inputs)
    graph.outputs.update({k: end for k, end in interface.outputs.items() if isinstance(end, Value)})
    if replace_cudnn(graph):
        interface.kept_calls = passes.inline_calls(
            graph, ignore_noinline=options.ignore_noinline, for_inference=True
        )
    passes.fit_to_cpu(graph)
    interface.outputs.update({k: v for k, v in graph.outputs.items() if k in interface.outputs})
    graph.inputs.clear()
    graph.outputs.clear()
    errors = check(graph, device="cpu").errors
    kinds = "kernel", "layout", "xla-module", "xla-platform"
    if obstacles := [finding.message for finding in errors if finding.kind in kinds]:
        raise UnimplementedError(
            "a CPU cannot run it; export it without the following", details=obstacles
        )


def _pass_variables(job: _Job, interface: Interface) -> PassedVariables:
    """Run `pass_variables`, and add advice to the error if a write is refused."""
    try:
        return pass_variables(interface, job.writes)
    except VariableWritten as error:
        raise FailedPreconditionError(
            f"{error}. {_advice(job, interface)}. Or give writes='expose' (--writes expose) to "
            "pass the variable in and out, or writes='drop' (--writes drop) to keep its saved value"
        ) from None


def _advice(job: _Job, interface: Interface) -> str:
    """Return a sentence on how to avoid a refused write to a variable.

    Boolean inputs such as `is_training` are tried with fixed values, to find one that turns off
    every write. The message calls such a flag a "switch", which does not mean the Switch op.
    """
    settable = interface.graph.find(INPUT_OPS | VARIABLE_OPS)
    flags = [node.name for node in settable if unchecked.output(node).dtype == DataType.DT_BOOL]
    keys = {value.producer.name: key for key, value in interface.inputs.items()}
    names = [keys.get(flag, flag) for flag in flags]
    tries = [{name: value} for value in (False, True) for name in names[:_MOST_FLAGS]]
    if len(names) > 1:
        tries.append(dict.fromkeys(names, False))
    for values in tries:
        request = job.request._replace(values=job.request.values | values)
        trial = job._replace(request=request, progress=as_progress(None))
        if _avoids_writes(trial):
            options = " ".join(f"--set {name}={value}" for name, value in values.items())
            return f"The write is behind a switch: give values={values} ({options})"
    if interface.key is None:
        return "Name outputs that come before the write, with outputs= (--to)"
    return "Export a signature that only reads it"


def _avoids_writes(job: _Job) -> bool:
    """Return whether the job's variables can be frozen with no write refused."""
    try:
        pass_variables(_prepare(job, graph_of(job.model, job.ops)), "refuse")
    except Error:
        return False
    return True


def _simplified(frozen: _Frozen, options: Options) -> _Frozen:
    """Simplify a frozen graph. A large weight is read only if a pass needs it."""
    interface, stored, checkpoint = frozen.interface, frozen.values, frozen.checkpoint
    message = message_of(interface.graph)
    ops_before = count_ops(message.node, message.library)
    constants = Constants()
    readers = {}
    for node, place in stored.items():
        read = functools.partial(read_array, place, checkpoint)
        if math.prod(place.shape) * place.dtype.size > LARGE_BYTES or place.dtype.is_quantized:
            constants.hold(node, place.dtype, place.shape, read)
            readers[node] = read
        else:
            constants.write(node, read())
    # `room` is the byte budget for new constants. Setting up the weights above changed it, so reset
    # it: only the bytes that simplifying frees may be spent.
    constants.room = 0
    interface.simplify(options._replace(is_inlined=True), constants)
    # A large weight that still has its reader function was not changed by any pass, so it can stay
    # in the checkpoint until saving. The other values are arrays that the passes computed.
    values = {n: stored[n] if v is readers.get(n) else v for n, v in constants.aside.items()}
    kept_calls = frozen.kept_calls
    # Simplifying removes and renames calls, so `kept_calls` is out of date. Inline again to get the
    # current list of the calls that stay.
    if kept_calls and "inline" not in options.skip:
        kept_calls = passes.inline_calls(
            interface.graph,
            ignore_noinline=options.ignore_noinline,
            for_inference=True,
            all_runs=True,
        )
    return frozen._replace(values=values, kept_calls=kept_calls, ops_before=ops_before)


def _check_self_contained(interface: Interface, state: ModelState) -> None:
    """Raise if the graph still needs an initializer, an asset file or an input pipeline."""
    graph = interface.graph
    inputs = {value.producer for value in interface.inputs.values()}
    for body in graph.bodies():
        for node in body:
            is_table = body is not graph and node.op in TABLE_OPS
            if state.needs_initializer(node) or (is_table and _has_content(state, node)):
                kind = "table" if "Table" in node.op else "resource"
                raise FailedPreconditionError(
                    f"it uses the {kind} {node.name!r} ({node.op}), which needs an initializer, "
                    "and a frozen graph has none. Export a signature that does without it"
                )
            if body is not graph and node.op in VARIABLE_OPS:
                raise UnimplementedError(
                    f"the function {body.name!r} makes the variable {node.name!r} itself. "
                    "Create the variable outside the function"
                )
    for name, filename in state.assets.items():
        if name in graph and graph[name] not in inputs:
            raise needs_asset(filename)
    if graph.find(["MakeIterator", "QueueEnqueue*"]):
        return
    for node in graph.find(PIPELINE_OPS):
        if any(_PIPELINE_RESOURCE.fullmatch(value.producer.op) for value in node.inputs[:1]):
            raise FailedPreconditionError(
                f"it reads an input pipeline at {describe_node(node.name, node.op)}, which "
                f"nothing would fill. Cut it off with inputs= (--from {node.name}:0)"
            )


def _has_content(state: ModelState, table: Node) -> bool:
    """Return whether loading the model puts anything into the table."""
    item = state.item(table)
    return item is not None and item.origin is not None
