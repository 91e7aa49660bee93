"""`transforming`: a context manager that edits a copy of a model, and verifies the result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tfmsg.models._draft import ModelDraft, Result
from tfmsg.models._graph import given_ops
from tfmsg.models._model import Model
from tfmsg.models._source import Source, parts_of
from tfmsg.ops import OpRegistry


class Transform(ModelDraft):
    """A working copy of a model that becomes a new Model, and leaves the original unchanged."""

    @property
    def model(self) -> Model:
        """The changed model, which shares the draft's messages."""
        return Model(self.parts)


@contextlib.contextmanager
def transforming(
    source: Source, ops: OpRegistry | None = None, *, result: Result = "same"
) -> Iterator[Transform]:
    """Yield a draft for changes that keep the model's results, and verify it after the block.

    `draft.model` is then the new model. The arguments are those of `ModelDraft`.
    """
    draft = Transform(parts_of(source), given_ops(source, ops), result)
    yield draft
    draft.verify(keeps_results=True)
