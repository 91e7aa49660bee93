"""Finding the inputs and outputs that a caller named, and cutting the graph down to them."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

from tfmsg import passes
from tfmsg._progress import Progress
from tfmsg.errors import (
    AlreadyExistsError,
    Error,
    InvalidArgumentError,
    UnimplementedError,
)
from tfmsg.graph import Graph, NestedNode, NestedValue, Node, Value, unchecked, upstream
from tfmsg.models._parts import ModelParts
from tfmsg.models._request import Given, Request
from tfmsg.network import TensorNames
from tfmsg.ops import (
    INPUT_OPS,
    PLACEHOLDER_OPS,
    base_type,
    free_name,
    producer,
)
from tfmsg.saved_model import (
    default_signature,
    dense_parts,
    signature_values,
)
from tfmsg.schema import pb
from tfmsg.specs import GivenSpec, given_spec
from tfmsg.tensors import as_data_type, read_shape

if TYPE_CHECKING:
    from tfmsg.passes import KeptCall


_Target: TypeAlias = NestedValue | NestedNode


class Inlining(NamedTuple):
    """How to inline a graph's calls. The fields are arguments of `inline_calls`."""

    ignore_noinline: bool = True
    progress: Progress | None = None


class Interface:
    """The tensors of a graph that a `Request` names as its inputs and outputs.

    Making one changes the graph only if it has to be inlined, to reach a tensor inside a call.

    Args:
        graph: The model's main graph, or a copy of it.
        parts: The model.
        key: The key of its signature, as `choose_signature` gives it.
        request: What the caller asks for.
        inlining: Inline the graph in any case, and in this way.
        keep: Nodes that stay, whether or not the outputs need them.
        keep_signature: Take the signature's inputs even if the caller names other outputs.

    Attributes:
        key: The signature's key, or None if the caller's own outputs have taken its place.
        signature: That signature, or an empty one.
        inputs: The tensors to feed, by key or by the name that the caller gave.
        outputs: The tensors to fetch and the nodes to run, likewise. Empty if nothing tells them.
        is_bare: Whether the model is a bare graph, whose keys are often spelled as tensors' names.
        keys: The names in `inputs` and `outputs` that are keys, and not just names of tensors.
        new_keys: Those of the keys that the caller made up.
        specs: The type and the shape that the caller gave, by name, for each input that they named.
        kept_calls: The calls that inlining left, or None if the graph was not inlined.
    """

    def __init__(
        self,
        graph: Graph,
        parts: ModelParts,
        key: str | None,
        request: Request,
        *,
        inlining: Inlining | None = None,
        keep: Iterable[Node] = (),
        keep_signature: bool = False,
    ) -> None:
        self.graph, self._request, self._keep = graph, request, list(keep)
        self._assets = {producer(a.tensor_info.name) for a in parts.outline.meta_graph.assets()}
        self._inlining = inlining
        self.kept_calls: list[KeptCall] | None = None
        self.specs: dict[str, GivenSpec] = {}
        self.new_keys: set[str] = set()

        names = names_in(graph, parts, key, request)
        self.is_bare = not parts.has_meta_graph
        self._declared = set(names.inputs.values())
        own = {**names.inputs, **names.outputs}
        self.keys = {k for k, end in own.items() if not self.is_bare or k != end.name}
        outputs = self._chosen_outputs(names)
        named = [_parse(names, given) for given in request.inputs]
        fed = [names.find_tensor(name, as_input=True) for _, name, _ in named]
        fixed = {names.find_tensor(n, as_input=True): v for n, v in request.values.items()}

        is_nested = any(each.frame.caller for each in (*outputs.values(), *fed, *fixed))
        is_by_key = any(name in names.outputs and name not in graph for name in outputs)
        # A plain GraphDef can come with declared inputs that are not placeholders, such as a Const.
        # Keep those declared inputs, or the node would be constant-folded and could not be fed.
        # signature is then needed, or that node would be constant-folded and could not be fed.
        feeds_inner = self.is_bare and any(v.producer.op not in INPUT_OPS for v in self._declared)
        needs_signature = keep_signature or is_nested or is_by_key or feeds_inner
        if request.outputs and not (request.signature or needs_signature):
            key = None
        self.key = key
        self.signature = pb.SignatureDef() if key is None else parts.signatures[key]
        inputs = (
            {} if key is None else {k: names.find_tensor(k, as_input=True) for k in names.inputs}
        )
        for (new_key, name, spec), tensor in zip(named, fed, strict=True):
            if tensor in fixed:
                raise InvalidArgumentError(f"{name!r} cannot be an input and have a value too")
            self._add_input(inputs, names, new_key, name, tensor, spec)

        flat = self._inline_and_locate([*inputs.values(), *outputs.values(), *fixed], is_nested)
        self.inputs = {name: cast(Value, flat[tensor]) for name, tensor in inputs.items()}
        self.outputs = {name: flat[target] for name, target in outputs.items()}
        self._values = {cast(Value, flat[tensor]): value for tensor, value in fixed.items()}

    def _chosen_outputs(self, names: TensorNames) -> dict[str, _Target]:
        """Return the outputs by key: those that the caller named, or else the signature's."""
        if not self._request.outputs:
            return {key: names.find(key) for key in names.outputs}
        chosen: dict[str, _Target] = {}
        for given in self._request.outputs:
            new_key, name, spec = _parse(names, given)
            if spec != GivenSpec():
                raise InvalidArgumentError(f"the output {name!r} cannot be given a type")
            parts = [key for key in names.outputs if key.startswith(f"{name}/")]
            # `name` is a sparse or ragged output, whose tensors have keys such as "name/values".
            if parts and name not in names:
                found = {(new_key or name) + key[len(name) :]: names.find(key) for key in parts}
                self.keys.update(found)
            else:
                found = {new_key or name: names.find(name)}
                self._note_key(names, new_key, name)
            for key, target in found.items():
                if chosen.setdefault(key, target) != target:
                    raise AlreadyExistsError(f"two outputs would have the key {key!r}")
        return chosen

    def _add_input(
        self,
        inputs: dict[str, NestedValue],
        names: TensorNames,
        new_key: str | None,
        name: str,
        tensor: NestedValue,
        spec: GivenSpec,
    ) -> None:
        """Add an input that the caller named. If the signature has it already, it keeps its key."""
        earlier = [key for key in inputs if inputs[key] == tensor]
        if any(key in self.specs for key in earlier):
            raise InvalidArgumentError(f"a tensor can be an input only once, unlike {name!r}")
        key = new_key or next(iter(earlier), name)
        if new_key:
            for old in earlier:
                del inputs[old]
        if inputs.setdefault(key, tensor) != tensor:
            raise InvalidArgumentError(
                f"{name!r} cannot have the key {key!r}: another input has it"
            )
        self.specs[key] = spec
        if new_key or not earlier:
            self._note_key(names, new_key, name)

    def _note_key(self, names: TensorNames, new_key: str | None, name: str) -> None:
        """Record in `self.keys` a signature key that the caller chose for an input or output.

        The key is `new_key` if given. Otherwise it is `name`, but only if `name` is a layer's name
        or a key of another signature, and not merely a tensor's name.
        """
        is_others_key = names.is_key(name) and name not in {**names.inputs, **names.outputs}
        if new_key or is_others_key or names.is_layer(name):
            self.keys.add(new_key or name)
        if new_key:
            self.new_keys.add(new_key)

    def _inline_and_locate(
        self, targets: list[_Target], is_nested: bool
    ) -> dict[_Target, Value | Node]:
        """Return the main graph's tensor or node for each requested input or output.

        Function calls are inlined first, if that is needed.
        """
        graph = self.graph
        if graph.name is None and graph.functions and (is_nested or self._inlining):
            self._inlining = self._inlining or Inlining()
            roots = [(t.frame.calls or [_nested_node(t).node])[0] for t in targets]
            if self._request.outputs or self.key is not None:
                passes.prune_graph(graph, [*roots, *self._keep])
            taken = {node.name for node in graph}
            options = self._inlining._asdict()
            self.kept_calls = passes.inline_calls(
                graph, for_inference=True, all_runs=True, **options
            )
        else:
            taken = set()
        return {target: self._locate(target, taken) for target in targets}

    def _locate(self, target: _Target, taken: Container[str]) -> Value | Node:
        """Return the main graph's tensor or node for `target`, after calls were inlined.

        `taken` holds the names of the nodes that the main graph had before inlining.
        """
        nested = _nested_node(target)
        if target.frame.caller is None:
            return target[1]
        if nested.name in taken or nested.name not in self.graph:
            raise UnimplementedError(
                f"{nested.name!r} is inside a call that cannot be inlined under that name. If the "
                "call is marked to stay, give ignore_noinline=True (--ignore-noinline)"
            )
        node = self.graph[nested.name]
        if isinstance(target, NestedNode):
            return node
        return unchecked.output(node, target.value.port or 0)

    @property
    def nodes(self) -> list[Node]:
        """The nodes of the inputs and the outputs."""
        return [node_of(end) for end in (*self.inputs.values(), *self.outputs.values())]

    def tensors(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the names of the tensors to feed, and of those to fetch, by key."""
        inputs = {key: value.name for key, value in self.inputs.items()}
        return inputs, {key: end.name for key, end in self.outputs.items()}

    def keep(self, nodes: Iterable[Node]) -> None:
        """Protect these nodes from pruning and simplifying, even if no output needs them."""
        self._keep += nodes

    def names(self) -> passes.Names:
        """Return the names of the nodes that simplifying must keep."""
        pinned = [end for end in self.outputs.values() if isinstance(end, Node) or end.port]
        names = [node_of(end).name for end in (*pinned, *self._keep)]
        return passes.Names([node.name for node in self.nodes], names)

    def needed(self) -> set[Node]:
        """Return the nodes that run for the outputs."""
        fed = {*self.inputs.values(), *self._values}
        return upstream((node_of(end) for end in self.outputs.values() if end not in fed), fed)

    def cut(self, record_on: Container[str] | None = None, *, remove_branches: bool = True) -> None:
        """Prune the graph to the nodes that the outputs need.

        Each input becomes a Placeholder, and each tensor that the caller gave a fixed value becomes
        a constant.

        Args:
            record_on: The ops whose new output shapes are recorded after a cut. By default, all.
            remove_branches: Also remove the branches that cannot run once the values are known.
        """
        named = [*(self.inputs[key] for key in self.specs), *self._values]
        # Keep a signature's unused inputs, so that callers can still feed them, unless the request
        # names its own outputs, or inputs that the signature does not have.
        if self._request.outputs or not self._declared.issuperset(named):
            self.drop_unneeded_inputs()
        infos = dict(dense_parts(self.signature.inputs))
        cuts = dict.fromkeys(self._values, GivenSpec())
        for key, value in self.inputs.items():
            if key in self.specs:
                cuts[value] = self.specs[key]
            elif not _has_default(value.producer):
                cuts.setdefault(value, _declared_spec(infos.get(key), value))
        fed = {value.producer for value in cuts}
        self._keep = [node for node in self._keep if node not in fed]
        optional = [value.producer for value in self.inputs.values() if value not in cuts]
        roots = [*self.outputs.values(), *optional, *self._keep]
        new = passes.prune_and_record(self.graph, roots, cuts, record_on)

        self.inputs = {
            key: unchecked.output(new[value]) if value in new else value
            for key, value in self.inputs.items()
            if value not in self._values
        }
        for key, end in self.outputs.items():
            if isinstance(end, Value) and end in new:
                self.outputs[key] = unchecked.output(new[end])
        for value, given in self._values.items():
            passes.fix_value(new[value], given)
        if self._values and remove_branches:
            skipped = set(passes.PASSES) - {"dead", "branches"}
            if self._inlining:
                skipped.discard("inline")
            ignore_noinline = bool(self._inlining and self._inlining.ignore_noinline)
            self.simplify(passes.Options(skipped, ignore_noinline=ignore_noinline))
        self._values = {}

    def simplify(self, options: passes.Options, constants: passes.Constants | None = None) -> None:
        """Simplify the graph, and look the outputs up again, as their nodes may be replaced."""
        names = {key: (end.name, isinstance(end, Node)) for key, end in self.outputs.items()}
        passes.simplify_graph(self.graph, {None: self.names()}, options, constants)
        for key, (name, is_node) in names.items():
            self.outputs[key] = self.graph[name] if is_node else self.graph.value(name)

    def drop_unneeded_inputs(self) -> None:
        """Forget the signature's inputs that the outputs do not need."""
        used = {value for node in self.needed() for value in node.inputs}
        used.update(end for end in self.outputs.values() if isinstance(end, Value))
        self.inputs = {k: v for k, v in self.inputs.items() if v in used or k in self.specs}

    def add_placeholders(self) -> None:
        """Add to the inputs each Placeholder that the outputs need and that nothing feeds yet."""
        needed, fed = self.needed(), set(self.inputs.values())
        for node in self.graph.find(PLACEHOLDER_OPS):
            if (
                node in needed
                and unchecked.output(node) not in fed
                and node.name not in self._assets
            ):
                self.inputs[free_name(node.name, self.inputs, {})] = unchecked.output(node)


def names_in(graph: Graph, parts: ModelParts, key: str | None, request: Request) -> TensorNames:
    """Return a `TensorNames` that finds a model's tensors in `graph` by key or by name."""
    signatures = parts.signatures
    other_keys: dict[str, list[Value | Node]] = {}
    own: tuple[dict[str, Value], dict[str, Value | Node]] = {}, {}
    if graph.name is not None:
        return TensorNames(graph, dict(graph.inputs), dict(graph.outputs))
    for each, signature in signatures.items():
        if each != key and (request.signature is not None or not request.names_tensors):
            continue
        try:
            sides = signature_values(graph, signature)
        except Error:
            if each == key and not request.outputs:
                raise
            continue  # A broken signature is an error only if its outputs are wanted.
        if each == key:
            own = sides
        for alias, end in (*sides[0].items(), *sides[1].items()):
            other_keys.setdefault(alias, []).append(end)
    return TensorNames(graph, *own, other_keys, prefer_needed=request.signature is not None)


def main_graph_targets(graph: Graph, parts: ModelParts, request: Request) -> list[Value | Node]:
    """Return the tensors or nodes that a request names as outputs, without entering calls."""
    names = names_in(graph, parts, default_signature(list(parts.signatures)), request)
    return [names.find_outside_calls(_parse(names, given)[1]) for given in request.outputs]


def node_of(end: Value | Node) -> Node:
    """Return the node that produces a tensor, or the argument itself if it is a node."""
    return end.producer if isinstance(end, Value) else end


def _nested_node(target: _Target) -> NestedNode:
    return target.producer if isinstance(target, NestedValue) else target


def _parse(names: TensorNames, given: Given) -> tuple[str | None, str, GivenSpec]:
    """Return the key, the tensor's name and the spec in `[KEY=]TENSOR[=TYPE]`."""
    words, spec = list(given.words), given.spec
    if names.is_key("=".join(words)):
        words = ["=".join(words)]
    if spec is None and (len(words) == 3 or (len(words) == 2 and _is_typed(names, *words))):
        spec = words.pop()
    if len(words) > 2 or not all(word and word.isprintable() for word in words):
        raise InvalidArgumentError(f"expected [KEY=]TENSOR[=TYPE], not {'='.join(words)!r}")
    key = words[0] if len(words) == 2 else None
    return key, words[-1], given_spec(spec)


def _is_typed(names: TensorNames, first: str, second: str) -> bool:
    """Return whether `first=second` is a tensor and its type, and not a key and its tensor."""
    try:
        given_spec(second)
    except Error:
        # Treat a `second` that looks like a misspelled type as a type, so that the error that
        # follows is about the type.
        return "[" in second or (second not in names and first in names)
    return first in names or second not in names


def _has_default(node: Node) -> bool:
    """Return whether a node is a PlaceholderWithDefault whose default is constant."""
    if node.op != "PlaceholderWithDefault":
        return False
    return all(
        each.op not in INPUT_OPS and each.op_def is not None and not each.op_def.is_stateful
        for each in upstream(node.predecessors)
    )


def _declared_spec(info: pb.TensorInfo | None, value: Value) -> GivenSpec:
    """Return the type and the shape of a signature's input that is not a Placeholder."""
    if info is None or value.producer.op == "Placeholder":
        return GivenSpec()
    dtype = value.dtype or base_type(info.dtype)
    shape = read_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    return GivenSpec(as_data_type(dtype), shape) if dtype else GivenSpec()
