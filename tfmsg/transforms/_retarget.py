"""`retarget`: make a model run in an older TensorFlow, on a CPU or in float32, or say why not."""

from __future__ import annotations

import contextlib
from collections import Counter

from tfmsg._wording import a, count, listing
from tfmsg.analyses import Finding, check
from tfmsg.errors import MissingFileError, UnimplementedError, WrongTypeError
from tfmsg.graph import Graph, node_references
from tfmsg.models import Model, ModelDraft, Source, parts_of, transforming
from tfmsg.ops import Release, find_release, history, is_for_cpu
from tfmsg.passes import (
    downgrade,
    drop_redundant_gradients,
    expand_fused_ops,
    fit_to_cpu,
    to_float32,
    widen_types,
)
from tfmsg.saved_model import (
    FIRST_WITH_CAPTURED_TENSORS,
    forget_gradients,
    serve_every_variable,
    tensor_names,
    type_save_functions,
)
from tfmsg.schema import pb
from tfmsg.transforms._cudnn import replace_cudnn
from tfmsg.wire import copy_of

# Kinds of finding that depend on the loader or on the model's files, and not on the release.
_SAME_IN_EVERY_RELEASE = "custom-op,type-spec,polymorphic-function,variable,asset,warmup"
_MOST_PLACES_SHOWN = 2


def retarget(
    source: Source, target: str | None = None, *, device: str | None = None, float32: bool = False
) -> Model:
    """Return a copy of a model that computes the same in an older TensorFlow, or on a CPU.

    Attrs that the release lacks are dropped if they have their default or no effect, and newer
    ops are rewritten if they have an exact older form. Every graph of a SavedModel is changed.

    Args:
        source: A SavedModel, a MetaGraphDef, a GraphDef, a library or a function, in any form.
        target: A release, such as "2.4". By default, the newest.
        device: "cpu" to make it run on a machine that has nothing else. Device pins go,
            channels-first layers become channels-last, and cuDNN's layers become loops.
        float32: Compute in float32 what it computes in float16 or bfloat16. Its inputs, outputs
            and variables keep their types.

    Returns:
        The new model, with the same variables and assets. Its `notes` say what was changed.

    Raises:
        UnimplementedError: Something has no exact older form, or none that a CPU runs. The
            error's `details` name each.
        NotFoundError: There is no such release.
    """
    release, parts = find_release(target), parts_of(source)
    for_cpu = is_for_cpu(device)
    if not (parts.has_graph or parts.kind in ("FunctionDefLibrary", "FunctionDef")):
        raise WrongTypeError(f"expected a model, a graph or functions, not {a(parts.kind)}")
    model = Model(parts)
    changes = Counter[str]()
    found = []
    for choice in parts.choices:
        with transforming(Model(parts_of(model).with_choice(choice))) as draft:
            changes += _convert(draft, release, for_cpu=for_cpu, float32=float32)
        model = draft.model
        found += _obstacles(model, release, device)
    if found:
        goal = "run on a CPU" if for_cpu else "load"
        raise UnimplementedError(
            f"{parts.path or 'the model'} cannot be made to {goal} in TensorFlow {release.name} "
            f"with the same results; {_advice(found)} the following",
            details=dict.fromkeys(map(_describe, found)),
        )
    result = parts_of(model).with_choice(parts.choice)
    result.notes = tuple(f"{what} ({count(n, 'time')})" for what, n in sorted(changes.items()))
    return Model(result)


def _advice(found: list[Finding]) -> str:
    """Return the words that tell the user what to do about these obstacles."""
    if all(finding.first_release for finding in found):
        return "choose a later release, or export it without"
    if all(finding.kind in ("kernel", "layout") for finding in found):
        return "export it without"
    return "first mend"


def _convert(draft: ModelDraft, release: Release, *, for_cpu: bool, float32: bool) -> Counter[str]:
    """Apply every requested change to one MetaGraph, and count the changes of each kind."""
    changes = _spell_out_fused_ops(draft.graph) if draft.source.format == "tfjs" else Counter()
    if for_cpu:
        changes += replace_cudnn(draft.graph) + fit_to_cpu(draft.graph)
        changes["dropped a device pin"] += draft.objects.clear_devices()
    if float32:
        changes += _to_float32(draft)
    changes += _downgrade(draft, release)
    declared = draft.meta_graph.info.stripped_op_list
    if changes.total() and declared.op:
        _declare_ops(draft.graph_def, declared, release)
    return +changes


def _to_float32(draft: ModelDraft) -> Counter[str]:
    """Make a graph compute in float32, while its signatures and tf.functions keep their types."""
    graph, objects = draft.graph, draft.objects
    fed, fetched = _signature_tensors(draft)
    entries = objects.traces_of_objects()
    # In a library without a graph, the entry points are the functions that no other function calls.
    if not graph:
        called = {
            ref.name for body in graph.bodies() for n in body for ref in node_references(n.proto)
        }
        entries = [name for name in graph.functions if name not in called]
    changes, widened, adapters = to_float32(
        graph, fed=[*fed, *objects.captured_constants()], fetched=fetched, entries=entries
    )
    objects.redirect_traces(adapters)
    for name in widened.intersection(objects.traces):
        widen_types(objects.traces[name])
    return changes


def _downgrade(draft: ModelDraft, release: Release) -> Counter[str]:
    """Rewrite one MetaGraph for an older release, and count the changes of each kind."""
    graph, objects = draft.graph, draft.objects
    changes = downgrade(graph, release)
    if objects:
        # Without its checkpoint a model can still be converted, though no loader restores it.
        with contextlib.suppress(MissingFileError):
            served = serve_every_variable(draft, draft.state())
            changes["served a variable that the saver missed"] = served
        if release < find_release(FIRST_WITH_CAPTURED_TENSORS):
            dropped = drop_redundant_gradients(graph)
            forget_gradients(objects, dropped)
            changes["dropped a custom gradient that changes nothing"] = len(dropped)
        changes["gave a signature to an object's save function"] = type_save_functions(objects)
    return +changes


def _signature_tensors(draft: ModelDraft) -> tuple[list[str], list[str]]:
    """Return the names of the tensors that the signatures feed, and of those that they fetch."""
    signatures = draft.meta_graph.signatures().values()
    fed = [name for each in signatures for name in tensor_names(*each.inputs.values())]
    fetched = [name for each in signatures for name in tensor_names(*each.outputs.values())]
    return fed, fetched


def _spell_out_fused_ops(graph: Graph) -> Counter[str]:
    """Replace the fused ops of TensorFlow.js with plain ones, and count each kind."""
    before = Counter(node.op for body in graph.bodies() for node in body)
    expand_fused_ops(graph)
    after = Counter(node.op for body in graph.bodies() for node in body)
    return Counter({f"spelled out {op}": number for op, number in (before - after).items()})


def _declare_ops(graph: pb.GraphDef, declared: pb.OpList, release: Release) -> None:
    """Refill `declared` with the release's OpDefs of the ops in use. Custom ops' OpDefs stay."""
    bodies = graph.node, *(function.node_def for function in graph.library.function)
    ops = {op.name: op for op in copy_of(declared).op if not any(history(op.name))}
    for name in {node.op for body in bodies for node in body}:
        if op := history(name)[release.position]:
            ops[name] = op
    del declared.op[:]
    declared.op.extend(ops[name] for name in sorted(ops))


def _obstacles(model: Model, release: Release, device: str | None) -> list[Finding]:
    """Return the findings that still keep the converted model from running in the release."""
    # Check only the model's protobuf message. Its checkpoint and assets suit every release alike.
    root = parts_of(model).root
    findings = check(
        Model(parts_of(root, model.tags if model.kind == "SavedModel" else None)),
        release.name,
        device=device,
        ignore=[_SAME_IN_EVERY_RELEASE] if device else [_SAME_IN_EVERY_RELEASE, "kernel,layout"],
    ).findings
    # Some warnings count too: a release that ignores a newer attr computes something else.
    return [each for each in findings if each.severity == "error" or each.first_release]


def _describe(finding: Finding) -> str:
    places = listing(list(map(str, finding.places)), _MOST_PLACES_SHOWN)
    return f"{finding.message} At {places}." if places else finding.message
