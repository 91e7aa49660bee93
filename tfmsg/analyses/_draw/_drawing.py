"""A picture as plain data, and its DOT, Mermaid, SVG and PNG forms.

Names from a file appear only inside labels, escaped. Boxes and frames are named by numbers.
"""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfmsg._wording import visible
from tfmsg.errors import UnavailableError

LONGEST_LINE = 48


class _Style(NamedTuple):
    fill: str
    border: str
    dot_shape: str
    mermaid_shape: str


_STYLES = {
    "op": _Style("#ffffff", "#57606a", 'style="filled,rounded"', "({})"),
    "input": _Style("#dafbe1", "#1a7f37", 'style="filled,rounded"', "([{}])"),
    "output": _Style("#ffe2d1", "#bc4c00", 'style="filled,rounded"', "([{}])"),
    "value": _Style("#fff8c5", "#9a6700", "style=filled", "[{}]"),
    "function": _Style("#ddf4ff", "#0969da", "style=filled", "[[{}]]"),
    "layer": _Style("#ddf4ff", "#0969da", 'style="filled,rounded"', "({})"),
    "folded": _Style("#eaeef2", "#57606a", "style=filled, shape=box3d", "[/{}/]"),
    "outside": _Style("#ffffff", "#8c959f", 'style="filled,dashed"', "[{}]"),
}


class Box(NamedTuple):
    """A box. `kind` is op, layer, input, output, value, function, folded or outside."""

    lines: tuple[str, ...]
    kind: str
    scope: tuple[str, ...] = ()


class Arrow(NamedTuple):
    """An arrow between two boxes, given by their indices. A dashed arrow carries no data."""

    source: int
    target: int
    label: str = ""
    dashed: bool = False


class Drawing(NamedTuple):
    """A picture, as `draw` returns it. A notebook displays it.

    Attributes:
        title: The text above it.
        boxes: Each has its `lines` of text, its `kind`, and the `scope` of frames around it.
        arrows: Each has a `source` and a `target` among the boxes, a `label`, and `dashed`.
        across: Whether it runs from left to right, and not downwards.
    """

    title: str
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]
    across: bool = False

    def dot(self) -> str:
        """Return the picture in Graphviz's DOT language."""

        def box(index: int, box: Box) -> str:
            fill, border, shape, _ = _STYLES[box.kind]
            colors = f'fillcolor="{fill}", color="{border}"'
            return f"n{index} [label={_dot_text(*box.lines)}, {shape}, {colors}];"

        def frame(index: int, name: str) -> str:
            style = 'labeljust=l; fontsize=10; style=rounded; color="#afb8c1"; bgcolor="#f6f8fa";'
            return f"subgraph cluster_{index} {{ label={_dot_text(name)}; {style}"

        lines = [
            f"graph [label={_dot_text(self.title)}, labelloc=t];",
            'graph [fontname="Helvetica", fontsize=13];',
            f"graph [rankdir={self._direction}, nodesep=0.25, ranksep=0.25, pad=0.15];",
            'node [shape=box, fontname="Helvetica", fontsize=10, height=0.3, margin="0.12,0.05"];',
            'edge [fontname="Helvetica", fontsize=9, fontcolor="#57606a", color="#6e7781"];',
            "edge [arrowsize=0.6];",
            *self._nested(box, frame, "}"),
        ]
        for source, target, label, dashed in self.arrows:
            options = []
            if label:
                options.append(f"label={_dot_text(f' {label} ')}")
            if dashed:
                options.append("style=dashed")
            lines.append(f"n{source} -> n{target}{_options(options)};")
        return "".join(["digraph {\n", *(f"  {line}\n" for line in lines), "}\n"])

    def mermaid(self) -> str:
        """Return the picture as a Mermaid flowchart, which many Markdown viewers draw."""

        def box(index: int, box: Box) -> str:
            shape = _STYLES[box.kind].mermaid_shape.format(_mermaid_text(*box.lines))
            return f"n{index}{shape}:::{box.kind}"

        lines = [*self._nested(box, lambda i, name: f"subgraph s{i}[{_mermaid_text(name)}]", "end")]
        for source, target, label, dashed in self.arrows:
            text = f"|{_mermaid_text(label)}|" if label else ""
            lines.append(f"n{source} {'-.->' if dashed else '-->'}{text} n{target}")
        for kind in sorted({each.kind for each in self.boxes}):
            style = _STYLES[kind]
            lines.append(f"classDef {kind} fill:{style.fill},stroke:{style.border},color:#000")
        return "".join([f"flowchart {self._direction}\n", *(f"  {line}\n" for line in lines)])

    def svg(self) -> str:
        """Return the picture as SVG. Raises UnavailableError if Graphviz is not installed."""
        return _run_graphviz(self.dot(), "-Tsvg").decode()

    def png(self) -> bytes:
        """Return the picture as PNG. Raises UnavailableError if Graphviz is not installed."""
        return _run_graphviz(self.dot(), "-Tpng", "-Gdpi=110")

    @property
    def _direction(self) -> str:
        return "LR" if self.across else "TB"

    def _nested(
        self, box: Callable[[int, Box], str], frame: Callable[[int, str], str], end: str
    ) -> Iterator[str]:
        """Yield a line for each box, with lines that open and close the frames of their scopes."""
        opened: list[str] = []
        frames = 0
        for index, each in sorted(enumerate(self.boxes), key=lambda pair: pair[1].scope):
            while tuple(opened) != each.scope[: len(opened)]:
                opened.pop()
                yield "  " * len(opened) + end
            for name in each.scope[len(opened) :]:
                frames += 1
                yield "  " * len(opened) + frame(frames, name)
                opened.append(name)
            yield "  " * len(opened) + box(index, each)
        yield from ("  " * depth + end for depth in reversed(range(len(opened))))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        try:
            return {"image/svg+xml": self.svg()}
        except UnavailableError:
            return {"text/markdown": f"```mermaid\n{self.mermaid()}```"}

    def __repr__(self) -> str:
        return f"<Drawing {self.title!r}: {len(self.boxes)} boxes, {len(self.arrows)} arrows>"


def _options(options: list[str]) -> str:
    return f" [{', '.join(options)}]" if options else ""


def _line(text: str) -> str:
    text, half = visible(text), LONGEST_LINE // 2
    return text if len(text) <= LONGEST_LINE + 12 else f"{text[:half]}...{text[-half:]}"


def _dot_text(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(_line(line).translate(escapes) for line in lines) + '"'


def _mermaid_text(*lines: str) -> str:
    """Return a quoted label. Mermaid reads HTML and Markdown, so most symbols become entities."""
    special = r"[^\w ,./?\[\]]|(?<![^\W_])_|_(?![^\W_])|^[0-9](?=[0-9]*\. )"
    escaped = [re.sub(special, lambda found: f"#{ord(found[0])};", _line(line)) for line in lines]
    return f'"{"<br>".join(escaped) or " "}"'


_LAYOUT_SECONDS = 120


def _run_graphviz(dot: str, *options: str) -> bytes:
    """Lay out and render DOT text with Graphviz's program `dot`, and return its output."""
    program = shutil.which("dot")
    if program is None:
        raise UnavailableError(
            "SVG and PNG need Graphviz, and its program `dot` is not on the PATH. Install it "
            "(apt install graphviz, brew install graphviz), or ask for DOT or Mermaid instead"
        )
    try:
        done = subprocess.run(
            [program, *options], input=dot.encode(), capture_output=True, timeout=_LAYOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UnavailableError(
            f"Graphviz took over {_LAYOUT_SECONDS} seconds; draw fewer nodes, or ask for DOT"
        ) from None
    except OSError as error:
        raise UnavailableError(f"cannot run {program}: {error.strerror}") from None
    if done.returncode:
        raise UnavailableError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
