"""What `summary` returns."""

from __future__ import annotations

from typing import NamedTuple

from tfmsg._wording import count
from tfmsg.analyses._summary._text import parameters_text, summary_lines
from tfmsg.network import Weight
from tfmsg.specs import TensorSpec
from tfmsg.tensors import TensorShape


class Layer(NamedTuple):
    """One row of a summary.

    Attributes:
        name: Its name scope, without that of the whole model. Else an input's or a node's name.
        ops: The ops that tell best what it does.
        inputs: The names of the layers that it takes tensors from.
        outputs: The type and shape of each tensor that it hands on.
        parameters: The size of the weights that it is the first to use.
        flops: Its floating-point operations, or None if some of them could not be counted.
    """

    name: str
    ops: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[TensorSpec, ...]
    parameters: int
    flops: int | None

    @property
    def shape(self) -> TensorShape:
        """The shape of its first output."""
        return self.outputs[0].shape if self.outputs else TensorShape(None)


class Uncounted(NamedTuple):
    """A node that the totals leave out: its `name`, its `op`, its `layer`, and the `reason`."""

    name: str
    op: str
    layer: str
    reason: str


class Summary(NamedTuple):
    """What a model is made of and what one run of it costs, as `summary` returns it.

    Attributes:
        signature: The key of the signature, or None for a graph that has none.
        layers: The layers, in the order in which data flows through them.
        parameters: How many numbers the weights hold. With an XLA module, a lower bound.
        flops: The floating-point operations of one run. A multiply-add is two.
        ops: How many nodes of each op run, the most common first.
        weights: The variables and constants that are counted, the largest first.
        tensors: The type and shape of every tensor, by name.
        uncounted: The nodes that the totals leave out. With any, they are lower bounds.
        notes: What was assumed.
    """

    signature: str | None
    layers: tuple[Layer, ...]
    parameters: int
    flops: int
    ops: dict[str, int]
    weights: tuple[Weight, ...]
    tensors: dict[str, TensorSpec]
    uncounted: tuple[Uncounted, ...]
    notes: tuple[str, ...]

    def text(self, *, everything: bool = False) -> str:
        """Return the table that `tfmsg summary` prints. `everything` adds every tensor."""
        return "\n".join(summary_lines(self, everything))

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        noun = "parameter" if self.parameters == 1 else "parameters"
        sizes = count(len(self.layers), "layer"), f"{parameters_text(self)} {noun}"
        flops = count(self.flops, "FLOP")
        if self.uncounted:
            flops = f"at least {flops}"
        return f"<Summary of {', '.join(sizes)} and {flops}>"
