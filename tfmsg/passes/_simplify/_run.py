"""Run the passes of `simplify` on a graph and its functions until nothing changes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

from tfmsg._progress import Progress, as_progress
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    INTERFACE,
    OUTPUT_SHAPES,
    Graph,
    Node,
    Value,
    callers,
    drop_unused_functions,
    forget_shapes,
    gradients_of,
    message_of,
    overwritten_nodes,
    recorded_shape,
    unchecked,
    upstream,
    works_in_place,
)
from tfmsg.ops import BRANCH_OPS, CALL_OPS, CONTROL_FLOW_OPS, INPUT_OPS, VARIABLE_OPS
from tfmsg.passes._inline import inline_calls
from tfmsg.passes._inline._plan import differentiated_functions
from tfmsg.passes._simplify._branches import take_branches
from tfmsg.passes._simplify._cleanup import (
    merge_duplicates,
    remove_dead_nodes,
    remove_idle_controls,
    shorten_names,
    suit_converters,
)
from tfmsg.passes._simplify._constants import Constants
from tfmsg.passes._simplify._fold import fold_constants
from tfmsg.passes._simplify._identities import (
    fill_dropout_masks,
    remove_asserts,
    remove_dropout,
    remove_identities,
)
from tfmsg.passes._simplify._layers import merge_into_layers, merge_reshapes, rewrite_keras_layers
from tfmsg.passes._simplify._options import Names, Options
from tfmsg.passes._simplify._simplifier import Pins, Simplifier
from tfmsg.passes._simplify._weights import fold_into_weights
from tfmsg.shapes import Inference, infer
from tfmsg.tensors import TensorShape

_Pass = Callable[[Simplifier], None]

# The passes, in stages. A stage runs only when the earlier ones find nothing more to do. Duplicates
# are merged late, because a weight that two layers share cannot be scaled in place.
_STAGES: list[dict[str, _Pass]] = [
    {
        "dead": remove_dead_nodes,
        "branches": take_branches,
        "asserts": remove_asserts,
        "fold": fold_constants,
        "reshapes": merge_reshapes,
        "layers": merge_into_layers,
        "keras": rewrite_keras_layers,
        "identities": remove_identities,
        "dropout": remove_dropout,
        "controls": remove_idle_controls,
        # This pass comes last in its stage: it changes weights, after which the values that were
        # inferred for this round of passes are out of date.
        "weights": fold_into_weights,
    },
    {"dropout": fill_dropout_masks, "duplicates": merge_duplicates},
]
_AT_THE_END: dict[str, _Pass] = {"converters": suit_converters, "names": shorten_names}

# If one of these ops is a function's only caller, what is known of its inputs also holds for the
# function's arguments.
_PLAIN_RUNNERS = CALL_OPS | BRANCH_OPS | {"While", "StatelessWhile"}


def simplify_graph(
    graph: Graph,
    names: Mapping[str | None, Names],
    options: Options,
    constants: Constants | None = None,
    progress: Progress | None = None,
) -> None:
    """Simplify a graph and its functions in place.

    Args:
        graph: The graph.
        names: What must stay, for the graph (None) and for each function that is called from
            outside it.
        options: Which passes run, and how.
        constants: Holds the arrays of Const nodes that have no `value` attr yet, such as frozen
            variables. If it is given, the caller must write out all its arrays afterwards.
        progress: Called with the nodes gone so far, and the nodes at the start.
    """
    run = _Run(graph, names, options, constants or Constants())
    report, stage, total = as_progress(progress), 0, 0
    while stage < len(_STAGES):
        if stage == 0:
            run.inline_and_prune()
        size = sum(map(len, graph.bodies()))
        total = max(total, size)
        report(total - size, total)
        # Only the first stage needs inferred shapes. After any change, start again from that stage,
        # since it may now have more to do.
        has_changed = run.run_passes(_STAGES[stage], with_facts=stage == 0)
        stage = 0 if has_changed else stage + 1
    run.run_passes(_AT_THE_END, with_facts=False)
    _forget_refuted_shapes(graph)
    if constants is None:
        run.constants.write_all()


def _forget_refuted_shapes(graph: Graph) -> None:
    """Remove the `_output_shapes` that contradict what can be inferred after simplifying.

    A wrong shape may have gone unnoticed behind a branch that is now gone, and TensorFlow would
    then refuse to import the graph.
    """
    recording = {
        node
        for node in graph
        if node.inputs and (OUTPUT_SHAPES in node.proto.attr or node.op in CONTROL_FLOW_OPS)
    }
    if recording:
        facts = infer(graph)
        forget_shapes(recording & upstream([*facts.misrecorded, *facts.failures]))


class _Run:
    """The state of one `simplify_graph`, which lasts across its rounds of passes."""

    def __init__(
        self,
        graph: Graph,
        names: Mapping[str | None, Names],
        options: Options,
        constants: Constants,
    ) -> None:
        self._graph, self._names, self._options, self.constants = graph, names, options, constants
        self._called = [name for name in names if name is not None]
        self._has_new_calls = not options.is_inlined

    def inline_and_prune(self) -> None:
        """Drop unused functions, and inline the function calls that have not been tried yet."""
        graph, options = self._graph, self._options
        if graph.functions and "dead" not in options.skip:
            drop_unused_functions(graph, self._called)
        may_inline = not options.trainable and "inline" not in options.skip
        if graph.functions and may_inline and self._has_new_calls:
            inline_calls(
                graph,
                ignore_noinline=options.ignore_noinline,
                for_inference=True,
                keep=self._called,
            )
        self._has_new_calls = False

    def run_passes(self, passes: Mapping[str, _Pass], *, with_facts: bool) -> bool:
        """Run the passes on the graph and on each function, and return whether anything changed."""
        options, has_changed = self._options, False
        wanted = [run for name, run in passes.items() if name not in options.skip]
        for facts in list(self._facts() if with_facts else map(Inference, self._bodies())):
            names = self._names.get(facts.graph.name, Names())
            body = Simplifier(facts, names, self._pins(facts.graph), self.constants, options)
            for run in wanted:
                run(body)
            has_changed |= body.changes > 0
            self._has_new_calls |= body.has_new_calls
        return has_changed

    @functools.cached_property
    def _differentiated(self) -> set[str]:
        return differentiated_functions(message_of(self._graph))

    @functools.cached_property
    def _has_in_place_ops(self) -> bool:
        return any(works_in_place(node) for body in self._graph.bodies() for node in body)

    def _bodies(self) -> list[Graph]:
        """Return the graph, and those of its functions that may be simplified.

        That leaves out functions with attrs such as `T`, and those that a SymbolicGradient uses.
        """
        functions = [
            body
            for body in self._graph.bodies()[1:]
            if not message_of(body).signature.attr and body.name not in self._differentiated
        ]
        return [self._graph, *functions]

    def _pins(self, body: Graph) -> Pins:
        """Return the nodes of a graph or function that the passes must leave unchanged."""
        names = self._names.get(body.name, Names())
        pins = Pins({body[name] for name in names.pinned if name in body}, set(), set())
        if self._has_in_place_ops:
            pins.overwritten.update(overwritten_nodes(body))
        if self._options.trainable:
            pins.marked.update(node for node in body if GRADIENT_OP_TYPE in node.proto.attr)
        return pins

    def _facts(self) -> Iterator[Inference]:
        """Yield the inferred shapes and values of the graph and of each function to simplify.

        A function with only one caller is inferred with the arguments of that call.
        """
        bodies = self._bodies()
        gradients = gradients_of(message_of(self._graph).library)
        shared = {*self._names, *gradients, *gradients.values()}
        private = {body for body in bodies if body.name not in shared and self._is_private(body)}
        left = set(bodies)
        # Functions with a single caller (`private`) sort last, so that inferring the caller reaches
        # them first, with the call's arguments. Only those that are not reached this way are
        # inferred on their own.
        for body in sorted(bodies, key=private.__contains__):
            pending = [self._infer(body)] if body in left else []
            for facts in pending:
                if facts.graph in left:
                    left.remove(facts.graph)
                    yield facts
                    called = (inner for each in facts.calls.values() for inner in each)
                    pending += [inner for inner in called if inner.graph in private]

    def _is_private(self, function: Graph) -> bool:
        """Return whether the function has one caller, and may be specialized to that call."""
        nodes = callers(function)
        if len(nodes) != 1 or not (nodes[0].op in _PLAIN_RUNNERS or nodes[0].op == function.name):
            return False
        # TensorFlow may also run it in place of another function with the same `api_implements`.
        if INTERFACE in message_of(function).attr:
            return False
        # Inferring from the call would assume values for nodes that passes must leave alone, such
        # as those that may be fed or overwritten.
        return not self._pins(function).all

    def _infer(self, body: Graph) -> Inference:
        """Infer shapes and values from the inputs alone, since recorded shapes may be false."""
        given: dict[Value, TensorShape] = {}
        for node in self._pins(body).all:
            if node.op not in INPUT_OPS and node.op not in VARIABLE_OPS:
                given |= dict.fromkeys(node.outputs, TensorShape(None))
        if body.name is None:
            for node in self.constants.aside:
                given.setdefault(unchecked.output(node), recorded_shape(unchecked.output(node)))
        for node in filter(_may_be_resized, body):
            given[unchecked.output(node)] = TensorShape(None)
        return infer(body, given, recorded=False)


def _may_be_resized(node: Node) -> bool:
    """Return whether the node is a TensorFlow 1 variable that an Assign may give another shape."""
    if node.op != "VariableV2":
        return False
    users = unchecked.output(node).consumers
    return any(user.op == "Assign" and not user.attrs["validate_shape"] for user in users)
