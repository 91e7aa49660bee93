"""The options that name tensors (--to, --from, --set), and control freezing and simplifying."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

import click

from tfmsg._wording import aligned
from tfmsg.cli._options import F
from tfmsg.passes import PASSES


def to_option(help: str) -> Callable[[F], F]:
    """Return a decorator that adds --to, passed to the command as the list `outputs`."""
    return _list_option("--to", "outputs", "[KEY=]TENSOR,...", help)


def from_option(help: str, metavar: str = "[KEY=]TENSOR[=TYPE],...") -> Callable[[F], F]:
    """Return a decorator that adds --from, passed to the command as the list `inputs`."""
    help += " TYPE is such as float32, '[?,3]' or 'float32[?,3]'."
    return _list_option("--from", "inputs", metavar, help)


def _list_option(flag: str, name: str, metavar: str, help: str) -> Callable[[F], F]:
    return click.option(
        flag,
        name,
        metavar=metavar,
        multiple=True,
        callback=lambda _context, _option, texts: items(texts),
        help=f"{help} Repeatable.",
    )


def set_option(command: F) -> F:
    """Add `--set`, which gives the command `values`: a dict from names to the text of values."""
    return click.option(
        "--set",
        "values",
        metavar="TENSOR=VALUE",
        multiple=True,
        callback=lambda _context, _option, texts: dict(map(_value, texts)),
        help="Make an input a constant, as in is_training=False. Repeatable.",
    )(command)


def freezing_options(command: F) -> F:
    """Add the options of the commands that freeze: --to, --from, --set, --checkpoint, --writes."""
    options: list[Callable[[F], F]] = [
        to_option("The tensors to compute, in place of a signature's."),
        from_option("Cut here, or fix an input's shape."),
        set_option,
        click.option(
            "--checkpoint", metavar="PATH", help="The variables, if they are not beside PATH."
        ),
        click.option(
            "--writes",
            type=click.Choice(["refuse", "drop", "expose"]),
            default="refuse",
            help="If a write to a variable may reach an output: refuse (the default), keep the "
            "saved value, or make the variable an input and an output.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def items(texts: tuple[str, ...]) -> list[str]:
    """Return the items of a repeated option. Commas separate them too, except within brackets."""
    found = (item for text in texts for item in re.findall(r"(?:\[[^\]]*\]?|[^,])+", text))
    return [item.strip() for item in found if item.strip()]


def _value(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"expected TENSOR=VALUE, as in is_training=False, not {text!r}")
    return name.strip(), value


skip_option = click.option(
    "--skip",
    metavar="PASS,...",
    multiple=True,
    callback=lambda _context, _option, texts: items(texts),
    help=f"Leave out some of the passes: {', '.join(PASSES)}.",
)
_strip_option = click.option(
    "--strip-asserts", is_flag=True, help="Also remove the assertions that may fail."
)


def simplify_options(command: F) -> F:
    """Add --skip and --strip-asserts."""
    return skip_option(_strip_option(command))


def op_table(before: Mapping[str, int], after: Mapping[str, int]) -> list[str]:
    """Return the lines of a table of node counts per op, before and after a change.

    The most common op comes first, and the last row has the totals.
    """
    ops = sorted({*before, *after}, key=lambda op: (-before.get(op, 0), -after.get(op, 0), op))
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in ops]
    counts.append(("all", sum(before.values()), sum(after.values())))
    rows = [[op, f"{old:>7,}", f"{new:>7,}"] for op, old, new in counts]
    return aligned([["op", " before", "  after"], *rows], "  ")
