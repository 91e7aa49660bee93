"""Describe how call, branch, loop and dataset ops pass tensors to and from their functions."""

from typing import NamedTuple

from tfmsg.ops._defaults import attrs_with_defaults
from tfmsg.ops._families import BRANCH_OPS, CALL_OPS, CALLING_OPS, LOOP_OPS
from tfmsg.ops._ports import arg_ports
from tfmsg.schema import pb

_RUNNER_OPS = CALLING_OPS | {"BatchFunction", "MapDefun"}


class Passing(NamedTuple):
    """One group of a node's inputs, which become the last arguments of some of its functions.

    `inputs` holds the positions of those inputs. `functions` holds the names of the attrs that name
    the functions, where "" means that the node's op is itself the function.
    """

    inputs: range
    input_types: str | None
    """The attr that lists the types of `inputs`."""
    functions: list[str]
    results: list[str]
    """The functions whose results are the node's outputs."""
    output_types: str | None
    is_loop: bool = False


def direct_passing(input_count: int) -> Passing:
    """Return how a node whose op is a function passes its tensors."""
    return Passing(range(input_count), None, [""], [""], None)


def passings(node: pb.NodeDef, op: pb.OpDef) -> list[Passing]:
    """Return how a node passes its inputs to its functions, or [] for any other kind of op."""
    is_dataset = "Dataset" in op.name
    if not (is_dataset or op.name in _RUNNER_OPS):
        return []
    functions = [a.name for a in op.attr if "func" in a.type and a.name in node.attr]
    lists = {
        arg.name: (ports, arg.type_list_attr)
        for arg, ports, _ in arg_ports(op.input_arg, attrs_with_defaults(node, op))
        if arg.type_list_attr and ports is not None
    }
    if not functions or not lists:
        return []
    inputs, types = list(lists.values())[-1]  # Captured tensors come last.
    if is_dataset and (types != "Targuments" or len(functions) > 1):
        # This dataset op has a list of captured inputs for each of its functions. For example,
        # `key_func_other_arguments` is passed to `key_func`.
        owners = {name: name.partition("_other_arg")[0] for name in lists}
        return [Passing(*lists[n], [f], [], None) for n, f in owners.items() if f in functions]
    if op.name in LOOP_OPS:
        return [Passing(inputs, types, functions, ["body"], types, is_loop=True)]
    returns = op.name in CALL_OPS or op.name in BRANCH_OPS
    return [Passing(inputs, types, functions, functions if returns else [], "Tout")]
