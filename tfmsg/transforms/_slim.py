"""`slim`: a SavedModel with only what some of its signatures need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfmsg._wording import a, within
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.models import Model, Request, Source, choose_signature, parts_of, transforming
from tfmsg.ops import as_names
from tfmsg.saved_model import keep_signatures


def slim(
    source: Source,
    signatures: str | Iterable[str] | None = None,
    *,
    tags: str | Iterable[str] | None = None,
) -> Model:
    """Return a SavedModel with only some signatures and what they need, which loads faster.

    Their variables, tables, assets and custom gradients stay. Other tf.functions, optimizer slots
    and the graphs of other tags go, so Keras can no longer rebuild its model from the result. A
    weight that Keras stored twice is stored once, and one that a server would miss is mended.

    Args:
        source: A SavedModel, in any form. Its files are read when the result is saved.
        signatures: The key of the signature to keep, or several. By default, all of them. A
            tf.function's path makes a signature of that function, with the path as its key. A
            model without signatures keeps its only function.
        tags: Chooses among the model's graphs, as for `load`.

    Raises:
        NotFoundError: The model has no such signature.
        UnimplementedError: A signature uses state that is saved in a custom way.
    """
    parts = parts_of(source, tags)
    if parts.kind != "SavedModel":
        raise InvalidArgumentError(
            f"slim takes a SavedModel, not {a(parts.kind)}; see prune, freeze and export"
        )
    names: Sequence[str | None]
    if signatures is None:
        # If the model has no signatures, the name None selects its default tf.function.
        names = parts.meta_graph.signature_keys() or [None]
    else:
        names = as_names(signatures, "signatures")
    model, keys = Model(parts), []
    for name in names:
        model, key = choose_signature(model, Request.of(name), None)
        if key is not None:
            keys.append(key)
    if not keys:
        raise InvalidArgumentError("there is no signature to keep, so nothing would be left")
    try:
        with transforming(model, result="SavedModel") as draft:
            keep_signatures(draft, keys)
    except Error as error:
        raise within(f"cannot slim {parts.path or 'the model'}", error) from None
    return draft.model
