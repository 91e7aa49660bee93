"""Finding the ops, attrs and types for which TensorFlow.js fails or gives other results."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmsg._wording import brief, listing
from tfmsg.errors import Error, UnimplementedError
from tfmsg.graph import Graph, Node, Value, callers, sorted_nodes
from tfmsg.network import read_network
from tfmsg.ops import (
    BATCH_NORM_OPS,
    IDENTITY_OPS,
    INPUT_OPS,
    JOINING_OPS,
    OLD_CONTROL_FLOW_OPS,
    RESHAPE_OPS,
    SLICE_OPS,
    TABLE_READ_OPS,
    TABLE_WRITE_OPS,
    type_name,
)
from tfmsg.schema import DataType
from tfmsg.transforms._tfjs._flow import IF_OPS, WHILE_OPS, functions_of, overwritten_lists
from tfmsg.transforms._tfjs._lower import steps_and_changes_rank
from tfmsg.transforms._tfjs._lower_layers import group_count
from tfmsg.transforms._tfjs._runtime import (
    NARROW_FLOATS,
    RUNTIME_TYPES,
    attrs_read,
    runtime_version,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

Reader = Callable[[Node], "NDArray[Any] | None"]
Obstacle = tuple[str, Node]

_MOST_LAYERS_SHOWN = 5
_INT32 = np.iinfo(np.int32)

_BROKEN_LIST_OPS = [f"TensorList{n}" for n in ("Concat", "ConcatV2", "PopBack", "Resize", "Split")]
# TensorFlow.js has these ops, but gives other results. Lowering rules replace the nodes they can.
_BROKEN_OPS = {
    "BitwiseAnd": "which fails in the runtime",
    "Einsum": "with a repeated label, or an ellipsis of unknown rank",
    "EuclideanNorm": "of integers",
    "OneHot": "with an axis, for indices of unknown rank",
    "RandomUniformInt": "whose bounds the runtime ignores",
    **dict.fromkeys(_BROKEN_LIST_OPS, "which the runtime gets wrong"),
    **dict.fromkeys(TABLE_WRITE_OPS, "which changes a table while the model runs"),
}
# For each of these ops, how many of its leading outputs TensorFlow.js computes.
_OUTPUT_COUNTS = {"Merge": 1, "NonMaxSuppressionV5": 2, "TensorArrayConcatV3": 1} | dict.fromkeys(
    BATCH_NORM_OPS, 1
)
# Attrs that TensorFlow.js may ignore: they change no result, or an earlier rewrite has dealt with
# them.
_HARMLESS_ATTRS = {
    *("container", "element_shape_except0", "exponential_avg_factor", "grad_a", "grad_b"),
    *("grad_x", "grad_y", "is_training", "output_shapes", "parallel_iterations", "Truncate"),
    *("resize_if_index_out_of_bounds", "use_cudnn_on_gpu", "validate_indices"),
    *("incompatible_shape_error", "sparse_gradient"),
}
# The ops that pass elements on, or look only at shapes.
MOVING_OPS = IDENTITY_OPS | INPUT_OPS | RESHAPE_OPS | IF_OPS | WHILE_OPS | OLD_CONTROL_FLOW_OPS
MOVING_OPS |= JOINING_OPS | {"Const", "Rank", "Shape", "Size", "Snapshot", "StopGradient"}
_COMPLEX_OPS = {"Cast", "Complex", "ComplexAbs", "FFT", "IFFT", "Imag", "IRFFT", "Real", "RFFT"}
_STRING_OPS = {
    *(*SLICE_OPS, *TABLE_READ_OPS, "Equal", "Fill", "GatherNd", "HashTable", "NotEqual"),
    *("StaticRegexReplace", "StringNGrams", "StringSplit", "StringToHashBucketFast", "Tile"),
    *("TensorListFromTensor", "TensorListGetItem", "TensorListSetItem", "TensorListStack"),
    *("SparseToDense", "Unique", "Unpack"),
}
# For each type, the ops that TensorFlow.js can run on it. Other ops throw, or give other results.
_OPS_BY_TYPE = {
    DataType.DT_COMPLEX64: MOVING_OPS | _COMPLEX_OPS,
    DataType.DT_STRING: MOVING_OPS | _STRING_OPS,
}
# Patterns that mean the same to RE2 and to JavaScript, and never match the empty string.
_PLAIN_PATTERN = re.compile(rb"(([\w ,;:!'\"<>/&@#%=~`-]|\\[^\w]|\[[^\]\[^\\]+\])\+?)+")


def find_obstacles(graph: Graph, read: Reader) -> Iterator[Obstacle]:
    """Yield (description, node) for each node that TensorFlow.js still cannot compute right."""
    for body in graph.bodies():
        for node in body:
            for problem in _problems(node, read):
                yield problem, node
        for node in overwritten_lists(body):
            yield f"{node.op} of a list that is also needed as it was before", node
        yield from _overflows(body, read)
    yield from _nested_old_loops(graph)


def refusal(graph: Graph, obstacles: Iterable[Obstacle]) -> Error:
    """Return the error that lists what TensorFlow.js cannot compute, and in which layers."""
    try:
        layers = read_network(graph, graph.inputs, graph.outputs).layers
    except Error:  # If the graph cannot be grouped into layers, the error names nodes instead.
        layers = []
    layer_of = {step.node: layer.name for layer in layers for step in layer.steps}
    places = collections.defaultdict[str, dict[str, None]](dict)
    for problem, node in obstacles:
        places[problem][repr(layer_of.get(node) or node.name)] = None
    lines = [
        f"{what}, in {listing([*where], _MOST_LAYERS_SHOWN)}" for what, where in places.items()
    ]
    return UnimplementedError(
        f"TensorFlow.js {runtime_version()} cannot compute this model as TensorFlow does. Export "
        "it without these parts, or cut them off with inputs= and outputs= (--from, --to):",
        details=lines,
    )


def _problems(node: Node, read: Reader) -> Iterator[str]:
    """Yield a description of each reason why TensorFlow.js cannot compute a node."""
    if node.op in _BROKEN_OPS:
        yield f"{node.op}, {_BROKEN_OPS[node.op]}"
    elif (known := attrs_read(node.op)) is None or node.op_def is None:
        yield f"{node.op}, which the runtime lacks"
    elif node.op == "Const":
        yield from _type_problems(node)
        yield from _constant_problems(node, read)
    else:
        yield from _type_problems(node)
        yield from _attr_problems(node, known)
        if problem := _special_problem(node):
            yield f"{node.op} {problem}"


def _type_problems(node: Node) -> Iterator[str]:
    for dtype in dict.fromkeys(value.dtype for value in (*node.inputs, *node.used_outputs)):
        if dtype is None or dtype in (DataType.DT_RESOURCE, DataType.DT_VARIANT):
            continue
        if dtype not in RUNTIME_TYPES:
            yield f"the type {type_name(dtype)}, which the runtime lacks"
        elif dtype in _OPS_BY_TYPE and node.op not in _OPS_BY_TYPE[dtype]:
            yield f"{node.op} of {type_name(dtype)}"


def _attr_problems(node: Node, known: list[str]) -> Iterator[str]:
    """Yield the attrs that TensorFlow.js ignores, where they do not have their defaults."""
    attrs = node.proto.attr
    if node.op_def is None:
        return
    for attr in node.op_def.attr:
        if attr.name in _HARMLESS_ATTRS or attr.name not in attrs or "type" in attr.type:
            continue
        # TensorFlow.js reads `seed` and `data_format`, but its random numbers differ from
        # TensorFlow's, and only some of its kernels support NCHW.
        is_heeded = attr.name in known and attr.name not in ("data_format", "seed")
        is_default = attrs[attr.name] == attr.default_value or not attr.HasField("default_value")
        if not (is_heeded or is_default):
            value = node.attrs[attr.name]
            shown = value.decode(errors="replace") if attr.type == "string" else value
            yield f"{node.op} with {attr.name}={brief(shown)}"


def _special_problem(node: Node) -> str | None:
    """Describe an op-specific limit that the node exceeds, in words to follow the op's name."""
    attrs, inputs = node.attrs, node.inputs
    if any(
        (value.port or 0) >= _OUTPUT_COUNTS.get(node.op, math.inf) for value in node.used_outputs
    ):
        return "with an output that the runtime does not give"
    if "dilations" in attrs and max(attrs["dilations"]) > 1 and max(attrs["strides"]) > 1:
        return "with both strides and dilations"
    if "ksize" in attrs and _pools_across_channels(node):
        return "across images or channels"
    if node.op == "Cast" and attrs["Truncate"] and attrs["DstT"] in NARROW_FLOATS:
        return "that truncates to 16 bits instead of rounding"
    if group_count(node) > 1:
        return "in groups"
    if node.op in IF_OPS | WHILE_OPS:
        condition = inputs[0] if node.op in IF_OPS else functions_of(node)[1].results[0]
        is_number = condition.dtype != DataType.DT_STRING and not condition.shape.rank
        return None if is_number else "with a condition that is not one number"
    if node.op in TABLE_READ_OPS and (node.graph.name or inputs[-1].shape.rank not in (0, None)):
        return "of a table that is not known, or with a default that is not a scalar"
    return _size_problem(node) or _text_problem(node)


def _pools_across_channels(node: Node) -> bool:
    """Return whether a pool has a window or a stride on its first or last axis."""
    # A channels-first pool is reported elsewhere for its `data_format`, so do not report it twice.
    if node.attrs.get("data_format", b"").startswith(b"NC"):
        return False
    return any(node.attrs[name][axis] != 1 for name in ("ksize", "strides") for axis in (0, -1))


def _size_problem(node: Node) -> str | None:
    """Describe a slice, warp, suppression or Fourier transform that TensorFlow.js gets wrong."""
    if node.op == "StridedSlice" and steps_and_changes_rank(node):
        return "with steps, and an unknown number of indexes"
    if node.op == "ImageProjectiveTransformV3" and node.inputs[0].shape[0] != 1:
        return "of a batch that may have several images"
    if node.op == "ImageProjectiveTransformV3" and node.attrs["interpolation"] == b"NEAREST":
        return "with NEAREST, for which the runtime picks other pixels"
    if node.op == "NonMaxSuppressionV5" and node.inputs[5].constant != 0:
        return "with soft suppression"
    if node.op in ("RFFT", "IRFFT") and not _has_natural_length(node):
        return "with an fft_length that does not follow from its input's shape"
    return None


def _has_natural_length(node: Node) -> bool:
    """Return whether an RFFT's or IRFFT's `fft_length` is the one that its input implies."""
    dims, length = node.inputs[0].shape.dims, node.inputs[1].constant
    if not dims or dims[-1] is None or length is None:
        return False
    return bool(length[0] == (dims[-1] if node.op == "RFFT" else 2 * (dims[-1] - 1)))


def _text_problem(node: Node) -> str | None:
    """Describe the attrs of a string op for which TensorFlow.js gives other results."""
    attrs = node.attrs
    if node.op == "StringToHashBucketFast" and attrs["num_buckets"] > _INT32.max:
        return "with more buckets than int32 can number"
    if node.op not in ("StaticRegexReplace", "StringNGrams"):
        return None
    texts = [each for each in attrs.values() if isinstance(each, bytes)]
    if any(text != text.lower() or not text.isascii() for text in texts):
        return "with capitals or non-ASCII letters in an attr, which the runtime changes"
    if node.op == "StaticRegexReplace":
        is_plain = _PLAIN_PATTERN.fullmatch(attrs["pattern"])
        if not is_plain or re.search(rb"[\\$]", attrs["rewrite"]):
            return "with a pattern that JavaScript may read otherwise"
    return None


# The functions below find numbers that do not fit the 32-bit types of TensorFlow.js.


def _constant_problems(node: Node, read: Reader) -> Iterator[str]:
    value = node.outputs[0]
    if value.dtype not in (DataType.DT_INT64, DataType.DT_DOUBLE):
        return
    if all(_is_slice_bound(*use) for use in value.uses):
        return
    if (array := read(node)) is not None and (problem := misfit(array)):
        yield problem


def misfit(array: NDArray[Any]) -> str | None:
    """Describe a number of the array that 32 bits cannot hold, if there is one."""
    if array.dtype == np.int64:
        beyond = array[(array < _INT32.min) | (array > _INT32.max)]
        return f"the int64 value {beyond[0]}, which does not fit int32" if beyond.size else None
    if array.dtype == np.float64:
        limits, sizes = np.finfo(np.float32), np.abs(array[np.isfinite(array) & (array != 0)])
        if sizes.size and not float(limits.tiny) <= sizes.max() <= float(limits.max):
            return f"the float64 value {sizes.max():g}, which does not fit float32"
    return None


def _is_slice_bound(user: Node, position: int) -> bool:
    """Return whether input `position` of `user` is a StridedSlice's begin, end or strides.

    Such a value can be clamped to int32 without changing the slice, since no axis is that long.
    """
    return user.op == "StridedSlice" and position > 0


_BOUNDED_BY_INPUT = RESHAPE_OPS | SLICE_OPS | {"FloorDiv", "GatherV2", "Identity", "Neg"}
_BOUNDED_BY_INPUT |= {"Cumsum", "Max", "Min", "Sum", "Tile", "Transpose", "Unpack"}
# How many loop iterations the int32 overflow estimate follows. That is enough for repeated
# multiplication to overflow, while repeated addition does not.
_ROUNDS_FOLLOWED = 8
# The magnitude assumed for an integer of unknown value, such as an id or a size, when estimating
# overflow. The product of two such integers still fits int32.
_UNKNOWN_MAGNITUDE = 2.0**15


def _overflows(body: Graph, read: Reader) -> Iterator[Obstacle]:
    """Yield the int64 arithmetic that would pass 32 bits for ordinary inputs, as hashing does."""
    wide = {node for node in body if any(v.dtype == DataType.DT_INT64 for v in node.used_outputs)}
    if not wide:
        return
    nodes = [node for node in sorted_nodes(body) if node in wide]
    is_loop_body = any(n.op in WHILE_OPS and functions_of(n)[0] is body for n in callers(body))
    magnitudes: dict[Value, float] = {}
    for _ in range(_ROUNDS_FOLLOWED if is_loop_body else 1):
        for node in nodes:
            given = [magnitudes.get(value, _UNKNOWN_MAGNITUDE) for value in node.inputs]
            magnitude = _magnitude(node, given, read)
            if magnitude > 2**31 and node.inputs and max(given) <= 2**31:
                yield f"{node.op} of int64, whose result may not fit int32", node
            magnitudes.update(dict.fromkeys(node.outputs, magnitude))
        if is_loop_body:
            results = [magnitudes.get(value, _UNKNOWN_MAGNITUDE) for value in body.results]
            magnitudes.update(zip(body.arguments, results, strict=True))


def _magnitude(node: Node, given: list[float], read: Reader) -> float:
    """Estimate the largest magnitude in a node's output, from those in its inputs."""
    match node.op:
        case "Const" if (array := read(node)) is not None:
            return float(np.abs(array.astype(float)).max(initial=0))
        case "StringToHashBucketFast":
            return float(node.attrs["num_buckets"])
        case "Add" | "AddN" | "AddV2" | "Sub":
            return sum(given)
        case "BatchMatMul" | "BatchMatMulV2" | "MatMul" | "Mul":
            return given[0] * given[1]
        case "Cumprod" | "Prod" | "SquaredDifference":
            return max(given) * max(given)
        case "Cast":
            return max([_UNKNOWN_MAGNITUDE, *_constant_factors(node.inputs[0], read)])
        case "Pow":
            return float(min(given[0], 2**32) ** min(given[1], 31))
        case "FloorMod" | "Sign":
            return given[1] if node.op == "FloorMod" else 1
        case "Maximum" | "Minimum" | "SelectV2" | "Pack" | "ConcatV2":
            return max(given)
    return given[0] if node.op in _BOUNDED_BY_INPUT else _UNKNOWN_MAGNITUDE


def _constant_factors(value: Value, read: Reader) -> list[float]:
    """Return the magnitudes of the constants by which a Mul has scaled the value."""
    if value.producer.op != "Mul":
        return []
    arrays = [read(factor.producer) for factor in value.producer.inputs]
    return [float(abs(array).max(initial=0)) for array in arrays if array is not None]


def _nested_old_loops(graph: Graph) -> Iterator[Obstacle]:
    """Yield the TensorFlow 1 loops within loops, whose rounds TensorFlow.js mixes up."""
    for node in graph.find("LoopCond"):
        inside, pending = {node}, [node]
        for each in pending:
            new = {n for n in each.successors if n.op != "Exit" and n not in inside}
            inside |= new
            pending += new
        if any(each.op == "Enter" for each in inside):
            yield "a TensorFlow 1 loop within another", node
