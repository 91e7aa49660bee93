"""`tfmsg warmup`: a copy of a SavedModel with requests for TensorFlow Serving to replay."""

from __future__ import annotations

import click

import tfmsg
from tfmsg._wording import count
from tfmsg.cli._input import open_model
from tfmsg.cli._options import (
    folder_options,
    json_option,
    model_options,
    signatures_option,
)
from tfmsg.cli._output import check_folder, format_for, report, write_model
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import from_option
from tfmsg.models import parts_of
from tfmsg.saved_model import WARMUP_FILE, read_warmup
from tfmsg.serving import read_npz
from tfmsg.specs import GivenSpec, parse_spec, tensor_text
from tfmsg.tensors import read_shape

_EXAMPLES = """\b
Examples:
  tfmsg warmup my_model -o warm
  tfmsg warmup my_model --from 'image=float32[8,224,224,3]' -o my_model --force
  tfmsg warmup my_model --signature serving_default --from batch.npz -o warm
"""


@click.command(epilog=_EXAMPLES)
@model_options
@from_option(
    "An input's shape, or a file of arrays named by key. Each file makes a request.",
    "KEY=TYPE|FILE.npz,...",
)
@signatures_option("Only this signature.")
@click.option(
    "--batch-size", type=click.IntRange(1), default=1, help="For an unknown first dimension."
)
@folder_options
@json_option
def warmup(
    path: str,
    tags: str | None,
    kind: str | None,
    inputs: list[str],
    keys: tuple[str, ...],
    batch_size: int,
    output: str,
    force: bool,
    as_json: bool,
) -> None:
    """Add warmup requests for TensorFlow Serving.

    PATH is a SavedModel. Its copy gets a request for each signature, in place of any that it had.
    An input that is not given is its default, or else zeros, empty strings or a small tf.Example.
    """
    check_folder(output)
    files = [text for text in inputs if text.lower().endswith(".npz")]
    specs = dict(_shaped_input(text) for text in inputs if text not in files)
    model = open_model(path, tags, kind)
    samples = [read_npz(file) | specs for file in files] or [specs]
    with progress_bar("Making requests"):
        result = tfmsg.warmup(model, samples, signatures=keys, batch_size=batch_size)
    requests = [
        {
            "signature": request.model_spec.signature_name,
            "inputs": {
                key: tensor_text(tensor.dtype, read_shape(tensor.tensor_shape))
                for key, tensor in sorted(request.inputs.items())
            },
        }
        for request in (log.predict_log.request for log in read_warmup(parts_of(result).files))
    ]
    write_model(result, output, force, format_for(model, output, None))
    line = f"Wrote {count(len(requests), 'request')} to {output.rstrip('/')}/{WARMUP_FILE}."
    report(output, as_json, {"file": WARMUP_FILE, "requests": requests}, [line])


def _shaped_input(text: str) -> tuple[str, GivenSpec]:
    """Parse KEY=TYPE into an input's key and its spec, which must have a shape."""
    key, _, declared = text.partition("=")
    if not declared or (spec := parse_spec(declared)).shape is None:
        raise click.UsageError(f"--from needs a shape, as in '{key}=[1,3]'")
    return key, spec
