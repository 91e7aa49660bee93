"""`retarget`: make a model load in an older TensorFlow, or say exactly why it cannot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tfmsg._wording import a, count, listing
from tfmsg.errors import UnimplementedError, WrongTypeError
from tfmsg.graph import message_of
from tfmsg.jobs._check import Finding, check
from tfmsg.models import Model, Source, graph_on, parts_of
from tfmsg.ops import OpRegistry, Release, find_release, history
from tfmsg.passes import downgrade, drop_redundant_gradients, expand_fused_ops
from tfmsg.saved_model import (
    FIRST_WITH_CAPTURED_TENSORS,
    forget_gradients,
    tensor_names,
    type_save_functions,
)
from tfmsg.schema import pb
from tfmsg.wire import copy_of

# No release minds these more than another, and with the right loader or files none minds them.
_SAME_IN_EVERY_RELEASE = "custom-op,type-spec,polymorphic-function,variable,asset,warmup"
_MOST_PLACES_SHOWN = 2


def retarget(source: Source, target: str) -> Model:
    """Return a copy of a model that an older TensorFlow loads, and that computes the same.

    Attrs that the release lacks are dropped if they have their default or no effect, and newer
    ops are rewritten if they have an exact older form. Every graph of a SavedModel is changed.

    Args:
        source: A SavedModel, a MetaGraphDef, a GraphDef, a library or a function, in any form.
        target: A release, such as "2.4".

    Returns:
        The new model, with the same variables and assets. Its `notes` say what was changed.

    Raises:
        UnimplementedError: Something has no exact older form. The error's `details` name each.
        NotFoundError: There is no such release.
    """
    release, parts = find_release(target), parts_of(source)
    root = copy_of(parts.root)
    changes = _spell_out_fused_ops(root) if parts.format == "tfjs" else Counter()
    changes += _downgrade(root, release)
    if found := list(_obstacles(root, release)):
        is_too_new = all(finding.first_release for finding in found)
        advice = "choose a later release, or export it without" if is_too_new else "first mend"
        raise UnimplementedError(
            f"{parts.path or 'the model'} cannot be made to load in TensorFlow {release.name} "
            f"with the same results; {advice} the following",
            details=dict.fromkeys(map(_describe, found)),
        )
    result = parts.with_root(root)
    result.notes = tuple(f"{what} ({count(n, 'time')})" for what, n in sorted(changes.items()))
    return Model(result)


def _spell_out_fused_ops(root: pb.GraphDef) -> Counter[str]:
    """Replace the fused ops of TensorFlow.js with plain ones, and count each kind."""
    graph = graph_on(root, OpRegistry())
    before = Counter(node.op for body in graph.bodies() for node in body)
    expand_fused_ops(graph)
    after = Counter(node.op for body in graph.bodies() for node in body)
    message_of(graph)
    return Counter({f"spelled out {op}": number for op, number in (before - after).items()})


def _downgrade(root: Any, release: Release) -> Counter[str]:
    match root:
        case pb.SavedModel():
            return sum((_downgrade_meta_graph(g, release) for g in root.meta_graphs), Counter())
        case pb.MetaGraphDef():
            return _downgrade_meta_graph(root, release)
        case pb.FunctionDefLibrary():
            changes = _downgrade(holder := pb.GraphDef(library=root), release)
            root.CopyFrom(holder.library)
            return changes
        case pb.GraphDef() | pb.FunctionDef():
            changes = downgrade(graph := graph_on(root, OpRegistry()), release)
            message_of(graph)
            return changes
    raise WrongTypeError(f"expected a model, a graph or functions, not {a(type(root).__name__)}")


def _downgrade_meta_graph(meta_graph: pb.MetaGraphDef, release: Release) -> Counter[str]:
    declared, objects = meta_graph.meta_info_def.stripped_op_list, meta_graph.object_graph_def
    graph = graph_on(meta_graph.graph_def, OpRegistry.from_model_ops(declared))
    signatures = meta_graph.signature_def.values()
    fed = [name for each in signatures for name in tensor_names(*each.inputs.values())]
    fetched = [name for each in signatures for name in tensor_names(*each.outputs.values())]
    changes = downgrade(graph, release, fed, fetched)
    if objects.nodes and release < find_release(FIRST_WITH_CAPTURED_TENSORS):
        forget_gradients(objects, dropped := drop_redundant_gradients(graph))
        changes["dropped a custom gradient that changes nothing"] = len(dropped)
    changes["gave a signature to an object's save function"] = type_save_functions(objects)
    message_of(graph)
    if changes.total() and declared.op:
        _declare_ops(meta_graph.graph_def, declared, release)
    return +changes


def _declare_ops(graph: pb.GraphDef, declared: pb.OpList, release: Release) -> None:
    """List the ops in use as the release defines them. Custom ops stay as they were declared."""
    bodies = graph.node, *(function.node_def for function in graph.library.function)
    ops = {op.name: op for op in copy_of(declared).op if not any(history(op.name))}
    for name in {node.op for body in bodies for node in body}:
        if op := history(name)[release.position]:
            ops[name] = op
    del declared.op[:]
    declared.op.extend(ops[name] for name in sorted(ops))


def _obstacles(root: Any, release: Release) -> Iterator[Finding]:
    graphs = root.meta_graphs if isinstance(root, pb.SavedModel) else []
    models = [Model(parts_of(root, graph.meta_info_def.tags)) for graph in graphs]
    for model in models or [root]:
        for finding in check(model, release.name, ignore=_SAME_IN_EVERY_RELEASE).findings:
            # A release that ignores a newer attr loads the model, and computes something else.
            if finding.severity == "error" or finding.first_release:
                yield finding


def _describe(finding: Finding) -> str:
    places = listing(list(map(str, finding.places)), _MOST_PLACES_SHOWN)
    return f"{finding.message} At {places}." if places else finding.message
