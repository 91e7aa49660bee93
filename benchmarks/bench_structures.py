"""Decoding and encoding every structure in ResNet50, against TensorFlow's coder."""

from collections.abc import Iterator

from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.saved_model import nested_structure_coder as coder

import tfmsg
from benchmarks.harness import Row, best_of, resnet50
from tfmsg.specs import Structure, _decode


def rows() -> Iterator[Row]:
    data = (resnet50() / "saved_model.pb").read_bytes()
    objects = saved_model_pb2.SavedModel.FromString(data).meta_graphs[0].object_graph_def
    theirs = [n.function.function_spec.fullargspec for n in objects.nodes if n.HasField("function")]
    for trace in objects.concrete_functions.values():
        theirs += [trace.canonicalized_input_signature, trace.output_signature]
    ours = [tfmsg.StructuredValue.from_proto(message) for message in theirs]

    def decode() -> list[Structure]:
        _decode._shared_leaf.cache_clear()  # Each round starts cold.
        return [tfmsg.decode_structure(message) for message in ours]

    our_values, their_values = decode(), [coder.decode_proto(message) for message in theirs]
    our_time, peer_time = best_of(decode, lambda: list(map(coder.decode_proto, theirs)), rounds=5)
    yield Row(
        f"Decode ResNet50's {len(ours):,} structures",
        our_time,
        peer_time,
        gain=5,
    )
    our_time, peer_time = best_of(
        lambda: list(map(tfmsg.encode_structure, our_values)),
        lambda: list(map(coder.encode_structure, their_values)),
        rounds=5,
    )
    yield Row(f"Encode {len(ours):,} structures", our_time, peer_time, gain=5)
