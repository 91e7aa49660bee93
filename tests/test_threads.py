"""Threads may share what they only read, and tfmsg shares no message behind their backs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfmsg
from tests.racing import (
    PROTOBUF_RACES_IN_COLLECTIONS,
    during_collections,
    forced_switches,
    racing_threads,
)

EXAMPLE = Path(__file__).parents[1] / "examples" / "model"


def check_a_node(graph):
    node = tfmsg.NodeDef(name="y", op="MatMul", input=["a", "b"], attr={"T": {"type": 1}})
    for _ in range(200):
        tfmsg.ValidateNodeDef(node, add_defaults=True)
    return tfmsg.node_types(node)


def edit_a_graph(graph):
    x = graph["x"].outputs[0]
    return [dict(graph.add("MatMul", x, x).attrs) for _ in range(30)]


def read_unset_fields(graph):
    """An unset field gives its type's default instance, of which the process has one."""
    unset = tfmsg.MetaGraphDef()
    held = []
    for index in range(500):
        held += [[] for _ in range(index % 3)]  # This shifts where the collections fall.
        held.append(list(unset.graph_def().node()))
    return held, tfmsg.Graph(unset.graph_def()).to_message()


def run_jobs(graph):
    model = tfmsg.load(EXAMPLE)
    return str(tfmsg.check(model, target="2.4")), tfmsg.freeze(model).SerializeToString()


@pytest.mark.parametrize("work", [check_a_node, edit_a_graph, read_unset_fields, run_jobs])
def test_threads_that_share_nothing_are_safe_on_every_protobuf(work):
    def new_graph():
        """Each thread gets its own graph, which has already met its ops in the main thread."""
        x = {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": 1}}}
        graph = tfmsg.Graph(tfmsg.GraphDef(node=[x]))
        edit_a_graph(graph)
        return graph

    expected, graphs = work(new_graph()), [new_graph() for _ in range(8)]
    with forced_switches(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, graphs)) == [expected] * 8


LEFT_BEHIND = """
import gc, sys, threading, tfmsg
from google.protobuf.message import Message

def work():
    model = tfmsg.load(sys.argv[1])
    frozen = tfmsg.freeze(model, simplify=True)
    tfmsg.check(model, target="2.4"), tfmsg.summary(model), tfmsg.diff(model, model)
    tfmsg.export(frozen), tfmsg.warmup(model), tfmsg.slim(model, "count")
    tfmsg.retarget(model, "2.4")
    for node in frozen.to_message().node():
        tfmsg.ValidateNodeDef(node, add_defaults=True)
    print("done")

thread = threading.Thread(target=work)
thread.start()
thread.join()
gc.collect()
messages = [each for each in gc.get_objects() if issubclass(type(each), Message)]
assert messages, "the default instances must be found"
names = {each.DESCRIPTOR.full_name for each in messages if each.ByteSize()}
print(sorted(name for name in names if name.startswith("tensorflow.")))
"""


def test_jobs_leave_no_message_in_a_cache_of_the_process():
    done = subprocess.run(
        [sys.executable, "-c", LEFT_BEHIND, EXAMPLE], capture_output=True, text=True
    )
    assert done.stdout.split() == ["done", "[]"], done.stderr


def test_threads_may_share_what_they_only_read():
    def read(model):
        library = model.library
        functions = [library[name] for name in library] * 20
        return (
            [[node.op() for node in function.node_def()] for function in functions],
            [node.attr() == node.attr() for _ in range(5) for node in model.graph.node()],
            [library.instantiate(name).SerializeToString() for name in library],
            [trace.args for function in model.functions.values() for trace in function.traces],
            {name: array.tolist() for name, array in model.variables.items()},
        )

    expected = read(tfmsg.load(EXAMPLE))
    with racing_threads(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, [tfmsg.load(EXAMPLE)] * 4)) == [expected] * 4


def test_threads_may_read_one_message():
    graph = tfmsg.GraphDef(
        node=[{"name": str(i), "experimental_type": {"i": i}} for i in range(500)]
    )

    def read(_):
        held = [[node, node.experimental_type()] for _ in range(5) for node in graph.node()]
        return graph.ByteSizeLong(), sum(pair[1].i() for pair in held)

    with racing_threads(), ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, range(8))) == {(len(graph.SerializeToString()), 5 * 124750)}


@pytest.mark.skipif(PROTOBUF_RACES_IN_COLLECTIONS, reason="protobuf itself would crash")
@pytest.mark.parametrize(
    "step",
    [
        lambda function: function.signature(),
        lambda function: function.node_def(0),
        lambda function: next(iter(function.node_def())),
        lambda function: function.attr()["a"],
    ],
    ids=["singular", "index", "loop", "map"],
)
def test_a_read_that_interrupts_another_gets_a_handle_that_the_parent_knows(step):
    """The collector's callback stands for a thread that takes over in the middle of a read."""
    original = tfmsg.FunctionDef(signature={}, node_def=[{}], attr={"a": {}})
    parents, being_read, handles = [], [], []

    def interrupt():
        if being_read:
            handles.append(step(being_read.pop()))

    for threshold in range(1, 30):
        copies = [tfmsg.FunctionDef(original) for _ in range(200)]  # Nothing has stepped into them.
        with during_collections(interrupt, threshold):
            for parent in copies:
                being_read.append(parent)
                handles.append(step(parent))
                being_read.clear()
        parents += copies
    assert len(handles) > len(parents)
    for parent in parents:
        parent.Clear()
    assert all(handle.isNull() for handle in handles)
