"""Edits in a loop keep a tree's memory near its size, and its handles valid."""

import mmap
import sys
from pathlib import Path

import pytest

import tfmsg

MEBIBYTE = bytes(2**20)


def _resident_mebibytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * mmap.PAGESIZE / 2**20


def _heavy_node():
    return tfmsg.NodeDef(attr={"value": {"s": MEBIBYTE}})


def move(meta_graph):
    meta_graph.set_allocated_graph_def(meta_graph.release_graph_def())


def overwrite(meta_graph):
    meta_graph.mutable_graph_def().mutable_node(0).CopyFrom(_heavy_node())


def assign(meta_graph):
    meta_graph.mutable_graph_def().mutable_node()[0] = _heavy_node()


def fill_and_clear(meta_graph):
    meta_graph.mutable_saver_def().set_filename_tensor_name("x" * 2**20)
    meta_graph.clear_saver_def()


def add_and_remove(meta_graph):
    nodes = meta_graph.mutable_graph_def().mutable_node()
    nodes.Add(_heavy_node())
    nodes.RemoveLast()


def add_and_release(meta_graph):
    nodes = meta_graph.mutable_graph_def().mutable_node()
    nodes.Add(_heavy_node())
    nodes.ReleaseLast()


def insert_and_erase(meta_graph):
    attrs = meta_graph.mutable_graph_def().mutable_node(0).mutable_attr()
    attrs["other"].set_s(MEBIBYTE)
    attrs.erase("other")


def refill(meta_graph):
    library = meta_graph.mutable_graph_def().mutable_library()
    library.add_function().mutable_node_def().Add(_heavy_node())
    library.clear_function()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "edit",
    [
        move,
        overwrite,
        assign,
        fill_and_clear,
        add_and_remove,
        add_and_release,
        insert_and_erase,
        refill,
    ],
)
def test_editing_in_a_loop_does_not_grow(edit):
    meta_graph = tfmsg.MetaGraphDef(graph_def={"node": [_heavy_node(), {"name": "held"}]})
    held = meta_graph.mutable_graph_def().mutable_node(1)
    before = _resident_mebibytes()
    for _ in range(100):
        edit(meta_graph)
    assert _resident_mebibytes() - before < 30
    held.set_name("still held")
    assert meta_graph.graph_def().node(1).name() == "still held"


def test_a_borrowed_message_outlives_the_clearing_of_fields():
    meta_graph = tfmsg.MetaGraphDef()
    borrowed = meta_graph.proto
    for _ in range(5):
        fill_and_clear(meta_graph)
    borrowed.graph_def.node.add(name="written")
    assert meta_graph.graph_def().node(0).name() == "written"
