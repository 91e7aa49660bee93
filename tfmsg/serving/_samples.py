"""Making up inputs for a warmup request, in the cases where made-up inputs are safe."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection, Mapping
from typing import Any

from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.graph import Node, graph_on, node_references, upstream
from tfmsg.messages import TensorProto
from tfmsg.models import Model, parts_of
from tfmsg.ops import (
    CALL_OPS,
    CHANGES_QUEUE,
    PARSE_OPS,
    PLACEHOLDER_OPS,
    READS_FILES,
    TABLE_FILL_OPS,
    TABLE_WRITE_OPS,
    WRITES_FILES,
    base_type,
    takes_reference,
    writes_variable,
)
from tfmsg.passes import VariableWrites
from tfmsg.saved_model import Signature, SignatureTensor, signature_tensor_text
from tfmsg.schema import DataType, pb
from tfmsg.serving._examples import make_example
from tfmsg.serving._predict import predict_request
from tfmsg.specs import GivenSpec, TensorSpec, given_spec
from tfmsg.tensors import TensorShape, from_numpy, to_numpy

# Matches the names of ops that parse a string input, and so fail on an empty string.
_DECODES_STRINGS = re.compile("Decode|Parse|StringToNumber|Deserialize|ExtractJpeg")
_ROW_SPLITS = re.compile(r"\.nested_row_splits\[\d+\]$")
_ADVICE = "give it in an .npz file (--from FILE.npz) or as an array"


class SampleMaker:
    """Makes a Predict request for any signature of one model."""

    def __init__(self, model: Model, batch_size: int) -> None:
        outline = parts_of(model).outline
        self._graph = graph_on(outline.graph, outline.op_registry())
        self._signatures = model.signatures
        self._batch_size = batch_size
        self._has_assets = bool(outline.meta_graph.assets())

    def request(
        self, signature: Signature, given: Mapping[str, Any], *, is_named: bool
    ) -> pb.PredictRequest:
        """Return a request for a signature, from the given values and made-up ones.

        Args:
            signature: The signature to call.
            given: Values or specs by input key. The other inputs are made up.
            is_named: Whether the user asked for this very signature, and so accepts its effects.
        """
        outputs = [key for key, tensor in signature.outputs.items() if tensor.kind == "dense"]
        if not outputs:
            raise InvalidArgumentError("it has no dense output, so a server cannot run it")
        nodes = self._nodes_run(signature, outputs)
        values = {key: value for key, value in given.items() if key in signature.inputs}
        if not is_named:
            gives_strings = any(signature.inputs[key].dtype == DataType.DT_STRING for key in values)
            observable = [
                n for n in nodes if not (_changes_variable(n) and self._writes.is_unobserved(n))
            ]
            _refuse_effects(observable, gives_strings=gives_strings, has_assets=self._has_assets)
        batch = self._batch_of(values, signature)
        for key, tensor in signature.inputs.items():
            self._check_type(key, tensor)
            spec = values.get(key)
            if spec is None and (default := _default(tensor)) is not None:
                # Older servers refuse a request that omits an input, even one with a default.
                values[key] = default
            elif spec is None or isinstance(spec, TensorSpec | GivenSpec):
                values[key] = _made_up_input(key, tensor, given_spec(spec), batch, nodes)
        is_all = len(outputs) == len(signature.outputs)
        return predict_request("", values, signature, outputs=() if is_all else outputs).proto

    @functools.cached_property
    def _writes(self) -> VariableWrites:
        """The variable writes of all signatures, since one may read what another has written."""
        outputs = []
        for signature in self._signatures.values():
            for name in (name for tensor in signature.outputs.values() for name in tensor.tensors):
                # Skip an output whose tensor is not in the graph, since no request can fetch it.
                with contextlib.suppress(Error):
                    outputs.append(self._graph.value(name))
        return VariableWrites(outputs)

    def _check_type(self, key: str, tensor: SignatureTensor) -> None:
        """Raise if a signature declares another dtype for an input than the graph takes."""
        real = self._graph.value(tensor.name).dtype if tensor.name else None
        if real and tensor.dtype and real != base_type(tensor.dtype):
            raise InvalidArgumentError(
                f"input {key!r} is declared as {signature_tensor_text(tensor)}, but the "
                f"graph takes {real.python_name}"
            )

    def _nodes_run(self, signature: Signature, outputs: list[str]) -> list[Node]:
        """Return the nodes that the outputs need, and those of every function that they call."""
        value = self._graph.value
        fed = {value(name) for tensor in signature.inputs.values() for name in tensor.tensors}
        fetched = {value(name) for key in outputs for name in signature.outputs[key].tensors}
        nodes = list(upstream((each.producer for each in fetched - fed), fed))
        if unfed := [node.name for node in nodes if node.op in PLACEHOLDER_OPS]:
            raise InvalidArgumentError(
                f"it needs the Placeholder {min(unfed)!r}, which is none of its inputs"
            )
        functions, seen = self._graph.functions, set()
        for node in nodes:  # The list grows as the bodies of called functions are added.
            for reference in node_references(node.proto):
                if reference.name in functions and reference.name not in seen:
                    seen.add(reference.name)
                    nodes += functions[reference.name]
        return nodes

    def _batch_of(self, values: Mapping[str, Any], signature: Signature) -> int:
        """Return the batch size that the given values have, or else the default one."""
        for key, value in values.items():
            declared = signature.inputs[key].shape
            if declared.rank and declared[0] is None:
                is_list = isinstance(value, list | tuple) and not isinstance(value, GivenSpec)
                shape = TensorShape([len(value)] if is_list else getattr(value, "shape", None))
                if shape.rank and (size := shape[0]):
                    return size
        return self._batch_size


def _refuse_effects(nodes: list[Node], *, gives_strings: bool, has_assets: bool) -> None:
    """Raise if running the nodes changes the server's later answers, or accesses its files.

    Reading the model's own assets, or paths that the user gave as inputs, is allowed. Reading a
    path that is a constant in the graph is not, since the server may not have that file.
    """
    for node in sorted(nodes, key=lambda node: node.op):
        if effect := _effect_of(node, gives_strings=gives_strings, has_assets=has_assets):
            raise InvalidArgumentError(f"it {effect} ({node.op}); name it to warm it up")


def _effect_of(node: Node, *, gives_strings: bool, has_assets: bool) -> str | None:
    """Return a node's side effect in words, such as "writes files", or None if it is harmless."""
    if _changes_variable(node):
        return "changes a variable"
    if _changes_table(node):
        return "changes a table"
    if CHANGES_QUEUE.match(node.op):
        return "changes a queue"
    if _writes_files(node):
        return "writes files"
    if not READS_FILES.match(node.op) or gives_strings:
        return None
    reads_asset = has_assets and node.inputs and not _uses_constant_string(node.inputs[0].producer)
    return None if reads_asset else "reads files"


def _uses_constant_string(node: Node) -> bool:
    constants = [each for each in upstream([node]) if each.op == "Const"]
    return any(each.attrs["dtype"] == DataType.DT_STRING for each in constants)


def _changes_variable(node: Node) -> bool:
    is_ref = takes_reference(node.op_def, 0)
    return node.op not in CALL_OPS and writes_variable(node.op, is_ref=is_ref)


def _changes_table(node: Node) -> bool:
    if node.op in TABLE_FILL_OPS:  # A frozen graph fills its own tables, from constants.
        return node.inputs[-1].producer.op != "Const"
    return node.op in TABLE_WRITE_OPS


def _writes_files(node: Node) -> bool:
    if node.op == "PrintV2":
        return bool(node.attrs["output_stream"].startswith(b"file://"))
    # A CacheDataset op writes files, unless its file name is empty and it caches in memory.
    if node.op.startswith("CacheDataset"):
        name = node.inputs[1].producer
        return name.op != "Const" or any(name.proto.attr["value"].tensor.string_val)
    return bool(WRITES_FILES.match(node.op))


def _default(tensor: SignatureTensor) -> TensorProto | None:
    """Return a signature input's default value, or None if it has none that fits the input.

    TensorFlow sometimes saves one input's default under another input's key.
    """
    default = tensor.default
    if default is None or default.dtype != tensor.dtype:
        return None
    return default.tensor if tensor.shape.is_compatible_with(default.shape) else None


def _made_up_input(
    key: str, tensor: SignatureTensor, spec: GivenSpec, batch: int, nodes: Collection[Node]
) -> object:
    """Return a TensorProto for an input, of the shape that the signature and `spec` give."""
    place = f"input {key!r} ({signature_tensor_text(tensor)})"
    dtype = spec.dtype or tensor.dtype
    if tensor.kind != "dense" or not isinstance(dtype, DataType):
        raise InvalidArgumentError(f"{place} cannot be sent in a request")
    if dtype != tensor.dtype:
        raise InvalidArgumentError(f"{place} is not of type {dtype.python_name}")
    shape = tensor.shape.merge_with(spec.shape)
    if tensor.features and shape.rank is None:
        shape = TensorShape([None])
    if shape.rank is None or None in shape[1:]:
        sizes = ",".join(str(size or 8) for size in shape.dims or (1, 8))
        example = f"{key}={dtype.python_name}[{sizes}]"
        raise InvalidArgumentError(f"{place} needs a shape, such as --from '{example}'")
    if _ROW_SPLITS.search(tensor.argument or "") and not shape.is_fully_defined():
        # Row splits 0, 1, ..., batch give each row of the ragged input one element.
        return list(range(batch + 1))
    if (tensor.argument or "").endswith(".dense_shape"):
        raise InvalidArgumentError(f"{place} is part of a sparse tensor; {_ADVICE}")
    dims = [batch if size is None else size for size in shape]
    return _zeros(dtype, dims, _sample_string(place, tensor, nodes) if dtype.is_string else b"")


def _zeros(dtype: DataType, dims: list[int], string: bytes = b"") -> TensorProto:
    """Return a tensor that repeats 0, or `string`. It stores the value only once."""
    if 0 in dims:
        return from_numpy([], dtype, dims)
    return from_numpy(string if dtype.is_string else 0, dtype, dims)


def _sample_string(place: str, tensor: SignatureTensor, nodes: Collection[Node]) -> bytes:
    """Return an empty string, or the smallest tf.Example that the input accepts."""
    features = tensor.features or {}
    # Ops that decode an image, a number or a path would fail on an empty string.
    demanding = {
        node.op
        for node in nodes
        if _DECODES_STRINGS.match(node.op) or READS_FILES.match(node.op) or _writes_files(node)
    }
    if features:
        demanding -= PARSE_OPS
    has_strings = not features or any(spec.dtype.is_string for spec in features.values())
    if demanding and has_strings:
        raise InvalidArgumentError(
            f"{place} may go to {min(demanding)}, and needs real data; {_ADVICE}"
        )
    # A feature whose length may vary gets one element, since ops often fail on none.
    arrays = {
        name: to_numpy(_zeros(spec.dtype, [1 if size is None else size for size in spec.shape]))
        for name, spec in features.items()
        if spec.required or not spec.shape.is_fully_defined()
    }
    return make_example(arrays).SerializeAsString(deterministic=True) if features else b""
