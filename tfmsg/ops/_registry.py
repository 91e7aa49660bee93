"""Op signatures by name: TensorFlow's own, with layers of custom ones on top."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Self

from tfmsg import messages
from tfmsg._wording import suggestion
from tfmsg.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.messages import view, wrap
from tfmsg.ops import _builtin, _sources
from tfmsg.ops._sources import OpDefs
from tfmsg.schema import pb
from tfmsg.wire import BytePointerBase, StringLike, parse, pointer_as_text, serialize


class OpRegistry:
    """Op signatures by name: TensorFlow's built-in ops, and the custom ones that are added.

    An added op hides one of the same name that was built in or inherited.

    Args:
        parent: A registry whose present ops this one starts with. From then on the two are
            independent.

    >>> ops = OpRegistry()
    >>> [arg.name() for arg in ops["MatMul"].input_arg()]
    ['a', 'b']
    >>> _ = ops.define("ZeroOut", inputs=["x: T"], outputs=["y: T"], attrs=["T: {float, int32}"])
    >>> "ZeroOut" in ops, "ZeroOut" in OpRegistry()
    (True, False)
    """

    def __init__(self, parent: OpRegistry | None = None) -> None:
        if parent is not None and not isinstance(parent, OpRegistry):
            raise WrongTypeError(
                f"a registry's parent is an OpRegistry, not {type(parent).__name__}; "
                "give ops to its add() method"
            )
        self._custom: dict[str, bytes] = {} if parent is None else dict(parent._custom)
        self._added_here: set[str] = set()
        self._decoded: dict[str, pb.OpDef] = {}
        self._revision = 0

    @classmethod
    def from_model_ops(cls, op_list: OpDefs, parent: OpRegistry | None = None) -> Self:
        """Return a registry with the custom ops that a model declares.

        Ops that are known already keep their definitions, as when TensorFlow loads the model.

        Args:
            op_list: The model's `stripped_op_list`.
            parent: A registry to start from.
        """
        registry = cls(parent)
        for op in _sources.op_defs(op_list):
            if op.name and op.name not in registry:
                registry._store([op], replace=False)
        return registry

    def add(self, ops: OpDefs, *, replace: bool = False) -> None:
        """Add ops: all of them, or none if one is refused.

        Args:
            ops: An OpDef, an OpList or its bytes, or an iterable of OpDefs.
            replace: Whether a name that was added before may get another definition.

        Raises:
            AlreadyExistsError: It would get another, and `replace` is not set.
        """
        self._store(_sources.op_defs(ops), replace)

    def add_file(self, path: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Add the ops of the OpList file at `path`, binary or text. `replace` is as for `add`."""
        self._store(_sources.read_file(path).op, replace)

    def add_from_tensorflow(self, *, replace: bool = False) -> None:
        """Add the ops that only this process's TensorFlow has, such as `tf.load_op_library`'s.

        With `replace`, its definitions of the known ops are taken too. The program must have
        imported TensorFlow.
        """
        ops = _sources.loaded_tensorflow_ops().op
        self._store([op for op in ops if replace or op.name not in self], replace)

    def define(
        self,
        name: StringLike,
        *,
        inputs: Iterable[StringLike] = (),
        outputs: Iterable[StringLike] = (),
        attrs: Iterable[StringLike] = (),
        stateful: bool = False,
        replace: bool = False,
    ) -> messages.OpDef:
        """Add an op that is written in the spec strings of `REGISTER_OP`, and return its OpDef.

        Args:
            name: The op's name.
            inputs: A spec for each input, such as "x: N * T".
            outputs: A spec for each output.
            attrs: A spec for each attr, such as "T: {float, int32} = DT_FLOAT".
            stateful: Whether the op has state. One with a resource input or output always has.
            replace: As for `add`.
        """
        # Imported here to keep start-up quick, since few programs define their own ops.
        from tfmsg.ops._op_spec import parse_signature

        op = parse_signature(name, inputs, outputs, attrs)
        op.is_stateful |= bool(stateful)
        self._store([op], replace)
        return self[op.name]

    def _store(self, ops: Iterable[pb.OpDef], replace: bool) -> None:
        new: dict[str, bytes] = {}
        for position, op in enumerate(ops):
            if not op.name:
                raise InvalidArgumentError(f"the op at position {position} has no name")
            data = serialize(op, deterministic=True)
            earlier = self._custom[op.name] if op.name in self._added_here else data
            if not replace and new.get(op.name, earlier) != data:
                raise AlreadyExistsError(
                    f"op {op.name!r} was already added with another definition; "
                    "pass replace=True to keep the later one"
                )
            new[op.name] = data
        self._custom |= new
        self._added_here.update(new)
        self._decoded.clear()
        self._revision += 1

    def _encoded(self, name: str) -> bytes:
        """Return the op's serialized OpDef."""
        if not isinstance(name, str):
            raise WrongTypeError(f"an op's name is a str, not {type(name).__name__}")
        data = self._custom.get(name) or _builtin.encoded_ops().get(name)
        if data is None:
            advice = suggestion(name, list(self)) or " If it is custom, add it to an OpRegistry."
            raise NotFoundError(f"no op is named {name!r}.{advice}")
        return data

    def lookup(self, name: str) -> pb.OpDef:
        """Return the op called `name` as a shared generated message, which you must only read.

        This is quicker than indexing, for loops over many nodes.
        """
        try:
            return self._decoded[name]
        except (KeyError, TypeError):
            pass
        op = self._decoded[name] = parse(pb.OpDef, self._encoded(name))
        return op

    def to_message(self, names: Iterable[str] | None = None) -> messages.OpList:
        """Return an OpList of the ops in `names`, or of all, sorted by name."""
        if isinstance(names, str) or not isinstance(names, Iterable | None):
            raise WrongTypeError(f"expected a list of op names, not {type(names).__name__}")
        ops = {op.name: op for op in map(self.lookup, self if names is None else names)}
        return wrap(messages.OpList, pb.OpList(op=[ops[name] for name in sorted(ops)]))

    def get(self, name: str | BytePointerBase) -> messages.OpDef | None:
        """Return the signature of the op called `name`, or None if there is no such op."""
        return self[name] if name in self else None  # noqa: SIM401 - this is `get`.

    def __getitem__(self, name: str | BytePointerBase) -> messages.OpDef:
        # Decode a new copy, so that the caller cannot change the registry's own OpDef, even through
        # the result's `.proto`.
        return view(messages.OpDef, parse(pb.OpDef, self._encoded(pointer_as_text(name))))

    def __contains__(self, name: object) -> bool:
        name = pointer_as_text(name)
        return isinstance(name, str) and (name in self._custom or name in _builtin.encoded_ops())

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._custom.keys() | _builtin.encoded_ops().keys()))

    def __len__(self) -> int:
        return len(self._custom.keys() | _builtin.encoded_ops().keys())

    def __copy__(self) -> Self:
        return type(self)(self)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_decoded": {}}  # Generated messages cannot be pickled.

    def __repr__(self) -> str:
        return f"<OpRegistry of {len(self)} ops, {len(self._custom)} of them added>"


def is_custom_op(registry: OpRegistry, name: str) -> bool:
    """Return whether the op was added to the registry or to one of its parents."""
    return name in registry._custom


def encoded_op(registry: OpRegistry, name: str) -> bytes | None:
    """Return the op's serialized OpDef, or None if there is no such op."""
    return registry._encoded(name) if name in registry else None


def registry_revision(registry: OpRegistry) -> int:
    """Return a number that grows with each addition, so that a cache can tell that it is stale."""
    return registry._revision
