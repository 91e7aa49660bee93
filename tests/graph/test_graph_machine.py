"""Random edits, after each of which the Graph must agree with what it writes."""

import graphlib

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import tfmsg
from tests.graph.graphs import function, graph

LINES = ("a = Neg(x)", "u = Unpack({a}, ^a) num=2 _class=[loc:@a]", "y = Add({u}:0, {u}:1)")
GRAPH = graph("x = Placeholder()", *(line.format(a="a", u="u") for line in LINES))
FUNCTION = function(
    "f(x) -> out=y:z:0", *(line.format(a="a:y:0", u="u:output") for line in LINES), control=["a"]
)
picks = st.integers(0, 30)
OPS = st.sampled_from(["Neg", "Tanh", "Identity", "Mul", "AddN", "Unique", "Less", "Size", "NoOp"])


def edges(g):
    """The graph as plain data."""
    nodes = {
        node.name: (
            node.op,
            [value.name for value in node.inputs],
            {other.name for other in node.control_inputs},
            dict(node.attrs).keys(),
        )
        for node in g
    }
    effects = {node.name for node in g.control_outputs if node in g}
    return nodes, [value.name for value in g.results], effects


class Edits(RuleBasedStateMachine):
    @initialize(source=st.sampled_from([GRAPH, FUNCTION]))
    def start(self, source):
        self.g = tfmsg.Graph(source)
        self.seen = list(self.g)  # Removed nodes stay here, so that edits are tried on them too.

    def node(self, pick):
        return self.seen[pick % len(self.seen)]

    def value(self, pick):
        values = [*self.g.arguments, *(value for node in self.seen for value in node.outputs)]
        return values[pick % len(values)] if values else None

    def attempt(self, edit):
        before = self.g.to_message()
        try:
            if isinstance(result := edit(), tfmsg.Node):
                self.seen.append(result)
        except tfmsg.Error:
            assert self.g.to_message() == before

    @rule(op=OPS, inputs=st.lists(picks, max_size=2), number=st.booleans())
    def add(self, op, inputs, number):
        self.attempt(lambda: self.g.add(op, *map(self.value, inputs), *[2] * number))

    @rule(old=picks, new=picks)
    def replace(self, old, new):
        self.attempt(lambda: self.g.replace(self.node(old), self.node(new)))

    @rule(old=picks, op=OPS)
    def replace_with_new(self, old, op):
        self.attempt(lambda: self.g.add(op, *self.node(old).inputs))
        self.replace(old, -1)

    @rule(pick=picks, edit=st.sampled_from(["bypass", "remove"]))
    def drop(self, pick, edit):
        self.attempt(lambda: getattr(self.g, edit)(self.node(pick)))

    @rule(old=picks, new=picks)
    def replace_uses(self, old, new):
        if (value := self.value(old)) is not None:
            self.attempt(lambda: value.replace_all_uses_with(self.value(new)))

    @rule(pick=picks, name=st.sampled_from(["a", "x", "b/c", "Neg", "no name"]))
    def rename(self, pick, name):
        self.attempt(lambda: setattr(self.node(pick), "name", name))

    @rule(pick=picks, op=OPS)
    def set_op(self, pick, op):
        self.attempt(lambda: setattr(self.node(pick), "op", op))

    @rule(pick=picks, index=st.integers(0, 1), value=picks)
    def set_input(self, pick, index, value):
        self.attempt(lambda: self.node(pick).inputs.__setitem__(index, self.value(value)))

    @rule(pick=picks, inputs=st.lists(picks, max_size=3))
    def set_inputs(self, pick, inputs):
        self.attempt(lambda: setattr(self.node(pick), "inputs", map(self.value, inputs)))

    @rule(pick=picks, other=picks)
    def wait(self, pick, other):
        self.attempt(lambda: self.node(pick).control_inputs.append(self.node(other)))

    @rule(name=st.sampled_from(["p", "q", "a"]), value=picks)
    def add_ends(self, name, value):
        self.attempt(lambda: self.g.add_result(f"{name}_out", self.value(value)))
        self.attempt(lambda: self.g.add_argument(name, "int32"))

    @rule(value=picks)
    def remove_ends(self, value):
        self.attempt(lambda: self.g.remove_result(0))
        self.attempt(lambda: self.g.remove_argument(self.value(value)))

    @invariant()
    def is_written_as_it_is(self):
        assert edges(tfmsg.Graph(self.g.to_message())) == edges(self.g)

    @invariant()
    def uses_mirror_inputs(self):
        for node in self.g:
            for position, value in enumerate(node.inputs):
                assert (node, position) in value.uses
            for value in node.outputs:
                assert all(user.inputs[position] is value for user, position in value.uses)

    @invariant()
    def is_sound(self):
        before = {n: {v.producer for v in n.inputs} | set(n.control_inputs) for n in self.g}
        graphlib.TopologicalSorter(before).prepare()
        assert not tfmsg.check(self.g.to_message()).errors


TestEdits = Edits.TestCase
TestEdits.settings = settings(
    max_examples=25, stateful_step_count=25, derandomize=True, deadline=None
)
