"""The `tfmsg` command."""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

import tfmsg
from tfmsg import limits
from tfmsg._wording import suggestion, visible
from tfmsg.cli._printing import discard_output, note, standard_streams

__all__ = ["PURPOSES", "main"]

# Each command's one-line summary is kept here, so that --help need not import every command.
PURPOSES = {
    "Look at a model": {
        "show": "Signatures, functions, and a graph's likely outputs.",
        "summary": "Layers, with their shapes, parameters and FLOPs.",
        "variables": "List the variables, or write them to a file.",
        "draw": "A picture of the network, its calls or its nodes.",
        "instantiate": "A function's nodes, as TensorFlow runs them.",
    },
    "Find trouble": {
        "check": "Will a TensorFlow release load it?",
        "diff": "What changed between two models?",
        "match": "Which trace does a call run, or why does none fit?",
    },
    "Make a graph for a converter": {
        "freeze": "One GraphDef that runs alone, with its weights in it.",
        "simplify": "The same results from fewer nodes.",
        "prune": "Only what some outputs need.",
        "inline": "Replace calls by the bodies of their functions.",
        "merge": "Put graphs or function libraries together.",
    },
    "Make a model for a browser": {
        "tfjs": "A graph model that TensorFlow.js runs.",
    },
    "Make a model for a server": {
        "export": "A SavedModel from a graph, a .meta or TensorFlow.js.",
        "slim": "Only what some signatures need.",
        "rename": "New keys for signatures, inputs and outputs.",
        "warmup": "Add requests that a server replays as it loads.",
        "convert": "To binary, text, JSON or an older TensorFlow.",
    },
}

_EXAMPLES = """\b
Examples:
  tfmsg show my_model --all
  tfmsg check my_model --target 2.12
  tfmsg diff old_model new_model
  tfmsg freeze my_model --simplify -o frozen.pb

Exit status: 0 on success, 1 on a finding, 2 on bad input or usage.
"""

# The exit statuses that a shell reports for SIGINT and SIGPIPE. click would exit with 1, which
# tfmsg reserves for a command that ran and found a problem or a difference.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Finds each command in the module of its name, and imports it only when it is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for commands in PURPOSES.values() for name in commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for purpose, commands in PURPOSES.items():
            with formatter.section(purpose):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"tfmsg.cli.{cmd_name}"), cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, names = args[0], self.list_commands(ctx)
        if name not in names and not ctx.resilient_parsing and (near := suggestion(name, names)):
            ctx.fail(f"No such command {name!r}.{near}")
        return super().resolve_command(ctx, args)

    def main(self, *args: Any, **options: Any) -> Any:
        with standard_streams(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *place, **more: note(f"Warning: {message}")
            return super().main(*args, **options)

    def make_context(self, *args: Any, **options: Any) -> click.Context:
        # --help and --version print during argument parsing, so a closed pipe can occur here too.
        with _exit_statuses():
            return super().make_context(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_statuses():
            try:
                return super().invoke(ctx)
            except click.ClickException as error:
                # Escape control characters, since the message can quote a name from a model file.
                error.message = visible(error.message)  # type: ignore[misc, unused-ignore]
                raise


@contextlib.contextmanager
def _exit_statuses() -> Iterator[None]:
    """Turn each kind of failure into its own exit status, since click would report 1."""
    try:
        yield
    except tfmsg.Error as error:
        raise _BadInput(str(error)) from error
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        discard_output()
        sys.exit(_PIPE_CLOSED)
    except MemoryError:
        raise _BadInput("out of memory") from None


def _set_limits(ctx: click.Context, option: click.Parameter, settings: tuple[str, ...]) -> None:
    """Apply each --limit NAME=NUMBER to `tfmsg.limits`."""
    for setting in settings:
        name, _, value = setting.partition("=")
        if name.upper() not in limits.__all__ or not value.isdecimal():
            raise click.BadParameter(
                f"expected NAME=NUMBER, with one of {', '.join(limits.__all__)}"
            )
        setattr(limits, name.upper(), int(value))


@click.group(
    cls=_Commands,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(tfmsg.__version__, prog_name="tfmsg", message="%(prog)s %(version)s")
@click.option(
    "--limit",
    metavar="NAME=NUMBER",
    multiple=True,
    callback=_set_limits,
    expose_value=False,
    help="Change one of tfmsg.limits.",
)
def main() -> None:
    """Read and change TensorFlow's models, graphs and functions without TensorFlow."""
