"""What TensorFlow cannot answer about the judge's models, and why.

The judge compares a job's result with TensorFlow's answers for the original, so a missing answer
would let any result pass. Therefore each loader must load each model and answer every question,
except as listed here. A listed loader must fail, and with the words that are given.

Where no loader answers, `check` alone judges a result. That also holds for all TensorFlow.js
models, whose format TensorFlow does not read.
"""

from typing import NamedTuple


class Unanswered(NamedTuple):
    """A failure of TensorFlow on an original model.

    Attributes:
        loaders: Of "eager", "session", "cpp" and "graph", which imports the bare graph.
        error: Words from TensorFlow's error.
        question: "load", a signature's key, which covers its gradients, or ("gradients", key).
    """

    loaders: str
    error: str
    question: object = "load"


_ALL = "eager session cpp graph"
_NO_BUCKETIZE = "No OpKernel was registered to support Op 'BoostedTreesBucketize'"
_NO_CHECKPOINT = [
    Unanswered("eager", "Failed to find any matching files"),
    Unanswered("session", "not a valid checkpoint"),
]

UNANSWERED = {
    # The model comes without some or all of its variables.
    "explorer-simple-add": _NO_CHECKPOINT,
    "keras3-chili": [Unanswered(_ALL, "variables.data-00000-of-00001; No such file")],
    "tf-bert": [
        *_NO_CHECKPOINT,
        Unanswered("cpp graph", "Could not find resource", "serving_default"),
    ],
    "tf-chunked": _NO_CHECKPOINT,
    "tf-uninit-variable": [
        Unanswered("eager cpp graph", "not found in checkpoint"),
        Unanswered("session", "No variables to save"),
    ],
    # It needs an op, a kernel, a class or a device that TensorFlow alone does not have.
    "agents-cartpole-policy": [Unanswered("eager", "ACTTypeSpec' has not been registered")],
    "gd-functional-if": [
        Unanswered("graph", "No OpKernel was registered", "input0"),
        Unanswered("graph", "No OpKernel was registered", "input1"),
    ],
    "serving-hp2-trt": [Unanswered("cpp", "explicitly assigned to /device:GPU:0")],
    "text-segmenter-hub": [Unanswered(_ALL, "Op type not registered 'TokenizerFromLogits'")],
    "tf-trt2": [Unanswered(_ALL, "Op type not registered 'TRTEngineOp'")],
    "tfdf-adult-rf": [Unanswered(_ALL, "Op type not registered 'SimpleML")],
    "tfx-tft-tf1": [
        Unanswered("cpp", _NO_BUCKETIZE),
        Unanswered("session graph", _NO_BUCKETIZE, "transform_signature"),
        # The judge feeds no sparse inputs.
        Unanswered("eager", "missing required arguments", "transform_signature"),
    ],
    "tfx-tft-tf2": [Unanswered(_ALL, _NO_BUCKETIZE, "serving_default")],
    # The file is not valid.
    "gd-op-is-function": [Unanswered("graph", "Node name contains invalid characters")],
    "gd-opencv-ssd": [Unanswered("graph", "Unknown input node 'Preprocessor/mul/x'")],
    "gd-splitter-function": [Unanswered("graph", "NodeDef missing attr 'dtype'")],
    "serving-hp3-tf1": [
        # Both signatures declare wrong shapes, and one declares a string input as a float.
        Unanswered("eager", "ValueError: Shape"),
        Unanswered("session graph", "Unsupported object type float", "tensorflow/serving/regress"),
        Unanswered("cpp", "Expected binary or unicode string", "tensorflow/serving/regress"),
    ],
    "tf-batch-function": [Unanswered(_ALL, "NodeDef missing attrs")],
    # Python's importer takes no function whose types are attr placeholders.
    "gd-generic-func": [Unanswered("graph", "0 to a TensorFlow DType")],
    "gd-legacy-call": [Unanswered("graph", "0 to a TensorFlow DType")],
    # tf.saved_model.load cannot turn these TensorFlow 1 signatures into functions.
    "serving-counter": [Unanswered("eager", "has a reference type float_ref")],
    "tfx-tfma-eval": [Unanswered("eager", "appears more than once in the input list")],
    # An inner loop ends once in each round of the outer one, so its results cannot be fetched.
    "gd-nested-loop-v1": [
        Unanswered("graph", "Retval[0] has already been set", "while/while/Exit"),
        Unanswered("graph", "Retval[0] has already been set", "while/while/Exit_1"),
    ],
    # The model was saved without its gradient.
    "jax2tf-call-tf": [
        Unanswered("eager", "No gradient defined", ("gradients", "serving_default"))
    ],
}

# These have no signature or repeatable tensor to ask for, so a result must only load.
NOTHING_TO_RUN = {"gd-legacy-call", "tf-cyclic-module", "tf-optimizer-slots"}


def expected_errors(model, loader):
    """Return words from the error for each question that this loader cannot answer."""
    pins = UNANSWERED.get(model, ())
    return {pin.question: pin.error for pin in pins if loader in pin.loaders.split()}
