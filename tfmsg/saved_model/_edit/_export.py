"""Making a TensorFlow 1 graph servable: a signature, an init op, a saver, and nothing else."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from tfmsg._wording import warn
from tfmsg.errors import FailedPreconditionError
from tfmsg.files import Place
from tfmsg.graph import Node, Value, upstream
from tfmsg.ops import PLACEHOLDER_OPS, VARIABLE_OPS, free_name, producer
from tfmsg.passes import prune_and_record
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._handles import add_init_steps
from tfmsg.saved_model._edit._saver import (
    ASSIGN_VARIABLE,
    SavedState,
    SavedTensor,
    read_saver,
    write_saver,
)
from tfmsg.saved_model._edit._signatures import describe_tensor, set_outputs
from tfmsg.saved_model._edit._slim import keep_signatures
from tfmsg.saved_model._loading import ASSETS_COLLECTION, asset_files, init_op, table_initializers
from tfmsg.saved_model._mentions import named_tensors
from tfmsg.saved_model._needs import file_beside
from tfmsg.saved_model._signatures import signature_keys, signature_tensors
from tfmsg.saved_model._variables import variable_defs
from tfmsg.specs import GivenSpec

_FILE_INITIALIZERS = "InitializeTableFromTextFile", "InitializeTableFromTextFileV2"
_TABLE_INITIALIZERS = *_FILE_INITIALIZERS, "InitializeTable", "InitializeTableV2"
_TABLE_IMPORTS = "LookupTableImport", "LookupTableImportV2"


def set_only_signature(
    draft: Draft,
    key: str,
    inputs: Mapping[str, tuple[Value, GivenSpec]],
    outputs: Mapping[str, Value],
) -> None:
    """Replace all signatures by one. Each of its inputs becomes a Placeholder."""
    graph, meta_graph = draft.graph, draft.meta_graph
    draft.change_signatures(dict.fromkeys(signature_keys(meta_graph)))
    cuts = dict(inputs.values())
    # `keep_servable` tells which of the saver's and the initializers' nodes are needed.
    names = (producer(mention.name) for mention in named_tensors(meta_graph))
    others = [*(graph[name] for name in names if name in graph), *_table_steps(draft)]
    fed = {value.producer for value in cuts}
    others = [node for node in others if node not in fed]
    roots: list[Value | Node] = [*(set(outputs.values()) - cuts.keys()), *others]
    placeholders = prune_and_record(graph, roots, cuts, ops=())
    new = {value: node.outputs[0] for value, node in placeholders.items()}
    signature = meta_graph.signature_def[key]
    for alias, (value, _) in inputs.items():
        describe_tensor(signature.inputs[alias], new[value])
    set_outputs(draft, signature, {alias: new.get(v, v) for alias, v in outputs.items()})


def keep_servable(draft: Draft, main_file: Place | None) -> None:
    """Keep what the signatures need, and see that loaders prepare it.

    `main_file` is the graph's file, beside which its vocabularies may lie.
    """
    meta_graph, graph = draft.meta_graph, draft.graph
    if not meta_graph.saver_def.restore_op_name and (states := list(_saved_by_name(draft))):
        write_saver(draft, states, None)
    if not init_op(meta_graph) and (steps := [*_table_steps(draft), *_local_steps(draft)]):
        add_init_steps(draft, steps)
    keep_signatures(draft, signature_keys(meta_graph))
    for node in graph.find(op=_FILE_INITIALIZERS):
        _make_asset(draft, node.inputs[1], main_file)
    _check_prepared(draft)


def _saved_by_name(draft: Draft) -> Iterator[SavedState]:
    """Yield the variables that the checkpoint has under the names of their nodes."""
    checkpoint = draft.files.variables
    for node in draft.graph.find(op=VARIABLE_OPS):
        dtype = node.proto.attr.get("dtype")
        if dtype and node.name in checkpoint and checkpoint.info(node.name).dtype == dtype.type:
            op = ASSIGN_VARIABLE if node.op == "VarHandleOp" else "Assign"
            yield SavedState(node.outputs[0], op, (SavedTensor(node.name, dtype.type),))


def _table_steps(draft: Draft) -> list[Node]:
    """Return the nodes that fill tables. A frozen graph has no collection that lists them."""
    graph = draft.graph
    if names := table_initializers(draft.meta_graph):
        return [graph[name] for name in map(producer, names) if name in graph]
    imports = [  # Those of a saver read a checkpoint.
        node
        for node in graph.find(op=_TABLE_IMPORTS)
        if not any(other.op in ("RestoreV2", *PLACEHOLDER_OPS) for other in upstream([node]))
    ]
    return graph.find(op=_TABLE_INITIALIZERS) + imports


def _local_steps(draft: Draft) -> list[Node]:
    """Return the nodes that set the variables which no checkpoint holds, such as a metric's."""
    variables = variable_defs(draft.meta_graph, "local_variables")
    names = (producer(variable.initializer_name) for variable in variables)
    return [draft.graph[name] for name in names if name in draft.graph]


def _make_asset(draft: Draft, path: Value, main_file: Place | None) -> None:
    """Bring a vocabulary file along, if one of its name lies beside the graph's file."""
    meta_graph, assets = draft.meta_graph, asset_files(draft.meta_graph)
    fed = {producer(asset.tensor_info.name) for asset in assets}
    if path.constant is None or path.producer.name in fed:
        return
    text = path.constant.flat[0].decode(errors="replace")
    if (file := file_beside(main_file, text)) is None:
        warn(
            f"the model reads {text!r} as it loads, and must find it there. To make that file an "
            "asset, put it beside the graph and export again"
        )
        return
    name = free_name(file.name, {asset.filename for asset in assets}, {})
    draft.files = draft.files.with_files({f"assets/{name}": file})
    if not meta_graph.asset_file_def:  # Loaders would no longer look in the collection.
        meta_graph.asset_file_def.extend(assets)
    meta_graph.collection_def.pop(ASSETS_COLLECTION, None)
    meta_graph.asset_file_def.add(filename=name).tensor_info.name = path.name


def _check_prepared(draft: Draft) -> None:
    """Raise if loading would fail, or would leave a variable that is needed without a value."""
    meta_graph, graph, checkpoint = draft.meta_graph, draft.graph, draft.files.variables
    init = _upstream(draft, [init_op(meta_graph) or ""])
    assets = {producer(asset.tensor_info.name) for asset in asset_files(meta_graph)}
    if unfed := {node.name for node in init if node.op in PLACEHOLDER_OPS} - assets:
        raise FailedPreconditionError(
            f"an initializer needs the placeholder {min(unfed)!r}, which no loader would feed"
        )
    states = [s for s in read_saver(draft) if all(t.key in checkpoint for t in s.tensors)]
    prepared = init | {state.handle.producer for state in states if state.handle}
    signatures = meta_graph.signature_def.values()
    needed = _upstream(draft, [name for each in signatures for name in signature_tensors(each)])
    for node in graph.find(op=VARIABLE_OPS):
        if node in needed and node not in prepared:
            cause = "its checkpoint lacks it" if checkpoint else "it has no checkpoint"
            raise FailedPreconditionError(
                f"the graph needs the variable {node.name!r}, and {cause}. Give a frozen graph, or "
                "a .meta file that has its .index and .data files beside it"
            )


def _upstream(draft: Draft, tensors: Collection[str]) -> set[Node]:
    return upstream(draft.graph[producer(name)] for name in tensors if name)
