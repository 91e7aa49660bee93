"""A model as HTML, with a picture, for notebooks."""

from __future__ import annotations

import base64

from tfmsg._html import MOST_ROWS, html_table, html_text
from tfmsg.analyses._draw._choose import draw
from tfmsg.errors import Error
from tfmsg.models import Model, message_text, parts_of
from tfmsg.saved_model import signature_text
from tfmsg.specs import tensor_text

_MOST_BOXES = 30


def model_html(model: Model) -> str:
    """Return the HTML that a notebook shows for a model: its signatures, functions and picture."""
    model = Model(parts_of(model).for_shapes)
    facts = [
        str(model.path or ""),
        model.tensorflow_version and f"TensorFlow {model.tensorflow_version}",
    ]
    if model.graph:
        facts.append(f"{len(parts_of(model).graph.node):,} nodes")
        facts.append(f"{len(parts_of(model).library.function):,} library functions")
    tensors = [
        (key, role, name, tensor_text(tensor.dtype, tensor.shape))
        for key, signature in model.signatures.items()
        for role, named in (("in", signature.inputs), ("out", signature.outputs))
        for name, tensor in named.items()
    ]
    own = [f for f in model.functions.values() if not f.path.startswith("signatures.")]
    functions = [(f.path, signature_text(f), len(f.traces)) for f in own[:MOST_ROWS]]
    lines = (message_text(model) or "").splitlines()
    if len(lines) > 2 * MOST_ROWS:
        lines = [*lines[: 2 * MOST_ROWS], "..."]
    text = "\n".join(map(html_text, lines))
    parts = [
        f"<p><b>{html_text(model.kind)}</b> {html_text(', '.join(filter(None, facts)))}</p>",
        html_table(["Signature", "", "Key", "Type"], tensors, len(tensors)),
        html_table(["Function", "Parameters", "Traces"], functions, len(own)),
        text and f"<pre>{text}</pre>",
        _picture(model),
    ]
    return f"<div>{''.join(parts)}</div>"


def _picture(model: Model) -> str:
    try:
        drawing = draw(model, max_nodes=_MOST_BOXES)
        data = base64.b64encode(drawing.svg().encode()).decode()
    except Error:  # Graphviz is not installed, or there is nothing to draw.
        return ""
    image = f'<img style="max-width: 100%" alt="" src="data:image/svg+xml;base64,{data}">'
    return f"<details><summary>{html_text(drawing.title)}</summary>{image}</details>"
