"""TensorFlow imports each frozen graph, and computes what it does from the SavedModel."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

import tfmsg
from tests.conformance import corpus, networks
from tests.conformance.freeze_cases import FREEZABLE, REFUSED

v1 = tf.compat.v1

ANY_DEVICE = v1.ConfigProto(allow_soft_placement=True)

STATE_OPS = {"VarHandleOp", "VariableV2", "ReadVariableOp", "ResourceGather"}


def components(key, info):
    """The frozen graph's keys, with the original's tensors."""
    if info.HasField("coo_sparse"):
        parts = "indices", "values", "dense_shape"
        return {f"{key}/{p}": getattr(info.coo_sparse, f"{p}_tensor_name") for p in parts}
    if info.HasField("composite_tensor"):
        return {f"{key}/{i}": c.name for i, c in enumerate(info.composite_tensor.components)}
    return {key: info.name}


def flat(infos):
    return {k: name for key, info in infos.items() for k, name in components(key, info).items()}


def example(x):
    features = {"x": x, "x2": 2 * x}
    lists = {key: {"float_list": {"value": [value]}} for key, value in features.items()}
    return tf.train.Example(features={"feature": lists}).SerializeToString()


def sample(key, tensor, seed):
    rng = np.random.default_rng([seed, *key.encode()])
    shape = [] if tensor.shape.rank is None else [2 if d is None else d for d in tensor.shape]
    if tensor.shape.rank is None and tensor.dtype == tf.string:
        shape = [2]
    if key.endswith("/dense_shape"):
        return np.array([2, 2])
    if key.endswith("/indices"):
        return np.array([[0, 1], [1, 0]])
    if tensor.dtype == tf.string:
        return np.full(shape, example(seed + 0.5), object)
    if tensor.dtype.is_integer:
        return np.array(rng.integers(2, size=shape) + 2 * seed, tensor.dtype.as_numpy_dtype)
    return rng.normal(size=shape).astype(tensor.dtype.as_numpy_dtype)


def original_runs(folder, key, tags=("serve",), load=v1.saved_model.load):
    """Feeds and results, from the loader that works as TensorFlow Serving's does."""
    with tf.Graph().as_default() as graph, v1.Session(config=ANY_DEVICE) as session:
        signature = load(session, tags, str(folder)).signature_def[key]
        inputs, outputs = flat(signature.inputs), flat(signature.outputs)
        runs = []
        for seed in range(2):
            feeds = {k: sample(k, graph.as_graph_element(name), seed) for k, name in inputs.items()}
            runs.append((feeds, session.run(outputs, {inputs[k]: v for k, v in feeds.items()})))
        return runs


def eager_runs(folder, key, tags=None):
    """The same from tf.saved_model.load, which finds the variables through the object graph."""
    model = tf.saved_model.load(str(folder), tags)
    signature = model.signatures[key]
    specs = signature.structured_input_signature[1]
    feeds = [{key: sample(key, spec, seed) for key, spec in specs.items()} for seed in range(2)]
    return [(feed, signature(**{k: tf.constant(v) for k, v in feed.items()})) for feed in feeds]


def assert_computes(frozen, runs):
    graph_def = v1.GraphDef.FromString(frozen.SerializeToString())
    nodes = [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
    assert not STATE_OPS.intersection(node.op for node in nodes)
    assert frozen.kept_calls or not any("PartitionedCall" in node.op for node in nodes)
    with tf.Graph().as_default(), v1.Session(config=ANY_DEVICE) as session:
        tf.import_graph_def(graph_def, name="")
        for feeds, expected in runs:
            assert frozen.inputs.keys() == feeds.keys()
            found = session.run(frozen.outputs, {frozen.inputs[k]: v for k, v in feeds.items()})
            assert found.keys() == expected.keys()
            for key, value in expected.items():
                assert_same(np.asarray(found[key]), np.asarray(value), key)


def assert_same(found, expected, key):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), key
    if expected.dtype == np.float32:  # TensorFlow folds and fuses more once values are constant.
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=key)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=key)


@pytest.mark.parametrize("name", FREEZABLE)
def test_made_model(name, tmp_path):
    FREEZABLE[name](folder := tmp_path / "model")
    runs = original_runs(folder, "serving_default")
    for simplify in False, True:
        assert_computes(tfmsg.freeze(folder, simplify=simplify), runs)


@pytest.mark.parametrize("name", ["every_read", "v1_flow_resource", "v1_partitioned_resource"])
def test_a_model_that_was_loaded_and_saved_again(name, tmp_path):
    FREEZABLE[name](tmp_path / "first")
    model = tf.saved_model.load(str(tmp_path / "first"))
    tf.saved_model.save(model, str(folder := tmp_path / "second"), model.signatures)
    assert_computes(tfmsg.freeze(folder), eager_runs(folder, "serving_default"))


def test_an_assertion_still_fails(tmp_path):
    FREEZABLE["checked"](tmp_path)
    feeds = {"x": np.zeros([1, 3]), "n": 100}
    with pytest.raises(tf.errors.InvalidArgumentError, match="x < y"):
        assert_computes(tfmsg.freeze(tmp_path), [(feeds, {})])


@pytest.mark.parametrize("name", ["compiled", "shared_function"])
def test_ignoring_noinline(name, tmp_path):
    FREEZABLE[name](tmp_path)
    assert tfmsg.freeze(tmp_path).kept_calls
    frozen = tfmsg.freeze(tmp_path, ignore_noinline=True)
    assert not frozen.kept_calls
    assert_computes(frozen, eager_runs(tmp_path, "serving_default"))


def test_an_input_with_a_default_in_the_signature_may_be_left_out(tmp_path):
    m = tf.Module()
    m.w, three = tf.Variable(2.0), tf.constant([3.0])
    specs = [tf.TensorSpec([None], name=name) for name in ("x", "scale")]
    m.f = tf.function(lambda x, scale=three: {"y": x * m.w * scale}, input_signature=specs)
    tf.saved_model.save(m, str(tmp_path), m.f)
    frozen = tfmsg.freeze(tmp_path)
    assert_computes(frozen, eager_runs(tmp_path, "serving_default"))
    del frozen.inputs["scale"]
    assert_computes(frozen, [({"x": [5.0]}, m.f([5.0]))])


def test_a_saver_that_reshapes(tmp_path):
    FREEZABLE["v1_reshaped_ref"](tmp_path)
    prefix = str(tmp_path / "variables" / "variables")
    values = [np.arange(6, dtype=np.float32)]
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["w"], shape_and_slices=[""], tensors=values)
    assert_computes(tfmsg.freeze(tmp_path), original_runs(tmp_path, "serving_default"))


def test_partitions_without_a_saver(tmp_path):
    FREEZABLE["v1_partitioned_resource"](tmp_path)
    model = tfmsg.load(tmp_path)
    model.message.proto.meta_graphs[0].ClearField("saver_def")
    (tmp_path / "saved_model.pb").write_bytes(model.message.SerializeToString())
    assert_computes(tfmsg.freeze(tmp_path), original_runs(tmp_path, "serving_default"))


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name, tmp_path):
    save, phrases = REFUSED[name]
    save(folder := tmp_path / "model")
    with pytest.raises(tfmsg.Error) as caught:
        tfmsg.freeze(folder)
    assert all(phrase in str(caught.value) for phrase in phrases), caught.value


@pytest.mark.parametrize(
    "build", [networks.convolutional, networks.recurrent, networks.attention, networks.embeddings]
)
@pytest.mark.parametrize("k", [tf_keras, keras], ids=["tf_keras", "keras3"])
def test_keras(k, build, tmp_path):
    model, rng = build(k), np.random.default_rng(0)
    for weight in model.weights:  # Zeros and ones would hide a mix-up.
        weight.assign(rng.uniform(0.1, 0.6, tuple(weight.shape)).astype(np.float32))
    if k is keras:
        model.export(str(tmp_path), verbose=False)
    else:
        model.save(str(tmp_path))
    assert_computes(tfmsg.freeze(tmp_path), eager_runs(tmp_path, "serving_default"))


# These lack a shard, some attrs, a variable, or the kernel of an op.
UNRUNNABLE = (
    *("keras3-chili", "tf-batch-function", "tf-bert", "tf-uninit-variable"),
    *("tf-trt2", "text-segmenter-hub", "tfx-tft-tf1", "tfx-tft-tf2"),
)
WITHOUT_CHECKPOINT = "explorer-simple-add", "tf-chunked"

# Why a signature of the corpus may be refused, and the ops that show the reason to be real.
REASONS = {
    "writes the variable": {"AssignAdd", "AssignAddVariableOp"},
    "needs an initializer": {"SimpleMLCreateModelResource", "SentencepieceOp"},
}


def is_rightly_refused(model, key, message):
    if "has no outputs" in message:
        return not model.signatures[key].outputs
    if "the asset" in message:
        return any(path.name in message for path in model.path.parent.glob("assets/*"))
    return any(reason in message and ops & model.ops.keys() for reason, ops in REASONS.items())


def import_only(session, tags, folder):
    """The Python loader insists on a checkpoint even if there are no variables."""
    meta_graph = SavedModelLoader(folder).get_meta_graph_def_from_tags(tags)
    tf.import_graph_def(meta_graph.graph_def, name="")
    return meta_graph


@corpus.every_item
def test_corpus(item):
    model = tfmsg.load(item.path)
    load = import_only if item.name in WITHOUT_CHECKPOINT else v1.saved_model.load
    for key in model.signatures if item.kind == "savedmodel" else ():
        frozen, refusal = None, ""
        try:
            frozen = tfmsg.freeze(model, key)
            frozen.SerializeToString()
        except tfmsg.Error as error:
            refusal = str(error)
        if item.name in UNRUNNABLE:
            with pytest.raises((tf.errors.OpError, ValueError)):
                original_runs(item.path, key, model.tags)
        elif refusal:
            assert is_rightly_refused(model, key, refusal), refusal
        else:
            assert_computes(frozen, original_runs(item.path, key, model.tags, load))
