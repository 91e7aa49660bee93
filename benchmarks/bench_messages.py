"""The facade against the generated classes that it wraps."""

import sys
import timeit
from collections.abc import Iterator
from typing import Any

import tfmsg
from benchmarks.harness import Row, best_of, cpu_times, resnet50, run_process
from tfmsg.schema import pb

_CALLS = 1000
_REUSE = """
import sys, tfmsg
data = tfmsg.TensorProto(tensor_content=bytes(2**20)).SerializeToString()
message = tfmsg.TensorProto() if sys.argv[1] == "facade" else tfmsg.TensorProto().proto
for _ in range(int(sys.argv[2])):
    message.Clear()
    message.ParseFromString(data)
"""
_MOVE = """
import sys, tfmsg
meta_graph = tfmsg.SavedModel.FromString(open(sys.argv[1], "rb").read()).mutable_meta_graphs(0)
for _ in range(int(sys.argv[2])):
    meta_graph.set_allocated_graph_def(meta_graph.release_graph_def())
"""


def _per_call(ours: str, peer: str, **names: Any) -> list[float]:
    timers = [timeit.Timer(statement, globals=names) for statement in (ours, peer)]
    jobs = [lambda timer=timer: timer.timeit(_CALLS) for timer in timers]
    return [seconds / _CALLS for seconds in best_of(*jobs, rounds=300)]


def _growth(flavour: str) -> float:
    peaks = [run_process([sys.executable, "-c", _REUSE, flavour, n])[1] for n in (0, 1000)]
    return max(peaks[1] - peaks[0], 0.1)


def _construction_row() -> Row:
    def build(node_def: Any, attr_value: Any) -> None:
        for i in range(_CALLS):
            attr = {"T": attr_value(type=1 + i % 9), "N": attr_value(i=i)}
            node_def(name=f"node_{i}", op="AddN", input=[f"a_{i}", f"b_{i}"], attr=attr)

    ours, peer = cpu_times(
        lambda: build(tfmsg.NodeDef, tfmsg.AttrValue),
        lambda: build(pb.NodeDef, pb.AttrValue),
        rounds=30,
        calls=_CALLS,
    )
    return Row("`NodeDef(name=..., attr=...)`, with two new AttrValues", ours, peer, within=4)


def _moving_row() -> Row:
    command = [sys.executable, "-c", _MOVE, resnet50() / "saved_model.pb"]
    moved, unmoved = (run_process([*command, rounds])[1] for rounds in (100, 0))
    job = "Peak memory after moving ResNet50's graph out and in 100 times, against never"
    return Row(job, moved, unmoved, "MiB", within=3)


def rows() -> Iterator[Row]:
    data = (resnet50() / "saved_model.pb").read_bytes()
    facade = tfmsg.SavedModel.FromString(data)
    generated = facade.proto  # Two copies would lie differently in memory, and differ for that.
    size = f"{len(data) / 1e6:.1f} MB"
    ours, peer = best_of(
        lambda: tfmsg.SavedModel().ParseFromString(data),
        lambda: pb.SavedModel().ParseFromString(data),
        rounds=40,
    )
    yield Row(f"Parse {size}", ours, peer, within=1.1)
    ours, peer = best_of(facade.SerializeToString, generated.SerializeToString, rounds=40)
    yield Row(f"Serialize {size}", ours, peer, within=1.1)
    ours, peer = best_of(
        lambda: tfmsg.SavedModel().MergeFromString(data),
        lambda: pb.SavedModel().MergeFromString(data),
    )
    yield Row(f"Merge {size}, all or nothing", ours, peer)

    spec = tfmsg.function_spec(lambda x: x)
    names = {"spec": spec, "generated": spec.to_proto(pb.FunctionSpec)}
    graph, plain_graph = facade.meta_graphs(0).graph_def(), generated.meta_graphs[0].graph_def
    for job, statement, plain, target in [
        ("Read a scalar", "spec.is_method()", "generated.is_method", 3),
        ("Write a scalar", "spec.set_is_method(True)", "generated.is_method = True", 3),
        ("Step into a sub-message", "spec.fullargspec()", "generated.fullargspec", 6),
        (
            "The same, to write",
            "spec.mutable_fullargspec()",
            "generated.fullargspec.SetInParent()",
            6,
        ),
    ]:
        ours, peer = _per_call(statement, plain, **names)
        yield Row(job, ours, peer, within=target)
    ours, peer = best_of(
        lambda: [node.op() for node in graph.node()],
        lambda: [node.op for node in plain_graph.node],
        rounds=100,
    )
    yield Row(f"Read the op of each of {graph.node_size():,} nodes", ours, peer)
    ours, peer = best_of(
        lambda: [node.attr().get("dtype") for node in graph.node()],
        lambda: [node.attr.get("dtype") for node in plain_graph.node],
        rounds=100,
    )
    yield Row("Look up an attr in each of them", ours, peer)
    yield _construction_row()
    yield _moving_row()
    job = "Memory added by 1,000 rounds of `Clear` and parsing 1 MB"
    yield Row(job, _growth("facade"), _growth("generated"), "MiB", gain=50)
