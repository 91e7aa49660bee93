"""`summary` lists each layer before the layers that use it."""

import random

import pytest
import tensorflow as tf

import tfmsg
from tests.conformance.cases.support import save_function


def test_summary_lists_attention_before_the_layers_that_use_it():
    """As in GPT-2 with its key/value cache: every `attn` row comes after the model's last layer."""
    weights = [tf.Variable(tf.ones([4, 4])) for _ in range(3)]

    def model(x):
        with tf.name_scope("attn"):
            keys = x @ weights[0]
            present = tf.stack([keys, keys])
            hidden = tf.nn.softmax(keys)
        with tf.name_scope("mlp"):
            hidden = tf.tanh(hidden @ weights[1])
        with tf.name_scope("head"):
            logits = hidden @ weights[2]
        return {"logits": logits, "past_key_values": present}

    save_function("m", model, tf.TensorSpec([1, 4], name="x"), weights=weights)
    names = [layer.name for layer in tfmsg.summary("m").layers]
    assert [name for name in names if name in ("attn", "mlp", "head")] == ["attn", "mlp", "head"]


@pytest.mark.parametrize("seed", range(10))
def test_layers_whose_nodes_are_mixed_come_before_their_users(seed):
    rng, outputs = random.Random(seed), []
    with tf.Graph().as_default() as graph:
        tensors = [tf.compat.v1.placeholder(tf.float32, [1, 4], "x")]
        for index in range(8):
            with tf.name_scope(f"layer{index}"):
                tensors.append(tf.tanh(rng.choice(tensors) + rng.choice(tensors)))
        for index in rng.sample(range(8), 8):
            with graph.name_scope(f"layer{index}/"):
                outputs.append(tf.sigmoid(tensors[index + 1]).name)
    layers = tfmsg.summary(graph.as_graph_def(), outputs=outputs).layers
    names = [layer.name for layer in layers]
    assert len(names) == 9
    for position, layer in enumerate(layers):
        assert set(layer.inputs) <= set(names[:position])
