"""`inline` and `inline_model`: calls replaced by the bodies of their functions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable

from tfmsg._progress import Progress
from tfmsg._wording import a, warn
from tfmsg.errors import Error, WrongTypeError
from tfmsg.graph import gradients_of
from tfmsg.messages import GraphDef, wrap
from tfmsg.models import Model, Source, add_table_initializer, parts_of, transforming
from tfmsg.ops import OpRegistry, as_names
from tfmsg.passes import KeptCall, inline_calls
from tfmsg.saved_model import serve_every_variable


def inline(
    graph: Source,
    *,
    ignore_noinline: bool = False,
    keep: str | Iterable[str] = (),
    ops: OpRegistry | None = None,
    progress: Progress | None = None,
    on_kept: Callable[[KeptCall], None] | None = None,
) -> GraphDef:
    """Return a new graph in which each call is replaced by its function's body, in functions too.

    Every name can still be fetched. The functions that remain are those that the graph still
    needs, such as loop bodies. A call that cannot be inlined stays, with a warning.

    Args:
        graph: A model, a graph or a library, in any form. A library keeps all its functions.
        ignore_noinline: Also inline what is marked `_noinline`, `_XlaMustCompile` or
            `api_implements`.
        keep: Functions that remain in any case.
        ops: A registry with any custom ops that the source does not declare itself.
        progress: Called with the nodes copied so far, and the nodes in all.
        on_kept: Called with each call that stays, in place of the warning.

    Raises:
        InvalidArgumentError: A function calls itself, or is not valid.
        NotFoundError: The library lacks a function that is called, or one of `keep`.
        ResourceExhaustedError: The result would exceed `tfmsg.limits.MAX_INLINED_NODES`.
    """
    names = as_names(keep, "keep")
    with transforming(graph, ops, result="GraphDef") as draft:
        add_table_initializer(draft.graph, draft.source)
        kept = inline_calls(
            draft.graph, ignore_noinline=ignore_noinline, keep=names, progress=progress
        )
    _report(kept, on_kept)
    return wrap(GraphDef, draft.graph_def)


def inline_model(
    source: Source,
    *,
    ignore_noinline: bool = False,
    keep: str | Iterable[str] = (),
    ops: OpRegistry | None = None,
    progress: Progress | None = None,
    on_kept: Callable[[KeptCall], None] | None = None,
) -> Model:
    """Return a SavedModel or a MetaGraphDef with its calls inlined, and all else as it was.

    Unlike `inline`, it keeps the signatures, tf.functions, variables and assets. The model can
    still be trained, so a call stays if a custom gradient depends on it.

    Args:
        source: A SavedModel or a MetaGraphDef, in any form.
        ignore_noinline: Also inline what is marked, and what a custom gradient depends on.
        keep: Functions that remain, besides those that the model needs.
        ops: A registry with any custom ops that the model does not declare itself.
        progress: Called with the nodes copied so far, and the nodes in all.
        on_kept: Called with each call that stays, in place of the warning.

    Raises:
        WrongTypeError: The source is neither. For the other errors, see `inline`.
    """
    names, model = as_names(keep, "keep"), Model(parts_of(source))
    if not parts_of(model).has_meta_graph:
        raise WrongTypeError(f"expected a SavedModel or a MetaGraphDef, not {a(model.kind)}")
    with transforming(model, ops) as draft:
        # Make the saver restore the variables that a model server would otherwise miss. This must
        # come before inlining, since those variables are found through the calls.
        if draft.objects:
            with contextlib.suppress(Error):  # Inlining must also work without the checkpoint.
                serve_every_variable(draft, draft.state())
        gradients = gradients_of(draft.graph_def.library)
        protected = dict.fromkeys(gradients, "it has a gradient function")
        for function, _ in draft.objects.captured_tensors():
            protected[function] = "a custom gradient uses one of its tensors"
        kept = inline_calls(
            draft.graph,
            ignore_noinline=ignore_noinline,
            keep=[*names, *draft.objects.named_functions()],
            protected=protected,
            progress=progress,
        )
    _report(kept, on_kept)
    return draft.model


def _report(kept: list[KeptCall], on_kept: Callable[[KeptCall], None] | None) -> None:
    """Pass each call that stays to `on_kept`, or else warn of any that was not marked to stay."""
    if on_kept is not None:
        for call in kept:
            on_kept(call)
    elif unasked := [call for call in kept if not call.requested]:
        others = f" (and {len(unasked) - 1} more)" if len(unasked) > 1 else ""
        warn(f"{unasked[0]}{others}")
