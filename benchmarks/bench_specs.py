"""Function specs and structures that all differ, so that no cache answers, against TensorFlow."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_object_graph_pb2, struct_pb2
from tensorflow.python.eager.polymorphic_function.function_type_utils import FunctionSpec
from tensorflow.python.saved_model import (
    function_deserialization,
    function_serialization,
    nested_structure_coder as coder,
)

import tfmsg
from benchmarks.harness import Row, cpu_times

FUNCTIONS = 600
STRUCTURES = 3000


def _function(rng: random.Random) -> Callable[..., Any]:
    rate, k, mode = rng.random(), rng.randrange(10**6), f"mode_{rng.random()}"

    def function(
        images: Any, mask: Any, rate: float = rate, k: int = k, *, mode: str = mode
    ) -> None:
        pass

    return function


def _our_trip(function: Callable[..., Any], specs: list[Any] | None) -> object:
    data = tfmsg.function_spec(function, specs).SerializeToString()
    return tfmsg.python_signature(tfmsg.FunctionSpec.FromString(data))


def _their_trip(function: Callable[..., Any], specs: list[Any] | None) -> object:
    spec = FunctionSpec.from_function_and_signature(function, specs)
    data = function_serialization._serialize_function_spec(spec).SerializeToString()
    message = saved_object_graph_pb2.FunctionSpec.FromString(data)
    return function_deserialization._deserialize_function_spec_as_nonmethod(message)


def _round_trip_row(rng: random.Random) -> Row:
    """Every second function has an input signature."""
    our_jobs, their_jobs = [], []
    for index in range(FUNCTIONS):
        function, shapes = _function(rng), [[None, rng.randrange(10**6)] for _ in range(2)]
        has_specs = index % 2 == 0
        our_jobs.append((function, list(map(tfmsg.TensorSpec, shapes)) if has_specs else None))
        their_jobs.append((function, list(map(tf.TensorSpec, shapes)) if has_specs else None))
    ours, peer = cpu_times(
        lambda: [_our_trip(*job) for job in our_jobs],
        lambda: [_their_trip(*job) for job in their_jobs],
        calls=FUNCTIONS,
    )
    return Row("A callable to a spec, to bytes and back to a signature", ours, peer, gain=6)


def _decoding_row(rng: random.Random) -> Row:
    def spec() -> tfmsg.TensorSpec:
        return tfmsg.TensorSpec([None, rng.randrange(10**6), 3], name=f"x{rng.randrange(10**6)}")

    values = [((spec(), False), {"mask": spec()}) for _ in range(STRUCTURES)]
    our_messages = list(map(tfmsg.encode_structure, values))
    their_messages = [message.to_proto(struct_pb2.StructuredValue) for message in our_messages]
    ours, peer = cpu_times(
        lambda: list(map(tfmsg.decode_structure, our_messages)),
        lambda: list(map(coder.decode_proto, their_messages)),
        rounds=5,
    )
    return Row(f"Decode {STRUCTURES:,} structures whose specs all differ", ours, peer)


def rows() -> Iterator[Row]:
    rng = random.Random(0)
    yield _round_trip_row(rng)
    yield _decoding_row(rng)
