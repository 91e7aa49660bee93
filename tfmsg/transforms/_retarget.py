"""`retarget`: make a model load in an older TensorFlow, or say exactly why it cannot."""

from __future__ import annotations

from collections import Counter

from tfmsg._wording import a, count, listing
from tfmsg.analyses import Finding, check
from tfmsg.errors import UnimplementedError, WrongTypeError
from tfmsg.graph import Graph
from tfmsg.models import Model, ModelDraft, Source, parts_of, transforming
from tfmsg.ops import Release, find_release, history, is_for_cpu
from tfmsg.passes import downgrade, drop_redundant_gradients, expand_fused_ops, fit_to_cpu
from tfmsg.saved_model import (
    FIRST_WITH_CAPTURED_TENSORS,
    forget_gradients,
    serve_every_variable,
    tensor_names,
    type_save_functions,
)
from tfmsg.schema import pb
from tfmsg.wire import copy_of

# No release minds these more than another, and with the right loader or files none minds them.
_SAME_IN_EVERY_RELEASE = "custom-op,type-spec,polymorphic-function,variable,asset,warmup"
_MOST_PLACES_SHOWN = 2


def retarget(source: Source, target: str | None = None, *, device: str | None = None) -> Model:
    """Return a copy of a model that an older TensorFlow loads, and that computes the same.

    Attrs that the release lacks are dropped if they have their default or no effect, and newer
    ops are rewritten if they have an exact older form. Every graph of a SavedModel is changed.

    Args:
        source: A SavedModel, a MetaGraphDef, a GraphDef, a library or a function, in any form.
        target: A release, such as "2.4". By default, the newest.
        device: "cpu" to make it run on a machine that has nothing else.

    Returns:
        The new model, with the same variables and assets. Its `notes` say what was changed.

    Raises:
        UnimplementedError: Something has no exact older form. The error's `details` name each.
        NotFoundError: There is no such release.
    """
    release, parts = find_release(target), parts_of(source)
    for_cpu = is_for_cpu(device)
    if not (parts.has_graph or parts.kind in ("FunctionDefLibrary", "FunctionDef")):
        raise WrongTypeError(f"expected a model, a graph or functions, not {a(parts.kind)}")
    model, changes, found = Model(parts), Counter[str](), []
    for choice in parts.choices:
        with transforming(Model(parts_of(model).with_choice(choice))) as draft:
            if for_cpu:
                changes += fit_to_cpu(draft.graph)
            changes += _downgrade(draft, release)
        model = draft.model
        found += _obstacles(model, release, device)
    if found:
        is_too_new = all(finding.first_release for finding in found)
        advice = "choose a later release, or export it without" if is_too_new else "first mend"
        raise UnimplementedError(
            f"{parts.path or 'the model'} cannot be made to load in TensorFlow {release.name} "
            f"with the same results; {advice} the following",
            details=dict.fromkeys(map(_describe, found)),
        )
    result = parts_of(model).with_choice(parts.choice)
    result.notes = tuple(f"{what} ({count(n, 'time')})" for what, n in sorted(changes.items()))
    return Model(result)


def _downgrade(draft: ModelDraft, release: Release) -> Counter[str]:
    """Change one graph and its records to suit the release, and count each kind of change."""
    graph, objects = draft.graph, draft.objects
    changes = _spell_out_fused_ops(graph) if draft.source.format == "tfjs" else Counter()
    signatures = draft.meta_graph.signatures().values()
    fed = [name for each in signatures for name in tensor_names(*each.inputs.values())]
    fetched = [name for each in signatures for name in tensor_names(*each.outputs.values())]
    changes += downgrade(graph, release, fed, fetched)
    if objects:
        changes["served a variable that the saver missed"] = serve_every_variable(
            draft, draft.state()
        )
        if release < find_release(FIRST_WITH_CAPTURED_TENSORS):
            forget_gradients(objects, dropped := drop_redundant_gradients(graph))
            changes["dropped a custom gradient that changes nothing"] = len(dropped)
        changes["gave a signature to an object's save function"] = type_save_functions(objects)
    declared = draft.meta_graph.info.stripped_op_list
    if changes.total() and declared.op:
        _declare_ops(draft.graph_def, declared, release)
    return +changes


def _spell_out_fused_ops(graph: Graph) -> Counter[str]:
    """Replace the fused ops of TensorFlow.js with plain ones, and count each kind."""
    before = Counter(node.op for body in graph.bodies() for node in body)
    expand_fused_ops(graph)
    after = Counter(node.op for body in graph.bodies() for node in body)
    return Counter({f"spelled out {op}": number for op, number in (before - after).items()})


def _declare_ops(graph: pb.GraphDef, declared: pb.OpList, release: Release) -> None:
    """List the ops in use as the release defines them. Custom ops stay as they were declared."""
    bodies = graph.node, *(function.node_def for function in graph.library.function)
    ops = {op.name: op for op in copy_of(declared).op if not any(history(op.name))}
    for name in {node.op for body in bodies for node in body}:
        if op := history(name)[release.position]:
            ops[name] = op
    del declared.op[:]
    declared.op.extend(ops[name] for name in sorted(ops))


def _obstacles(model: Model, release: Release, device: str | None) -> list[Finding]:
    root = parts_of(model).root  # Without its files, which no release minds more than another.
    findings = check(
        Model(parts_of(root, model.tags if model.kind == "SavedModel" else None)),
        release.name,
        device=device,
        ignore=_SAME_IN_EVERY_RELEASE,
    ).findings
    # A release that ignores a newer attr loads the model, and computes something else.
    return [each for each in findings if each.severity == "error" or each.first_release]


def _describe(finding: Finding) -> str:
    places = listing(list(map(str, finding.places)), _MOST_PLACES_SHOWN)
    return f"{finding.message} At {places}." if places else finding.message
