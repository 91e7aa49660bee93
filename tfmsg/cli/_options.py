"""The arguments and options that several commands have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

STANDARD_STREAM = "-"
# The key under which click's `Context.meta` stores the value of --follow-links.
_FOLLOW_LINKS = "tfmsg.follow_links"

paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
json_lines_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one line of JSON for each PATH."
)
_kind_option = click.option(
    "--kind", metavar="MESSAGE", help="What a file holds, if its content does not tell."
)
_tags_option = click.option(
    "--tags", metavar="TAG,...", help="Which graph, in a SavedModel that has several."
)
ops_option = click.option(
    "--ops", "op_files", metavar="FILE", multiple=True, help="An OpList that declares custom ops."
)
noinline_option = click.option(
    "--ignore-noinline", is_flag=True, help="Inline even what is marked to stay a call."
)
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")
_output_option = click.option(
    "-o", "--output", required=True, metavar="PATH", help="Where to write the result."
)
format_option = click.option(
    "--format",
    "file_format",
    type=click.Choice(["binary", "text", "json"]),
    help="The output's format, if not the one that its suffix says (.pb, .pbtxt, .json).",
)


def signature_option(help: str) -> Callable[[F], F]:
    """Return a decorator that adds --signature, passed to the command as `signature`."""
    return click.option("--signature", metavar="KEY", help=help)


def signatures_option(help: str) -> Callable[[F], F]:
    """Return a decorator that adds a repeatable --signature, passed to the command as `keys`."""
    return click.option(
        "--signature", "keys", metavar="KEY", multiple=True, help=f"{help} Repeatable."
    )


def file_options(command: F) -> F:
    """Add the options --kind and --follow-links to a click command.

    --follow-links is not passed as an argument: the command calls `follows_links()` to get it.
    """

    def remember(ctx: click.Context, param: click.Parameter, is_given: bool) -> None:
        ctx.meta[_FOLLOW_LINKS] = is_given

    follow_links_option = click.option(
        "--follow-links",
        is_flag=True,
        callback=remember,
        expose_value=False,
        help="Follow links out of the model's folder, as for DVC or Bazel.",
    )
    return _kind_option(follow_links_option(command))


def follows_links() -> bool:
    """Return whether the running command was given --follow-links."""
    return bool(click.get_current_context().meta.get(_FOLLOW_LINKS))


def reading_options(command: F) -> F:
    """Add --tags, --kind and --follow-links."""
    return _tags_option(file_options(command))


def model_options(command: F) -> F:
    """Add PATH and the reading options: all that `open_model` needs."""
    return click.argument("path")(reading_options(command))


def output_options(command: F) -> F:
    """Add -o, --force and --format."""
    return _output_option(force_option(format_option(command)))


def folder_options(command: F) -> F:
    """Add -o and --force, for a result that is always a SavedModel's folder."""
    output = click.option(
        "-o", "--output", required=True, metavar="DIR", help="Where to write the model."
    )
    return output(force_option(command))


def pairs(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Parse the values of a repeatable option that takes OLD=NEW."""
    found: dict[str, str] = {}
    for value in values:
        old, _, new = value.partition("=")
        if not new:
            raise click.BadParameter(f"expected OLD=NEW, not {value!r}")
        if found.setdefault(old, new) != new:
            raise click.BadParameter(f"{old!r} is given two new names")
    return found
