"""Importing one library into another: equal functions are kept once, and clashes are renamed."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, takewhile
from typing import Literal, NamedTuple, TypeAlias

from tfmsg._wording import brief, listing
from tfmsg.errors import AlreadyExistsError, InvalidArgumentError
from tfmsg.functions._contents import Contents
from tfmsg.functions._deep_equality import Pair, equal_pairs
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    INTERFACE,
    Reference,
    function_references,
    gradients_of,
    node_references,
    registered_gradients_of,
    string_attr,
)
from tfmsg.ops import UniqueNames
from tfmsg.schema import pb
from tfmsg.wire import copy_of, serialize

OnConflict: TypeAlias = Literal["rename", "error"]


class Renames(NamedTuple):
    """Old names to new ones: of functions, and of registered gradients."""

    functions: dict[str, str]
    gradient_types: dict[str, str]

    def apply(self, nodes: Iterable[pb.NodeDef]) -> None:
        """Make the nodes use the new names."""
        if not self.functions and not self.gradient_types:
            return
        for node in nodes:
            self.follow(node_references(node))
            if new := self.gradient_types.get(string_attr(node.attr, GRADIENT_OP_TYPE)):
                node.attr[GRADIENT_OP_TYPE].s = new.encode()

    def follow(self, references: Iterable[Reference]) -> None:
        """Make references to renamed functions use the new names."""
        for reference in references:
            if reference.name in self.functions:
                reference.rename(self.functions[reference.name])

    def of(self, function: str) -> str:
        return self.functions.get(function, function)


class Merged(NamedTuple):
    contents: Contents
    renames: Renames


def merge_libraries(ours: Contents, theirs: Contents, on_conflict: OnConflict) -> Merged:
    """Return the union of two libraries, and change neither. Only `theirs` is ever renamed."""
    if not isinstance(on_conflict, str) or on_conflict not in ("rename", "error"):
        raise InvalidArgumentError(
            f"on_conflict must be 'rename' or 'error', not {brief(on_conflict)}"
        )
    _refuse_ambiguity(ours, "the library")
    _refuse_ambiguity(theirs, "the imported library")
    our_gradients, their_gradients = gradients_of(ours.rest), gradients_of(theirs.rest)
    rivals = [(our_gradients[f], g) for f, g in their_gradients.items() if f in our_gradients]
    our_types, their_types = (registered_gradients_of(side.rest) for side in (ours, theirs))
    shared_types = {t: (our_types[t], their_types[t]) for t in their_types if t in our_types}
    twins = [(twin, name) for name in theirs.functions for twin in _namesakes(name, ours)]
    equal = equal_pairs(ours, theirs, [*twins, *rivals, *shared_types.values()])
    present = {name: twin for twin, name in reversed(twins) if (twin, name) in equal}

    names = UniqueNames(chain(ours.functions, theirs.functions, ours.ops))
    types = UniqueNames(chain(our_types, their_types))
    renames = Renames({}, {t: types.take(t) for t in shared_types if shared_types[t] not in equal})
    for name in theirs.functions:
        if present.get(name) != name and (name in ours.functions or name in ours.ops):
            renames.functions[name] = present.get(name) or names.take(name)
    if on_conflict == "error":
        refuse_clashes("a different function or an op", list(renames.functions))
        refuse_clashes("a different registered gradient", list(renames.gradient_types))

    merged = ours.copy()
    added = [name for name in theirs.functions if name not in present]
    merged.functions.update(_renamed(theirs, added, renames, ours))
    _merge_gradients(merged.rest, theirs.rest, renames, equal)
    _merge_unknown_fields(merged.rest, theirs.rest)
    return Merged(merged, renames)


def refuse_clashes(what: str, names: list[str]) -> None:
    """Raise AlreadyExistsError for the clashing `names`, if there are any.

    `what` completes the message "there is already ... named".
    """
    if names:
        raise AlreadyExistsError(
            f"there is already {what} named {listing(list(map(repr, names)), 5)}; "
            "on_conflict='rename' (--on-conflict rename) keeps both"
        )


def _refuse_ambiguity(library: Contents, which: str) -> None:
    """Raise if the library defines a function or a gradient in two different ways."""
    if ambiguous := library.ambiguous_names():
        raise InvalidArgumentError(
            f"{which} has different functions named {ambiguous[0]!r}; remove or rename all but one"
        )
    rest = library.rest
    for entries in (
        [(entry.function_name, entry.gradient_func) for entry in rest.gradient],
        [(entry.registered_op_type, entry.gradient_func) for entry in rest.registered_gradients],
    ):
        first: dict[str, str] = {}
        for name, gradient in entries:
            if first.setdefault(name, gradient) != gradient:
                raise InvalidArgumentError(
                    f"{which} gives {name!r} two gradients, {first[name]!r} and {gradient!r}; "
                    "remove one"
                )


def _namesakes(name: str, ours: Contents) -> Iterator[str]:
    """Yield those of `name`, `name_1`, `name_2`, ... that `ours` defines, up to the first gap.

    An earlier import may have added the same function under one of these names.
    """
    candidates = chain([name], (f"{name}_{number}" for number in count(1)))
    return takewhile(ours.functions.__contains__, candidates)


def _renamed(
    theirs: Contents, names: list[str], renames: Renames, ours: Contents
) -> Iterator[tuple[str, bytes | memoryview]]:
    """Yield the new name and the updated bytes of each imported function in `names`."""
    if not any(renames):
        yield from ((name, theirs.encoded(name)) for name in names)
        return
    # TensorFlow may swap functions that have the same `api_implements` value. So if imported
    # functions differ from ours, they get a new value.
    our_groups, their_groups = ours.by_interface(), theirs.by_interface()
    unique = UniqueNames(chain(our_groups, their_groups))
    interfaces = {
        interface: unique.take(interface)
        for interface, group in their_groups.items()
        if interface and interface in our_groups and not renames.functions.keys().isdisjoint(group)
    }
    for name in names:
        function = theirs.function(name)
        function.signature.name = renames.of(name)
        renames.apply(function.node_def)
        renames.follow(function_references(function))
        if interface := interfaces.get(string_attr(function.attr, INTERFACE)):
            function.attr[INTERFACE].s = interface.encode()
        yield renames.of(name), serialize(function, deterministic=True)


def _merge_gradients(
    ours: pb.FunctionDefLibrary, theirs: pb.FunctionDefLibrary, renames: Renames, equal: set[Pair]
) -> None:
    """Add the imported library's gradient entries to ours, under the new names."""
    gradients = gradients_of(ours)
    for entry in map(copy_of, theirs.gradient):
        old = entry.gradient_func
        entry.function_name, entry.gradient_func = renames.of(entry.function_name), renames.of(old)
        if (present := gradients.get(entry.function_name)) is None:
            gradients[entry.function_name] = entry.gradient_func
            ours.gradient.append(entry)
        elif present != entry.gradient_func and (present, old) not in equal:
            # The two libraries give one function different gradients. Renaming cannot resolve that,
            # because only one of the libraries defines the function.
            raise AlreadyExistsError(
                f"the gradient of {entry.function_name!r} is {present!r}, but the imported library "
                f"gives it the different gradient {old!r}; remove one with remove_gradient()"
            )
    op_types = set(registered_gradients_of(ours))
    for registered in map(copy_of, theirs.registered_gradients):
        old = registered.registered_op_type
        registered.registered_op_type = renames.gradient_types.get(old, old)
        registered.gradient_func = renames.of(registered.gradient_func)
        # If our library already registers this `_gradient_op_type`, its gradient function equals
        # the imported one, so there is nothing to add.
        if registered.registered_op_type not in op_types:
            op_types.add(registered.registered_op_type)
            ours.registered_gradients.append(registered)


def _merge_unknown_fields(ours: pb.FunctionDefLibrary, theirs: pb.FunctionDefLibrary) -> None:
    unknown = copy_of(theirs)
    del unknown.gradient[:], unknown.registered_gradients[:]
    # Unknown fields are serialized last, so the suffix shows whether they were already imported.
    if not ours.SerializeToString().endswith(unknown.SerializeToString()):
        ours.MergeFrom(unknown)
