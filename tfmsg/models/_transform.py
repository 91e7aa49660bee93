"""How a job returns a new model: it changes a draft, which is verified as an edit is."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tfmsg.models._draft import ModelDraft, Result
from tfmsg.models._graph import given_ops
from tfmsg.models._model import Model
from tfmsg.models._source import Source, parts_of
from tfmsg.ops import OpRegistry


class Transform(ModelDraft):
    """A draft that becomes a new Model, where that of an edit goes back into its own."""

    @property
    def model(self) -> Model:
        """The changed model, which shares the draft's messages."""
        return Model(self.parts)


@contextlib.contextmanager
def transforming(
    source: Source, ops: OpRegistry | None = None, *, result: Result = "same"
) -> Iterator[Transform]:
    """Give a draft to change in a way that keeps its results, and verify it when the block ends.

    `draft.model` is then the new model. The arguments are those of `ModelDraft`.
    """
    draft = Transform(parts_of(source), given_ops(source, ops), result)
    yield draft
    draft.verify(keeps_results=True)
