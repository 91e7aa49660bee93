"""The steps of `save_tfjs`, which converts a model for TensorFlow.js.

It freezes the model, rewrites the ops that TensorFlow.js lacks, raises if any unsupported node
remains, fuses ops, and writes the files.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tfmsg._progress import Progress
from tfmsg._wording import brief
from tfmsg.checkpoint import Variables
from tfmsg.errors import InvalidArgumentError
from tfmsg.files import PathLike, as_path
from tfmsg.formats import QUANTIZED_TYPES, check_tfjs_output, write_tfjs
from tfmsg.graph import Graph, Node, drop_unused_functions, unchecked, upstream
from tfmsg.models import InputsLike, OutputsLike, Source, count_ops
from tfmsg.ops import CHECK_OPS, TABLE_WRITE_OPS, OpRegistry
from tfmsg.passes import Names, Options, simplify_graph
from tfmsg.schema import DataType
from tfmsg.transforms._freeze._result import FrozenGraph, open_graph
from tfmsg.transforms._freeze._steps import freeze
from tfmsg.transforms._tfjs import _flow, _tables
from tfmsg.transforms._tfjs._correct import correct
from tfmsg.transforms._tfjs._document import Document
from tfmsg.transforms._tfjs._fuse import fuse
from tfmsg.transforms._tfjs._lower import RULES, lower
from tfmsg.transforms._tfjs._obstacles import Obstacle, find_obstacles, misfit, refusal
from tfmsg.transforms._tfjs._runtime import RUNTIME_TYPES, is_asynchronous, with_runtime_ops

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_ASSERTION_OPS = CHECK_OPS | {"Assert"}


@dataclasses.dataclass(frozen=True)
class TfjsModel:
    """What `save_tfjs` wrote.

    Attributes:
        path: The folder.
        inputs: The type in TensorFlow.js and the shape of each input, by key. The shape is None
            if its rank is unknown.
        outputs: The same for the outputs.
        files: The size in bytes of each file, by name.
        ops: How many nodes run each op.
        rounding_error: The most that quantizing has changed a weight.
        removed_assertions: How many checks were removed that could have failed.
        is_async: Whether it must be called with `executeAsync`.
        narrowed: TensorFlow's 64-bit types that the model has, and the runtime holds in 32 bits.
    """

    path: Path
    inputs: dict[str, tuple[str, tuple[int | None, ...] | None]]
    outputs: dict[str, tuple[str, tuple[int | None, ...] | None]]
    files: dict[str, int]
    ops: Mapping[str, int]
    rounding_error: float
    removed_assertions: int
    is_async: bool
    narrowed: list[str]

    @property
    def size(self) -> int:
        """The number of bytes of all files."""
        return sum(self.files.values())

    @property
    def javascript(self) -> str:
        """The lines that load the model and call it, with empty inputs."""
        url, keys = json.dumps(f"{self.path.absolute().name}/model.json"), list(self.outputs)
        call = "await model.executeAsync" if self.is_async else "model.execute"
        lines = [f"const model = await tf.loadGraphModel({url});", "const inputs = {"]
        for key, (dtype, dims) in self.inputs.items():
            shape = [1 if size is None else size for size in dims or ()]
            value = f'tf.zeros({shape}, "{dtype}")'
            if dtype == "string":
                value = f'tf.fill({shape}, "")'
            lines.append(f"  {json.dumps(key)}: {value},")
        name, wanted = ("output", keys[0]) if len(keys) == 1 else ("outputs", keys)
        return "\n".join([*lines, "};", f"const {name} = {call}(inputs, {json.dumps(wanted)});"])


def save_tfjs(
    source: Source,
    path: PathLike,
    signature: str | None = None,
    *,
    outputs: OutputsLike | None = None,
    inputs: InputsLike | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    quantize: str | None = None,
    checkpoint: PathLike | Variables | None = None,
    writes: Literal["refuse", "drop", "expose"] = "refuse",
    skip: str | Iterable[str] = (),
    tags: str | Iterable[str] | None = None,
    ops: OpRegistry | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> TfjsModel:
    """Write a graph model that TensorFlow.js runs with TensorFlow's results, or refuse.

    Args:
        source: Whatever `freeze` takes.
        path: The folder for `model.json` and the shards of the weights.
        signature: A signature's key, or a tf.function's path, as for `freeze`.
        outputs: The tensors to compute, in place of a signature's.
        inputs: Tensors at which to cut, or inputs whose shapes to fix.
        values: A value for each input that is to become a constant.
        quantize: "float16" or "uint8", to store the weights in half or a quarter of the bytes.
        checkpoint: Where the variables' values are, if not beside the model.
        writes: What to do if the model writes to a variable, as for `freeze`.
        skip: The passes that `simplify` leaves out.
        tags: Which graph, in a SavedModel that has several.
        ops: A registry with any custom ops that the model does not declare itself.
        force: Replace a TensorFlow.js model that is in the folder. Other files there stay.
        progress: Called with the nodes inlined so far, and the nodes in all.

    Raises:
        UnimplementedError: The runtime would fail or give other results. Its `details` list each
            op, attr and type that is in the way, with its layers.
    """
    if quantize is not None and quantize not in QUANTIZED_TYPES:
        raise InvalidArgumentError(f'quantize must be "float16" or "uint8", not {brief(quantize)}')
    check_tfjs_output(path, force=force)
    options = Options.of(skip, strip_asserts=True)._replace(ignore_noinline=True)
    frozen = freeze(
        source,
        signature,
        outputs=outputs,
        inputs=inputs,
        values=values,
        checkpoint=checkpoint,
        writes=writes,
        device="cpu",
        clear_devices=True,
        simplify=True,
        skip=options.skip,
        tags=tags,
        ignore_noinline=True,
        ops=ops,
        progress=progress,
    )
    conversion = _Conversion(frozen, ops, options)
    conversion.run()
    graph = conversion.graph
    narrowed = _wide_types(graph)
    document = Document(graph, conversion.initializer, conversion.constants)
    written = write_tfjs(
        path,
        document.graph,
        document.signature,
        document.initializer,
        document.weights(quantize),
        force=force,
    )
    counts = count_ops(document.graph.node, document.graph.library)
    return TfjsModel(
        path=as_path(path),
        inputs=document.inputs,
        outputs=document.outputs,
        files=written.sizes,
        ops=counts,
        rounding_error=written.rounding_error,
        removed_assertions=sum(frozen.ops.get(op, 0) for op in _ASSERTION_OPS),
        is_async=any(map(is_asynchronous, counts)),
        narrowed=narrowed,
    )


def _wide_types(graph: Graph) -> list[str]:
    """Return the names of the 64-bit types in which the graph computes."""
    nodes = (node for body in graph.bodies() for node in body if node.op != "Const")
    found = {value.dtype for node in nodes for value in node.used_outputs}
    return [each.python_name for each in (DataType.DT_DOUBLE, DataType.DT_INT64) if each in found]


class _Conversion:
    """Turns a frozen graph into one that TensorFlow.js runs."""

    def __init__(self, frozen: FrozenGraph, ops: OpRegistry | None, options: Options) -> None:
        self.graph, self.constants = open_graph(frozen, with_runtime_ops(ops))
        self.initializer = Graph()
        self._options = options
        graph = self.graph
        unlisted = {name.removesuffix(":0"): name for name in frozen.unlisted_inputs}
        for key, name in (unlisted | frozen.inputs).items():
            graph.inputs[key] = graph.value(name)
        for key, name in frozen.outputs.items():
            if ":" not in name:
                raise InvalidArgumentError(
                    f"the output {key!r} is a node to run, and TensorFlow.js gives only tensors; "
                    "name some with outputs= (--to)"
                )
            graph.outputs[key] = graph.value(name)

    def run(self) -> None:
        """Rewrite the graph for TensorFlow.js, or raise an error that lists the obstacles."""
        graph = self.graph
        self._lower()
        contents = _tables.take_contents(graph, self.constants.read)
        graph.rewrite(_flow.case_to_if, op=_flow.CASE_OPS, exact=True)
        _flow.give_each_call_its_functions(graph)
        _tables.lower_lookups(graph, contents)
        correct(graph)
        graph.rewrite(_flow.fill_reserved_list, op="TensorListReserve", exact=True)
        unset = ["TensorListLength", "TensorListStack"]
        graph.rewrite(_flow.count_unset_elements, op=unset, once=True, exact=True)
        graph.rewrite(_flow.stack_by_gathering, op="TensorListStack", exact=True)
        for body in graph.bodies():
            _flow.drop_control_edges(body)
            self._prune(body)
            _flow.unshare_new_lists(body)
        drop_unused_functions(graph)

        obstacles = [*find_obstacles(graph, self.constants.read), *self._unfit_ends(contents)]
        if obstacles:
            raise refusal(graph, obstacles)

        fuse(graph)
        _flow.return_stored_tensors(graph)
        _flow.move_control_edges_to_identities(graph)
        _flow.give_outputs_their_nodes(graph)
        for function in graph.bodies()[1:]:
            _flow.give_results_their_nodes(function)
        self.initializer = _tables.initializer_for(graph, contents)

    def _lower(self) -> None:
        """Rewrite the ops that TensorFlow.js lacks, strip assertions, and simplify the result."""
        graph = self.graph
        changes = graph.rewrite(lower, op=RULES, exact=True)
        if not changes and not any(body.find(_ASSERTION_OPS) for body in graph.bodies()):
            return
        outputs = {key: value.name for key, value in graph.outputs.items()}
        fetched = [value.producer.name for value in graph.outputs.values()]
        pinned = [value.producer.name for value in graph.inputs.values()]
        graph.outputs.clear()
        # Skip the passes of `simplify` that would bring back ops which were just rewritten for
        # TensorFlow.js.
        skip = {*self._options.skip, "layers", "keras", "names"} - {"asserts"}
        options = self._options._replace(skip=skip)
        simplify_graph(graph, {None: Names(fetched, pinned)}, options, self.constants)
        graph.outputs.update({key: graph.value(name) for key, name in outputs.items()})
        graph.rewrite(lower, op=RULES, exact=True)

    def _prune(self, body: Graph) -> None:
        """Remove the nodes that no result needs, except table writes, which are refused later."""
        roots: list[Node] = [value.producer for value in body.outputs.values()]
        roots += [value.producer for value in body.inputs.values()]
        roots += [node for node in body if _writes_table(node)]
        needed = upstream(roots)
        unchecked.remove(body, [node for node in body if node not in needed])

    def _unfit_ends(self, contents: Mapping[str, _tables.Content]) -> Iterable[Obstacle]:
        """Yield the inputs, outputs and table entries that TensorFlow.js cannot hold."""
        graph = self.graph
        for end in (*graph.inputs.values(), *graph.outputs.values()):
            if end.dtype is not None and end.dtype not in RUNTIME_TYPES:
                yield f"the type {end.dtype.python_name}, which the runtime lacks", end.producer
        for node in graph.find(["HashTable", "HashTableV2"]):
            for problem in filter(None, map(misfit, contents.get(node.name, ()))):
                yield problem, node


def _writes_table(node: Node) -> bool:
    inner = (each for function in _flow.functions_of(node) for each in function)
    return node.op in TABLE_WRITE_OPS or any(map(_writes_table, inner))
