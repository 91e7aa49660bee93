"""`tfmsg convert`: between binary, text and JSON, and for an older TensorFlow."""

from __future__ import annotations

import click

from tfmsg.cli._input import open_model
from tfmsg.cli._options import file_options, output_options
from tfmsg.cli._output import write_model
from tfmsg.cli._printing import note
from tfmsg.cli._progress import progress_bar
from tfmsg.formats import prepared
from tfmsg.models import Model, parts_of

_EXAMPLES = """\b
Examples:
  tfmsg convert frozen.pb -o frozen.pbtxt
  tfmsg convert frozen.pb -o - --format json
  tfmsg convert my_model -o readable --format text
  tfmsg convert my_model -o older --target 2.4
  tfmsg convert my_model -o my_model --force --strip-default-attrs
"""


@click.command(epilog=_EXAMPLES)
@click.argument("path")
@output_options
@file_options
@click.option(
    "--target",
    metavar="RELEASE",
    help="Make it load in this TensorFlow, such as 2.4, or refuse if a result would change.",
)
@click.option(
    "--strip-default-attrs",
    is_flag=True,
    help="Leave out attrs that equal their defaults, which older releases may not know.",
)
@click.option(
    "--drop-unknown-fields",
    is_flag=True,
    help="Give up fields from a newer schema, which only binary can hold.",
)
def convert(
    path: str,
    output: str,
    force: bool,
    file_format: str | None,
    kind: str | None,
    target: str | None,
    strip_default_attrs: bool,
    drop_unknown_fields: bool,
) -> None:
    """Convert to binary, text, JSON or an older TensorFlow.

    PATH is a SavedModel's folder or any message file. A SavedModel is written as a folder with its
    variables and assets, unless the output is named as a file. - is standard input or output.
    """
    model = open_model(path, None, kind, whole=True)
    if target is not None:
        from tfmsg.jobs import retarget

        with progress_bar("Converting"):
            model = retarget(model, target)
    root = prepared(
        parts_of(model).root, strip=strip_default_attrs, drop_unknown=drop_unknown_fields
    )
    write_model(Model(parts_of(model).with_root(root)), output, force, file_format)
    if target is not None:
        note(
            f"For TensorFlow {target}:" if model.notes else f"TensorFlow {target} needs no change."
        )
        for change in model.notes:
            note(f"  {change}")
