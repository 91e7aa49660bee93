"""Making TensorFlow Serving's requests, and reading its responses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg._wording import brief, within
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.messages import is_message, unwrap
from tfmsg.ops import as_names, as_text
from tfmsg.saved_model import (
    Signature,
    predict_problems,
    read_signature_map,
)
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorLike
from tfmsg.wire import BytesLike, parse, serialize

if TYPE_CHECKING:
    from numpy.typing import NDArray

InputValue: TypeAlias = "TensorLike | messages.Example | Sequence[messages.Example | Message]"
Response: TypeAlias = (
    "messages.PredictResponse | messages.ClassificationResponse | messages.RegressionResponse"
    " | Message | BytesLike"
)


def predict_request(
    model_name: str,
    inputs: Mapping[str, InputValue],
    signature: Signature | str | None = None,
    *,
    version: int | str | None = None,
    outputs: str | Iterable[str] = (),
) -> messages.PredictRequest:
    """Return a request for TensorFlow Serving's Predict call.

    Args:
        model_name: The name under which the server has the model.
        inputs: By key, anything that `from_numpy` takes, or a list of Examples to serialize.
        signature: One of `model.signatures` or of `served_signatures`. The inputs are then
            converted to its types, and checked against it. A key alone chooses the signature
            without checking. By default the server uses "serving_default".
        version: A version's number or label. By default the server chooses.
        outputs: The keys of the outputs to compute. By default, all.

    Raises:
        InvalidArgumentError: The request does not fit the signature. It lists every reason.

    >>> predict_request("mnist", {"x": [1.5]}, version=3).model_spec()
    ModelSpec(name: "mnist" version { value: 3 })
    """
    from tfmsg.tensors import write_tensor

    if not isinstance(inputs, Mapping):
        raise WrongTypeError(f"inputs must be a dict of arrays by key, not {brief(inputs)}")
    known = signature if isinstance(signature, Signature) else None
    spec = messages.ModelSpec(
        name=model_name,
        signature_name=signature.key if isinstance(signature, Signature) else signature,
        version=None if isinstance(version, str | None) else {"value": version},
        version_label=version if isinstance(version, str) else None,
    )
    request = messages.PredictRequest(model_spec=spec, output_filter=as_names(outputs, "outputs"))
    for given, value in inputs.items():
        key = as_text("an input's key", given)
        dtype = known.inputs[key].dtype if known and key in known.inputs else None
        try:
            out = request.proto.inputs[key]
            write_tensor(_serialized(value), out, dtype if isinstance(dtype, DataType) else None)
        except Error as error:
            raise within(f"input {key!r}", error) from None
    problems = [problem.text for problem in predict_problems(request.proto, known)] if known else []
    if len(problems) == 1:
        raise InvalidArgumentError(problems[0])
    if problems:
        raise InvalidArgumentError("the request does not fit the signature:", details=problems)
    return request


def _serialized(value: object) -> object:
    """Return an Example as its bytes, and a list of them as a list of bytes."""
    if isinstance(value, list | tuple) and value and _is_example(value[0]):
        return [_serialized(each) for each in value]
    for cls in pb.Example, pb.SequenceExample:
        if is_message(cls, value):
            return serialize(unwrap(cls, value))
    return value


def _is_example(value: object) -> bool:
    return is_message(pb.Example, value) or is_message(pb.SequenceExample, value)


def read_response(response: Response) -> dict[str, NDArray[Any]]:
    """Return the outputs in a response of TensorFlow Serving as arrays, by key.

    Args:
        response: A response to Predict, Classify or Regress, or the bytes of one to Predict.

    Returns:
        For Classify, "classes" and "scores", with a row for each example. For Regress, "outputs".

    >>> from tfmsg import from_numpy
    >>> read_response(messages.PredictResponse(outputs={"y": from_numpy([2.5])}))
    {'y': array([2.5], dtype=float32)}
    """
    import numpy as np

    from tfmsg.tensors import read_tensor

    if is_message(pb.RegressionResponse, response):
        regressions = unwrap(pb.RegressionResponse, response).result.regressions
        return {"outputs": np.array([each.value for each in regressions], np.float32)}
    if is_message(pb.ClassificationResponse, response):
        result = unwrap(pb.ClassificationResponse, response).result
        rows = [each.classes for each in result.classifications]
        if len(set(map(len, rows))) > 1:
            raise InvalidArgumentError("the examples in the response differ in number of classes")
        return {
            "classes": np.array([[each.label.encode() for each in row] for row in rows], object),
            "scores": np.array([[each.score for each in row] for row in rows], np.float32),
        }
    if isinstance(response, BytesLike):
        response = parse(pb.PredictResponse, response)
    arrays = {}
    for key, tensor in sorted(unwrap(pb.PredictResponse, response, "the response").outputs.items()):
        try:
            arrays[key] = read_tensor(tensor)
        except Error as error:
            raise within(f"output {key!r}", error) from None
    return arrays


def served_signatures(
    response: messages.GetModelMetadataResponse | Message,
) -> Mapping[str, Signature]:
    """Return the signatures that a server reports for a model, by key.

    They have no `features` and no `function`, because the server does not send the graph.

    Args:
        response: The response to a GetModelMetadata request for the field "signature_def".
    """
    packed = unwrap(pb.GetModelMetadataResponse, response, "the response").metadata
    if "signature_def" not in packed:
        raise NotFoundError("the response has no signatures; ask for the field 'signature_def'")
    return read_signature_map(packed["signature_def"].value, "the response")
