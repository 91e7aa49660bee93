"""Write docs/api.md from the docstrings and from the commands' help.

With --check, write nothing and fail if the committed page is out of date.
"""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import click

import tfmsg
from tfmsg.cli import PURPOSES, main
from tools.docstring_markdown import code_block, escaped, paragraphs, signature
from tools.generated import update
from tools.public_names import RESULTS, TOPICS, is_ours, own_members

_INTRODUCTION = """\
These names, and those in `tfmsg.messages` and `tfmsg.limits`, are the whole API: import from
there, and not from the layers below. Results such as a `Model`, a `Function` or a `Visit` are
made by tfmsg, and their constructors are not part of it. The [commands](#commands) follow the
names."""

_ABOUT_COMMANDS = """\
Run them as `tfmsg` or `python -m tfmsg`. Results go to standard output, and progress and errors
to standard error. Each reporting command has `--json`. `-o` names an output, which appears
whole or not at all, and replaces another only with `--force`. A tensor is named in full, or by
an ending of its name that begins after a `/` and that no other has.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | A finding: a failed check, a difference, no match |
| 2 | Bad input or usage |
| 130, 141 | Ctrl-C; a closed pipe |"""

# What has no docstring of its own at run time.
_VALUES = {
    "NATIVE": "Whether the C extensions are in use. Without them, their Python twins are.",
    "Source": "What every job takes first: a path or a URL, bytes, a binary file, a message, a "
    "`Model`, a `Graph` or a `FrozenGraph`.",
    "limits": "The module that holds [every limit](limits.md) on size and depth.",
    "messages": "The module that holds every message of the schema.",
}


def page() -> Iterator[str]:
    yield "<!-- Generated from the docstrings: run 'make docs', and do not edit. -->"
    yield "# API and commands"
    yield "\n".join(["| Topic | Names |", "|---|---|", *map(_index_row, TOPICS)])
    yield _INTRODUCTION
    for topic, (guide, names) in TOPICS.items():
        yield f"## {topic}"
        yield f"See also [{guide.partition('#')[0]}]({guide})."
        for name in names.split():
            yield f"### `{name}`"
            yield from _described(name, getattr(tfmsg, name))
    yield "## Commands"
    yield _ABOUT_COMMANDS
    yield _options(main)
    for purpose, commands in PURPOSES.items():
        rows = [f"| [`{name}`](#tfmsg-{name}) | {text} |" for name, text in commands.items()]
        yield "\n".join([f"| {purpose} | |", "|---|---|", *rows])
    for name in (name for commands in PURPOSES.values() for name in commands):
        yield from _command(name)


def _index_row(topic: str) -> str:
    names = ", ".join(f"`{name}`" for name in TOPICS[topic][1].split())
    anchor = topic.lower().replace(" ", "-").replace(".", "")
    return f"| [{topic}](#{anchor}) | {names} |"


def _described(name: str, value: Any) -> Iterator[str]:
    if name in _VALUES:
        yield _VALUES[name]
    elif hasattr(value, "_generated"):
        yield f"The message `tensorflow.{name}`, with an [accessor](messages.md) for each field."
    elif isinstance(value, type):
        yield from _class(name, value)
    elif isinstance(value, ModuleType):
        yield from paragraphs(value.__doc__ or "")
    else:
        yield code_block(signature(name, value))
        yield from paragraphs(value.__doc__)


def _class(name: str, cls: Any) -> Iterator[str]:
    constructor = cls.__init__
    is_made_by_users = name not in RESULTS and not issubclass(cls, Exception)
    is_written = is_ours(constructor) and not dataclasses.is_dataclass(cls)
    if is_made_by_users and is_written:
        yield code_block(signature(name, constructor))
    yield from paragraphs(cls.__doc__)
    if is_made_by_users and is_written:
        yield from paragraphs(constructor.__doc__ or "")
    if bases := [f"`{base.__name__}`" for base in cls.__mro__[1:] if _is_public(base)]:
        yield f"It has all that {bases[0]} has."
    members = {key: value for key, value in own_members(cls).items() if not key.startswith("_")}
    if issubclass(cls, Exception) and "code" in members:
        yield f"Its `code` is {members.pop('code')!r}."
    functions = {key: found for key, value in members.items() if (found := _function_of(value))}
    unexplained = (key for key in members if f"    {key}:" not in cls.__doc__)
    if others := [f"`{key}`" for key in unexplained if key not in functions]:
        yield textwrap.fill(f"Members: {', '.join(others)}.", 100)
    if functions:
        yield "\n".join(_member(cls, key, members[key], each) for key, each in functions.items())


def _is_public(cls: type) -> bool:
    return getattr(tfmsg, cls.__name__, None) is cls


def _function_of(member: Any) -> Any:
    """Return the function behind a method or a property, or None for any other member."""
    for attribute in "__func__", "fget", "func":
        member = getattr(member, attribute, member)
    return member if inspect.isfunction(member) else None


def _member(cls: type, name: str, member: Any, function: Any) -> str:
    is_method = inspect.isroutine(getattr(member, "__func__", member)) and callable(member)
    head = signature(name, function)
    if not is_method and not isinstance(member, classmethod):
        head = head.replace("() ->", ":")
    text = "\n\n".join(paragraphs(function.__doc__ or inspect.getdoc(getattr(cls, name)) or ""))
    return f"- `{head}`\\\n{textwrap.indent(text, '  ')}" if text else f"- `{head}`"


def _command(name: str) -> Iterator[str]:
    context = click.Context(main)
    command = main.get_command(context, name)
    assert command is not None
    yield f"### `tfmsg {name}`"
    yield f"```text\ntfmsg {name} {' '.join(command.collect_usage_pieces(context))}\n```"
    texts = (inspect.cleandoc(text or "") for text in (command.help, command.epilog))
    description, examples = (list(filter(None, text.split("\n\n"))) for text in texts)
    yield from map(_help_paragraph, description)
    yield _options(command)
    yield from map(_help_paragraph, examples)


def _help_paragraph(text: str) -> str:
    """Return a paragraph of help. click keeps the lines of one that begins with a backspace."""
    return f"```text{text.strip()[1:]}\n```" if "\b" in text else escaped(text.strip())


def _options(command: click.Command) -> str:
    rows = ["| Option | Meaning |", "|---|---|"]
    for option in (each for each in command.params if isinstance(each, click.Option)):
        choices = " or ".join(getattr(option.type, "choices", ()))
        value = "" if option.is_flag else option.metavar or choices or "N"
        flags = f"{', '.join([*option.opts, *option.secondary_opts])} {value}".strip()
        default = f" By default, {option.default}." if option.show_default else ""
        cells = f"`{flags}`", escaped(option.help or "") + default
        rows.append("| {} | {} |".format(*(cell.replace("|", "\\|") for cell in cells)))
    return "\n".join(rows)


if __name__ == "__main__":
    update([("docs/api.md", ("\n\n".join(page()) + "\n").encode())], "make docs", __doc__)
