"""Report the ops that the caller denies, each with the shortest call path that reaches it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tfmsg._wording import suggestion
from tfmsg.analyses._check._calls import named_by
from tfmsg.analyses._check._definitions import Definitions
from tfmsg.analyses._check._report import Finding, Findings, Place
from tfmsg.analyses._check._usage import OpUsage
from tfmsg.graph import bodies, nodes_by_name, take_upstream
from tfmsg.models import Model, parts_of
from tfmsg.ops import op_names
from tfmsg.saved_model import DEFAULT_SIGNATURE, tensor_names
from tfmsg.schema import pb


def check_denied(
    model: Model,
    usage: OpUsage,
    denied: set[str],
    custom_calls: Iterable[tuple[str, list[Place]]],
    definitions: Definitions,
    out: Findings,
) -> None:
    """Report the denied ops. The target of an XLA module's custom call counts as an op."""
    hits: dict[str, list[Place]] = defaultdict(list)
    for use in usage.uses:
        # A function attr, such as the `f` of a call, can name an op instead of a function.
        # TensorFlow then runs that op, so check those names too.
        for op in denied.intersection([use.op, *named_by(use)]):
            hits[op] += use.places
    for target, places in custom_calls:
        if target in denied:
            hits[target] += places
    if hits:
        paths = _CallPaths(model)
        for op, places in hits.items():
            finding = Finding("error", "denied-op", f"the op {op!r} is denied.", op=op)
            out.add(finding, [place._replace(call_path=paths.to(place)) for place in places])
    for op in denied - hits.keys():
        if definitions.for_types(op) is None:
            message = (
                f"{op!r} is denied, but no release has such an op.{suggestion(op, op_names())}"
            )
            out.add(Finding("warning", "denied-op", message, op=op))


class _CallPaths:
    """Finds the chain of function calls that leads from an entry point to a node.

    The entry point is a signature if possible, else a tf.function, else the main graph.
    """

    def __init__(self, model: Model) -> None:
        parts = parts_of(model)
        nodes, library = parts.graph.node[:], parts.library
        unreached, signatures = nodes_by_name(nodes), parts.meta_graph.signatures()
        self._entry_of_node: dict[str | None, str] = {}
        served: list[pb.NodeDef] = []
        for key in sorted(signatures, key=lambda key: (key != DEFAULT_SIGNATURE, key)):
            found = take_upstream(unreached, tensor_names(*signatures[key].outputs.values()))
            self._entry_of_node |= {node.name: f"signature {key!r}" for node in found}
            served += found
        defined = {function.signature.name for function in library.function}
        self._entry_of_trace = {
            trace.name: f"tf.function {path!r}"
            for path, function in reversed([*model.functions.items()])
            for trace in function.traces
            if trace.name in defined
        }
        walks = [
            bodies(served, library),
            bodies([], library, reversed(self._entry_of_trace)),
            bodies(nodes, library, unused=True),
        ]
        self._bodies = {body.name: body for walk in reversed(walks) for body in walk}

    def to(self, place: Place) -> tuple[str, ...]:
        calls = self._bodies[place.function].path
        root = calls[0].caller if calls else place.function
        if root is None:
            entry = self._entry_of_node.get(calls[0].node if calls else place.node, "the graph")
        else:
            entry = self._entry_of_trace.get(root, f"unused function {root!r}")
        return entry, *map(str, calls)
