"""Op signatures by name: TensorFlow's own, with layers of custom ones on top."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Self

from tfmsg._wording import suggestion
from tfmsg.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.messages import OpDef, OpList
from tfmsg.messages._bridge import view, wrap
from tfmsg.ops import _builtin, _sources
from tfmsg.ops._op_spec import parse_signature
from tfmsg.schema import pb
from tfmsg.wire._parse import parse, serialize


class OpRegistry:
    """The built-in ops, and the custom ones that are added.

    `OpRegistry(parent)` starts with what the parent has now; from then on the two are independent.
    An added op hides one of the same name that was built in or inherited.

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
        self._revision = 0  # Grows with each addition, so that a cache can tell that it is stale.

    @classmethod
    def from_model_ops(cls, op_list: object, parent: OpRegistry | None = None) -> Self:
        """A registry with the custom ops of a model's `stripped_op_list`.

        Ops that are known already keep their definitions, as when TensorFlow loads the model.
        """
        registry = cls(parent)
        for op in _sources.op_defs(op_list):
            if op.name and op.name not in registry:
                registry._store([op], replace=False)
        return registry

    def add(self, ops: object, *, replace: bool = False) -> None:
        """Add an OpDef, an OpList or the bytes of one, or an iterable of OpDefs.

        To add one name twice with different definitions is an error, unless `replace` is set.
        """
        self._store(_sources.op_defs(ops), replace)

    def add_file(self, path: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Add the ops of an OpList file, binary or text."""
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
        name: str,
        *,
        inputs: Iterable[str] = (),
        outputs: Iterable[str] = (),
        attrs: Iterable[str] = (),
        stateful: bool = False,
        replace: bool = False,
    ) -> OpDef:
        """Add an op written in the spec strings of `REGISTER_OP`, and return its signature."""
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
        """The op's serialized OpDef."""
        if not isinstance(name, str):
            raise WrongTypeError(f"an op's name is a str, not {type(name).__name__}")
        data = self._custom.get(name) or _builtin.encoded_ops().get(name)
        if data is None:
            advice = suggestion(name, list(self)) or " If it is custom, add it to an OpRegistry."
            raise NotFoundError(f"no op is named {name!r}.{advice}")
        return data

    def lookup(self, name: str) -> pb.OpDef:
        """The op as a generated message, for loops over many nodes. Borrowed: do not modify."""
        try:
            return self._decoded[name]
        except (KeyError, TypeError):
            pass
        op = self._decoded[name] = parse(pb.OpDef, self._encoded(name))
        return op

    def to_message(self, names: Iterable[str] | None = None) -> OpList:
        """An OpList of the named ops, or of all, sorted by name."""
        if isinstance(names, str) or not isinstance(names, Iterable | None):
            raise WrongTypeError(f"expected a list of op names, not {type(names).__name__}")
        ops = {op.name: op for op in map(self.lookup, self if names is None else names)}
        return wrap(OpList, pb.OpList(op=[ops[name] for name in sorted(ops)]))

    def get(self, name: str) -> OpDef | None:
        """The op's signature, or None if there is no such op."""
        return self[name] if name in self else None  # noqa: SIM401 - this is `get`.

    def __getitem__(self, name: str) -> OpDef:
        # Decoded afresh, so that not even `.proto` can reach what the registry holds.
        return view(OpDef, parse(pb.OpDef, self._encoded(name)))

    def __contains__(self, name: object) -> bool:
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
