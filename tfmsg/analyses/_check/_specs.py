"""Check a SavedModel's tf.functions.

Each FunctionSpec must describe valid Python parameters, and the arguments of each trace (concrete
function) must fit those parameters.
"""

from __future__ import annotations

import keyword
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from inspect import FullArgSpec, Parameter, Signature
from typing import Any

from tfmsg._wording import count
from tfmsg.analyses._check._objects import captured_type
from tfmsg.analyses._check._report import Findings, Place, missing_function
from tfmsg.analyses._check._structures import StructureChecker
from tfmsg.analyses._check._usage import ANY, TypedBody, Types, fits, joined
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.ops import type_name
from tfmsg.saved_model import (
    Function,
    MetaGraph,
    Trace,
    function_record,
    trace_record,
)
from tfmsg.schema import pb
from tfmsg.specs import (
    OpaqueValue,
    TensorSpec,
    TypeSpec,
    VariableSpec,
    decode_structure,
    is_named_tuple,
    leaves,
    parameter_name,
    python_signature,
    structure_text,
)

_VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def _loaded_parameters(spec: pb.FunctionSpec) -> Signature:
    """Return the parameters under the names that the loader gives them.

    Raises:
        InvalidArgumentError: The loader can make no Python function of the spec.
    """
    _check_fullargspec(decode_structure(spec.fullargspec), is_method=spec.is_method)
    parameters = python_signature(spec).parameters.values()
    signature = Signature([p.replace(name=_loaded_name(p.name)) for p in parameters])
    if input_signature := decode_structure(spec.input_signature):
        _check_input_signature(input_signature, signature)
    return signature


def _loaded_name(name: str) -> str:
    """Return the name that the loader gives a parameter: a valid identifier, and no keyword."""
    suffix = "_" if keyword.iskeyword(name) else ""
    return parameter_name(name) + suffix


def _check_fullargspec(argspec: Any, *, is_method: bool) -> None:
    for field in FullArgSpec._fields:
        if not (is_named_tuple(argspec) and field in argspec._fields):
            raise InvalidArgumentError(f"the spec's fullargspec has no {field!r}")
    if not all(isinstance(part, list | tuple) for part in (argspec.args, argspec.kwonlyargs)):
        raise InvalidArgumentError("the spec's fullargspec does not list its parameters")
    if is_method and not argspec.args:
        raise InvalidArgumentError("the spec is that of a method, and has no parameter for self")
    variadic = [name for name in (argspec.varargs, argspec.varkw) if name is not None]
    seen = set()
    for name in *argspec.args, *argspec.kwonlyargs, *variadic:
        if not (isinstance(name, str) and name) or (name in variadic and not name.isidentifier()):
            raise InvalidArgumentError(f"the spec has a parameter named {name!r}")
        if _loaded_name(name) in seen:
            raise InvalidArgumentError(f"the spec has two parameters named {name!r}")
        seen.add(_loaded_name(name))


def _check_input_signature(specs: Any, signature: Signature) -> None:
    if not isinstance(specs, list | tuple):
        raise InvalidArgumentError("the input signature is not a list")
    for _, leaf in leaves(specs):
        if isinstance(leaf, VariableSpec) or not isinstance(leaf, TensorSpec | TypeSpec):
            raise InvalidArgumentError(f"the input signature holds {structure_text(leaf)}")
    left = len(specs)
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            left = 0
        elif parameter.kind is not Parameter.VAR_KEYWORD:
            has_spec = left and parameter.kind is not Parameter.KEYWORD_ONLY
            if not has_spec and parameter.default is Parameter.empty:
                raise InvalidArgumentError(f"the input signature leaves out {parameter.name!r}")
            left = max(left - 1, 0)
    if left:
        raise InvalidArgumentError("the input signature has more specs than there are parameters")


def _bound(trace: Trace, parameters: Signature) -> dict[str, Any]:
    kwargs = {_loaded_name(name): value for name, value in trace.kwargs.items()}
    return parameters.bind(*trace.args, **kwargs).arguments


def _trace_misfits(trace: Trace, function: Function, parameters: Signature) -> Iterator[str]:
    """Yield a message for each way in which a trace's arguments do not fit its tf.function.

    The arguments are compared with the Python parameters and with the `input_signature`.
    """
    try:
        _bound(trace, parameters)
    except TypeError as error:
        yield f"does not fit the function's parameters: {error}"
        return
    traced = dict(leaves(trace.args, "args")) if function.input_signature else {}
    for path, spec in leaves(function.input_signature or (), "args"):
        found = traced.get(path)
        if not (isinstance(spec, TensorSpec) and isinstance(found, TensorSpec)):
            continue
        if spec.dtype != found.dtype or not spec.shape.is_compatible_with(found.shape):
            yield f"has {found!r} for {path}, where the input signature has {spec!r}"


def _untraced_defaults(traces: Sequence[Trace], parameters: Signature) -> Iterator[str]:
    """Yield each default argument, as `name=value`, with which the function was never traced.

    For example, if `f(x, training=False)` was traced only with `training=True`, then the call
    `f(x)` matches no concrete function after loading.
    """
    calls = [_bound(trace, parameters) for trace in traces]
    for name, parameter in parameters.parameters.items():
        if parameter.kind in _VARIADIC or not _is_plain(default := parameter.default):
            continue
        traced = [call.get(name, default) for call in calls]
        if traced and all(map(_is_plain, traced)) and default not in traced:
            yield f"{name}={structure_text(default)}"


def _is_plain(value: Any) -> bool:
    return all(isinstance(leaf, int | float | str | None) for _, leaf in leaves(value))


# A TypeSpec that claims more components counts as unknown, to bound the memory used.
_MOST_COMPONENTS = 1000


class TraceChecker:
    """Checks tf.functions and their traces. Results are cached, since Keras repeats its specs."""

    def __init__(
        self,
        meta_graph: MetaGraph,
        bodies: Mapping[str, TypedBody],
        structures: StructureChecker,
        out: Findings,
    ) -> None:
        self._meta_graph, self._objects = meta_graph, meta_graph.objects
        self._bodies, self._structures, self._out = bodies, structures, out
        self._sound_traces: set[str] = set()
        self._types: dict[bytes, Types] = {}
        self._captured: dict[int, int | None] = {}
        self._parameters: dict[bytes, Signature] = {}
        self._fitting: set[tuple[bytes, ...]] = set()

    def check(self, functions: Mapping[str, Function]) -> None:
        users: dict[str, list[Place]] = defaultdict(list)
        owners = [(f, Place(item=f"tf.function {path!r}")) for path, f in functions.items()]
        for function, place in owners:
            for trace in function.traces:
                users[trace.name].append(place)
        for name in {*users, *self._objects.traces}:
            self._check_trace(name, users.get(name) or [Place(item="the object graph")])
        for function, place in owners:
            try:
                self._check_function(function, place)
            except Error as error:
                self._out.error("spec", f"{error}.", place)

    def _check_trace(self, name: str, places: list[Place]) -> None:
        if name not in self._bodies:
            self._out.error("missing-function", missing_function(name), *places)
            return
        if (saved := self._objects.traces.get(name)) is None:
            self._out.error("spec", f"the object graph has no trace {name!r}.", *places)
            return
        structures = saved.canonicalized_input_signature, saved.output_signature
        if not self._structures.are_well_formed(structures, places):
            return
        if faults := list(self._trace_faults(name, saved)):
            for fault in faults:
                self._out.error("spec", f"trace {name!r} {fault}.", *places)
        else:
            self._sound_traces.add(name)

    def _trace_faults(self, name: str, saved: pb.SavedConcreteFunction) -> Iterator[str]:
        body = self._bodies[name]
        captured = []
        for index in self._meta_graph.objects.captures(name):
            if not 0 <= index < len(self._objects.nodes):
                yield f"captures object {index}, which does not exist"
            elif index not in self._captured:
                self._captured[index] = captured_type(self._objects.nodes[index], self._meta_graph)
            if (dtype := self._captured.get(index, ANY)) is None:
                yield f"captures object {index}, which stands for no tensor"
            captured.append(dtype or ANY)
        # A concrete function made by TensorFlow 1 stores None as its input and output signatures,
        # so there is nothing to compare.
        arguments, results = saved.canonicalized_input_signature, saved.output_signature
        if not arguments.HasField("none_value"):
            if not _is_call(arguments):
                yield "does not store its arguments as a pair of args and kwargs"
            elif (inputs := self._flat_types(arguments)) is not None:
                yield from _side_misfits("input", inputs + captured, body.arguments)
        if not results.HasField("none_value"):
            outputs = self._flat_types(results)
            if outputs is not None:
                yield from _side_misfits("output", outputs, body.results)

    def _flat_types(self, structure: pb.StructuredValue) -> Types:
        if (key := structure.SerializeToString()) not in self._types:
            found = leaves(decode_structure(structure))
            self._types[key] = _flat_types([leaf for _, leaf in found])
        return self._types[key]

    def _check_function(self, function: Function, place: Place) -> None:
        saved = function_record(function)
        is_lone = isinstance(saved, pb.SavedBareConcreteFunction)
        if is_lone and not saved.HasField("function_spec"):
            return
        spec = saved.function_spec
        if not self._structures.are_well_formed([spec.fullargspec, spec.input_signature], [place]):
            return
        if (spec_key := spec.SerializeToString()) not in self._parameters:
            self._parameters[spec_key] = _loaded_parameters(spec)
        parameters = self._parameters[spec_key]
        traces = [trace for trace in function.traces if trace.name in self._sound_traces]
        calls = (trace_record(trace).canonicalized_input_signature for trace in traces)
        if (key := (spec_key, *(call.SerializeToString() for call in calls))) in self._fitting:
            return
        errors = [
            f"trace {trace.name!r} {misfit}."
            for trace in traces
            for misfit in _trace_misfits(trace, function, parameters)
        ]
        for message in errors:
            self._out.error("spec", message, place)
        is_complete = not (errors or is_lone) and len(traces) == len(function.traces)
        defaults = list(_untraced_defaults(traces, parameters)) if is_complete else []
        for default in defaults:
            message = f"no trace has the default {default}, so a call that relies on it fails."
            self._out.warning("spec", message, place)
        if is_complete and not defaults:
            self._fitting.add(key)


def _is_call(arguments: pb.StructuredValue) -> bool:
    """Return whether a structure is an (args, kwargs) pair with valid, distinct keywords."""
    parts = arguments.tuple_value.values[:] or arguments.list_value.values[:]
    kinds = [part.WhichOneof("kind") for part in parts]
    if kinds not in (["tuple_value", "dict_value"], ["list_value", "dict_value"]):
        return False
    keywords = parts[1].dict_value.fields
    return "" not in keywords and len(set(map(parameter_name, keywords))) == len(keywords)


def _flat_types(values: list[Any]) -> Types:
    """Return the dtypes of the tensors in a flattened structure of arguments or results.

    A variable that is passed twice (with the same `alias_id`) counts as one tensor.
    """
    aliases = [getattr(value, "alias_id", None) for value in values]
    first = {alias: index for index, alias in reversed([*enumerate(aliases)])}
    kept = (index for index, alias in enumerate(aliases) if alias is None or first[alias] == index)
    return joined(_leaf_types(values[index]) for index in kept)


def _leaf_types(leaf: Any) -> Types:
    if isinstance(leaf, TensorSpec):
        return [leaf.dtype]
    # Older files leave `num_flat_components` at 0, which means that the count is unknown.
    if isinstance(leaf, TypeSpec):
        size = leaf.num_flat_components
        return [ANY] * size if 0 < size <= _MOST_COMPONENTS else None
    return None if isinstance(leaf, OpaqueValue) else []


def _side_misfits(noun: str, types: list[int], args: list[tuple[str, Types]]) -> Iterator[str]:
    """Yield each mismatch between a trace's input or output types and its function's args."""
    if len(types) != len(args):
        yield f"describes {count(len(types), noun)}, and its function has {len(args)}"
        return
    for dtype, (name, declared) in zip(types, args, strict=True):
        if declared and dtype != declared[0] and not fits(declared[0], dtype):
            yield f"has {type_name(dtype)} for {noun} {name!r}, which is {type_name(declared[0])}"
