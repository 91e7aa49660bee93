"""`tfmsg rename`: new keys for signatures, and for their inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable

import click

from tfmsg import rename_signature
from tfmsg.cli._input import open_model
from tfmsg.cli._options import (
    F,
    json_option,
    model_options,
    output_options,
    pairs,
    signature_option,
)
from tfmsg.cli._output import check_json, format_for, report, write_model

_EXAMPLES = """\b
Examples:
  tfmsg rename my_model --output-key output_0=scores -o renamed
  tfmsg rename my_model --signature-key serve=predict -o my_model --force
  tfmsg rename my_model --signature serve --input-key a=b --input-key b=a -o swapped
"""


def _key_option(role: str, help: str) -> Callable[[F], F]:
    return click.option(
        f"--{role}-key",
        f"{role}_keys",
        metavar="OLD=NEW",
        multiple=True,
        callback=pairs,
        help=help,
    )


@click.command(epilog=_EXAMPLES)
@model_options
@_key_option("input", "Rename an input.")
@_key_option("output", "Rename an output.")
@_key_option("signature", "Rename a signature.")
@signature_option("Rename inputs and outputs in this signature only, not in all that have them.")
@output_options
@json_option
def rename(
    path: str,
    tags: str | None,
    kind: str | None,
    input_keys: dict[str, str],
    output_keys: dict[str, str],
    signature_keys: dict[str, str],
    signature: str | None,
    output: str,
    force: bool,
    file_format: str | None,
    as_json: bool,
) -> None:
    """Rename signatures, inputs and outputs.

    PATH is a SavedModel or a MetaGraphDef. The new keys hold both for tf.saved_model.load and for
    sessions and servers. Each --*-key option can be repeated.
    """
    if not (input_keys or output_keys or signature_keys):
        raise click.UsageError("give at least one --input-key, --output-key or --signature-key")
    check_json(as_json, output)
    model = open_model(path, tags, kind)
    renamed = rename_signature(
        model,
        signature,
        input_keys=input_keys,
        output_keys=output_keys,
        signature_keys=signature_keys,
    )
    write_model(renamed, output, force, format_for(model, output, file_format))
    keys = {
        key: {"inputs": list(each.inputs), "outputs": list(each.outputs)}
        for key, each in renamed.signatures.items()
    }
    report(output, as_json, {"signatures": keys}, [])
