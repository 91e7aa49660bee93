"""Making a TensorFlow 1 graph servable: a signature, an init op, a saver, and nothing else."""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg.errors import FailedPreconditionError, UnimplementedError
from tfmsg.files import Place
from tfmsg.graph import Value, upstream
from tfmsg.ops import PLACEHOLDER_OPS, UniqueNames, describe_node, producer
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._handles import add_init_steps
from tfmsg.saved_model._edit._saver import write_saver
from tfmsg.saved_model._edit._signatures import set_outputs
from tfmsg.saved_model._edit._slim import keep_signatures
from tfmsg.saved_model._edit._wrapper import describe_tensor
from tfmsg.saved_model._meta_graph import ASSETS_COLLECTION, signature_tensors
from tfmsg.saved_model._state import require_content
from tfmsg.saved_model._vocabularies import Vocabularies, constant_path
from tfmsg.schema import pb
from tfmsg.wire import copy_of


def set_only_signature(
    draft: Draft, key: str, inputs: Mapping[str, Value], outputs: Mapping[str, Value]
) -> None:
    """Replace all signatures by one that has these tensors of the main graph."""
    draft.change_signatures(dict.fromkeys(draft.meta_graph.signature_keys()))
    signature = draft.meta_graph.proto.signature_def[key]
    for alias, value in inputs.items():
        describe_tensor(signature.inputs[alias], value)
    set_outputs(draft, signature, outputs)


def keep_servable(draft: Draft, main_file: Place | None) -> None:
    """Keep only what the signatures need, and add the saver and init op that loaders require.

    `main_file` is the graph's file, in whose folder its vocabularies may lie.
    """
    state = draft.state()
    implied_steps = state.implied_steps
    if not state.has_saver and (steps := state.restore_steps()):
        write_saver(draft, steps, None)
    if implied_steps:
        add_init_steps(draft, implied_steps)
    keep_signatures(draft, draft.meta_graph.signature_keys())
    _make_assets(draft, main_file)
    _check_prepared(draft)


def _make_assets(draft: Draft, main_file: Place | None) -> None:
    """Make an asset of each file that loading reads, so that the model needs none outside it."""
    meta_graph, state = draft.meta_graph, draft.state()
    vocabularies = Vocabularies(state, draft.files, main_file)
    files: dict[str, Place] = {}  # By the name of the node that is to be fed the path.
    for value in state.file_paths():
        node, path = value.producer, constant_path(value)
        if node.name in state.assets:
            if not vocabularies.is_in_assets(state.assets[node.name]):
                files[node.name] = vocabularies.file(path or state.assets[node.name])
        elif path is not None and node.frame.caller is None:
            files[node.name] = vocabularies.file(path)
        elif not any(
            each.name in state.assets for each in upstream(node.frame.calls or [node.node])
        ):
            raise UnimplementedError(
                f"it reads a file as it loads, whose path comes from "
                f"{describe_node(node.name, node.op)} and so cannot be an asset's. Give the "
                "initializer a constant path"
            )
    if not files:
        return
    assets = [copy_of(a) for a in meta_graph.assets() if producer(a.tensor_info.name) not in files]
    names = UniqueNames(asset.filename for asset in assets)
    filenames = {file: names.take(file.name) for file in dict.fromkeys(files.values())}
    draft.files = draft.files.with_files({f"assets/{n}": file for file, n in filenames.items()})
    for name, file in files.items():
        info = pb.TensorInfo(name=f"{name}:0")
        assets.append(pb.AssetFileDef(tensor_info=info, filename=filenames[file]))
    # Loaders read the assets collection only if `asset_file_def` is empty, so drop it.
    meta_graph.proto.collection_def.pop(ASSETS_COLLECTION, None)
    meta_graph.proto.ClearField("asset_file_def")
    meta_graph.proto.asset_file_def.extend(assets)


def _check_prepared(draft: Draft) -> None:
    """Raise if loading would fail, or would leave a variable or a table without its content."""
    meta_graph, graph, state = draft.meta_graph, draft.graph, draft.state()
    init_op = meta_graph.init_op()
    init = upstream([graph[producer(init_op)]] if init_op else [])
    if unfed := {node.name for node in init if node.op in PLACEHOLDER_OPS} - state.assets.keys():
        raise FailedPreconditionError(
            f"an initializer needs the placeholder {min(unfed)!r}, which no loader would feed"
        )
    checkpoint = draft.files.variables
    lacking = {
        step.handle.producer
        for step in state.restore_steps()
        if step.handle is not None and not all(tensor.key in checkpoint for tensor in step.tensors)
    }
    names = [name for each in meta_graph.signatures().values() for name in signature_tensors(each)]
    needed = upstream(graph[producer(name)] for name in names)
    for item in state:
        if item.node not in needed:
            continue
        if item.node in lacking or (not item.origin and item.kind != "table"):
            cause = "its checkpoint lacks it" if checkpoint else "it has no checkpoint"
            raise FailedPreconditionError(
                f"the graph needs the {item.kind} {item.node.name!r}, and {cause}. Give a frozen "
                "graph, or a .meta file that has its .index and .data files beside it"
            )
        if not item.origin:
            require_content(item, needed)
