"""`walk`: every node of a model, in its graph and in the functions that the graph leads to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfmsg._wording import a
from tfmsg.errors import WrongTypeError
from tfmsg.graph import Visit, bodies
from tfmsg.models import Source, parts_of
from tfmsg.ops import as_names


def walk(
    source: Source,
    *,
    functions: str | Iterable[str] | None = None,
    gradients: bool = True,
    unused: bool = False,
) -> Iterator[Visit]:
    """Visit each node of a graph, and of every function that the graph leads to, once.

    Args:
        source: A model, a graph or a library, in any form. Weights that are still in the file
            are read only for the nodes whose message you ask for.
        functions: Start at these functions of the library, and not at the graph.
        gradients: Also follow the library's gradient entries.
        unused: End with the functions that were not yet seen. Without a graph, that is the default.

    Returns:
        The visits, breadth first.

    Raises:
        NotFoundError: The library lacks one of `functions`.
    """
    outline, weights = parts_of(source).outline_and_weights()
    if not outline.has_graph and outline.kind not in ("FunctionDefLibrary", "FunctionDef"):
        raise WrongTypeError(f"expected a GraphDef, a model or a library, not {a(outline.kind)}")
    roots = [] if functions is None else as_names(functions, "functions")
    nodes = outline.graph.node if functions is None else []
    unused = unused or (functions is None and not nodes)
    found = bodies(nodes, outline.library, roots, gradients=gradients, unused=unused)
    with_weights = weights.node if weights else None
    return (Visit(node, body, with_weights) for body in found for node in body.nodes)
