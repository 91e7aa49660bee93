"""`with model.edit() as edit:`, the way to change a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from google.protobuf.message import Message

from tfmsg import messages, saved_model
from tfmsg._wording import a
from tfmsg.errors import FailedPreconditionError, WrongTypeError
from tfmsg.graph import Graph
from tfmsg.models._draft import ModelDraft
from tfmsg.models._parts import ModelParts
from tfmsg.models._source import Source, parts_of
from tfmsg.ops import OpRegistry
from tfmsg.saved_model import Draft, EditedInterface, EditedVariables
from tfmsg.schema import pb
from tfmsg.wire import serialize

if TYPE_CHECKING:
    from tfmsg.saved_model import SpecLike
    from tfmsg.specs import Structure


class Edit:
    """A set of changes that a model takes all at once, when the `with` block ends.

    Get one from `model.edit()`. Until the block ends, the model shows none of the changes. After
    an exception, or if the changes would break something that the model names, it stays as it was.
    """

    def __init__(self, parts: ModelParts, ops: OpRegistry | None = None) -> None:
        if not parts.has_graph:
            raise WrongTypeError(
                f"only a model or a graph can be edited, not {a(parts.kind)}; change model.message"
            )
        if ops is not None and not isinstance(ops, OpRegistry):
            raise WrongTypeError(f"ops must be an OpRegistry, not {type(ops).__name__}")
        self._parts, self._ops = parts, ops
        self._draft: ModelDraft | None = None

    def __enter__(self) -> Self:
        if self._draft is not None:
            raise FailedPreconditionError("this edit is already open")
        parts = self._parts
        self._original, self._files = serialize(parts.root), parts.files
        self._revision = parts.revision
        self._draft = ModelDraft(parts, self._ops)
        self._interface = EditedInterface(self._draft)
        self._variables = EditedVariables(self._open)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if kind is None:
                self._commit(self._open())
        finally:
            self._draft = None

    def _commit(self, draft: ModelDraft) -> None:
        """Verify the draft, and make it the model's content."""
        parts = self._parts
        is_edited = parts.has_facade and serialize(parts.root) != self._original
        if is_edited or parts.revision != self._revision:
            raise FailedPreconditionError(
                "the model was changed in another way during this edit, which would undo that. "
                "Make all changes through the one edit"
            )
        self._interface.release()
        draft.verify(keeps_results=False)
        saved_model.apply_changes(self._variables, draft)
        files = parts.files if draft.files is self._files else draft.files
        parts.replace(draft.parts.root, files, draft.meta_graph.proto)

    def _open(self) -> ModelDraft:
        """Return the draft, or raise outside the `with` block."""
        if self._draft is None:
            raise FailedPreconditionError(
                "an edit works only inside its block: `with model.edit() as edit:`"
            )
        return self._draft

    def _with_signatures(self) -> Draft:
        """Return the draft, or raise if the model is of a kind that holds no signatures."""
        if not self._parts.has_meta_graph:
            raise FailedPreconditionError(
                f"{a(self._parts.kind)} has no place for signatures; tfmsg.export makes a "
                "SavedModel of it"
            )
        return self._open()

    @property
    def graph(self) -> Graph:
        """The main graph. TensorFlow 2 models compute in its functions: see `Graph.bodies`."""
        graph = self._open().graph
        self._interface.hold()
        return graph

    @property
    def variables(self) -> EditedVariables:
        """The checkpoint's arrays. Assign one of the same dtype and shape to change a variable.

        A variable goes by its checkpoint key, its attribute path (`encoder.kernel`) or the name
        that its author gave it (`dense/kernel`). The arrays are read-only, so `*=` does not work.
        """
        self._open()
        return self._variables

    @property
    def functions(self) -> Mapping[str, Callable[..., Any]]:
        """The model's tf.functions by attribute path, for a function that is being traced to call.

        A call runs the trace that `Function.match` chooses, and shares its variables, tables and
        assets. Functions that this edit has added or imported are there too.
        """
        self._open()
        return saved_model.CallableFunctions(self._open)

    @property
    def signatures(self) -> Mapping[str, Callable[..., Any]]:
        """The signatures by key, for a traced function to call. Each maps inputs to a dict."""
        self._with_signatures()
        return saved_model.CallableSignatures(self._open)

    def set_function_spec(self, name: str, spec: SpecLike) -> None:
        """Change a tf.function's defaults, parameter names or input signature.

        Args:
            name: The function's attribute path, such as "encoder.call".
            spec: A FunctionSpec, an `inspect.Signature`, or a callable with the new parameters.
                The last two leave the input signature and `jit_compile` as they are.

        Raises:
            FailedPreconditionError: A call that works today would fail, because no trace fits it.
        """
        saved_model.set_function_spec(self._open(), name, spec)

    def add_function(
        self,
        path: str,
        function_def: Callable[..., Any] | messages.FunctionDef | Message | Graph,
        spec: Sequence[Structure] | SpecLike | None = None,
        *,
        input_signature: Sequence[Structure] | None = None,
    ) -> None:
        """Add a tf.function, to call after `tf.saved_model.load` as in `loaded.tools.scale(x)`.

        A Python function is called once, on Values. It may use `raw_ops`, operators, `cond`,
        `while_loop`, `map_fn`, FrozenGraphs, and this edit's `functions` and `signatures`. Its
        parameters, defaults and nested results are saved as TensorFlow would save them.

        A FunctionDef returns one result bare, and several as a dict by name.

        Args:
            path: Its attribute path, such as "tools.scale". Missing parents are made.
            function_def: A Python function, or a FunctionDef whose callees are in the library.
            spec: For a Python function, its input signature. For a FunctionDef, its parameters:
                the tensors of their input signature are its arguments, or without one, each of the
                first parameters is. By default the parameters are named after the arguments.
            input_signature: A Python function's input signature by keyword, as for `tf.function`:
                a spec, or a structure of specs, for each parameter without a default.

        Raises:
            AlreadyExistsError: The model has something at this path.
            InvalidArgumentError: An op cannot take its inputs, or the spec does not fit.
        """
        is_python = callable(function_def) and not isinstance(function_def, messages.Handle)
        if input_signature is not None and (spec is not None or not is_python):
            raise WrongTypeError("input_signature is for a Python function, in place of spec")
        given: Any = function_def.to_message() if isinstance(function_def, Graph) else function_def
        described: Any = spec if input_signature is None else input_signature
        if is_python:
            specs = () if described is None else described
            saved_model.add_traced_function(self._open(), path, given, specs)
        else:
            function = messages.unwrap(pb.FunctionDef, given, "function_def")
            saved_model.add_function(self._open(), path, function, described)

    def import_function(self, other: Source, name: str, path: str | None = None) -> None:
        """Copy a tf.function from another SavedModel, with all that it needs.

        That is its spec, traces, callees, gradients, variables, constants, tables and assets.
        Whatever has a name that this model uses is renamed. Functions that one edit imports from
        the same model share their variables and tables, as they did there.

        Args:
            other: The model that has the function. Its files are read when this one is saved.
            name: The function's attribute path there, or the key of a signature.
            path: Its attribute path in this model. By default, `name`.

        Raises:
            AlreadyExistsError: The model has something at this path.
        """
        source = parts_of(other)
        saved_model.import_function(self._open(), source.meta_graph, source.files, name, path)

    def add_signature(
        self,
        key: str,
        function: str | None = None,
        *,
        trace: str | int | None = None,
        like: str | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        """Add a serving signature, for `tf.saved_model.load`, sessions and servers alike.

        Args:
            key: The new signature's key.
            function: The attribute path of the tf.function to serve. Inputs are named after its
                specs or parameters. Outputs are named by the dict that it returns, or else
                "output_0", "output_1" and so on.
            trace: If it has several traces, the name of one, or its index in `function.traces`.
            like: In place of `function`, the key of a signature whose inputs to take.
            outputs: Tensors to return in place of the usual outputs, by key. Each is named by
                one of their keys, a layer's name, or its own name or a unique ending of that, such
                as "dense/Relu". They may lie inside functions.

        Raises:
            AlreadyExistsError: The model has a signature with this key.
            NotFoundError: There is no such function, trace, signature or tensor.
        """
        draft = self._with_signatures()
        with self._interface.released():
            saved_model.add_signature(draft, key, function, trace, like, outputs)

    def remove_signature(self, key: str) -> None:
        """Remove a serving signature. `tfmsg.slim` also removes the variables that only it used.

        Args:
            key: The signature's key.
        """
        draft = self._with_signatures()
        with self._interface.released():
            saved_model.remove_signature(draft, key)

    def __repr__(self) -> str:
        return f"<Edit of {a(self._parts.kind)}{'' if self._draft else ', not open'}>"
