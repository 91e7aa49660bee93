"""Describe the module in an XlaCallModule node, as JAX exports it, and which releases run it.

The op's `version` attr is that of its calling convention, and says nothing of the StableHLO inside.
A release must know both. tools/extract_xla.py records what each one knows.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfmsg._wording import count, listing
from tfmsg.errors import DecodeError, Error
from tfmsg.ops._releases import Release
from tfmsg.ops._xla_bytecode import Bytecode, ModuleWeight, read_bytecode
from tfmsg.schema import pb

# The XlaCallModule `version` (calling convention) that introduced each feature.
_WITH_BYTECODE = 4
_WITH_TF_FUNCTIONS = 5
WITH_DISABLED_CHECKS = 6
WITH_SHAPE_ASSERTIONS = 7
_WITH_EFFECTS = 9
_WITH_SHARDY = 10

# Custom calls that TensorFlow turns into plain ops before it compiles, on any platform.
_PORTABLE_CALLS = ("shape_assertion", "tf.call_tf_function", "stablehlo.dynamic_")
_MOST_NAMED = 4


class XlaModule:
    """The module of one XlaCallModule node, read from the node's attrs. Bad input raises nothing.

    Attributes:
        data: The serialized module.
        version: The version of the calling convention, or None if the node has none.
        platforms: The platforms that it was compiled for, such as "CUDA".
        disabled_checks: The checks that TensorFlow is to skip, such as "platform".
        bytecode: The module's content, or None if it could not be read.
        problem: The error that reading the bytecode raised, if any.
    """

    def __init__(self, attrs: Mapping[str, pb.AttrValue]) -> None:
        def attr(name: str) -> pb.AttrValue:
            return attrs.get(name) or pb.AttrValue()

        def texts(name: str) -> list[str]:
            return [text.decode(errors="backslashreplace") for text in attr(name).list.s]

        self.data = attr("module").s
        self.version = attr("version").i if attr("version").HasField("i") else None
        self.platforms, self.disabled_checks = texts("platforms"), texts("disabled_checks")
        self._calls_tf_functions = bool(attr("function_list").list.func)
        self.bytecode: Bytecode | None = None
        self.problem: Error | None = None
        try:
            self.bytecode = read_bytecode(self.data)
        except Error as error:
            self.problem = error

    @property
    def is_damaged(self) -> bool:
        """Whether the bytecode is corrupt, so that TensorFlow cannot read it either."""
        return isinstance(self.problem, DecodeError)

    @property
    def runs_on_cpu(self) -> bool:
        """Whether TensorFlow's platform check lets the module run on a CPU."""
        return not self.platforms or "CPU" in self.platforms or "platform" in self.disabled_checks

    @property
    def weights(self) -> tuple[ModuleWeight, ...]:
        """The module's constant weights. There are none if the bytecode could not be read."""
        return self.bytecode.weights if self.bytecode else ()

    @property
    def foreign_calls(self) -> list[str]:
        """The targets of the custom calls that need code from outside the module."""
        targets = self.bytecode.custom_calls if self.bytecode else ()
        return sorted(target for target in targets if not target.startswith(_PORTABLE_CALLS))

    @property
    def is_portable(self) -> bool:
        """Whether the module is known to hold nothing that is specific to one platform."""
        if self.bytecode is None:
            return self._is_text and not self._mentions("custom_call", "sdy.")
        return not self.foreign_calls and not self.bytecode.uses_shardy

    @property
    def may_use_16_bit_floats(self) -> bool:
        """Whether the module has the type float16 or bfloat16, or types that could not be read."""
        if self.bytecode is None:
            return not self._is_text or self._mentions("f16")
        is_vhlo = any(op.startswith("vhlo.") for op in self.bytecode.ops)
        return not is_vhlo or not self.bytecode.types.isdisjoint({"f16", "bf16"})

    @property
    def oldest_version(self) -> int | None:
        """The oldest XlaCallModule `version` with all the module's features, or None if unknown."""
        if self.version is None or not _WITH_BYTECODE <= self.version <= _WITH_SHARDY:
            return None
        if code := self.bytecode:
            is_sharded, has_tokens = code.uses_shardy, "token" in code.types
            asserts_shapes = "shape_assertion" in code.custom_calls
        elif self._is_text:
            is_sharded, has_tokens = self._mentions("sdy."), self._mentions(".token")
            asserts_shapes = self._mentions("shape_assertion")
        else:
            return None
        features = {
            _WITH_BYTECODE: True,
            _WITH_TF_FUNCTIONS: self._calls_tf_functions,
            WITH_DISABLED_CHECKS: bool(self.disabled_checks),
            WITH_SHAPE_ASSERTIONS: asserts_shapes,
            _WITH_EFFECTS: has_tokens,
            _WITH_SHARDY: is_sharded,
        }
        return min(self.version, max(version for version, is_used in features.items() if is_used))

    @property
    def _is_text(self) -> bool:
        return b"func.func" in self.data and b"\0" not in self.data

    def _mentions(self, *words: str) -> bool:
        return any(word.encode() in self.data for word in words)

    def describe_content(self) -> str:
        """Return what the `module` attr holds, as in "StableHLO 1.15.0, 12 ops, 15 parameters"."""
        if self.bytecode is None:
            return f"{count(len(self.data), 'byte')}, not read because {self.problem}"
        parts = [
            self.bytecode.producer.replace("_v", " "),
            count(sum(self.bytecode.ops.values()), "op"),
        ]
        if self.weights:
            parts.append(count(sum(weight.size for weight in self.weights), "parameter"))
        if self.foreign_calls:
            parts.append(f"calls {listing(self.foreign_calls, _MOST_NAMED)}")
        return ", ".join(parts)

    def describe(self) -> str:
        """Return the version, the platforms and the content in words."""
        platforms = " or ".join(self.platforms) or "any platform"
        version = "no version" if self.version is None else f"version {self.version}"
        return f"{version} for {platforms}: {self.describe_content()}"


class XlaSupport(NamedTuple):
    """The modules that one release can run. The other fields are as in `Bytecode`.

    Attributes:
        versions: The values of `version` that it takes.
        format_version: The newest bytecode that it reads; -1 if it reads none.
    """

    versions: range
    format_version: int
    ops: frozenset[str]
    types: frozenset[str]
    attributes: frozenset[str]


@functools.cache
def xla_support(release: Release) -> XlaSupport:
    """Return which XLA modules a TensorFlow release can run.

    Releases before 2.12 support no value of XlaCallModule's `version` attr.
    """
    facts = _records().get(release.name, {})
    oldest, newest = facts.get("versions", (1, 0))
    return XlaSupport(
        range(oldest, newest + 1),
        facts.get("format_version", -1),
        frozenset(facts.get("ops", ())),
        frozenset(facts.get("types", ())),
        frozenset(facts.get("attributes", ())),
    )


@functools.cache
def _records() -> Any:
    return json.loads((Path(__file__).with_name("releases") / "xla.json").read_bytes())
