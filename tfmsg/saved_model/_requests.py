"""Whether TensorFlow Serving would accept a request for a signature.

The rules are those of a server with its default flags, which does not look at a signature's
`method_name`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from google.protobuf.unknown_fields import UnknownFieldSet

from tfmsg._wording import alternatives
from tfmsg.errors import Error
from tfmsg.ops import INPUT_OPS
from tfmsg.saved_model._features import FeatureSpec, example_problems
from tfmsg.saved_model._meta_graph import DEFAULT_SIGNATURE
from tfmsg.saved_model._signatures import Signature, SignatureTensor, signature_tensor_text
from tfmsg.schema import DataType, pb
from tfmsg.specs import stored_dtype, tensor_text
from tfmsg.tensors import TensorShape, read_shape
from tfmsg.wire import try_parse

_SESSION_RUN_LOG = 5
_CLASSIFY, _REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"
_CLASSIFY_OUTPUTS = {"classes": DataType.DT_STRING, "scores": DataType.DT_FLOAT}


class RequestProblem(NamedTuple):
    """Why a request does not fit. If `is_certain` is false, the model's ops may still accept it."""

    text: str
    is_certain: bool = True


class ExampleTask(NamedTuple):
    """A Classify or Regress call, alone or as part of a MultiInference request."""

    method_name: str
    model_spec: pb.ModelSpec
    input: pb.Input


def signature_key(spec: pb.ModelSpec) -> str:
    """Return the key of the signature that a request asks for."""
    return spec.signature_name or DEFAULT_SIGNATURE


def as_served(signatures: Mapping[str, Signature], graph: pb.GraphDef) -> dict[str, Signature]:
    """Return the signatures with the dtypes of their placeholders, as a server checks them."""
    types = {
        f"{node.name}:0": stored_dtype(node.attr["dtype"].type)
        for node in graph.node
        if node.op in INPUT_OPS and "dtype" in node.attr
    }

    def fed(tensor: SignatureTensor) -> SignatureTensor:
        return tensor._replace(dtype=types.get(_endpoint(tensor), tensor.dtype))

    return {
        key: signature._replace(inputs={name: fed(each) for name, each in signature.inputs.items()})
        for key, signature in signatures.items()
    }


def _endpoint(tensor: SignatureTensor) -> str:
    """Return a dense tensor's name with its port, which a signature may leave out if it is 0."""
    name = tensor.name or ""
    return name if ":" in name else f"{name}:0"


def predict_requests(log: pb.PredictionLog) -> list[pb.PredictRequest]:
    """Return the Predict requests in a log, streamed or not."""
    if log.HasField("predict_log"):
        return [log.predict_log.request]
    return log.predict_streamed_log.request[:]


def example_tasks(log: pb.PredictionLog) -> list[ExampleTask]:
    """Return the Classify and Regress calls in a log."""
    if log.HasField("classify_log"):
        classify = log.classify_log.request
        return [ExampleTask(_CLASSIFY, classify.model_spec, classify.input)]
    if log.HasField("regress_log"):
        regress = log.regress_log.request
        return [ExampleTask(_REGRESS, regress.model_spec, regress.input)]
    multi = log.multi_inference_log.request
    return [ExampleTask(task.method_name, task.model_spec, multi.input) for task in multi.tasks]


def log_problems(
    log: pb.PredictionLog, signatures: Mapping[str, Signature]
) -> Iterator[RequestProblem]:
    """Yield each reason for which a server with these signatures would fail to replay the log."""
    unknown = UnknownFieldSet(log)
    if any(unknown[index].field_number == _SESSION_RUN_LOG for index in range(len(unknown))):
        yield RequestProblem("it is a SessionRun request, which servers do not replay")
    if log.HasField("predict_streamed_log"):
        yield RequestProblem("it is a streamed request, which servers do not replay")
    if log.HasField("multi_inference_log"):
        yield from _multi_inference_problems(example_tasks(log), signatures)
    for request in predict_requests(log):
        if (key := signature_key(request.model_spec)) in signatures:
            yield from predict_problems(request, signatures[key])
        else:
            yield _unknown("the model", "signature", key, signatures)
    for task in example_tasks(log):
        if (key := signature_key(task.model_spec)) in signatures:
            yield from _task_problems(task, signatures[key])
        else:
            yield _unknown("the model", "signature", key, signatures)


def predict_problems(request: pb.PredictRequest, signature: Signature) -> Iterator[RequestProblem]:
    """Yield each way in which a Predict request does not fit the signature."""
    owner = f"signature {signature.key!r}"
    for key in sorted(request.inputs):
        if key in signature.inputs:
            for text, is_certain in _tensor_problems(request.inputs[key], signature.inputs[key]):
                yield RequestProblem(f"input {key!r} of {owner}: {text}", is_certain)
        else:
            yield _unknown(owner, "input", key, signature.inputs)
    for key, tensor in signature.inputs.items():
        # TensorFlow can save one input's default under another input's key. A server feeds it
        # unchecked, so a default of the wrong dtype counts as no default.
        has_default = tensor.default is not None and tensor.default.dtype == tensor.dtype
        if key not in request.inputs and not has_default:
            needed = f"{key!r} ({signature_tensor_text(tensor)})"
            yield RequestProblem(f"{owner} needs the input {needed}")
    yield from _tensors_fed_twice(signature)
    yield from _fetch_problems(request, signature)


def _fetch_problems(request: pb.PredictRequest, signature: Signature) -> Iterator[RequestProblem]:
    """Yield each reason for which a server could not return the outputs that are asked for."""
    owner = f"signature {signature.key!r}"
    if not signature.outputs:
        yield RequestProblem(f"{owner} has no output to compute")
    if len(set(request.output_filter)) < len(request.output_filter):
        yield RequestProblem(f"an output of {owner} is asked for twice")
    for key in request.output_filter or signature.outputs:
        if key not in signature.outputs:
            yield _unknown(owner, "output", key, signature.outputs)
        elif (kind := signature.outputs[key].kind) != "dense":
            text = f"output {key!r} of {owner} is {kind}, and Predict returns only dense tensors"
            yield RequestProblem(f"{text}; name the outputs that you want")


def _tensors_fed_twice(signature: Signature) -> Iterator[RequestProblem]:
    """Yield a problem for each input that names the same tensor as an earlier input.

    A server feeds every input, and a session refuses to feed one tensor twice.
    """
    first_keys: dict[str, str] = {}
    for key, tensor in signature.inputs.items():
        if not tensor.name:
            continue
        first = first_keys.setdefault(_endpoint(tensor), key)
        if first != key:
            yield RequestProblem(
                f"inputs {first!r} and {key!r} of signature {signature.key!r} are both the tensor "
                f"{tensor.name!r}, which cannot be fed twice; remove one from the signature"
            )


def _unknown(owner: str, role: str, key: str, known: Iterable[str]) -> RequestProblem:
    return RequestProblem(f"{owner} has no {role} {key!r}.{alternatives(key, known)}")


def _tensor_problems(tensor: pb.TensorProto, wanted: SignatureTensor) -> Iterator[RequestProblem]:
    """Yield each way in which a request's tensor does not fit an input of the signature."""
    from tfmsg.tensors import full_dims, read_values

    if wanted.kind != "dense":
        yield RequestProblem(f"it is {wanted.kind}, and Predict takes only dense tensors")
        return
    try:
        shape = read_shape(tensor.tensor_shape)
        mismatch = (
            f"expected {signature_tensor_text(wanted)}, got {tensor_text(tensor.dtype, shape)}"
        )
        dtype = wanted.dtype.base_dtype if isinstance(wanted.dtype, DataType) else None
        if dtype not in (None, tensor.dtype):
            yield RequestProblem(mismatch)
            return
        dims = full_dims(shape)
        values = read_values(tensor, dtype, dims) if dtype and dtype.is_numpy_compatible else None
    except Error as error:
        yield RequestProblem(str(error))
        return
    if not wanted.shape.is_compatible_with(shape):
        yield RequestProblem(mismatch, is_certain=False)
    if wanted.features and values is not None and shape.num_elements():
        # A tensor without values stands for empty strings.
        examples = [try_parse(pb.Example, data) for data in values.tolist() or [b""]]
        yield from map(RequestProblem, _examples_problems(examples, wanted.features))


def _examples_problems(
    examples: Iterable[pb.Example | None], specs: Mapping[str, FeatureSpec]
) -> Iterator[str]:
    """Yield the problems of the first example that has any."""
    for index, example in enumerate(examples):
        if example is None:
            problems = ["it is not a serialized tf.Example"]
        else:
            problems = list(example_problems(example, specs))
        yield from (f"example {index}: {problem}" for problem in problems)
        if problems:
            return


def _multi_inference_problems(
    tasks: list[ExampleTask], signatures: Mapping[str, Signature]
) -> Iterator[RequestProblem]:
    """Yield each reason for which the tasks cannot be run together."""
    if not tasks:
        yield RequestProblem("it has no tasks")
    model_names = {task.model_spec.name for task in tasks}
    if "" in model_names or len(model_names) > 1:
        yield RequestProblem("each of its tasks must name a model, and all the same one")
    keys = [signature_key(task.model_spec) for task in tasks]
    if len(set(keys)) < len(keys):
        yield RequestProblem("two of its tasks ask for the same signature")
    used = [signatures[key] for key in keys if key in signatures]
    if len({tensor.name for signature in used for tensor in signature.inputs.values()}) > 1:
        text = "its signatures have different input tensors, which not every server allows"
        yield RequestProblem(text, is_certain=False)


def _task_problems(task: ExampleTask, signature: Signature) -> Iterator[RequestProblem]:
    """Yield each way in which a Classify or Regress call does not fit the signature."""
    examples = _whole_examples(task.input)
    if not examples:
        yield RequestProblem("it has no examples")
    batch = len(examples) or None
    if task.method_name == _CLASSIFY:
        verb, output_problems = "classify", _classify_problems(signature.outputs, batch)
    elif task.method_name == _REGRESS:
        verb, output_problems = "regress", _regress_problems(signature.outputs, batch)
    else:
        yield RequestProblem(
            f"a task has the method {task.method_name!r}, not {_CLASSIFY!r} or {_REGRESS!r}"
        )
        return
    owner = f"signature {signature.key!r}"
    for text, is_certain in *_example_input_problems(signature.inputs, batch), *output_problems:
        yield RequestProblem(f"to {verb}, {owner} {text}", is_certain)
    for text in _examples_problems(examples, signature.features):
        yield RequestProblem(f"{owner}: {text}")


def _whole_examples(given: pb.Input) -> list[pb.Example]:
    """Return a request's examples, each with the features of the context that they share."""
    examples: list[pb.Example] = given.example_list.examples[:]
    for own in given.example_list_with_context.examples:
        whole = pb.Example()
        whole.CopyFrom(given.example_list_with_context.context)
        whole.MergeFrom(own)
        examples.append(whole)
    return examples


def _example_input_problems(
    inputs: Mapping[str, SignatureTensor], batch: int | None
) -> Iterator[RequestProblem]:
    """Yield a problem unless the only input is a batch of strings called "inputs"."""
    tensor = inputs.get("inputs")
    if len(inputs) != 1 or tensor is None or not _is_dense(tensor, DataType.DT_STRING):
        yield RequestProblem("must have a single input, of strings, called 'inputs'")
    elif not tensor.shape.is_compatible_with(TensorShape([batch])):
        fed = tensor_text(DataType.DT_STRING, TensorShape([batch]))
        text = f"must take {fed}, not {signature_tensor_text(tensor)}"
        yield RequestProblem(text, is_certain=False)


def _classify_problems(
    outputs: Mapping[str, SignatureTensor], batch: int | None
) -> Iterator[RequestProblem]:
    """Yield each way in which the outputs do not suit the Classify API."""
    fetched = {key: outputs[key] for key in _CLASSIFY_OUTPUTS if key in outputs}
    if not fetched or len(outputs) > 2:
        yield RequestProblem("must have one or two outputs, with 'classes' or 'scores' among them")
    for key, tensor in fetched.items():
        yield from _output_problems(key, tensor, _CLASSIFY_OUTPUTS[key], [[batch, None]])
    widths = {tensor.shape[1] for tensor in fetched.values() if tensor.shape.rank == 2}
    if len(widths - {None}) > 1:
        yield RequestProblem("must give as many 'classes' as 'scores'")


def _regress_problems(
    outputs: Mapping[str, SignatureTensor], batch: int | None
) -> Iterator[RequestProblem]:
    """Yield each way in which the outputs do not suit the Regress API."""
    if outputs.keys() != {"outputs"}:
        yield RequestProblem("must have a single output, called 'outputs'")
        return
    shapes = [[batch], [batch, 1]]
    yield from _output_problems("outputs", outputs["outputs"], DataType.DT_FLOAT, shapes)


def _output_problems(
    key: str, tensor: SignatureTensor, dtype: DataType, shapes: list[list[int | None]]
) -> Iterator[RequestProblem]:
    """Yield a problem unless the output is of this type, and can have one of these shapes."""
    allowed = [TensorShape(dims) for dims in shapes]
    wanted = " or ".join(tensor_text(dtype, shape) for shape in allowed)
    text = f"must give {key!r} as {wanted}, not {signature_tensor_text(tensor)}"
    if not _is_dense(tensor, dtype):
        yield RequestProblem(text)
    elif not any(map(tensor.shape.is_compatible_with, allowed)):
        # In a signature that was written without shapes, every tensor appears to have rank 0. So a
        # mismatch at rank 0 is only a possible problem, not a certain one.
        yield RequestProblem(text, is_certain=tensor.shape.rank != 0)


def _is_dense(tensor: SignatureTensor, dtype: DataType) -> bool:
    """Return whether a tensor is dense, and has this dtype or declares none."""
    if tensor.kind != "dense":
        return False
    return not isinstance(tensor.dtype, DataType) or tensor.dtype.base_dtype == dtype
