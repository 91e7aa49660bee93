"""Check that the functions which a model names exist, and that they fit their callers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfmsg._wording import count
from tfmsg.analyses._check._definitions import Definitions
from tfmsg.analyses._check._report import Findings, Place, missing_function
from tfmsg.analyses._check._usage import ANY, OpUsage, OpUse, TypedBody, Types, fits, joined
from tfmsg.analyses._check._wiring import cycle_text, cycles
from tfmsg.graph import attr_references, funcs_in
from tfmsg.ops import CALLING_OPS, history, passings, type_name
from tfmsg.schema import pb


def index_functions(
    library: pb.FunctionDefLibrary, out: Findings, *, is_saved_model: bool
) -> dict[str, pb.FunctionDef]:
    """Return the functions by name, and report duplicates.

    An identical duplicate is an error only in a SavedModel, where `tf.saved_model.load` rejects it.
    """
    functions: dict[str, pb.FunctionDef] = {}
    for function in library.function[:]:
        name = function.signature.name
        first = functions.setdefault(name, function)
        if first is not function and first != function:
            out.error("duplicate-name", f"two different functions are named {name!r}.", Place(name))
        elif first is not function and is_saved_model:
            out.error("duplicate-name", f"the library lists {name!r} twice.", Place(name))
    return functions


def named_by(use: OpUse) -> list[str]:
    """Return the functions or ops that a node's attrs name. An empty name means no function."""
    found = attr_references(use.attrs)
    return [ref.name for ref in found if ref.field == "name" and ref.name]


def check_library(library: pb.FunctionDefLibrary, definitions: Definitions, out: Findings) -> None:
    """Check the functions' names and signatures, and the library's gradient entries."""
    for name in definitions.functions:
        if history(name)[definitions.target.position] or definitions.is_given(name):
            out.error("duplicate-name", f"a function has the name of the op {name!r}.", Place(name))
    for name, function in definitions.functions.items():
        for fault in _signature_faults(function.signature):
            out.error("type-mismatch", f"{fault}.", Place(name))
    first_gradients: dict[str, str] = {}
    for gradient in library.gradient:
        name = gradient.function_name
        if first_gradients.setdefault(name, gradient.gradient_func) != gradient.gradient_func:
            out.error("duplicate-name", f"function {name!r} has two gradients.", Place(name))
        if gradient.gradient_func not in definitions.functions:
            place = Place(item=f"the gradient of {gradient.function_name!r}")
            out.warning("missing-function", missing_function(gradient.gradient_func), place)
    for registered in library.registered_gradients:
        if registered.gradient_func not in definitions.functions:
            place = Place(item=f"the gradient {registered.registered_op_type!r}")
            out.error("missing-function", missing_function(registered.gradient_func), place)


def _signature_faults(signature: pb.OpDef) -> Iterator[str]:
    for arg in signature.input_arg[:] + signature.output_arg[:]:
        if not (arg.type or arg.type_attr or arg.type_list_attr):
            yield f"the argument or result {arg.name!r} has no type"
        for name in filter(None, (arg.type_attr, arg.type_list_attr, arg.number_attr)):
            if all(attr.name != name for attr in signature.attr):
                yield f"{arg.name!r} depends on the attr {name!r}, which its function lacks"


def check_recursion(usage: OpUsage, out: Findings) -> None:
    """Report functions that call themselves, which `tf.saved_model.load` rejects."""
    callers: dict[str, list[str]] = {name: [] for name in usage.functions}
    for use in usage.uses:
        for callee in callers.keys() & {use.op, *named_by(use)}:
            callers[callee] += [function for function, _ in use.nodes if function is not None]
    for cycle in cycles(callers):
        message = f"tf.saved_model.load rejects recursion: {cycle_text(cycle)}."
        out.error("cycle", message, *map(Place, cycle))


def check_calls(usage: OpUsage, definitions: Definitions, out: Findings) -> None:
    """Check that each function named in an attr exists, and has the types its caller expects."""
    for use in usage.uses:
        for name in named_by(use):
            if definitions.in_target(name) is None:
                out.error("missing-function", missing_function(name), *use.places)
        if use.op in CALLING_OPS:
            _check_passing(use, usage.functions, out)
        if any(value.placeholder for value in use.attrs.values()):
            _report_placeholders(use, out)


def _check_passing(use: OpUse, functions: Mapping[str, TypedBody], out: Findings) -> None:
    """Check that the functions of a call, a branch or a loop take and give the node's types."""
    if use.definition is None:
        return
    # The body of a For takes the loop's index before the tensors that the node passes.
    first_passed = 1 if use.op == "For" else 0
    for passing in passings(use.example, use.definition):
        for attr in passing.functions:
            for func in funcs_in(use.attrs[attr]):
                if not func.name:
                    out.error("missing-function", f"attr {attr!r} names no function.", *use.places)
                if (body := functions.get(func.name)) is None:
                    continue
                sides = [("input", passing.input_types, body.arguments[first_passed:])]
                if attr in passing.results:
                    sides.append(("output", passing.output_types, body.results))
                for noun, types_attr, args in sides:
                    for message in _misfits(func.name, noun, use.attrs.get(types_attr or ""), args):
                        out.error("type-mismatch", message, *use.places)


def _report_placeholders(use: OpUse, out: Findings) -> None:
    for place in use.places:
        if place.function is None:
            out.error("attr-value", "only a function's nodes can have attr placeholders.", place)
        else:
            message = (
                "TensorFlow's Python importer rejects functions with attr placeholders, though "
                "its C++ runtime accepts them."
            )
            out.error("polymorphic-function", message, Place(place.function))


def _misfits(
    callee: str, noun: str, types: pb.AttrValue | None, args: list[tuple[str, Types]]
) -> Iterator[str]:
    """Yield a message for each mismatch between a caller's types and its callee's args."""
    declared = joined(each for _, each in args)
    if declared is None or types is None or types.placeholder:
        return
    given = types.list.type[:]
    if len(given) != len(declared):
        has = count(len(declared), noun)
        yield f"function {callee!r} has {has}, and its caller expects {len(given)}."
    elif given != declared:
        yield from (
            f"{noun} {index} of function {callee!r} is {type_name(theirs)}, and its caller "
            f"expects {type_name(ours)}."
            for index, (ours, theirs) in enumerate(zip(given, declared, strict=True))
            if theirs != ANY and not fits(ours, theirs)
        )
