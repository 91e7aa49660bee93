"""Small SavedModels to serve, written without TensorFlow."""

import numpy as np

import tfmsg


def _info(value, dtype, shape):
    return {"name": value.name, "dtype": dtype, "tensor_shape": tfmsg.TensorShape(shape).as_proto()}


def shop():
    """Return a model with the signatures `regress`, which parses Examples, `add` and `decode`."""
    graph = tfmsg.Graph()
    examples = graph.add("Placeholder", dtype="string", name="examples").outputs[0]
    none = np.array([], object)
    parse = graph.add(
        "ParseExampleV2",
        graph.add("Identity", examples),
        *(none, np.array([b"tags"], object), np.array([b"age", b"price"], object), none),
        [graph.constant([], "int64"), graph.constant([0.5, 1.5])],
        num_sparse=1,
        sparse_types=["string"],
        dense_shapes=[[], [2]],
        ragged_value_types=[],
        ragged_split_types=[],
    )
    price = graph.add("Sum", parse.outputs[-1], 1).outputs[0]
    a, b = (graph.add("Placeholder", dtype="float32", name=name).outputs[0] for name in "ab")
    total, difference = (graph.add(op, a, b).outputs[0] for op in ("AddV2", "Sub"))
    number = graph.add("StringToNumber", examples).outputs[0]
    strings = _info(examples, "DT_STRING", [None])
    signatures = {
        "regress": {
            "inputs": {"inputs": strings},
            "outputs": {"outputs": _info(price, "DT_FLOAT", [None])},
        },
        "add": {
            "inputs": {"a": _info(a, "DT_FLOAT", [None, 2]), "b": _info(b, "DT_FLOAT", [None, 1])},
            "outputs": {
                "sum": _info(total, "DT_FLOAT", None),
                "difference": _info(difference, "DT_FLOAT", None),
            },
        },
        "decode": {"inputs": {"text": strings}, "outputs": {"n": _info(number, "DT_FLOAT", None)}},
    }
    meta_graph = {
        "meta_info_def": {"tags": ["serve"]},
        "graph_def": graph.to_message(),
        "signature_def": signatures,
    }
    message = tfmsg.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    return tfmsg.load(message.SerializeToString())
