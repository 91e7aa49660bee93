"""`ModelParts`: the raw protobuf messages and the files behind a Model, for internal use."""

from __future__ import annotations

import copy
import operator
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg.files import Place
from tfmsg.formats import Reading, Weights, kind_name
from tfmsg.messages import wrap
from tfmsg.saved_model import DEFAULT_SIGNATURE, Choice, MetaGraph, ModelFiles, choices
from tfmsg.schema import pb
from tfmsg.wire import copy_of

if TYPE_CHECKING:
    from tfmsg.ops import OpRegistry


class ModelParts:
    """The generated messages of a model, and the place of its files.

    The messages are borrowed: a job that changes one works on a copy. A part that the file does
    not hold is an empty message. Any number of threads may read.

    Attributes:
        kind: The name of the root message's class.
        format: "binary", "text", "json" or "tfjs".
        notes: What `load` chose on the caller's behalf.
        path: The main file, as the caller named it. None for bytes, streams and messages.
        file: The same as an absolute path, since the working folder may change.
        files: The checkpoint, the assets and the other files that are saved with the graph.
        choice: Which of a SavedModel's meta graphs this model is.
        revision: How many edits the model has taken.
    """

    def __init__(self, reading: Reading, choice: Choice, path: Place | None) -> None:
        self.kind = kind_name(type(reading.message))
        self.format, self.notes = reading.format, reading.notes
        self.path, self.file = path, path and path.absolute()
        self.files = ModelFiles(self.file, reading.message)
        self.choice, self.revision = choice, 0
        self.has_meta_graph = isinstance(reading.message, pb.SavedModel | pb.MetaGraphDef)
        self.has_graph = self.has_meta_graph or isinstance(reading.message, pb.GraphDef)
        # The raw protobuf message. `facade()` replaces it with a tfmsg.messages wrapper of it.
        self._content: Any = reading.message
        self._weights = reading.weights
        separate = reading.signatures
        self._separate_signatures = (
            None if separate is None else wrap(messages.MetaGraphDef, separate)
        )
        self._interface: messages.SignatureDef | None = None
        self._lock = threading.RLock()

    @property
    def as_read(self) -> Any:
        """The root message, whose large weights may still be in the file."""
        content = self._content
        if isinstance(content, Message):
            return content
        return messages.unwrap(content._generated, content)

    @property
    def root(self) -> Any:
        """The root message with all its weights, which are read now if they were not yet."""
        with self._lock:
            if self._weights is not None:
                self._content, self._weights = self._weights.whole(self._content), None
            return self.as_read

    @property
    def meta_graph(self) -> MetaGraph:
        """The chosen meta graph. That of a TensorFlow.js model holds only its signatures."""
        return self.meta_graph_of(self.root)

    def meta_graph_of(self, root: Any) -> MetaGraph:
        """Return the chosen meta graph in the root message, or in a copy of that."""
        if isinstance(root, pb.GraphDef):
            return MetaGraph(
                None if self._separate_signatures is None else self._separate_signatures.proto,
                lambda: root,
            )
        return MetaGraph(self.choice.find(root))

    @property
    def signatures(self) -> dict[str, pb.SignatureDef]:
        """The signatures by key. A Graph or FrozenGraph has one, of its inputs and outputs."""
        if self._interface is not None:
            return {DEFAULT_SIGNATURE: self._interface.proto}
        return self.outline.meta_graph.signatures()

    def set_interface(self, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
        """Record a GraphDef's input and output tensors by key, as its default signature."""
        signature = pb.SignatureDef()
        for infos, names in (signature.inputs, inputs), (signature.outputs, outputs):
            for key, name in names.items():
                infos[key].name = name
        self._interface = wrap(messages.SignatureDef, signature) if inputs or outputs else None

    @property
    def graph(self) -> pb.GraphDef:
        return self.meta_graph.graph_def

    @property
    def library(self) -> pb.FunctionDefLibrary:
        root = self.root
        if isinstance(root, pb.FunctionDef):
            return pb.FunctionDefLibrary(function=[root])
        return root if isinstance(root, pb.FunctionDefLibrary) else self.graph.library

    @property
    def has_signatures_apart(self) -> bool:
        """Whether the signatures are stored outside the root message, as in TensorFlow.js."""
        return self._separate_signatures is not None

    def op_registry(self, parent: OpRegistry | None = None) -> OpRegistry:
        """Return the ops of `parent`, or the built-in ones, with those that the model declares."""
        from tfmsg.ops import OpRegistry

        declared = self.outline.meta_graph.info.stripped_op_list
        return OpRegistry.from_model_ops(declared, parent)

    @property
    def outline(self) -> ModelParts:
        """The model's messages with large weights left unread, for work that needs no values."""
        return self.outline_and_weights()[0]

    @property
    def for_shapes(self) -> ModelParts:
        """The parts to run shape inference on: normally `outline`, which skips large weights.

        A TensorFlow.js model is read whole, since its weight files also hold the small constants
        that shape inference needs.
        """
        return self if self.format == "tfjs" else self.outline

    def outline_and_weights(self) -> tuple[ModelParts, Weights | None]:
        """Return these parts without their unread weights, and a reader for those weights.

        The reader is None if every weight is already in memory.
        """
        with self._lock:
            if self._weights is None:
                return self, None
            outline = copy.copy(self)
        weights, outline._weights = outline._weights, None
        return outline, weights

    def with_root(self, root: Message, files: ModelFiles | None = None) -> ModelParts:
        """Return a new `ModelParts` with the same tags and `root` as its top-level message.

        If `files` is given, it replaces the model's checkpoint, assets and other files.
        """
        parts = ModelParts(Reading(root, self.format, notes=self.notes), self.choice, self.path)
        parts.file, parts.files = self.file, files or self.files
        return parts

    @property
    def choices(self) -> list[Choice]:
        """The index and tags of each meta graph of a SavedModel. Other files have one entry."""
        if not isinstance(root := self.as_read, pb.SavedModel):
            return [self.choice]
        return choices(root)

    def with_choice(self, choice: Choice) -> ModelParts:
        """Return a copy of this `ModelParts` that selects another meta graph of the model."""
        parts = copy.copy(self)
        parts.choice = choice
        return parts

    def replace(self, root: Message, files: ModelFiles, meta_graph: pb.MetaGraphDef) -> None:
        """Replace the root message by a copy of an edited one, and replace the files.

        If a user holds the root through `Model.message`, that object is updated in place.
        `meta_graph` is used only for signatures stored outside the root, as in TensorFlow.js.
        """
        with self._lock:
            if self.has_facade:
                self._content.CopyFrom(root)
            else:
                self._content = copy_of(root)
            if self._separate_signatures is not None:
                self._separate_signatures = wrap(messages.MetaGraphDef, meta_graph)
            self._weights, self.files, self.revision = None, files, self.revision + 1

    @property
    def has_facade(self) -> bool:
        """Whether a user holds the model's top-level message, and so may edit it at any time.

        This is true once `facade()` has been called, as `Model.message` does.
        """
        return not isinstance(self._content, Message)

    def facade(self) -> Any:
        """Return the root message in its editable tfmsg.messages wrapper, which is made once."""
        with self._lock:
            root = self.root
            if not self.has_facade:
                self._content = wrap(operator.attrgetter(self.kind)(messages), root)
            return self._content

    def __copy__(self) -> ModelParts:
        other = object.__new__(ModelParts)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        # Pickle the root as its tfmsg.messages wrapper, because raw protobuf messages from a
        # private descriptor pool cannot be pickled. Neither can the lock.
        facade = self.facade()
        return vars(self) | {"_content": facade, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


def count_ops(
    nodes: Sequence[pb.NodeDef], library: pb.FunctionDefLibrary, more: Mapping[str, int] = {}
) -> dict[str, int]:
    """Count the nodes of each op in `nodes` and the library, and add the counts in `more`.

    Nodes whose op is the name of a library function are left out.
    """
    functions, counts = library.function[:], Counter(more)
    for body in nodes, *(function.node_def for function in functions):
        counts.update([node.op for node in body[:]])
    called = {function.signature.name for function in functions}
    return {op: counts[op] for op in sorted(counts) if op not in called}
