"""`FrozenGraph`, the result of `freeze`, which streams its weights from the checkpoint."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg import limits
from tfmsg._progress import Progress, as_progress
from tfmsg.checkpoint import Variables, stored as stored_variables
from tfmsg.errors import ResourceExhaustedError
from tfmsg.files import PathLike, check_file_output, write_atomically
from tfmsg.formats import encode, format_of
from tfmsg.graph import Graph, graph_on
from tfmsg.messages import GraphDef, unwrap, wrap
from tfmsg.models import count_ops
from tfmsg.ops import INPUT_OPS, OpRegistry
from tfmsg.passes import Constants, KeptCall
from tfmsg.schema import DataType, pb
from tfmsg.tensors import as_data_type, write_shape
from tfmsg.transforms._freeze._stored import Stored, read_array
from tfmsg.wire import encode_tag, encode_varint, parse, serialize

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from tfmsg.graph import Value

_LARGEST_NAMED = 3
# Write in pieces of this size, so that progress is reported within a large variable too.
_CHUNK_BYTES = 2**24


class _Constant(NamedTuple):
    """A Const node in wire format: the bytes `head`, and then `size` bytes from `stored`."""

    name: str
    head: bytes
    size: int
    stored: Stored | NDArray[Any]


class FrozenGraph:
    """What `freeze` made. The variables' values stay in the checkpoint until they are needed.

    A function that is being traced can call it, as in `frozen(x=value)`, and gets a dict of Values.

    Attributes:
        inputs: The tensor to feed for each key of the signature, or each name that was given.
        outputs: The tensor to fetch for each key or name.
        variables: The checkpoint's name for each variable that became a constant.
        state: With `writes="expose"`, each written variable's tensor to feed and tensor to fetch.
            Both are also in `inputs` and `outputs`.
        unlisted_inputs: The tensors that must be fed, though the signature leaves them out.
        switches: The boolean inputs (flags, not Switch ops) that remain, which `values` could fix.
        kept_calls: The calls that were not inlined, and why.
        ops: How many nodes run each op, as frozen.
        ops_before: The same before simplifying, or None if the graph was not simplified.
    """

    def __init__(
        self,
        graph: pb.GraphDef,
        values: Mapping[str, Stored | NDArray[Any]],
        variables: dict[str, str],
        checkpoint: Variables,
        inputs: dict[str, str],
        outputs: dict[str, str],
        kept_calls: list[KeptCall],
        ops_before: Mapping[str, int] | None = None,
        state: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        self.state = dict(state or {})
        self.inputs = inputs
        self.outputs = outputs
        self.kept_calls = kept_calls
        self.variables = variables
        self.ops_before = ops_before
        self.ops = count_ops(graph.node, graph.library, {"Const": len(values)} if values else {})
        placeholders = (f"{node.name}:0" for node in graph.node if node.op == "Placeholder")
        self.unlisted_inputs = sorted(set(placeholders).difference(inputs.values()))
        self.switches = [node.name for node in graph.node if _is_switch(node)]
        self._checkpoint = checkpoint
        self._constants = [self._constant(name, stored) for name, stored in values.items()]
        self._rest = serialize(graph, deterministic=True)
        if self.size > limits.MAX_MESSAGE_BYTES:
            raise ResourceExhaustedError(self._too_large())

    @cached_property
    def graph(self) -> GraphDef:
        """The whole GraphDef, loaded into memory. `save` includes any edits that are made to it."""
        # With setdefault, threads that get here together all return the same message.
        graph: GraphDef = vars(self).setdefault("graph", self.to_message())
        return graph

    @property
    def size(self) -> int:
        """The number of bytes of the GraphDef."""
        if "graph" in vars(self):
            return unwrap(pb.GraphDef, self.graph).ByteSize()
        return len(self._rest) + sum(len(c.head) + c.size for c in self._constants)

    def __call__(
        self, /, *args: Value | ArrayLike, **inputs: Value | ArrayLike
    ) -> dict[str, Value]:
        """Call the graph from a function that is being traced, and return its outputs by key.

        Args:
            *args: The first inputs, in the order of the graph's `inputs`.
            **inputs: The others by key, and any `unlisted_inputs` by the names of their nodes.
        """
        from tfmsg.tracing import call_graph

        def read() -> pb.GraphDef:
            return parse(pb.GraphDef, self.SerializeToString())

        unlisted = {name.removesuffix(":0"): name for name in self.unlisted_inputs}
        return call_graph(self, read, (self.inputs | unlisted, self.outputs), args, inputs)

    def to_message(self) -> GraphDef:
        """Return the graph as a new message."""
        return wrap(GraphDef, parse(pb.GraphDef, self.SerializeToString()))

    def SerializeToString(self) -> bytes:
        """Return the bytes of the GraphDef."""
        return b"".join(self._chunks())

    def save(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        force: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Write the graph. In binary, that holds one variable in memory at a time.

        Args:
            path: The file.
            format: "binary", "text" or "json". By default the suffix tells, or else it is binary.
            force: Replace a file that exists.
            progress: Called with the bytes done and the bytes in all.
        """
        check_file_output(path, force=force)
        format = format or format_of(path) or "binary"
        chunks = self._reported(as_progress(progress))
        if format != "binary":
            chunks = iter([encode(parse(pb.GraphDef, b"".join(chunks)), format)])
        write_atomically(path, chunks, force=force)

    def _constant(self, name: str, stored: Stored | NDArray[Any]) -> _Constant:
        """Encode a Const node except for its tensor's content, which is to follow these bytes.

        The content can come last because its field is written last in each enclosing message.
        """
        dtype, tensor = as_data_type(stored.dtype), pb.TensorProto()
        if isinstance(stored, Stored) and dtype.is_string:
            from tfmsg.tensors import write_tensor

            write_tensor(read_array(stored, self._checkpoint), tensor)
        else:
            tensor.dtype = dtype
            write_shape(stored.shape, tensor.tensor_shape)
        size = math.prod(stored.shape) * dtype.size
        node = pb.NodeDef(name=name, op="Const", attr={"dtype": pb.AttrValue(type=dtype)})
        levels = [
            (serialize(tensor), 4),  # TensorProto.tensor_content
            (b"", 8),  # AttrValue.tensor
            # The key "value" of an entry in NodeDef.attr, followed by field 2, the AttrValue.
            (b"\x0a\x05value", 2),
            (serialize(node), 5),  # NodeDef.attr
            (b"", 1),  # GraphDef.node
        ]
        head = b""
        for before, number in levels:
            length = len(head) + size
            field = encode_tag(number) + encode_varint(length)
            head = before + field + head if length else before
        return _Constant(name, head, size, stored)

    def _chunks(self) -> Iterator[bytes | memoryview]:
        """Yield the bytes of the GraphDef in pieces, reading one variable at a time."""
        # `self.graph` was handed to the user, who may have edited it, so write that message.
        if "graph" in vars(self):
            yield serialize(unwrap(pb.GraphDef, self.graph), deterministic=True)
            return
        entries = stored_variables(self._checkpoint)
        for _, head, size, stored in self._constants:
            yield head
            if not isinstance(stored, Stored):
                yield from _in_chunks(stored.ravel().view("uint8").data)
            elif size:
                yield from _in_chunks(entries[stored.key].raw(stored.region))
                self._checkpoint.release(stored.key)
        yield self._rest

    def _reported(self, progress: Progress) -> Iterator[bytes | memoryview]:
        """Yield the bytes of the GraphDef in pieces, and report progress after each."""
        done, size = 0, self.size
        for chunk in self._chunks():
            yield chunk
            done += len(chunk)
            progress(done, size)

    def _too_large(self) -> str:
        sizes = sorted(((len(c.head) + c.size, c.name) for c in self._constants), reverse=True)
        largest = ", ".join(f"{name!r} ({size:,} bytes)" for size, name in sizes[:_LARGEST_NAMED])
        return (
            f"the graph would take {self.size:,} bytes, and a GraphDef holds at most "
            f"{limits.MAX_MESSAGE_BYTES:,} (2 GiB). Its largest variables are {largest}. "
            "Make them smaller, or keep the SavedModel"
        )

    def __repr__(self) -> str:
        return f"<FrozenGraph of {self.size:,} bytes: {[*self.inputs]} -> {[*self.outputs]}>"


def open_graph(frozen: FrozenGraph, ops: OpRegistry) -> tuple[Graph, Constants]:
    """Return an editable copy of a frozen graph, and the large constants that stay outside it.

    Those constants are read from the checkpoint only when they are needed.
    """
    message = parse(pb.GraphDef, frozen._rest)
    message.node.extend(pb.NodeDef(name=each.name, op="Const") for each in frozen._constants)
    graph = graph_on(message, ops)
    constants = Constants()
    for each in frozen._constants:
        stored = each.stored
        value: Any = stored
        if isinstance(stored, Stored):
            value = partial(read_array, stored, frozen._checkpoint)
        constants.hold(graph[each.name], as_data_type(stored.dtype), stored.shape, value)
    return graph, constants


def _is_switch(node: pb.NodeDef) -> bool:
    """Return whether the node is a boolean input that may be a scalar, such as `is_training`."""
    if node.op not in INPUT_OPS or "dtype" not in node.attr:
        return False
    has_dims = "shape" in node.attr and node.attr["shape"].shape.dim
    return node.attr["dtype"].type == DataType.DT_BOOL and not has_dims


def _in_chunks(data: memoryview) -> Iterator[memoryview]:
    return (data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES))
