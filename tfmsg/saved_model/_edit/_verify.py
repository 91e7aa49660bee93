"""Checking that an edited graph still agrees with the model's signatures, saver and objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from tfmsg._wording import listing
from tfmsg.errors import Error, FailedPreconditionError
from tfmsg.graph import (
    Graph,
    bodies,
    checked_message,
    find_target,
    gradients_of,
    nodes_by_name,
    take_upstream,
    upstream,
)
from tfmsg.ops import STATEFUL_FORMS, base_type, has_effect, producer, type_name
from tfmsg.saved_model._edit._draft import Draft, computing_attrs
from tfmsg.saved_model._edit._shapes import update_shapes
from tfmsg.saved_model._edit._signatures import unfed_placeholders
from tfmsg.saved_model._edit._slim import KERAS_METADATA
from tfmsg.saved_model._files import ModelFiles
from tfmsg.saved_model._meta_graph import MetaGraph, signature_tensors, tensor_names
from tfmsg.saved_model._objects import ObjectGraph, trace_names
from tfmsg.schema import pb

_MOST_LISTED = 10
_RESOURCE_SETUP = "_create_resource", "_initialize"


def verify(draft: Draft, before: Draft, *, keeps_results: bool) -> None:
    """Raise if changes to the graph broke the model, or would count for only some loaders.

    Args:
        draft: The changed model.
        before: The model as it was, which is only read. What was broken there may stay so.
        keeps_results: Whether the changes are known to keep what the model computes, as those of
            a transform do. If not, the shapes that the model declares are brought up to date, and
            Keras's description of the model is dropped if it no longer holds.
    """
    if not draft.has_graph:
        return
    checked_message(draft.graph)
    if problems := list(_broken_names(draft)):
        known = set(_broken_names(before))
        problems = [problem for problem in problems if problem not in known]
    _refuse(problems + list(_changed_traces(draft, before)))
    if keeps_results:
        return
    changes = _GraphChanges(before.graph_def, draft.graph_def, draft.untouched_own_nodes())
    if draft.objects:
        _refuse(list(_ignored_edits(draft, changes)))
    elif changes.nodes:
        _refuse(list(_idle_effects(draft, changes)))
    if changes.functions or changes.nodes:
        update_shapes(draft, before)
    if changes.functions or changes.nodes or changes.gradients:
        draft.files = drop_keras_metadata(draft.objects, draft.files)


def _refuse(problems: list[str]) -> None:
    if problems:
        details = problems[:_MOST_LISTED]
        if len(problems) > _MOST_LISTED:
            details.append(f"and {len(problems) - _MOST_LISTED} more")
        raise FailedPreconditionError(
            "the edit would break the model, which is left as it was", details=details
        )


def drop_keras_metadata(objects: ObjectGraph, files: ModelFiles) -> ModelFiles:
    """Remove the configuration from which Keras would rebuild the model from before an edit."""
    for node in objects.nodes:
        # Before TensorFlow 2.5, Keras kept its config in this field, not in keras_metadata.pb.
        if node.user_object.metadata:
            node.user_object.ClearField("metadata")
    if objects.nodes and files.find(KERAS_METADATA):
        return files.with_files({KERAS_METADATA: None})
    return files


def computes_differently(before: pb.GraphDef, after: MetaGraph) -> bool:
    """Return whether a function, a gradient or a captured constant of `before` has changed."""
    changes = _GraphChanges(before, after.graph_def, own_nodes=set())
    constants = after.objects.captured_constants()
    changed_constants = changes.nodes.intersection(constants, nodes_by_name(before.node))
    return bool(changes.functions or changes.gradients or changed_constants)


class _GraphChanges:
    """The nodes, functions and gradients that compute differently after a user's edits.

    Attributes:
        nodes: The names of the main graph's nodes that are new or changed.
        added: Those of them that are new.
        functions: The names of the functions that were there before, and have changed.
        gradients: Whether one of the earlier functions got another gradient, or lost its own.
    """

    def __init__(self, before: pb.GraphDef, after: pb.GraphDef, own_nodes: set[str]) -> None:
        old_nodes = nodes_by_name(before.node)
        self.nodes = {
            node.name for node in after.node if not _is_same_node(old_nodes.get(node.name), node)
        } - own_nodes
        self.added = self.nodes - old_nodes.keys()
        self.old_functions = {f.signature.name: f for f in before.library.function}
        self.new_functions = {f.signature.name: f for f in after.library.function}
        kept = self.old_functions.keys() & self.new_functions.keys()
        self.functions = {
            name
            for name in kept
            if not _is_same_function(self.old_functions[name], self.new_functions[name])
        }
        old, new = gradients_of(before.library), gradients_of(after.library)
        self.gradients = any(old.get(name) != new.get(name) for name in kept)

    def difference(self, function: str) -> set[object]:
        """Return the kinds of nodes that an edit added to a function or removed from it.

        Each item is ((op, attrs), whether nodes were added). Node names are ignored, so that the
        edits to two copies of a function can be compared.
        """
        counts: Counter[object] = Counter()
        for sign, functions in (1, self.new_functions), (-1, self.old_functions):
            for node in functions[function].node_def:
                counts[node.op, frozenset(computing_attrs(node).items())] += sign
        return {(kind, count > 0) for kind, count in counts.items() if count}


def _is_same_node(old: pb.NodeDef | None, new: pb.NodeDef) -> bool:
    return old is not None and (
        old == new or _node_computation(old, {}) == _node_computation(new, {})
    )


def _is_same_function(old: pb.FunctionDef, new: pb.FunctionDef) -> bool:
    """Return whether two functions compute alike, though nodes were renamed or else reordered."""
    if old == new:
        return True
    if len(old.node_def) != len(new.node_def):
        return False
    by_position = {a.name: b.name for a, b in zip(old.node_def, new.node_def, strict=True)}
    return _function_computation(new, {}) in (
        _function_computation(old, {}),
        _function_computation(old, by_position),
    )


def _function_computation(function: pb.FunctionDef, renames: Mapping[str, str]) -> object:
    """Return a function's arguments, nodes and results for comparison, after `renames`."""
    signature = function.signature
    return (
        [argument.name for argument in signature.input_arg],
        {
            _renamed(node.name, renames): _node_computation(node, renames)
            for node in function.node_def
        },
        [_renamed(function.ret.get(result.name, ""), renames) for result in signature.output_arg],
        {_renamed(name, renames) for name in function.control_ret.values()},
    )


def _node_computation(node: pb.NodeDef, renames: Mapping[str, str]) -> object:
    """Return a node's op, inputs and attrs for comparison, without device and annotations."""
    inputs = [_renamed(name, renames).removesuffix(":0") for name in node.input]
    # Treat PartitionedCall and StatefulPartitionedCall alike, since a call's op changes by itself
    # when its function gains a side effect.
    return STATEFUL_FORMS.get(node.op, node.op), inputs, computing_attrs(node)


def _renamed(reference: str, renames: Mapping[str, str]) -> str:
    name = producer(reference)
    return reference.replace(name, renames.get(name, name), 1)


def _broken_names(draft: Draft) -> Iterator[str]:
    """Yield an error message for each name in the model that the graph cannot resolve.

    Such a name refers to something that is missing, or is of the wrong kind.
    """
    graph, meta_graph = draft.graph, draft.meta_graph
    absent = [mention for mention in meta_graph.named_tensors() if not _has(graph, mention.name)]
    for name, _, place in absent:
        yield f"{place} names {name!r}, which is gone. Keep that name, as graph.replace does"
    for node in draft.objects.nodes:
        if (name := node.constant.operation) in graph and graph[name].op != "Const":
            yield f"{name!r} must stay a Const, because tf.saved_model.load reads its value"
    for name in meta_graph.objects.named_functions():
        if name not in graph.functions:
            yield f"the object graph names the function {name!r}, which is gone"
    for function, name in meta_graph.objects.captured_tensors():
        if function in graph.functions and not _has(graph.functions[function], name):
            yield f"a custom gradient uses {name!r} of the function {function!r}, which is gone"
    if absent:
        return
    for key in meta_graph.signature_keys():
        yield from _broken_signature(draft, key, meta_graph.proto.signature_def[key])


def _has(graph: Graph, name: str) -> bool:
    try:
        find_target(graph, name)
    except Error:
        return False
    return True


def _broken_signature(draft: Draft, key: str, signature: pb.SignatureDef) -> Iterator[str]:
    """Yield a sentence on each wrong dtype and each unfed placeholder of a signature."""
    graph = draft.graph
    try:
        for alias, info in (*signature.inputs.items(), *signature.outputs.items()):
            dtype = graph.value(info.name).dtype if info.name and info.dtype else None
            if dtype is not None and dtype != base_type(info.dtype):
                types = f"{type_name(info.dtype)}, but {info.name!r} is {type_name(dtype)}"
                yield f"{alias!r} of signature {key!r} is declared as {types}"
        names = tensor_names(*signature.outputs.values())
        for name in unfed_placeholders(draft, graph, signature, map(graph.value, names)):
            yield f"signature {key!r} needs the placeholder {name!r}, and has no input for it"
    except Error as error:
        yield f"signature {key!r}: {error}"


def _changed_traces(draft: Draft, before: Draft) -> Iterator[str]:
    """Yield a message for each trace whose argument or result dtypes an edit changed.

    A trace whose stored input signature was changed too is not reported.
    """

    def signatures(side: Draft) -> dict[str, pb.OpDef]:
        return {f.signature.name: f.signature for f in side.graph_def.library.function}

    def types(signature: pb.OpDef) -> list[list[int]]:
        return [[arg.type for arg in args] for args in (signature.input_arg, signature.output_arg)]

    old, new = signatures(before), signatures(draft)
    for name in sorted(old.keys() & new.keys()):
        records = [side.objects.traces.get(name) for side in (before, draft)]
        if None in records or old[name] == new[name] or types(old[name]) == types(new[name]):
            continue
        inputs = [record.canonicalized_input_signature for record in records if record]
        if inputs[0] == inputs[1]:
            yield (
                f"{name!r} is a trace of a tf.function, so its arguments and results must keep "
                "their types. Use add_function or add_signature for one with others"
            )


def _ignored_edits(draft: Draft, changes: _GraphChanges) -> Iterator[str]:
    """Yield a sentence on each change that only some loaders would see.

    Sessions and servers run the main graph. `tf.saved_model.load` reads only its captured
    constants, and runs the functions that the object graph names.
    """
    if ignored := changes.nodes - draft.objects.captured_constants():
        yield (
            f"tf.saved_model.load would ignore the change to {_names(ignored)}, because it does "
            "not run the main graph. Make the change in edit.graph.functions"
        )
    if not changes.functions:
        return
    graph = draft.graph_def

    def changed_among(nodes: list[pb.NodeDef], roots: list[str]) -> set[str]:
        roots = [name for name in roots if name in changes.new_functions]
        run = {body.name for body in bodies(nodes, graph.library, roots, gradients=False)}
        return changes.functions.intersection(run)

    for task, nodes, traces in _loader_tasks(draft):
        in_sessions = changed_among(nodes, [])
        in_python = changed_among([], traces)
        # Sessions and tf.saved_model.load may run separate copies of one function. Both copies then
        # need the same edit.
        session_edits = {name: changes.difference(name) for name in in_sessions - in_python}
        python_edits = {name: changes.difference(name) for name in in_python - in_sessions}
        for loaders, own, others in (
            ("tf.saved_model.load", session_edits, python_edits),
            ("sessions and servers", python_edits, session_edits),
        ):
            # Sessions and tf.saved_model.load need not run functions that match one to one: the
            # saver's restore function, for one, does the work of several. So compare each edit with
            # the union of the edits in all the functions that the other loader runs.
            # as the saver's restore function, may do the work of several functions of this one.
            made_there = set[object]().union(*others.values())
            unmatched = [name for name, edit in own.items() if not others or edit - made_there]
            if unmatched:
                yield (
                    f"{loaders} would ignore the change to {_names(unmatched)}, and {task} in "
                    "another way. Make the same change in every one of edit.graph.bodies(), and "
                    "set variables through edit.variables"
                )


def _idle_effects(draft: Draft, changes: _GraphChanges) -> Iterator[str]:
    """Yield a message for each added node that has a side effect but would never run.

    Only nodes that depend on a signature's input are reported.
    """
    graph, mentions = draft.graph, draft.meta_graph.named_tensors()
    effects = [
        node
        for node in graph
        if node.name in changes.added and has_effect(node.op_def) and not node.is_used
    ]
    if not effects:
        return
    named = {producer(mention.name) for mention in mentions}
    fed = {
        producer(name)
        for signature in draft.meta_graph.signatures().values()
        for name in tensor_names(*signature.inputs.values())
    }
    for effect in effects:
        if effect.name not in named and any(node.name in fed for node in upstream([effect])):
            yield (
                f"{effect.name!r} would never run, because a session runs only what is fetched. "
                "Add it to the control_inputs of a node that an output needs"
            )


def _loader_tasks(draft: Draft) -> Iterator[tuple[str, list[pb.NodeDef], list[str]]]:
    """Yield each task of a loader: loading the model, and computing each signature.

    A task is its description, the nodes that a session runs for it, and the traces that
    `tf.saved_model.load` runs for it.
    """
    meta_graph, objects = draft.meta_graph, draft.objects

    def traces(indices: Iterable[int | None]) -> list[str]:
        valid = [i for i in indices if i is not None and 0 <= i < len(objects.nodes)]
        return [name for index in valid for name in trace_names(objects.nodes[index])]

    resources = [index for index, node in enumerate(objects.nodes) if node.HasField("resource")]
    setup = [objects.child(index, name) for index in resources for name in _RESOURCE_SETUP]
    restores = [
        saveable.restore_function
        for node in objects.nodes
        for saveable in node.saveable_objects.values()
    ]
    loading = [meta_graph.proto.saver_def.restore_op_name, meta_graph.init_op() or ""]
    # `take_upstream` removes the loading nodes from `other_nodes`. Otherwise the nodes that create
    # a signature's tables would count as part of the signature too.
    other_nodes = nodes_by_name(draft.graph_def.node)
    yield (
        "load the variables and tables",
        take_upstream(other_nodes, loading),
        traces([*setup, *restores]),
    )
    for key, index in objects.signatures().items():
        if key in meta_graph.proto.signature_def:
            tensors = signature_tensors(meta_graph.proto.signature_def[key])
            nodes = take_upstream(dict(other_nodes), tensors)
            yield f"compute signature {key!r}", nodes, traces([index])


def _names(names: Iterable[str]) -> str:
    return listing([repr(name) for name in sorted(names)], 3)
