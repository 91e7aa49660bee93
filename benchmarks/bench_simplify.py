"""Simplifying, against Grappler and `optimize_for_inference`: nodes, time and memory."""

import contextlib
import io
import statistics
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import tfmsg
from benchmarks.bench_freeze import freeze_rows
from benchmarks.bench_graph import LARGE, SMALL
from benchmarks.harness import BUILD, Row, best_of

FREEZE_AND_GRAPPLER = """
import sys, tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from benchmarks.bench_simplify import grappler
model = tf.saved_model.load(sys.argv[1])
frozen = convert_variables_to_constants_v2(model.signatures["serving_default"])
graph = grappler(frozen.graph.as_graph_def(), [t.op.name for t in frozen.outputs + frozen.inputs])
with open(sys.argv[2], "wb") as file:
    file.write(graph.SerializeToString())
"""


def grappler(graph: Any, keep: list[str]) -> Any:
    """Run TensorFlow's optimizer with aggressive folding, the debug stripper and no remapper."""
    import tensorflow as tf
    from tensorflow.python.grappler import tf_optimizer

    with tf.Graph().as_default():
        tf.import_graph_def(graph, name="")
        meta_graph = tf.compat.v1.train.export_meta_graph()
    for node in meta_graph.graph_def.node:  # Loops would grow into Switch and Merge.
        node.attr.pop("_lower_using_switch_merge", None)
    meta_graph.collection_def["train_op"].node_list.value.extend(keep)
    config = tf.compat.v1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.constant_folding, options.debug_stripper = options.AGGRESSIVE, options.ON
    options.remapping, options.min_graph_nodes = options.OFF, -1
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def _peer_nodes(frozen: tfmsg.FrozenGraph) -> int:
    """Return the nodes that the better of TensorFlow's two tools leaves."""
    import tensorflow as tf
    from tensorflow.python.tools.optimize_for_inference_lib import optimize_for_inference

    graph = tf.compat.v1.GraphDef.FromString(frozen.SerializeToString())
    inputs, outputs = (
        [name.partition(":")[0] for name in side.values()]
        for side in (frozen.inputs, frozen.outputs)
    )
    results = [grappler(graph, outputs + inputs)]
    types = {node.name: node.attr["dtype"].type for node in graph.node if node.name in inputs}
    with contextlib.suppress(ValueError):  # It refuses some graphs.
        results.append(optimize_for_inference(graph, inputs, outputs, [types[n] for n in inputs]))
        if not results[-1].library.function:  # It drops the bodies that its loops need.
            results[-1].library.CopyFrom(graph.library)
    return min(len(g.node) + sum(len(f.node_def) for f in g.library.function) for g in results)


def exported_models(kinds: Container[str] | None = None) -> Iterator[tuple[str, Path]]:
    """Yield a dozen Keras models or those of these kinds, each exported on first use."""
    import keras
    import tf_keras

    from tests.conformance import networks

    def resnet(k: Any) -> Any:
        return k.applications.ResNet50(weights=None)

    def mobilenet(k: Any) -> Any:
        return k.applications.MobileNetV2(weights=None)

    def efficientnet(k: Any) -> Any:
        return k.applications.EfficientNetB0(weights=None)

    both = networks.unet, networks.temporal, networks.recurrent, networks.transformer
    for k, large in (tf_keras, [resnet, efficientnet]), (keras, [mobilenet, efficientnet]):
        for build in *large, *both:
            if kinds is not None and build.__name__ not in kinds:
                continue
            path = BUILD / f"{build.__name__}-{k.__name__}"
            if not path.exists():
                with contextlib.redirect_stdout(io.StringIO()):
                    networks.export(build(k), path.with_suffix(".partial")).rename(path)
            yield f"{build.__name__} ({k.__name__})", path


def node_rows() -> Iterator[Row]:
    counts = []
    for name, path in exported_models():
        ours = tfmsg.freeze(path, "serving_default", simplify=True, strip_asserts=True)
        counts.append((sum(ours.ops.values()), _peer_nodes(tfmsg.freeze(path, "serving_default"))))
        yield Row(f"Simplify {name}", *counts[-1], "nodes")
    means = map(statistics.geometric_mean, zip(*counts, strict=True))
    yield Row("Simplify, geometric mean", next(means), next(means), "nodes", within=0.95)


def _layers(size: int) -> tfmsg.GraphDef:
    """A chain in which each link has work for several passes."""
    graph = tfmsg.Graph()
    y = graph.add("Placeholder", dtype="float32", shape=[None, 2], name="x")
    while len(graph) < size:
        y = graph.add("Mul", graph.add("MatMul", y, [[1, 2], [3, len(graph)]]), 0.5)
        y = graph.add("Relu", graph.add("Reshape", graph.add("Identity", y), graph.add("Shape", y)))
    message: tfmsg.GraphDef = graph.to_message()
    return message


def rows() -> Iterator[Row]:
    yield from freeze_rows("Freeze and simplify", ["--simplify"], FREEZE_AND_GRAPPLER, gain=25)

    large, small = _layers(LARGE), _layers(SMALL)
    times = best_of(lambda: tfmsg.simplify(large), lambda: tfmsg.simplify(small), rounds=2)
    job = "simplify, chain: a node of 100,000 against one of 10,000"
    yield Row(job, times[0] / LARGE, times[1] / SMALL, within=2)
    yield from node_rows()
