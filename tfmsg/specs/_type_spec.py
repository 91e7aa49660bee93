"""TypeSpec, the spec of a composite value such as a RaggedTensor, and walks over structures."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from tfmsg import messages
from tfmsg.schema import DataType, TypeSpecClass, pb
from tfmsg.specs._encode import Structure, encode_bytes, is_named_tuple
from tfmsg.specs._values import EncodedValue, TensorSpec, dtype_name, shape_text
from tfmsg.tensors import TensorShape
from tfmsg.wire import BytePointerBase, parse, serialize

# The class for each built-in kind of spec. Defining a subclass with a `_KIND` adds it here.
BUILT_IN: dict[int, type[TypeSpec]] = {}

_KINDS: dict[int, int] = {kind.value: kind for kind in TypeSpecClass}


def leaves(structure: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its path, in TensorFlow's order: a dict's keys are sorted."""
    if isinstance(structure, Mapping):
        children = [(f"[{key!r}]", structure[key]) for key in sorted(structure)]
    elif is_named_tuple(structure):
        children = list(zip([f".{name}" for name in structure._fields], structure, strict=True))
    elif isinstance(structure, list | tuple):
        children = [(f"[{index}]", child) for index, child in enumerate(structure)]
    else:
        yield path, structure
        return
    for step, child in children:
        yield from leaves(child, path + step)


def tensor_paths(structure: Any, path: str = "") -> Iterator[str]:
    """Yield the path of each flat tensor that a structure of specs stands for."""
    for leaf_path, leaf in leaves(structure, path):
        if isinstance(leaf, TensorSpec):
            yield leaf_path
        elif isinstance(leaf, TypeSpec):
            yield from (leaf_path + component for component in leaf._components())


class TypeSpec(EncodedValue):
    """The spec of a composite tensor, such as a RaggedTensor.

    TensorFlow's built-in specs have subclasses. Registered specs, extension types and specs of
    unknown kinds are instances of this class itself.

    Args:
        name: The name under which the type is registered with TensorFlow.
        state: The structure that the spec serializes to.
        kind: Its value of `TypeSpecProto.TypeSpecClass`.
        num_flat_components: How many tensors a value of the type consists of.

    >>> TypeSpec("my.Masked", (TensorSpec([2]), True), num_flat_components=1)
    TypeSpec('my.Masked', (TensorSpec([2], 'float32'), True))
    """

    name: str
    kind: TypeSpecClass
    num_flat_components: int
    _state: Any

    # A subclass for one of TensorFlow's built-in specs sets `_KIND` to its TypeSpecClass value, and
    # `_PARTS` to the name and type of each item in its serialized state.
    _KIND: ClassVar[TypeSpecClass]
    _PARTS: ClassVar[tuple[tuple[str, Any], ...]] = ()

    def __init_subclass__(cls) -> None:
        if "_KIND" in vars(cls):
            BUILT_IN[cls._KIND] = cls

    def __init__(
        self,
        name: str | BytePointerBase,
        state: Structure,
        *,
        kind: int = TypeSpecClass.REGISTERED_TYPE_SPEC,
        num_flat_components: int = 0,
    ) -> None:
        message = messages.TypeSpecProto(
            type_spec_class=kind,
            type_spec_class_name=name,
            num_flat_components=num_flat_components,
            type_state=parse(pb.StructuredValue, encode_bytes(state, "state", level=2)),
        )
        vars(self).update(
            name=message.type_spec_class_name(),
            _state=copy.deepcopy(state),
            kind=message.type_spec_class(),
            num_flat_components=num_flat_components,
            _encoded=serialize(pb.StructuredValue(type_spec_value=message.proto)),
        )

    @property
    def state(self) -> Any:
        """A copy of the structure that the spec serializes to. The spec itself is immutable."""
        return copy.deepcopy(self._state)

    def _init_built_in(self, *state: Any) -> None:
        """Initialize a built-in spec from the parts of its state, in the order of `_PARTS`."""
        vars(self).update(self._attributes(state), _state=state)
        name = BUILT_IN[self._KIND].__name__
        count = sum(1 for _ in self._components())
        TypeSpec.__init__(self, name, state, kind=self._KIND, num_flat_components=count)

    @staticmethod
    def _restored(encoded: bytes, message: pb.TypeSpecProto, state: Any) -> TypeSpec:
        """Return a decoded TypeSpecProto as a subclass such as RaggedTensorSpec, if possible.

        If no subclass exists for its kind, or `state` lacks the layout that the subclass expects,
        return a plain TypeSpec.
        """
        number = message.type_spec_class
        cls = BUILT_IN.get(number)
        if cls is None or not cls._fits(state):
            cls = TypeSpec
        return cls._decoded(
            encoded,
            name=message.type_spec_class_name,
            _state=state,
            kind=_KINDS.get(number, number),
            num_flat_components=message.num_flat_components,
            **cls._attributes(state),
        )

    @classmethod
    def _attributes(cls, state: Any) -> dict[str, Any]:
        return {name: state[index] for index, (name, _) in enumerate(cls._PARTS)}

    @classmethod
    def _fits(cls, state: Any) -> bool:
        """Return whether a decoded state has the layout that this class's attributes expect."""
        types = [part_type for _, part_type in cls._PARTS]
        if not isinstance(state, tuple) or (types and len(state) != len(types)):
            return False
        return all(map(isinstance, state, types))

    def _components(self) -> Iterator[str]:
        """Return a suffix such as ".components[0]" for each tensor that the spec flattens to."""
        if self._PARTS or self.num_flat_components == 1:
            return iter([""])
        return (f".components[{index}]" for index in range(self.num_flat_components))

    def _key(self) -> object:
        # num_flat_components is not compared, because older files leave it at 0.
        return self.kind, "" if self._PARTS else self.name, _comparable(self._state)

    def __repr__(self) -> str:
        if type(self) is TypeSpec:
            return f"TypeSpec({self.name!r}, {self.state!r})"
        names = [f"{part}=" for part, _ in self._PARTS] or [""] * len(self.state)
        parts = [name + _part_text(part) for name, part in zip(names, self.state, strict=True)]
        return f"{type(self).__name__}({', '.join(parts)})"


def _comparable(state: Any) -> object:
    """Return a hashable form of a spec's state, which is equal for states that are equal."""
    if isinstance(state, Mapping):
        return frozenset((key, _comparable(item)) for key, item in state.items())
    if isinstance(state, list | tuple):
        form = isinstance(state, list), tuple(getattr(state, "_fields", ()))
        return form, tuple(map(_comparable, state))
    return state if isinstance(state, EncodedValue) else encode_bytes(state, "state")


def _part_text(part: Any) -> str:
    if isinstance(part, DataType):
        return repr(dtype_name(part))
    return shape_text(part) if isinstance(part, TensorShape) else repr(part)
