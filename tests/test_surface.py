"""What programs may rely on: names, members, parameters and command line flags.

surface.txt lists it. A change to it is thus made on purpose, and seen in review.
`python -m tests.test_surface` writes the file. The accessors of messages follow from the schema.
"""

import inspect
from pathlib import Path

import tfmsg
from tfmsg.cli import main
from tools.public_names import RESULTS, is_ours, own_members

PINNED = Path(__file__).with_name("surface.txt")


def parameters(function):
    """Without annotations, and with `...` for each default: neither is the same everywhere."""
    bare = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ...
        )
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def entry(name, value):
    value = getattr(value, "__func__", value)
    return name + parameters(value) if inspect.isfunction(value) else name


def members(cls):
    for name, value in own_members(cls).items():
        is_constructor = name == "__init__" and is_ours(value) and cls.__name__ not in RESULTS
        if is_constructor or not name.startswith("_"):
            yield entry(name, value)


def python_surface():
    for name in tfmsg.limits.__all__:
        yield f"limits.{name}"
    for module, prefix in (tfmsg, ""), (tfmsg.messages, "messages."):
        for name in module.__all__:
            value = getattr(module, name)
            yield entry(prefix + name, value)
            is_listed = prefix and name in tfmsg.__all__
            if isinstance(value, type) and not is_listed and not hasattr(value, "_generated"):
                yield from (f"{prefix}{name}.{member}" for member in members(value))


def command_surface():
    for name in "", *main.list_commands(None):
        command = main.get_command(None, name) or main
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("-")]
        yield from (" ".join(filter(None, ["tfmsg", name, flag])) for flag in flags)


def surface():
    return sorted([*python_surface(), *command_surface()])


def test_the_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
