"""`tfmsg convert`: between binary, text and JSON, and for an older TensorFlow or a CPU."""

from __future__ import annotations

import click

import tfmsg
from tfmsg.cli._input import open_model
from tfmsg.cli._options import file_options, json_option, output_options
from tfmsg.cli._output import check_json, format_for, report, write_model
from tfmsg.cli._progress import progress_bar

_EXAMPLES = """\b
Examples:
  tfmsg convert frozen.pb -o frozen.pbtxt
  tfmsg convert frozen.pb -o - --format json
  tfmsg convert my_model -o readable --format text
  tfmsg convert my_model -o older --target 2.4
  tfmsg convert my_model -o for_cpu --device cpu --float32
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
    "--device",
    type=click.Choice(["cpu"], case_sensitive=False),
    help="Make it run on a machine that has nothing else, or refuse.",
)
@click.option(
    "--float32",
    is_flag=True,
    help="Compute in float32 instead of float16 or bfloat16. Signatures keep their types.",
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
@json_option
def convert(
    path: str,
    output: str,
    force: bool,
    file_format: str | None,
    kind: str | None,
    target: str | None,
    device: str | None,
    float32: bool,
    strip_default_attrs: bool,
    drop_unknown_fields: bool,
    as_json: bool,
) -> None:
    """Convert to binary, text, JSON, an older TensorFlow, a CPU or float32.

    PATH is a SavedModel's folder or any message file. A SavedModel is written as a folder with its
    variables and assets, unless the output is named as a file. - is standard input or output.
    """
    check_json(as_json, output)
    model = open_model(path, None, kind, whole=True)
    changes: list[str] = []
    lines = []
    if target is not None or device is not None or float32:
        file_format = format_for(model, output, file_format)
        with progress_bar("Converting"):
            model = tfmsg.retarget(model, target, device=device, float32=float32)
        changes += model.notes
        goal = _goal(target, device, float32)
        lines.append(f"For {goal}:" if changes else f"{goal[0].upper()}{goal[1:]} needs no change.")
        lines += [f"  {change}" for change in changes]
    write_model(
        model,
        output,
        force,
        file_format,
        strip_default_attrs=strip_default_attrs,
        drop_unknown_fields=drop_unknown_fields,
    )
    report(output, as_json, {"output": output, "target": target, "changes": changes}, lines)


def _goal(target: str | None, device: str | None, float32: bool) -> str:
    """Say what the model is converted for, such as "TensorFlow 2.4 and a CPU"."""
    goals = []
    if target is not None:
        goals.append(f"TensorFlow {target}")
    if device is not None:
        goals.append("a CPU")
    if float32:
        goals.append("float32")
    return " and ".join(goals)
