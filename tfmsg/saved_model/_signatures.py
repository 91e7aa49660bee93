"""Reading serving signatures.

A signature is stored twice. Sessions and servers read its SignatureDef, which names tensors of the
main graph. `tf.saved_model.load` reads the function that the root object holds under `signatures`,
and falls back on the SignatureDef only in a TensorFlow 1 model, which has no objects.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfmsg._read_only import ReadOnlyDict
from tfmsg._wording import within
from tfmsg.errors import Error
from tfmsg.saved_model._describe import named_arguments
from tfmsg.saved_model._features import FeatureSpec, parses_examples
from tfmsg.saved_model._functions import Function, function_record
from tfmsg.saved_model._meta_graph import MetaGraph, no_signature, tensor_names
from tfmsg.schema import DataType, pb
from tfmsg.specs import (
    TensorValue,
    TypeSpec,
    decode_structure,
    stored_dtype,
    structure_text,
    tensor_paths,
    tensor_text,
)
from tfmsg.tensors import TensorShape, read_shape
from tfmsg.wire import parse


class SignatureTensor(NamedTuple):
    """An input or an output of a signature.

    Attributes:
        kind: "dense", "sparse" or "composite".
        dtype: The type of its elements, if it has one.
        shape: Its shape.
        tensors: The graph's tensors: one if dense; indices, values and dense shape if sparse.
        type_spec: The spec of a composite tensor, such as a ragged one.
        argument: Where an input goes in the function's arguments, such as `batch['ids'].values`.
        default: The value of an input that a call may leave out.
        features: What is parsed from an input that holds serialized tf.Examples, by name.
    """

    kind: str
    dtype: DataType | None
    shape: TensorShape
    tensors: tuple[str, ...]
    type_spec: TypeSpec | None = None
    argument: str | None = None
    default: TensorValue | None = None
    features: Mapping[str, FeatureSpec] | None = None

    @property
    def name(self) -> str | None:
        """The graph's tensor, if there is just one."""
        return self.tensors[0] if self.kind == "dense" and self.tensors else None


class Signature(NamedTuple):
    """An entry point for serving.

    Attributes:
        key: Its name, such as "serving_default".
        method_name: The kind of request that it answers, such as "tensorflow/serving/predict".
        inputs: Its inputs by key.
        outputs: Its outputs by key.
        function: The tf.function that it calls, if that was saved too.
        arguments: The arguments with which it calls that function, by parameter name.
    """

    key: str
    method_name: str
    inputs: dict[str, SignatureTensor]
    outputs: dict[str, SignatureTensor]
    function: Function | None = None
    arguments: dict[str, Any] | None = None

    @property
    def features(self) -> Mapping[str, FeatureSpec]:
        """The features that it reads from each tf.Example, by name. Empty if it parses none."""
        inputs = self.inputs.values()
        return ReadOnlyDict(item for tensor in inputs for item in (tensor.features or {}).items())


class SignatureMap(ReadOnlyDict[Signature]):
    """A model's signatures by key. A wrong key raises an error that lists the right ones."""

    def __missing__(self, key: object) -> Signature:
        raise no_signature(key, self)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Signature]]]:
        return SignatureMap, (dict(self),)


def read_signatures(
    meta_graph: MetaGraph, functions: Mapping[str, Function], label: str
) -> SignatureMap:
    """Return the meta graph's signatures. Errors name the model by `label`."""
    keys = meta_graph.signature_keys()
    wrapped = _WrappedFunctions(meta_graph, functions)
    signatures = [
        _signature(key, meta_graph.proto.signature_def[key], wrapped, label) for key in keys
    ]
    dtypes = {tensor.dtype for signature in signatures for tensor in signature.inputs.values()}
    if DataType.DT_STRING in dtypes and parses_examples(meta_graph.graph_def):
        # Imported here, so that only models that parse tf.Example load the Graph code.
        from tfmsg.saved_model._parsing import with_features

        signatures = with_features(signatures, meta_graph.graph_def)
    return SignatureMap(zip(keys, signatures, strict=True))


def _signature(
    key: str, saved: pb.SignatureDef, wrapped: _WrappedFunctions, label: str
) -> Signature:
    """Read one SignatureDef. Errors name the model by `label`."""

    def read(role: str, name: str, info: pb.TensorInfo) -> SignatureTensor:
        try:
            if role == "output":
                return _tensor(info)
            default = saved.defaults.get(name)
            value = decode_structure(pb.StructuredValue(tensor_value=default)) if default else None
            return _tensor(info)._replace(argument=paths.get(name), default=value)
        except Error as error:
            raise within(f"{label}, signature {key!r}, {role} {name!r}", error) from None

    function, arguments, paths = wrapped.find(key)
    inputs = {name: read("input", name, info) for name, info in sorted(saved.inputs.items())}
    outputs = {name: read("output", name, info) for name, info in sorted(saved.outputs.items())}
    arguments = None if arguments is None else ReadOnlyDict(arguments)
    return Signature(
        key, saved.method_name, ReadOnlyDict(inputs), ReadOnlyDict(outputs), function, arguments
    )


def signature_tensor_text(tensor: SignatureTensor) -> str:
    """Return an input's or output's type as text, such as "SparseTensor float32[?,3]"."""
    if tensor.type_spec and tensor.dtype is None:
        return structure_text(tensor.type_spec)
    text = tensor_text(tensor.dtype, tensor.shape)
    if tensor.kind == "dense":
        return text
    kind = tensor.type_spec.name.removesuffix("Spec") if tensor.type_spec else "SparseTensor"
    return f"{kind} {text}"


def _tensor(info: pb.TensorInfo) -> SignatureTensor:
    if info.HasField("composite_tensor"):
        spec = decode_structure(pb.StructuredValue(type_spec_value=info.composite_tensor.type_spec))
        dtype, shape = getattr(spec, "dtype", None), getattr(spec, "shape", TensorShape(None))
        return SignatureTensor("composite", dtype, shape, tensor_names(info), spec)
    kind = "sparse" if info.HasField("coo_sparse") else "dense"
    dtype = stored_dtype(info.dtype) or None
    return SignatureTensor(kind, dtype, read_shape(info.tensor_shape), tensor_names(info))


class _WrappedFunctions:
    """Finds the tf.function behind a signature.

    A signature is a wrapper that takes flat keywords and calls a trace of the user's function.
    Nothing records the link but the call itself, whose inputs are in the trace's flat order.
    """

    def __init__(self, meta_graph: MetaGraph, functions: Mapping[str, Function]) -> None:
        self._functions = functions
        self._bodies = {f.signature.name: f for f in meta_graph.graph_def.library.function[:]}
        self._traces = {t.name: (f, t) for f in reversed([*functions.values()]) for t in f.traces}

    def find(self, key: str) -> tuple[Function | None, dict[str, Any] | None, dict[str, str]]:
        """Return the tf.function that the signature `key` calls, and how it is called.

        The result is the function, its arguments by parameter name, and the path of each input key
        within those arguments. It is (None, None, {}) if the function was not saved.
        """
        wrapper = self._functions.get(f"signatures.{key}")
        saved = function_record(wrapper) if wrapper else None
        if not isinstance(saved, pb.SavedBareConcreteFunction):
            return None, None, {}
        body = self._bodies.get(saved.concrete_function_name, pb.FunctionDef())
        flat_names = [arg.name for arg in body.signature.input_arg]
        keys = dict(zip(flat_names, saved.argument_keywords, strict=False))
        for node in body.node_def:
            callee = node.attr["f"].func.name if "f" in node.attr else node.op
            if callee in self._traces:
                function, trace = self._traces[callee]
                arguments = named_arguments(function, trace)
                passed = [keys[name] for name in node.input if name in keys]
                all_paths = itertools.chain(*(tensor_paths(v, k) for k, v in arguments.items()))
                paths = list(itertools.islice(all_paths, len(passed) + 1))
                fits = len(paths) == len(passed)
                return function, arguments, dict(zip(passed, paths, strict=True)) if fits else {}
        return None, None, {}


def read_signature_map(data: bytes, label: str) -> SignatureMap:
    """Return the signatures of a serialized SignatureDefMap, which comes without their graph."""
    saved = parse(pb.SignatureDefMap, data).signature_def
    return read_signatures(MetaGraph(pb.MetaGraphDef(signature_def=saved)), {}, label)
