"""The interface of shape rules: the table of rules, and the Operands that each rule receives.

A rule returns the shape or the Fact of each output. It raises ShapeMismatch if the inputs cannot
work, and Undecided if it knows too little. By convention, a rule's parameter is named `n`, for
node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from tfmsg.shapes._attrs import NodeAttrs, Undecided
from tfmsg.shapes._facts import Fact
from tfmsg.shapes._sizes import (
    UNKNOWN,
    Dim,
    Dims,
    Shape,
    Size,
    are_compatible,
    describe,
    is_known,
    of_rank,
    product,
)

if TYPE_CHECKING:
    from tfmsg.graph import Node
    from tfmsg.shapes._engine import InferenceRun
    from tfmsg.shapes._inference import Contradiction

Output: TypeAlias = Shape | Fact
Outputs: TypeAlias = Output | Sequence[Output]
"""One output, or a list of them. A tuple is always a shape."""

Rule: TypeAlias = Callable[["Operands"], Outputs]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}
"""The rule of each op. The files in `_rules` fill it."""


def rule(ops: str | frozenset[str]) -> Callable[[R], R]:
    """Return a decorator that registers a function as the shape rule of `ops`.

    `ops` is a set of op names, or one string of names separated by spaces.
    """

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(ops.split() if isinstance(ops, str) else ops, function))
        return function

    return register


run_rule: Callable[[str], Callable[[Callable[[InferenceRun], Outputs]], object]] = rule  # type: ignore[assignment]
"""The decorator `rule`, typed for rules that need the whole InferenceRun and not just Operands."""


class ShapeMismatch(Exception):
    """Raised by a rule if a node cannot run with the shapes of its inputs. The message says why."""


class Operands(NodeAttrs):
    """What a shape rule sees of a node: its attrs, and its inputs' shapes and known values.

    In the methods, `index` is the position of an input.
    """

    inputs: list[Fact]
    demands: list[tuple[Node, object, object]]
    unimportable: dict[Node, Contradiction]

    def shape(self, index: int) -> Shape:
        """Return the input's shape."""
        return self.inputs[index].shape

    def shapes(self, start: int = 0, stop: int | None = None) -> list[Shape]:
        """Return the shapes of several inputs."""
        return [fact.shape for fact in self.inputs[start:stop]]

    def dims(self, index: int, at_least: int = 0) -> Dims:
        """Return an input's sizes. Raise if its rank is unknown or less than `at_least`."""
        shape = self.inputs[index].shape
        if shape is None:
            raise Undecided
        if len(shape) < at_least:
            raise ShapeMismatch(f"{describe(shape)} must have a rank of at least {at_least}")
        return shape

    def ranked(self, index: int, rank: int) -> Dims:
        """Return the sizes of an input that must have this rank."""
        shape = self.inputs[index].shape
        if shape is None:
            if of_rank(rank) is None:
                raise Undecided
            shape = tuple([Size() for _ in range(rank)])
            self.demands.append((self.node, self.inputs[index], shape))
        elif len(shape) != rank:
            raise ShapeMismatch(f"{describe(shape)} must have rank {rank}")
        return shape

    def integers(self, index: int) -> tuple[int, ...] | None:
        """Return the input's elements, if all of them are known."""
        items = self.inputs[index].items
        return items if is_known(items) else None

    def integer(self, index: int) -> int | None:
        """Return the input's only element, if that is known."""
        return size if isinstance(size := self.size(index), int) else None

    def size(self, index: int) -> Dim:
        """Return the value of an input that has one element, or UNKNOWN."""
        items = self.inputs[index].items
        return items[0] if items is not None and len(items) == 1 else UNKNOWN

    def sizes(self, index: int, count: int | None = None) -> Dims | None:
        """Return the values in an input, such as a shape vector, with a symbol for each unknown.

        Return None if the number of values is unknown too.

        Raise ShapeMismatch if `count` is given and the input has another number of elements.
        """
        fact = self.inputs[index]
        items = of_rank(product(fact.shape)) if fact.items is None else fact.items
        if items is not None and count is not None and len(items) != count:
            raise ShapeMismatch(f"{describe(fact.shape)} must have {count} elements")
        return of_rank(count) if items is None else items

    def exactly(self, index: int, count: int) -> Dims:
        """Return the elements of an input that must have `count` of them."""
        if (items := self.sizes(index, count)) is None:
            raise Undecided
        return items

    def merge(self, a: Dim, b: Dim) -> Dim:
        """Require two sizes to be equal, and return the more specific one."""
        if a == b or b is UNKNOWN:
            return a
        if isinstance(a, int) and isinstance(b, int):
            raise ShapeMismatch(f"the sizes {a} and {b} must be equal")
        self.demands.append((self.node, a, b))
        return b if isinstance(b, int) or a is UNKNOWN else a

    def merge_shapes(self, shapes: Iterable[Shape]) -> Shape:
        """Require shapes to be equal, and return the most specific shape that they imply."""
        merged: Shape = None
        for shape in shapes:
            if merged is None:
                merged = shape
            elif shape is not None and shape != merged:
                if not are_compatible(merged, shape):
                    raise ShapeMismatch(f"{describe(merged)} and {describe(shape)} must be equal")
                merged = tuple(map(self.merge, merged, shape))
        return merged

    def alike(self, facts: Sequence[Fact], shape: Shape = None) -> Output:
        """Require the tensors `facts` to have one shape, compatible with `shape`, and return it."""
        merged = self.merge_shapes([shape, *[fact.shape for fact in facts]])
        found = shape_of(facts[0]) if merged is None else merged
        self.demands += [(self.node, fact, found) for fact in facts if fact.shape is None]
        return found

    def output_count(self) -> int:
        """Return how many outputs the node has."""
        return len(self.node.outputs)


def shape_of(fact: Fact) -> Output:
    """Return what a shape rule should output for a tensor with the same shape as `fact`.

    That is normally the shape. If the rank is unknown, it is `fact` itself: sharing the object is
    the only way to record that two tensors of unknown rank have the same shape.
    """
    return fact if fact.shape is None and fact.content is None else fact.shape


def broadcast(a: Shape, b: Shape) -> Shape:
    """Return the shape to which two shapes broadcast."""
    if a is None or b is None:
        return None
    longer, shorter = (a, b) if len(a) >= len(b) else (b, a)
    start = len(longer) - len(shorter)
    if longer[start:] == shorter:
        return longer
    sizes = list(longer)
    for axis, y in enumerate(shorter, start):
        x = sizes[axis]
        if x == y or y == 1:
            continue
        if x == 1:
            sizes[axis] = y
        elif isinstance(x, Size):
            sizes[axis] = y if isinstance(y, int) else UNKNOWN
        elif isinstance(y, int):
            raise ShapeMismatch(f"{describe(a)} and {describe(b)} do not broadcast")
    return tuple(sizes)


def axis_of(axis: int, rank: int) -> int:
    """Return an axis counted from the front, or raise if a shape of this rank lacks it."""
    if not -rank <= axis < rank:
        raise ShapeMismatch(f"there is no axis {axis} at rank {rank}")
    return axis % rank


def divided(size: Dim, divisor: Dim) -> Dim:
    """Divide a size exactly. Raise ShapeMismatch if it is not a multiple of the divisor."""
    if isinstance(size, int) and isinstance(divisor, int) and (divisor <= 0 or size % divisor):
        raise ShapeMismatch(f"the size {size} must be a multiple of {divisor}")
    return size // divisor
