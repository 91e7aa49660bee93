"""`tfmsg match`: which trace a call runs, or why none fits."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import click

from tfmsg.cli._arguments import parse_call
from tfmsg.cli._input import open_model
from tfmsg.cli._options import json_option, model_options
from tfmsg.cli._printing import echo_json, echo_lines
from tfmsg.models import trace_overview
from tfmsg.saved_model import (
    NO_TRACES,
    Function,
    Match,
    Trace,
    arguments_text,
    find_function,
    signature_text,
)
from tfmsg.specs import structure_text

_EXAMPLES = """\b
An argument is VALUE or NAME=VALUE, and a value is a Python literal that may hold:
  float32[2,3]  int64[]  string[?]      a tensor; ? is an unknown size
  array(float64[2,3])                   a NumPy array, which an input signature casts
  RaggedTensorSpec([2,None],int32)      a composite tensor
  Point(x=float32[],y=1)                a namedtuple

\b
Examples:
  tfmsg match my_model encoder.call 'float32[8,3]' training=True
  tfmsg match my_model serving_default 'features=[[1,2,3]]'

Exit status: 0 if a trace fits, 1 if none does, 2 on bad input or usage.
"""


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Put a space before each negative number, so that click does not take it for an option."""
        spaced = [f" {arg}" if arg[:1] == "-" and arg[1:2].isdigit() else arg for arg in args]
        return super().parse_args(ctx, spaced)


@click.command(cls=_Command, epilog=_EXAMPLES)
@model_options
@click.argument("name", metavar="FUNCTION")
@click.argument("words", metavar="[ARGS]...", nargs=-1)
@json_option
def match(
    path: str, tags: str | None, kind: str | None, name: str, words: tuple[str, ...], as_json: bool
) -> None:
    """Say which trace a call runs, or why none fits.

    FUNCTION is an attribute path, as `tfmsg show` lists them, or a signature's key.
    """
    args, kwargs = parse_call(words)
    function = find_function(open_model(path, tags, kind).functions, name)
    result = function.match(*args, **kwargs)
    if as_json:
        echo_json(
            {
                "function": function.path,
                "signature": signature_text(function),
                "trace": result.trace and trace_overview(function, result.trace),
                "mismatches": [
                    {"trace": trace_overview(function, trace), "argument": place, "reason": reason}
                    for trace, place, reason in result.mismatches
                ],
            }
        )
    else:
        echo_lines(_report(function, result))
    if not result:
        sys.exit(1)


def _trace_line(function: Function, trace: Trace) -> str:
    arguments = arguments_text(function, trace)
    return f"  {function.traces.index(trace) + 1}. {trace.name}({arguments})"


def _report(function: Function, result: Match) -> Iterator[str]:
    yield function.path + signature_text(function)
    if result.trace:
        yield "The call runs:"
        yield _trace_line(function, result.trace)
        yield f"     returns {structure_text(result.trace.outputs)}"
        return
    yield "No trace fits the call:" if result.mismatches else NO_TRACES
    for mismatch in result.mismatches:
        yield _trace_line(function, mismatch.trace)
        yield f"     {mismatch}"
