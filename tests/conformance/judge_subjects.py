"""The models that the standing judge gives to each job, and what to feed and fetch in each."""

import collections
import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.saved_model import loader_impl

from tests.conformance import corpus
from tests.conformance.judge_cache import cached, cached_path, digest
from tests.conformance.judge_exports import EXPORTS

_SHARED = {i.name: i for i in corpus.items(["savedmodel", "metagraph", "graphdef", "tfjs"])}
KINDS = {name: item.kind for name, item in _SHARED.items()} | dict.fromkeys(EXPORTS, "savedmodel")

# For inputs whose shape the file gives wrongly or leaves too open. TensorFlow can even abort on
# an input of the wrong rank.
_SHAPES = {
    "fsrcnn-frozen": {"IteratorGetNext": [1, 8, 8, 1]},
    "gd-onnx-lstm": {"keep_prob": []},
    "gd-tract-hey-snips": {"inputs": [200, 40]},
    "java-python-functions": {"input": []},
    "kws-crnn": {"wav_data": []},
    "kws-dscnn": {"wav_data": []},
    "serving-counter": {"delta": []},
    "serving-hp3-tf1": {"x": [2, 1], "inputs": [2, 1]},
}

_INIT_KEY = "__saved_model_init_op"
_MOST_GRAPH_OUTPUTS = 6
_WITHOUT_OUTPUTS = "NoOp", "Assert"
_READS = "Variable", "VariableV2", "ReadVariableOp"
# Stateful ops whose results are the same in every run.
_REPEATABLE = (*_READS, "VarHandleOp", "TensorArray", "Stack", "Assert", "If", "While", "Case")


class Call(NamedTuple):
    """A signature, or a stand-in for one. `inputs` and `outputs` give the tensor for each key."""

    inputs: dict
    outputs: dict
    feeds: dict


class Subject(NamedTuple):
    """`startup` has the steps that prepare a session of the bare graph, as (node, feeds)."""

    name: str
    item: corpus.Item
    digest: str
    tags: tuple
    calls: dict
    startup: list

    @property
    def path(self):
        return self.item.path

    @property
    def functions(self):
        """The tf.functions to call besides the signatures. Only these are known to be pure."""
        return ["f"] if self.name.startswith("module_") else []

    def needed(self):
        """Return every name that the judge runs, fetches or feeds in the bare graph."""
        names = [name for node, feeds in self.startup for name in (node, *feeds)]
        for call in self.calls.values():
            names += [*call.inputs.values(), *call.outputs.values()]
        return list(dict.fromkeys(names))


@functools.cache
def subject(name):
    if name in EXPORTS:
        folder = cached_path(name, ("judge_exports.py",), EXPORTS[name])
        item = corpus.Item(name, "savedmodel", folder, folder / "saved_model.pb", False)
    else:
        item = _SHARED[name]
    files = digest(item.file.parent)
    return Subject(name, item, files, *cached((str(item.path), files), lambda: _describe(item)))


def tf_function_paths(item):
    """Return an attribute path to each tf.function of a SavedModel. Concrete ones are left out."""
    nodes = item.meta_graph().object_graph_def.nodes
    paths = {0: ()} if nodes else {}
    pending = collections.deque(paths)
    while pending:
        parent = pending.popleft()
        for child in nodes[parent].children:
            if child.node_id not in paths:
                paths[child.node_id] = (*paths[parent], child.local_name)
                pending.append(child.node_id)
    return [".".join(path) for index, path in paths.items() if nodes[index].HasField("function")]


def _describe(item):
    if item.kind == "tfjs":  # TensorFlow cannot read the original, so only `check` judges.
        return (), {}, []
    meta_graph = item.meta_graph()
    startup, shapes = list(_startup(item, meta_graph)), _SHAPES.get(item.name, {})
    calls = {
        key: _signature_call(signature, shapes)
        for key, signature in sorted(meta_graph.signature_def.items())
        if item.kind == "savedmodel" and signature.outputs and key != _INIT_KEY
    }
    if item.kind != "savedmodel":
        calls = _graph_calls(meta_graph.graph_def, shapes, feed_variables=not startup)
    return tuple(meta_graph.meta_info_def.tags), calls, startup


def _startup(item, meta_graph):
    saver, is_folder = meta_graph.saver_def, item.kind == "savedmodel"
    prefix = item.path / "variables" / "variables" if is_folder else item.path.with_suffix("")
    if saver.restore_op_name and prefix.with_name(f"{prefix.name}.index").exists():
        yield saver.restore_op_name, {saver.filename_tensor_name: str(prefix)}
    if not is_folder:
        return
    init, collections = meta_graph.signature_def.get(_INIT_KEY), meta_graph.collection_def
    nodes = [info.name for info in init.outputs.values()] if init else []
    for key in "saved_model_main_op", "legacy_init_op":
        nodes += collections[key].node_list.value if key in collections else []
    if nodes:
        yield nodes[0], loader_impl.get_asset_tensors(str(item.path), meta_graph)


def _signature_call(signature, shapes):
    inputs = {key: info for key, info in sorted(signature.inputs.items()) if info.name}
    feeds = {k: sample(k, i.dtype, shapes.get(k, i.tensor_shape)) for k, i in inputs.items()}
    outputs = {key: info.name for key, info in sorted(signature.outputs.items()) if info.name}
    return Call({key: info.name for key, info in inputs.items()}, outputs, feeds)


def sample(key, dtype, shape):
    """Return a value that differs from one key to the next, so that a swap shows."""
    dtype, rng = tf.as_dtype(dtype).base_dtype, np.random.default_rng(list(key.encode()))
    shape = tf.TensorShape(shape)
    dims = [2] if shape.rank is None else [2 if size is None else size for size in shape]
    if dtype == tf.string:
        if "wav" in key:
            sound = rng.uniform(-0.5, 0.5, [16000, 1]).astype(np.float32)
            return np.full(dims, tf.audio.encode_wav(sound, 16000).numpy(), object)
        if any(word in key.lower() for word in ("example", "inputs")):
            features = {
                name: {"float_list": {"value": [rng.uniform()]}} for name in ("x", "x2", "b")
            }
            example = tf.train.Example(features={"feature": features})
            return np.full(dims, example.SerializeToString(deterministic=True), object)
        return np.resize(np.array([b"a", b"b", b"c"], object), dims)
    if not dtype.is_numpy_compatible:
        return np.zeros(dims)
    return np.asarray(rng.uniform(0.1, 1.9, dims)).astype(dtype.as_numpy_dtype)


def _graph_calls(graph_def, shapes, feed_variables):
    """A bare graph has no signatures: take each of the last tensors that compute repeatably."""
    nodes = {node.name: node for node in graph_def.node}
    users = {name: [] for name in nodes}
    for node in graph_def.node:
        for name in _producers(node):
            users.setdefault(name, []).append(node.name)
    unusable = _reach([n for n, node in nodes.items() if not _is_repeatable(node)], users.get)

    def upstream(name):
        return _reach([name], lambda n: _producers(nodes[n]) if n in nodes else ())

    unusable |= {name for name, node in nodes.items() if node.op in _WITHOUT_OUTPUTS}
    ends = [name for name in nodes if name not in unusable and unusable.issuperset(users[name])]
    fed_ops = ("Placeholder", *_READS) if feed_variables else ("Placeholder",)
    calls = {}
    for end in sorted(ends, key=lambda name: -len(upstream(name)))[:_MOST_GRAPH_OUTPUTS]:
        fed = [nodes[n] for n in sorted(upstream(end)) if n in nodes and nodes[n].op in fed_ops]
        feeds = {n.name: _sample_for(n, nodes, shapes) for n in fed if "dtype" in n.attr}
        calls[end] = Call({name: f"{name}:0" for name in feeds}, {end: f"{end}:0"}, feeds)
    return calls


def _is_repeatable(node):
    if (op := op_def_registry.get(node.op)) is None:
        return True
    if any(arg.is_ref for arg in op.input_arg) or not op.output_arg:
        return node.op in _WITHOUT_OUTPUTS
    return not op.is_stateful or node.op.startswith(_REPEATABLE) or "PartitionedCall" in node.op


def _sample_for(node, nodes, shapes):
    holder = nodes.get(node.input[0], node) if node.op == "ReadVariableOp" else node
    shape = shapes.get(node.name, holder.attr["shape"].shape if "shape" in holder.attr else None)
    return sample(node.name, node.attr["dtype"].type, shape)


def _producers(node):
    return [name.lstrip("^").partition(":")[0] for name in node.input]


def _reach(starts, neighbours):
    found, pending = set(), list(starts)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += neighbours(name)
    return found
