"""`ModelDraft`: a working copy of a model, which is changed and then verified before use."""

from __future__ import annotations

from typing import Any, Literal

from tfmsg import saved_model
from tfmsg.formats import Reading
from tfmsg.models._graph import graph_message
from tfmsg.models._parts import ModelParts
from tfmsg.models._source import parts_of
from tfmsg.ops import OpRegistry
from tfmsg.saved_model import Choice, Draft, ModelFiles
from tfmsg.schema import pb
from tfmsg.wire import copy_of

Result = Literal["same", "GraphDef", "SavedModel"]


class ModelDraft(Draft):
    """A copy of a model while it is being changed.

    Args:
        source: The model, which stays as it is.
        ops: A registry with any custom ops that it does not declare itself.
        result: What the copy is: the same kind of message, only the graph, or a SavedModel with
            only the chosen meta graph.

    Attributes:
        source: The parts of the original.
        root: The copy's root message.
    """

    def __init__(self, source: ModelParts, ops: OpRegistry | None, result: Result = "same") -> None:
        self.source, self._result = source, result
        self.root, meta_graph, graph_def = _copy(source, result)
        files = ModelFiles() if result == "GraphDef" else source.files
        super().__init__(meta_graph, graph_def, files, source.op_registry(ops))

    def verify(self, *, keeps_results: bool) -> None:
        """Raise if the changes broke the model, by comparing the draft with the original.

        `keeps_results` says that the changes are not meant to alter what the model computes.
        """
        source = self.source
        before = Draft(source.meta_graph.proto, graph_message(source), source.files, self.ops)
        saved_model.verify(self, before, keeps_results=keeps_results)

    @property
    def parts(self) -> ModelParts:
        """The changed model as a `ModelParts`, which shares this draft's protobuf messages."""
        graph_def, source, root = self.graph_def, self.source, self.root
        if self._result == "GraphDef":
            return ModelParts(Reading(root, "binary"), Choice(), None)
        if isinstance(root, pb.FunctionDefLibrary):
            root = graph_def.library
        elif isinstance(root, pb.FunctionDef):
            root = graph_def.library.function[0]
        if self._result == "SavedModel" and source.kind != "SavedModel":
            source = parts_of(root)
        return source.with_root(root, self.files)


def _copy(source: ModelParts, result: Result) -> tuple[Any, pb.MetaGraphDef, pb.GraphDef]:
    """Copy a model's messages, and return the new root message, MetaGraphDef and GraphDef."""
    if result == "GraphDef":
        graph_def = copy_of(graph_message(source))
        return graph_def, pb.MetaGraphDef(), graph_def
    if result == "SavedModel":
        saved = pb.SavedModel(saved_model_schema_version=1)
        meta_graph = saved.meta_graphs.add()
        if source.has_meta_graph:
            meta_graph.CopyFrom(source.meta_graph.proto)
        else:
            meta_graph.graph_def.CopyFrom(graph_message(source))
        return saved, meta_graph, meta_graph.graph_def
    if not source.has_graph:
        return source.root, pb.MetaGraphDef(), graph_message(source)
    root = copy_of(source.root)
    found = source.meta_graph_of(root)
    meta_graph = found.proto if source.has_meta_graph else copy_of(found.proto)
    return root, meta_graph, found.graph_def
