"""InstantiateFunction, for a function that need not be in any library."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

from tfmsg._wording import within
from tfmsg.errors import Error, WrongTypeError
from tfmsg.functions._arguments import message_bytes
from tfmsg.functions._contents import Contents
from tfmsg.functions._engine import Finder, Instantiator
from tfmsg.functions._library import FunctionLibrary, FunctionLike, instantiator_of
from tfmsg.functions._result import InstantiationResult, new_result
from tfmsg.messages import OpDef
from tfmsg.ops import AttrLike, OpRegistry, signature_of
from tfmsg.schema import pb
from tfmsg.wire import serialize

OpLookup: TypeAlias = Callable[[str], OpDef | pb.OpDef | None]


def InstantiateFunction(
    fdef: FunctionLike,
    attrs: Mapping[str, AttrLike] | None = None,
    get_function: OpLookup | FunctionLibrary | OpRegistry | None = None,
    result: InstantiationResult | None = None,
) -> InstantiationResult:
    """Turn a function into the nodes of a graph, with its attrs filled in.

    Args:
        fdef: A FunctionDef or its bytes.
        attrs: A value for each of the function's attrs, as a Python value or an AttrValue.
        get_function: Where to find the ops of the body: a library, a registry, or a function that
            returns the OpDef for an op's name, or None if there is no such op. The function is
            called once for each op, and what it raises reaches the caller unchanged. By default,
            the built-in ops.
        result: As in C++, a result to fill. By default a new one is made.

    Returns:
        The nodes, and the types of the arguments and of the return values.

    Raises:
        NotFoundError: One of the ops, or a needed attr, is missing.
        InvalidArgumentError: The function or an attr is not valid.
    """
    if result is not None and not isinstance(result, InstantiationResult):
        raise WrongTypeError(f"result must be an InstantiationResult, not {type(result).__name__}")
    function = message_bytes(pb.FunctionDef, fdef, "the function")
    instantiator = _instantiator_for(get_function)
    made = new_result(instantiator.run(function, attrs), function, instantiator.contents)
    return made if result is None else result.put(made)


def _instantiator_for(source: object) -> Instantiator:
    # Given `library.get_function`, use the library itself, so that `to_graph` has its functions.
    if getattr(source, "__func__", None) is FunctionLibrary.get_function:
        source = getattr(source, "__self__", None)
    if source is None or isinstance(source, OpRegistry):
        source = FunctionLibrary(ops=source)
    if isinstance(source, FunctionLibrary):
        return instantiator_of(source)
    if not callable(source):
        raise WrongTypeError(
            "get_function must be a function from an op's name to its OpDef, a FunctionLibrary "
            f"or an OpRegistry, not {type(source).__name__}"
        )
    return Instantiator(Contents({}, b"", OpRegistry()), _finder_for(source))


def _finder_for(get_function: OpLookup) -> Finder:
    """Wrap the caller's look-up so that it returns encoded OpDefs, and runs once for each op."""

    @functools.cache
    def find(name: str) -> bytes | None:
        if (answer := get_function(name)) is None:
            return None
        try:
            return serialize(signature_of(answer))
        except Error as error:
            raise within(f"the answer of get_function({name!r})", error) from None

    return find
