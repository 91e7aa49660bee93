"""Check the records around a graph: signatures, saver, init op, collections, assets, warmup.

A signature is stored twice. Sessions and servers read its SignatureDef, and `tf.saved_model.load`
calls a function of the object graph. Each accepts a model in which the two differ, so that is a
warning.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from google.protobuf.message import Message

from tfmsg import files
from tfmsg.analyses._check._report import Findings, Place
from tfmsg.analyses._check._structures import StructureChecker, python_shape_fault
from tfmsg.analyses._check._usage import fits
from tfmsg.analyses._check._wiring import Wiring
from tfmsg.errors import Error
from tfmsg.models import Model, parts_of
from tfmsg.ops import CALL_OPS, Release, base_type, find_release, history, producer, type_name
from tfmsg.saved_model import (
    ASSETS_COLLECTION,
    VARIABLE_COLLECTIONS,
    MetaGraph,
    as_served,
    follow_signatures,
    log_problems,
    read_warmup,
    tensor_names,
)
from tfmsg.schema import pb
from tfmsg.specs import parameter_name
from tfmsg.tensors import TensorShape, read_shape
from tfmsg.wire import try_parse

_ITEM_CLASSES: dict[str, type[Message]] = {
    **dict.fromkeys(VARIABLE_COLLECTIONS, pb.VariableDef),
    "savers": pb.SaverDef,
    "cond_context": pb.CondContextDef,
    "while_context": pb.WhileContextDef,
}

# Python's session loader requires the model's `tensorflow_version` to follow PEP 440.
_VERSION = re.compile(
    r"v?(?:\d+!)?\d+(?:\.\d+)*"
    r"(?:[-_.]?(?:alpha|a|beta|b|preview|pre|c|rc)[-_.]?\d*)?"
    r"(?:-\d+|[-_.]?(?:post|rev|r)[-_.]?\d*)?"
    r"(?:[-_.]?dev[-_.]?\d*)?"
    r"(?:\+[a-z\d]+(?:[-_.][a-z\d]+)*)?",
    re.ASCII | re.IGNORECASE,
)
_FIRST_WITH_PEP_440 = "2.9"
_OTHER_SAVERS = "collection 'savers'"


def check_meta_graph(meta_graph: MetaGraph, graph: Wiring, target: Release, out: Findings) -> None:
    for name, kind, place in meta_graph.named_tensors():
        # Loaders never run the save op or a second saver, so those tensors need not exist. The
        # tensors of signatures and captured constants are checked elsewhere.
        is_unread = name == meta_graph.proto.saver_def.save_tensor_name or place == _OTHER_SAVERS
        if kind not in ("signature", "constant") and not is_unread:
            graph.find(name, "dangling-input", Place(item=place))
    if meta_graph.proto.HasField("saver_def"):
        for fault in _saver_faults(meta_graph.proto.saver_def, graph):
            out.error("metadata", f"{fault}.", Place(item="the saver"))
    for key, collection in meta_graph.proto.collection_def.items():
        for fault in _collection_faults(key, collection, graph):
            out.error("metadata", f"{fault}.", Place(item=f"collection {key!r}"))
    version = meta_graph.info.tensorflow_version
    is_strict = target >= find_release(_FIRST_WITH_PEP_440)
    if version and is_strict and not _VERSION.fullmatch(version.strip()):
        message = f"Python's session loader cannot parse the tensorflow_version {version!r}."
        out.error("metadata", message)


def check_init_op(meta_graph: MetaGraph, graph: Wiring, out: Findings) -> None:
    """Check the op that loaders run last. They feed it nothing but the paths of the assets."""
    place = Place(item="the init op")
    try:
        name = meta_graph.init_op()
    except Error as error:
        out.error("metadata", f"{error}.", place)
        return
    try:
        fed = [asset.tensor_info.name for asset in meta_graph.assets()]
    # The asset records are malformed, which `check_assets` reports.
    except Error:
        return
    for placeholder in graph.unfed_placeholders([name] if name else [], fed):
        out.error("metadata", f"no loader feeds the placeholder {placeholder!r}.", place)


def _saver_faults(saver: pb.SaverDef, graph: Wiring) -> Iterator[str]:
    for field in "filename_tensor_name", "save_tensor_name", "restore_op_name":
        if not getattr(saver, field):
            yield f"its {field} is empty"
    if producer(saver.filename_tensor_name) in graph.nodes:
        for name in graph.unfed_placeholders([saver.restore_op_name], [saver.filename_tensor_name]):
            yield f"no loader feeds the placeholder {name!r}"


def _collection_faults(key: str, collection: pb.CollectionDef, graph: Wiring) -> Iterator[str]:
    if "" in collection.node_list.value:
        yield "an item names no node"
    if key not in _ITEM_CLASSES:
        return
    for data in collection.bytes_list.value:
        item = try_parse(_ITEM_CLASSES[key], data)
        if item is None:
            yield f"an item is no {_ITEM_CLASSES[key].__name__}"
        elif isinstance(item, pb.VariableDef):
            yield from _variable_faults(item, graph)
        elif not data:
            yield "an item is empty"


def _variable_faults(variable: pb.VariableDef, graph: Wiring) -> Iterator[str]:
    if not variable.variable_name:
        yield "a variable names no node"
    elif producer(variable.variable_name) in graph.nodes:
        if not variable.initializer_name:
            yield f"the variable {variable.variable_name!r} names no initializer"
        if not (variable.is_resource or variable.snapshot_name):
            yield f"the variable {variable.variable_name!r} names no snapshot"


def check_signatures(
    meta_graph: MetaGraph, graph: Wiring, structures: StructureChecker, out: Findings
) -> None:
    for key, signature in meta_graph.proto.signature_def.items():
        for side, tensors in ("input", signature.inputs), ("output", signature.outputs):
            for alias, info in tensors.items():
                place = Place(item=f"{side} {alias!r} of signature {key!r}")
                _check_tensor(info, graph, place, out)
                if info.HasField("composite_tensor") and not meta_graph.objects.nodes:
                    spec = pb.StructuredValue(type_spec_value=info.composite_tensor.type_spec)
                    structures.are_well_formed([spec], [place])
    if meta_graph.objects.nodes:
        for key, difference in _differences(meta_graph, graph):
            out.warning("signature", f"{difference}.", Place(item=f"signature {key!r}"))


def check_feeds(meta_graph: MetaGraph, graph: Wiring, out: Findings) -> None:
    """Check that each signature feeds every placeholder that its outputs need."""
    for key in meta_graph.signature_keys():
        signature = meta_graph.proto.signature_def[key]
        fetched = tensor_names(*signature.outputs.values())
        fed = tensor_names(*signature.inputs.values())
        for name in graph.unfed_placeholders(fetched, fed):
            message = f"the outputs need the placeholder {name!r}, which is not an input."
            out.error("signature", message, Place(item=f"signature {key!r}"))


def check_output_shapes(
    meta_graph: MetaGraph, shape_of: Callable[[str], TensorShape], out: Findings
) -> None:
    """Check that each signature's declared output shapes agree with the inferred ones.

    This matters only for a model without an object graph, where `tf.saved_model.load` sets each
    declared shape on its tensor. The loader first discards the output shapes of function calls, so
    in a model with functions a conflict is only a warning.
    """
    if meta_graph.proto.HasField("object_graph_def"):
        return
    report = out.warning if meta_graph.graph_def.library.function else out.error
    for key in meta_graph.signature_keys():
        for alias, info in meta_graph.proto.signature_def[key].outputs.items():
            # Skip an output without a declared shape. Early exporters left the shape out, and
            # TensorFlow Serving runs their models all the same.
            if not (info.name and info.HasField("tensor_shape")):
                continue
            place = Place(item=f"output {alias!r} of signature {key!r}")
            found = shape_of(info.name)
            if fault := python_shape_fault(info.tensor_shape):
                out.error("signature", f"{fault}.", place)
            elif not found.is_compatible_with(declared := read_shape(info.tensor_shape)):
                message = f"{info.name!r} has the shape {found}, and is declared as {declared}."
                report("signature", message, place)


def _check_tensor(info: pb.TensorInfo, graph: Wiring, place: Place, out: Findings) -> None:
    found = [graph.find(name, "signature", place) for name in tensor_names(info)]
    if not found:
        out.error("signature", "no tensor is named.", place)
    elif info.name and not fits(found[0], base_type(info.dtype)):
        types = f"{type_name(found[0])}, and is declared as {type_name(info.dtype)}"
        out.warning("signature", f"{info.name!r} is {types}.", place)


def _differences(meta_graph: MetaGraph, graph: Wiring) -> Iterator[tuple[str, str]]:
    """Yield (key, text) for each difference between a SignatureDef and its function."""
    objects, keys = meta_graph.objects, meta_graph.signature_keys()
    indices = objects.signatures()
    for key in indices.keys() - keys:
        yield key, "only tf.saved_model.load has this signature: it has no SignatureDef"
    for key in keys - indices.keys():
        yield key, "tf.saved_model.load lacks this signature: it is not in the object graph"
    functions = {
        key: objects.nodes[index].bare_concrete_function
        for key, index in indices.items()
        if key in keys and 0 <= index < len(objects.nodes)
    }
    served = {function.concrete_function_name for function in functions.values()}
    for key, function in functions.items():
        if (trace := objects.traces.get(function.concrete_function_name)) is None:
            continue
        signature = meta_graph.proto.signature_def[key]
        found = list(_interface_differences(signature, function, trace))
        call = _serving_call(signature, graph)
        if call and not found:
            callee = call.attr["f"].func.name
            if callee == function.concrete_function_name:
                found += _wiring_differences(signature, function, call)
            elif callee in served:
                found.append("the SignatureDef and the object graph run different functions")
        yield from ((key, difference) for difference in found)


def _interface_differences(
    signature: pb.SignatureDef,
    function: pb.SavedBareConcreteFunction,
    trace: pb.SavedConcreteFunction,
) -> Iterator[str]:
    arguments = trace.canonicalized_input_signature.tuple_value.values
    kwargs: Mapping[str, pb.StructuredValue] = arguments[-1].dict_value.fields if arguments else {}
    inputs = {key: kwargs.get(key) or pb.StructuredValue() for key in function.argument_keywords}
    yield from _side_differences("input", signature.inputs, inputs)
    if trace.output_signature.HasField("dict_value"):
        outputs = trace.output_signature.dict_value.fields
        yield from _side_differences("output", signature.outputs, outputs)


def _side_differences(
    side: str, tensors: Mapping[str, pb.TensorInfo], specs: Mapping[str, pb.StructuredValue]
) -> Iterator[str]:
    if sorted(map(parameter_name, tensors)) != sorted(map(parameter_name, specs)):
        yield _in_each(f"the {side}s are", sorted(tensors), sorted(specs))
        return
    for key in tensors.keys() & specs.keys():
        shapes = tensors[key].tensor_shape, specs[key].tensor_spec_value.shape
        if specs[key].HasField("tensor_spec_value") and not any(map(python_shape_fault, shapes)):
            ours, theirs = map(read_shape, shapes)
            if not ours.is_compatible_with(theirs):
                yield _in_each(f"the shape of {side} {key!r} is", ours, theirs)


def _in_each(subject: str, in_signature_def: object, in_objects: object) -> str:
    return f"{subject} {in_signature_def} in the SignatureDef, and {in_objects} in the object graph"


def _serving_call(signature: pb.SignatureDef, graph: Wiring) -> pb.NodeDef | None:
    """Return the call node that produces all of a signature's outputs, or None.

    TensorFlow 2 exports each signature as one such call. An edited graph may not have it.
    """
    names = set(map(producer, tensor_names(*signature.outputs.values())))
    node = graph.messages.get(names.pop()) if len(names) == 1 else None
    return node if node and node.op in CALL_OPS and "f" in node.attr else None


def _wiring_differences(
    signature: pb.SignatureDef, function: pb.SavedBareConcreteFunction, call: pb.NodeDef
) -> Iterator[str]:
    """Yield a message if the SignatureDef and the function bind keys to different tensors.

    The function takes its inputs in the order of its keywords, and sorts its outputs by key.
    """
    keys = [key for key in function.argument_keywords if key in signature.inputs]
    fed = [producer(signature.inputs[key].name) for key in keys]
    if _is_reordering(fed, [producer(name) for name in call.input[: len(fed)]]):
        yield "the SignatureDef and the object graph bind the keys to different inputs"
    fetched = [signature.outputs[key].name for key in sorted(signature.outputs)]
    if _is_reordering(fetched, [f"{call.name}:{port}" for port in range(len(fetched))]):
        yield "the SignatureDef and the object graph bind the keys to different outputs"


def _is_reordering(a: list[str], b: list[str]) -> bool:
    return a != b and sorted(a) == sorted(b)


_READS_FILES = re.compile(
    "TextFile|ReadFile|Reader|Remap|FixedUnigram|ImmutableConst|PyFunc|MatchingFiles"
    "|(TextLine|Record|CSV|Sql|Load|LMDB)Dataset"
)
_TYPE_URL = f"type.googleapis.com/{pb.AssetFileDef.DESCRIPTOR.full_name}"


def check_assets(
    meta_graph: MetaGraph, folder: files.Place | None, ops: set[str], out: Findings
) -> None:
    """Check each asset. `folder` is None for a model that came without its files."""
    try:
        assets = meta_graph.assets()
    except Error as error:
        out.error("asset", f"the list of assets is damaged: {error}.")
        return
    # Loaders do not open asset files, so a missing one is an error only if an op reads files.
    # Assume that any custom op does.
    reads_files = any(_READS_FILES.search(op) or not any(history(op)) for op in ops)
    for index, asset in enumerate(assets):
        place = Place(item=f"asset {asset.filename!r}")
        if fault := _record_fault(meta_graph, index, asset):
            out.error("asset", f"{fault}.", place)
        elif folder and (fault := _file_fault(folder / "assets" / asset.filename)):
            if reads_files:
                out.error("asset", f"{fault}.", place)
            else:
                out.warning("asset", f"{fault}, though none of its ops reads files.", place)


def _record_fault(meta_graph: MetaGraph, index: int, asset: pb.AssetFileDef) -> str | None:
    name = Path(asset.filename)
    if name.is_absolute() or ".." in name.parts:
        return "an asset's name leads out of the folder assets/"
    if not asset.filename:
        return "an asset names no file"
    if not meta_graph.proto.asset_file_def:
        packed = meta_graph.collection(ASSETS_COLLECTION).any_list.value[index]
        if packed.type_url != _TYPE_URL:
            return f"an asset is stored as a {packed.type_url!r}"
    if not asset.tensor_info.name and _is_in_use(meta_graph, index):
        return "an asset names no tensor to feed its path to"
    return None


def _is_in_use(meta_graph: MetaGraph, index: int) -> bool:
    """Return whether a SavedAsset in the object graph refers to the asset at `index`.

    In a model without an object graph, every asset counts as used.
    """
    objects = meta_graph.objects.nodes
    return not objects or any(
        node.HasField("asset") and node.asset.asset_file_def_index == index for node in objects
    )


def _file_fault(file: files.Place) -> str | None:
    if not files.exists(file):
        return "the folder assets/ lacks a file that the model names"
    if file.is_file() and files.is_lfs_pointer(file):
        return "a file that the model names is a Git LFS pointer (run `git lfs pull`)"
    return None


def check_warmup(model: Model, out: Findings) -> None:
    """Check that a server can replay the warmup requests, since it refuses the model otherwise."""
    if model.kind != "SavedModel" or "serve" not in model.tags:
        return
    parts = parts_of(model)
    try:
        logs = read_warmup(follow_signatures(parts.files, parts.root)[0])
        signatures = as_served(model.signatures, parts.graph) if logs else {}
    except Error as error:
        out.error("warmup", f"a server cannot replay the warmup requests: {error}.")
        return
    for index, log in enumerate(logs):
        place = Place(item=f"warmup request {index}")
        for text, is_certain in log_problems(log, signatures):
            if not text.endswith(("?", ".")):
                text += "."
            if is_certain:
                out.error("warmup", f"a warmup request fails, and stops the server: {text}", place)
            else:
                out.warning("warmup", f"a warmup request may fail: {text}", place)
