"""The `tfmsg` command."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

import click

import tfmsg
from tfmsg import limits
from tfmsg.cli._printing import error_text

__all__ = ["main"]

_EXAMPLES = """\b
Examples:
  tfmsg show my_model --all
  tfmsg check my_model --target 2.12
  tfmsg diff old_model new_model
  tfmsg freeze my_model -o frozen.pb

Exit status: 0 on success, 1 on a finding, 2 on bad input or usage.
"""

# What a shell reports for SIGINT and SIGPIPE. click's own status, 1, would read as a finding.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Each public module here holds the command of its name, and is imported when that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = os.listdir(__path__[0])  # noqa: PTH208 - pkgutil takes longer to import.
        return sorted(name[:-3] for name in names if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"tfmsg.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except tfmsg.Error as error:
            raise _BadInput(error_text(error)) from error
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except BrokenPipeError:
            # Or Python would complain again as it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_PIPE_CLOSED)
        except MemoryError:
            raise _BadInput("out of memory") from None


def _set_limits(ctx: click.Context, option: click.Parameter, settings: tuple[str, ...]) -> None:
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
    """Read TensorFlow's models, graphs and functions without TensorFlow."""
