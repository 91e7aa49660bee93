"""The docs' Python examples run as doctests. These are the commands and links in them."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from tfmsg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^\$ tfmsg (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
COMMANDS = [found for page in PAGES for found in COMMAND.findall(page.read_text("utf-8"))]


@pytest.mark.parametrize(("line", "expected"), COMMANDS, ids=[line for line, _ in COMMANDS])
def test_commands(line, expected, tmp_path, monkeypatch):
    """One that names the example model is run. The others are only parsed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    name, *arguments = shlex.split(line.partition("|")[0], comments=True)
    if "examples/model" not in arguments or ".svg" in line:
        command = main.get_command(None, name)
        command.make_parser(command.context_class(command)).parse_args(arguments)
        return
    result = CliRunner().invoke(main, [name, *arguments], catch_exceptions=False)
    assert result.exit_code in (0, 1), result.output
    assert doctest.OutputChecker().check_output(expected or "...", result.output, doctest.ELLIPSIS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
