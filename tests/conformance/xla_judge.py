"""Run by the Python of any TensorFlow 2: calls each SavedModel whose path it reads on its input.

Each answer is a line: "verdict OK" and the result as JSON, or the error's class and message.
"""

import json
import sys

import tensorflow as tf

X = [[0.25, -1.0, 2.0, 0.5], [3.0, 0.5, -4.0, 1.0]]


def call(path):
    model = tf.saved_model.load(path)
    signature = model.signatures["serving_default"]
    (key,) = signature.structured_input_signature[1]
    (result,) = signature(**{key: tf.constant(X)}).values()
    return result.numpy().tolist()


def main():
    for line in sys.stdin:
        try:
            answer = f"OK {json.dumps(call(line.rstrip()))}"
        except Exception as error:
            answer = f"{type(error).__name__} {str(error)[-600:]!r}"
        print("verdict", answer, flush=True)


if __name__ == "__main__":
    main()
