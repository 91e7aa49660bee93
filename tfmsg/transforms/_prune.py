"""`prune`: the part of a graph that lies between some inputs and some outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfmsg import messages
from tfmsg.graph import message_of
from tfmsg.models import InputsLike, OutputsLike, Source, select
from tfmsg.ops import OpRegistry

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def prune(
    graph: Source,
    outputs: OutputsLike | None = None,
    inputs: InputsLike | None = (),
    *,
    signature: str | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    ops: OpRegistry | None = None,
) -> messages.GraphDef:
    """Return a new graph of only the nodes and functions that some outputs need.

    Tensors are named as for `select`, which gives the same graph with its inputs and outputs.

    Args:
        graph: A model or a graph, in any form.
        outputs: The tensors to compute, such as `"logits"` or `"split:1"`, or nodes to run. By
            default, those of the signature.
        inputs: The tensors at which to cut. Each becomes a Placeholder with the name of its node,
            or `node_1` for `node:1`. A dict gives each a TensorSpec, a data type, a shape, or text
            such as `"float32[?,3]"`. With a new shape, the nodes after it record theirs.
        signature: A signature's key, or a tf.function's path.
        values: A value for each tensor that is to become a constant.
        ops: A registry with any custom ops that the source does not declare itself.

    Raises:
        NotFoundError: The graph lacks an input or an output.
        InvalidArgumentError: An input is a tensor that cannot be fed, or a node cannot take it.
    """
    pruned = select(graph, signature, outputs=outputs, inputs=inputs, values=values, ops=ops)
    return messages.wrap(messages.GraphDef, message_of(pruned))
