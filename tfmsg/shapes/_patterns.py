"""Rules written as one line, such as `[B,m,k] [B,k,n] -> [B,m,n]`.

Before the arrow are the first inputs, and after it the outputs.

    n       A size. All of one name are equal. One that no input has is only known at run time.
    B       Any number of sizes: a name that begins with a capital.
    3  ?    That size; any size.
    @name   The size that the int attr `name` gives. In an output only.
    _       A tensor of any shape.
    =[h,w]  An input whose *elements* are h and w. So `=[n]` names a scalar, and `=[S]` a shape.
    *       After the last output: all further outputs are like it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfmsg.errors import InvalidArgumentError
from tfmsg.shapes._operands import RULES, Operands, Outputs, ShapeMismatch, shape_of
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, Size, describe

_TERM = re.compile(r"_|=?\[((\w+|\?|@\w+)(,(\w+|\?|@\w+))*)?\]", re.ASCII)


class _Term(NamedTuple):
    """One tensor's shape in a one-line shape rule, such as `[B,m,k]`.

    `group` is the index of the capitalized name (here `B`), which matches any number of axes.
    """

    names: tuple[str, ...]
    group: int | None
    is_value: bool


class Pattern:
    """A shape rule written as one line of text, such as `[B,m,k] [B,k,n] -> [B,m,n]`.

    It matches a node's input shapes against the left side, and returns the shapes on the right.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    @functools.cached_property
    def terms(self) -> tuple[list[_Term | None], list[_Term | None]]:
        """The parsed input and output shapes of the rule's text. Parsing waits until first use."""
        inputs, arrow, outputs = re.sub(r",\s+", ",", self._text).removesuffix("*").partition("->")
        if not (arrow and all(map(_TERM.fullmatch, [*inputs.split(), *outputs.split()]))):
            raise InvalidArgumentError(
                f"{self._text!r} is not a shape rule like '[B,m,k] [k,n] -> [B,m,n]'"
            )
        return list(map(_parse, inputs.split())), list(map(_parse, outputs.split()))

    def __call__(self, n: Operands) -> Outputs:
        inputs, outputs = self.terms
        if self._text == "[S] -> [S]":
            return shape_of(n.inputs[0])
        found: dict[str, Any] = {}
        for index, term in enumerate(inputs):
            if term is not None:
                _match(n, index, term, found)
        shapes = [term and _fill(n, term, found) for term in outputs]
        if self._text.endswith("*"):
            return shapes + shapes[-1:] * (n.output_count() - len(shapes))
        return shapes


def patterns(table: Mapping[str, str]) -> None:
    """Register shape rules from a table that maps each pattern to op names, separated by spaces."""
    for text, ops in table.items():
        RULES.update(dict.fromkeys(ops.split(), Pattern(text)))


def _parse(text: str) -> _Term | None:
    if text == "_":
        return None
    names = tuple(filter(None, text.strip("=[]").split(",")))
    group = next((i for i, name in enumerate(names) if name[0].isupper()), None)
    return _Term(names, group, text.startswith("="))


def _match(n: Operands, index: int, term: _Term, found: dict[str, Any]) -> None:
    """Match input `index` against a term, and record in `found` the size that each name gets."""
    names, group, is_value = term
    if group is None:
        sizes = n.exactly(index, len(names)) if is_value else n.ranked(index, len(names))
    else:
        shape = n.sizes(index) if is_value else n.shape(index)
        if shape is None:
            return
        if len(shape) < len(names) - 1:
            raise ShapeMismatch(f"{describe(shape)} must have a rank of at least {len(names) - 1}")
        stop = len(shape) - (len(names) - group - 1)
        found[names[group]] = n.merge_shapes([found.get(names[group]), shape[group:stop]])
        names, sizes = names[:group] + names[group + 1 :], shape[:group] + shape[stop:]
    for name, size in zip(names, sizes, strict=True):
        if name.isdigit():
            n.merge(size, int(name))
        elif name != "?":
            found[name] = n.merge(found[name], size) if name in found else size


def _fill(n: Operands, term: _Term, found: dict[str, Any]) -> Shape:
    """Return an output's shape, with each name in the term replaced by its size from `found`."""
    sizes: list[Dim] = []
    for name in term.names:
        if name[0].isupper():
            if found.get(name) is None:
                return None
            sizes += found[name]
        elif name.isdigit():
            sizes.append(int(name))
        elif name[0] in "?@":
            sizes.append(UNKNOWN if name == "?" else n.number(name[1:]))
        else:
            if found.get(name, UNKNOWN) is UNKNOWN:
                found[name] = Size()
            sizes.append(found[name])
    return tuple(sizes)
