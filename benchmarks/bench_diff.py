"""`tfmsg diff` beside TensorFlow's loading of one model, and its growth with a graph's size."""

import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import tfmsg
from benchmarks.harness import BUILD, Row, best_of, resnet50, run_process
from tests.analyses.diff_cases import renumber_functions
from tfmsg.schema import pb

_LOAD = "import sys, tensorflow as tf; tf.saved_model.load(sys.argv[1])"


def _edited_resnet50(*, renumbered: bool) -> Path:
    """A copy with one node changed. All of both checkpoints must be read to find them equal."""
    path = BUILD / f"resnet50-edited{'-renumbered' * renumbered}"
    if not path.exists():
        shutil.copytree(resnet50(), path)
        saved = pb.SavedModel.FromString((path / "saved_model.pb").read_bytes())
        functions = saved.meta_graphs[0].graph_def.library.function
        next(node for f in functions for node in f.node_def if node.op == "Relu").op = "Relu6"
        if renumbered:
            renumber_functions(saved.meta_graphs[0], random.Random(0))
        (path / "saved_model.pb").write_bytes(saved.SerializeToString())
    return path


def _calls(count: int, last_op: str) -> tfmsg.Model:
    """A chain of functions of 100 nodes each, so that an edit in the last one lies below all."""
    graph = pb.GraphDef()
    for index in range(count // 100):
        function = graph.library.function.add(signature=pb.OpDef(name=f"f_{index}"))
        for position in range(99):
            node = function.node_def.add(name=f"n{position}", op="Relu", input=[f"n{position - 1}"])
            node.attr["T"].type = tfmsg.DT_FLOAT
        function.node_def.add(name="call", op=f"f_{index - 1}" if index else last_op)
    graph.node.add(name="call", op=f"f_{count // 100 - 1}")
    return tfmsg.load(graph.SerializeToString(), kind="GraphDef")


def rows() -> Iterator[Row]:
    command = [sys.executable, "-m", "tfmsg", "diff", resnet50()]
    commands = [[*command, _edited_resnet50(renumbered=each)] for each in (False, True)]
    commands.append([sys.executable, "-c", _LOAD, resnet50()])
    statuses = [(1,), (1,), (0,)]
    runs = [
        [run_process(c, ok=ok) for c, ok in zip(commands, statuses, strict=True)] for _ in range(3)
    ]
    same, renumbered, peer = (min(column) for column in zip(*runs, strict=True))
    job = "`tfmsg diff` of two ResNet50s, against importing TensorFlow and loading one"
    yield Row(job, same[0], peer[0], gain=10)
    yield Row("The same, with every function renumbered", renumbered[0], peer[0], gain=10)
    yield Row("The same, peak memory", renumbered[1], peer[1], unit="MiB")
    small, large = ([_calls(count, op) for op in ("Relu", "Relu6")] for count in (10_000, 100_000))
    times = best_of(lambda: tfmsg.diff(*large), lambda: tfmsg.diff(*small), rounds=3)
    job = "`diff` for each node at 100,000 nodes, against 10,000"
    yield Row(job, times[0] / 100_000, times[1] / 10_000, within=2)
