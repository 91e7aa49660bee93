"""The tf.functions of a SavedModel, found in its object graph."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tfmsg import messages
from tfmsg._suggest import suggestion
from tfmsg.errors import NotFoundError
from tfmsg.messages._bridge import view
from tfmsg.schema import pb
from tfmsg.schema._enums import JitCompile
from tfmsg.specs import decode_structure, python_signature
from tfmsg.specs._describe import visible
from tfmsg.specs._signature import signature_of

_FUNCTION_KINDS = ("function", "bare_concrete_function")

NO_TRACES = (
    "The function was saved without a trace, so no call fits. "
    "Call it, or give it an input_signature, before saving."
)


class Trace:
    """One concrete function: the arguments that it was traced with, and what it returns.

    `name` is its name in the model's library.
    """

    def __init__(self, name: str, objects: pb.SavedObjectGraph) -> None:
        self.name = name
        self._saved = objects.concrete_functions.get(name) or pb.SavedConcreteFunction()

    @cached_property
    def _inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        match decode_structure(self._saved.canonicalized_input_signature):
            case [tuple() | list() as args, dict() as kwargs]:
                return tuple(args), kwargs
            case _:  # Functions made by TensorFlow 1 have none.
                return (), {}

    @property
    def args(self) -> tuple[Any, ...]:
        """A spec for each tensor, and the value of everything else."""
        return self._inputs[0]

    @property
    def kwargs(self) -> dict[str, Any]:
        return self._inputs[1]

    @cached_property
    def outputs(self) -> Any:
        saved = self._saved
        return (
            decode_structure(saved.output_signature) if saved.HasField("output_signature") else None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_trace, (self.name, self._saved.SerializeToString())

    def __repr__(self) -> str:
        return f"<Trace {visible(self.name)}>"


def _restore_trace(name: str, data: bytes) -> Trace:
    saved = pb.SavedConcreteFunction.FromString(data)
    return Trace(name, pb.SavedObjectGraph(concrete_functions={name: saved}))


class Mismatch(NamedTuple):
    """Why one trace does not fit. `argument` is a path such as `batch['ids']`, or empty."""

    trace: Trace
    argument: str
    reason: str

    def __str__(self) -> str:
        return visible(f"{self.argument}: {self.reason}" if self.argument else self.reason)


class Match(NamedTuple):
    """The trace that a call runs, or else a mismatch for each trace. True if there is one."""

    trace: Trace | None
    mismatches: tuple[Mismatch, ...] = ()

    def __bool__(self) -> bool:
        return self.trace is not None

    def __str__(self) -> str:
        if self.trace:
            return f"The call runs {visible(self.trace.name)}."
        if not self.mismatches:
            return NO_TRACES
        lines = [f"  {number}. {each}" for number, each in enumerate(self.mismatches, 1)]
        return "\n".join(["No trace fits the call:", *lines])


class Function:
    """A tf.function, or a lone concrete function such as a serving signature's.

    `path` is its shortest attribute path, and `aliases` are other names that it has.
    """

    def __init__(self, path: str, node: pb.SavedObject, objects: pb.SavedObjectGraph) -> None:
        self.path = path
        self.aliases: list[str] = []
        self._objects = objects
        self._saved = node.function if node.HasField("function") else node.bare_concrete_function

    @property
    def spec(self) -> messages.FunctionSpec | None:
        """Read-only. Older files have none for a lone concrete function."""
        saved = self._saved
        if not saved.HasField("function_spec"):
            return None
        return view(messages.FunctionSpec, saved.function_spec)

    @cached_property
    def python_signature(self) -> inspect.Signature:
        saved = self._saved
        if isinstance(saved, pb.SavedFunction) or saved.HasField("function_spec"):
            return python_signature(saved.function_spec)
        positional, keyword = (
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            inspect.Parameter.KEYWORD_ONLY,
        )
        count = saved.allowed_positional_arguments
        return signature_of(
            (name, positional if index < count else keyword, inspect.Parameter.empty)
            for index, name in enumerate(saved.argument_keywords)
        )

    @cached_property
    def input_signature(self) -> tuple[Any, ...] | None:
        specs = decode_structure(self._saved.function_spec.input_signature)
        return tuple(specs) if isinstance(specs, tuple | list) else None

    @property
    def jit_compile(self) -> bool | None:
        settings: dict[int, bool] = {JitCompile.ON: True, JitCompile.OFF: False}
        return settings.get(self._saved.function_spec.jit_compile)

    @cached_property
    def traces(self) -> tuple[Trace, ...]:
        saved = self._saved
        if isinstance(saved, pb.SavedBareConcreteFunction):
            return (Trace(saved.concrete_function_name, self._objects),)
        return tuple(Trace(name, self._objects) for name in saved.concrete_functions)

    def match(self, /, *args: Any, **kwargs: Any) -> Match:
        """The trace that this call would run after `tf.saved_model.load`, or why none fits.

        Arguments are arrays, tensors, plain values, or specs that stand in for tensors.
        """
        from tfmsg.specs._match import Call, choose, lone_misfit

        saved, call = self._saved, Call(args, kwargs)
        inputs = [Call(trace.args, trace.kwargs) for trace in self.traces]
        if isinstance(saved, pb.SavedFunction):
            found = choose(self.python_signature, self.input_signature, inputs, call)
        else:
            signature = self.python_signature if saved.HasField("function_spec") else None
            flat = saved.argument_keywords, saved.allowed_positional_arguments
            misfit = lone_misfit(signature, *flat, inputs[0], call)
            found = [misfit] if misfit else 0
        if isinstance(found, int):
            return Match(self.traces[found])
        pairs = zip(self.traces, found, strict=True)
        return Match(None, tuple(Mismatch(trace, m.path, m.reason) for trace, m in pairs))

    def _repr_html_(self) -> str:
        from tfmsg.models._notebook import function_html

        return function_html(self)

    def __repr__(self) -> str:
        return f"<Function {visible(self.path)}>"


def _edges(node: pb.SavedObject) -> list[tuple[str, int]]:
    edges = [(child.local_name, child.node_id) for child in node.children[:]]
    for name in sorted(node.saveable_objects) if node.saveable_objects else ():
        saveable = node.saveable_objects[name]
        edges += [(f"{name}.save", saveable.save_function)]
        edges += [(f"{name}.restore", saveable.restore_function)]
    return edges


class Functions(Mapping[str, Function]):
    """Lists each function once, nearest first, and finds it by any attribute path."""

    def __init__(self, objects: pb.SavedObjectGraph) -> None:
        self._nodes = nodes = objects.nodes[:]
        self._by_id: dict[int, Function] = {}
        is_function = [node.WhichOneof("kind") in _FUNCTION_KINDS for node in nodes]
        # Breadth first. The graph has cycles, so each object is entered once.
        reached = {0: ""} if nodes else {}
        queue = list(reached)
        for parent in queue:
            for name, child in _edges(nodes[parent]):
                if child in self._by_id:
                    self._by_id[child].aliases.append(reached[parent] + name)
                elif child not in reached and 0 <= child < len(nodes):
                    reached[child] = f"{reached[parent]}{name}."
                    queue.append(child)
                    if is_function[child]:
                        self._by_id[child] = Function(reached[child][:-1], nodes[child], objects)
        for index, node in enumerate(nodes):
            if is_function[index] and index not in self._by_id:
                self._by_id[index] = Function(f"<object {index}>", node, objects)
        self._by_path: dict[str, Function] = {}
        for index, function in self._by_id.items():
            if function.path in self._by_path:  # A name with a dot in it can spell another's path.
                function.path += f" <object {index}>"
            self._by_path[function.path] = function

    def _follow(self, path: str) -> Function | None:
        """Names can hold dots, so every child that the rest of the path begins with is tried."""
        pending, seen = [(0, 0)] if self._nodes else [], set()
        while pending:
            index, start = step = pending.pop()
            if start > len(path) and index in self._by_id:
                return self._by_id[index]
            if step not in seen and 0 <= index < len(self._nodes):
                seen.add(step)
                pending += [
                    (child, start + len(name) + 1)
                    for name, child in _edges(self._nodes[index])
                    if f"{path}.".startswith(f"{name}.", start)
                ]
        return None

    def __getitem__(self, path: str) -> Function:
        function = self._by_path.get(path) or self._follow(str(path))
        if function is None:
            raise NotFoundError(f"the model has no function {path!r}.{suggestion(str(path), self)}")
        return function

    def __contains__(self, path: object) -> bool:
        return path in self._by_path or self._follow(str(path)) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_path)

    def __len__(self) -> int:
        return len(self._by_path)

    def __repr__(self) -> str:
        return f"<Functions {list(self)}>"


def find_function(functions: Mapping[str, Function], name: str) -> Function:
    """By attribute path, or by the key of a serving signature."""
    if not functions:
        raise NotFoundError(
            f"the model has no function {name!r}: only a SavedModel that TensorFlow 2 made from "
            "objects holds tf.functions"
        )
    key = f"signatures.{name}"
    return functions[key if name not in functions and key in functions else name]
