"""Lets users register shape rules for their own ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tfmsg._wording import brief, count
from tfmsg.errors import WrongTypeError
from tfmsg.graph import Node
from tfmsg.ops import as_text
from tfmsg.shapes._operands import Operands, Outputs, Rule, ShapeMismatch
from tfmsg.shapes._patterns import Pattern
from tfmsg.shapes._sizes import from_tensor_shape, to_tensor_shape
from tfmsg.tensors import ShapeLike, TensorShape

ShapeRule: TypeAlias = Callable[[Node, list[TensorShape]], Sequence[ShapeLike]]
"""Takes a node and the shapes of its inputs, and returns the shape of each output."""

CUSTOM_RULES: dict[str, Rule] = {}


class RuleFailed(Exception):
    """Wraps an exception from a user's rule, so that it is not mistaken for a malformed node."""


def register_shape_rule(op: str, rule: str | ShapeRule | None) -> None:
    """Tell shape inference what an op's outputs look like. This holds for the whole process.

    Args:
        op: The op's name. The rule replaces any that the op had.
        rule: A pattern such as `"[B,k] [k,n] -> [B,n]"`, where a small letter is one size and a
            capital is any number of them. Or a function that takes the Node and a list of its
            inputs' shapes, and returns a list of its outputs' shapes; it raises ValueError if the
            inputs do not fit. None removes the rule that was registered.

    Raises:
        InvalidArgumentError: The pattern cannot be read.
    """
    op = as_text("an op's name", op)
    if rule is None:
        CUSTOM_RULES.pop(op, None)
    elif isinstance(rule, str):
        pattern = Pattern(rule.strip())
        _ = pattern.terms  # Parse the pattern now, so that a mistake raises here.
        CUSTOM_RULES[op] = pattern
    elif callable(rule):
        CUSTOM_RULES[op] = functools.partial(_apply, rule)
    else:
        raise WrongTypeError(f"a shape rule is a pattern or a function, not {brief(rule)}")


def _apply(rule: ShapeRule, n: Operands) -> Outputs:
    """Call a user's rule. A ValueError from the rule means that the node's inputs do not fit."""
    try:
        return _checked(n, rule(n.node, [to_tensor_shape(shape) for shape in n.shapes()]))
    except Exception as error:
        if isinstance(error, ValueError) and not isinstance(error, TypeError):
            raise ShapeMismatch(str(error)) from None
        raise RuleFailed from error


def _checked(n: Operands, shapes: object) -> Outputs:
    """Check that a user's rule returned one shape for each output, and convert those shapes."""
    wanted = n.output_count()
    is_list = isinstance(shapes, list | tuple) and not any(isinstance(s, int) for s in shapes)
    if not isinstance(shapes, Sequence) or not is_list or (n.node.op_def and len(shapes) != wanted):
        raise WrongTypeError(
            f"the shape rule of {n.node.op} must return a list of {count(wanted, 'shape')}, "
            f"not {brief(shapes)}"
        )
    return [from_tensor_shape(TensorShape(shape)) for shape in shapes]
