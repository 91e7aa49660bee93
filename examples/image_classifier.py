"""Make an image classifier take JPEG, PNG, GIF or BMP bytes, and return its best labels.

A TensorFlow 2 model keeps its variables and signatures, and gains the signature "classify". Any
other model or graph is frozen, and saved with this as its only signature.
"""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path

import tfmsg
from tfmsg import Value, raw_ops as op

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("output")
parser.add_argument("--labels", type=Path, help="a label on each line; by default, class numbers")
parser.add_argument("--top", type=int, default=5, help="how many labels to return")
parser.add_argument("--scores", help="the scores' output: one of several, or a bare graph's tensor")
parser.add_argument("--size", type=int, default=224, help="for a model that takes any size")
parser.add_argument(
    "--range", type=float, nargs=2, default=[0, 255], help="the model's values for black and white"
)
args = parser.parse_args()

Network = Callable[..., Mapping[str, Value]]
IMAGES = [tfmsg.TensorSpec([None], "string")]


def classifier(network: Network, graph: tfmsg.Graph) -> Callable[[Value], dict[str, Value]]:
    """Return the function to trace. `graph` tells what the network takes and gives."""
    if len(graph.inputs) != 1 or (len(graph.outputs) != 1 and args.scores not in graph.outputs):
        parser.error(
            f"expected one input, and one output or --scores; the model takes {[*graph.inputs]} "
            f"and gives {[*graph.outputs]}"
        )
    ((input_key, pixels),) = graph.inputs.items()
    scores_key = args.scores or next(iter(graph.outputs))
    batch, height, width, channels = pixels.shape.dims or [None] * 4
    is_channels_first = height in (1, 3) and channels not in (1, 3, 4)
    if is_channels_first:
        channels, height, width = height, width, channels
    black, white = args.range

    def decode(data: Value) -> Value:
        image = op.DecodeImage(data, channels=channels or 3, expand_animations=False)
        size = [height or args.size, width or args.size]
        image = op.ResizeBilinear(image[None], size, half_pixel_centers=True)[0]
        image = op.Cast(image * ((white - black) / 255) + black, pixels.dtype)
        decoded: Value = op.Transpose(image, [2, 0, 1]) if is_channels_first else image
        return decoded

    def score(images: Value) -> Value:
        return network(**{input_key: images})[scores_key]

    def score_one(data: Value) -> Value:
        """For a model with a fixed batch size, fill the batch with one image."""
        return score(op.Tile(decode(data)[None], [batch, 1, 1, 1]))[0]

    def classify(images: Value) -> dict[str, Value]:
        scores = tfmsg.map_fn(score_one, images) if batch else score(tfmsg.map_fn(decode, images))
        best, labels = op.TopKV2(scores, min(args.top, scores.shape[-1] or args.top))
        if args.labels:
            labels = op.GatherV2(args.labels.read_text("utf-8").splitlines(), labels, 0)
        return {"labels": labels, "scores": best}

    return classify


model = tfmsg.load(args.model)
if "signatures.serving_default" in model.functions:
    with model.edit() as edit:
        classify = classifier(edit.signatures["serving_default"], edit.graph)
        edit.add_function("classify", classify, IMAGES)
        edit.add_signature("classify", function="classify")
else:
    frozen = tfmsg.freeze(model, outputs=None if model.signatures else args.scores)
    model = tfmsg.export(tfmsg.trace(classifier(frozen, tfmsg.Graph(frozen)), IMAGES))
model.save(args.output)
