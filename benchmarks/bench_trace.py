"""Making ResNet50 take encoded images, against loading, wrapping and saving it in TensorFlow."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BUILD, Row, resnet50, run_process

_EXAMPLE = Path(__file__).parent.parent / "examples" / "image_classifier.py"

_WRAP = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
network = model.signatures["serving_default"]

def decode(data):
    return tf.image.resize(tf.io.decode_image(data, 3, expand_animations=False), [224, 224])

@tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
def classify(images):
    (scores,) = network(tf.map_fn(decode, images, fn_output_signature=tf.float32)).values()
    best, labels = tf.math.top_k(scores, 5)
    return {"labels": labels, "scores": best}

model.classify = classify
tf.saved_model.save(model, sys.argv[2], {"serving_default": network, "classify": classify})
"""


def rows() -> Iterator[Row]:
    model, output = resnet50(), BUILD / "classifier"

    def seconds(*program: object) -> float:
        shutil.rmtree(output, ignore_errors=True)
        return run_process([sys.executable, *program, model, output])[0]

    # In turns, so that both meet the same noise.
    rounds = [(min(seconds(_EXAMPLE) for _ in range(3)), seconds("-c", _WRAP)) for _ in range(2)]
    ours, peer = map(min, zip(*rounds, strict=True))
    job = "Add image decoding to ResNet50, against loading, wrapping and saving it in TensorFlow"
    yield Row(job, ours, peer, gain=10)
