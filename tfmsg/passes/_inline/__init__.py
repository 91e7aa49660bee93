"""Replace calls by the bodies of their functions.

    call = PartitionedCall(x, f=f)   ->   call/neg = Neg(x), and call = Identity(call/neg)

`_plan` decides which calls go and how large the result will be. Only then does `_expand` copy.
"""

from collections.abc import Iterable, Iterator, Mapping

from tfmsg._progress import Progress, as_progress
from tfmsg.functions import FunctionLibrary
from tfmsg.graph import INTERFACE, Graph, Node, bodies, edit_library, keep_functions, message_of
from tfmsg.passes._inline._expand import Expander, separate_bodies
from tfmsg.passes._inline._plan import (
    KeptCall,
    Planner,
    Template,
    check_size,
    differentiated_functions,
    functions_without_kernels,
)
from tfmsg.schema import pb

_MARKS = "_noinline", "_XlaMustCompile"


def inline_calls(
    graph: Graph,
    *,
    ignore_noinline: bool = False,
    for_inference: bool = False,
    all_runs: bool = False,
    keep: Iterable[str] = (),
    protected: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> list[KeptCall]:
    """Replace each call by its function's body, and drop the functions that are left unused.

    Args:
        graph: The graph to change, with its functions. A failure may leave it half done.
        ignore_noinline: Also inline what is marked, or protected.
        for_inference: As TensorFlow's freezer does, take the implementation of an interface that
            a call names, and let the copies of a loop share their body.
        all_runs: Every run needs the whole graph, so an op without a CPU kernel may come out of
            its function: it stops nothing that it did not stop before.
        keep: Functions that stay in the library in any case.
        protected: Functions whose calls stay, each with the reason.
        progress: Called with the nodes copied so far, and the nodes in all.

    Returns:
        The calls that stay.
    """
    message, report = message_of(graph), as_progress(progress)
    marks: tuple[str, ...] = _MARKS if for_inference else (*_MARKS, INTERFACE)
    if ignore_noinline:
        marks, protected = (), None
    without_kernels = {} if all_runs else functions_without_kernels(message.library)
    library = FunctionLibrary(message.library, ops=graph.ops)
    planner = Planner(library, marks, protected or {}, without_kernels)
    differentiated = differentiated_functions(message)
    found, plans = [], []
    seen: set[Template] = set()
    for body in bodies(message.node, message.library, keep, unused=not message.node):
        if body.name in differentiated:
            planner.keep_all(body.name, body.nodes, "a SymbolicGradient differentiates the caller")
            found.append(body)
            continue
        if calls := planner.calls(body.name, body.nodes):
            owner = graph if body.name is None else graph.functions[body.name]
            planner.exclude_lists(owner, calls)
            plans.append((owner, calls, any(planner.has_effect(n, calls) for n in body.nodes)))
        body.nodes = list(_remaining(body.nodes, calls, seen))
        found.append(body)
    templates = [template for _, calls, _ in plans for template in calls.values()]
    total, done = sum(template.node_count for template in templates), 0
    check_size(total, sum(template.byte_count for template in templates))

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        report(done, total)

    copies: set[Node] = set()
    for owner, calls, is_ordered in plans:
        copies |= Expander(owner, advance).run(calls, is_ordered)
    edit_library(graph, lambda message: keep_functions(message.library, found))
    if not for_inference:
        separate_bodies(graph, copies)
    return list(planner.kept)


def _remaining(
    nodes: Iterable[pb.NodeDef], calls: Mapping[str, Template], seen: set[Template]
) -> Iterator[pb.NodeDef]:
    """Yield the nodes that a graph or function will have once `calls` are inlined.

    The nodes of a callee are yielded only once: `seen` collects the callees that are done.
    """
    pending = [(nodes, calls)]
    while pending:
        nodes, calls = pending.pop()
        yield from (node for node in nodes if node.name not in calls)
        for template in calls.values():
            if template not in seen:
                seen.add(template)
                pending.append((template.protos, template.calls))
