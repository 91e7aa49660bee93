"""Random edits of facades, mirrored on plain Python objects, which have C++'s pointer identity.

After each step every handle ever taken must show its model's content, or raise if that has died.
`make test` runs this on upb and on the pure-Python runtime.
"""

import itertools
import random

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import tfmsg
from tfmsg import Arena
from tfmsg.messages import AttrValue, NameAttrList, _cell

ListValue = AttrValue.ListValue
FIELD_CLASSES = {"func": NameAttrList, "list": ListValue}
KEYS = st.sampled_from("ab")
# Hypothesis favours small numbers, and picks should be spread over all handles.
PICK = st.integers(0, 1000).map(lambda number: random.Random(number).randrange(1000))


class Node:
    """An AttrValue has a oneof of i, func and list; a NameAttrList a map; a ListValue a list."""

    def __init__(self, cls, parent=None, arena=None):
        self.cls, self.parent, self.own_arena, self.alive = cls, parent, arena, True
        self.value, self.children = None, {}

    def lineage(self):
        return [self, *(self.parent.lineage() if self.parent else [])]

    @property
    def arena(self):
        return self.lineage()[-1].own_arena

    def kill(self):
        self.alive = False
        self.clear()

    def clear(self):
        for child in self.children.values():
            child.kill()
        self.value, self.children = None, {}

    def put(self, key, child):
        if self.cls is AttrValue:
            self.clear()
        self.children[key], child.parent, child.own_arena = child, self, None
        return child

    def take(self, key):
        child = self.children.pop(key)
        child.own_arena, child.parent = self.arena, None
        return child

    def copy(self):
        twin = Node(self.cls)
        twin.merge(self)
        return twin

    def merge(self, other):
        if other.value is not None:
            self.set_value(other.value)
        for key, child in other.children.items():
            if self.cls is ListValue:
                self.put(len(self.children), child.copy())
            elif key not in self.children:
                self.put(key, child.copy())
            elif self.cls is AttrValue:
                self.children[key].merge(child)
            else:
                self.children[key].assign_in_place(child)

    def assign_in_place(self, other):
        """What a merge does to a map's value: handles stay wherever their place still exists."""
        self.value = other.value
        for key in set(self.children) - set(other.children):
            self.children.pop(key).kill()
        for key, child in other.children.items():
            self.children.setdefault(key, Node(child.cls, self)).assign_in_place(child)

    def set_value(self, value):
        if self.cls is AttrValue:
            self.clear()
        self.value = value

    def renumber(self, children):
        self.children = dict(enumerate(children))

    def elements(self):
        return [self.children[index] for index in range(len(self.children))]

    def size(self):
        return 1 + sum(child.size() for child in self.children.values())

    def generated(self):
        return self.cls._generated(**self.fields())

    def fields(self):
        children = {key: child.generated() for key, child in self.children.items()}
        if self.cls is AttrValue:
            return children or {"i": self.value}
        if self.cls is NameAttrList:
            return {"name": self.value, "attr": children}
        return {"func": [children[index] for index in range(len(children))]}


class Ownership(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.arenas = [None, None, Arena(), Arena()]
        self.handles, self.views = [], []
        self.numbers = itertools.count()
        for cls in AttrValue, NameAttrList, ListValue:
            self.new(cls, 0)

    def hold(self, handle, node):
        known = [old for old, model in self.handles if model is node]
        assert all(old is handle for old in known)
        if not known:
            self.handles.append((handle, node))

    def pick(self, index, cls=None, parents=False):
        live = [(h, n) for h, n in self.handles if n.alive and cls in (None, n.cls)]
        live = [(h, n) for h, n in live if n.children or not parents]
        if not live:
            self.new(cls or AttrValue, 0)
            return self.pick(index, cls, parents)
        return live[-1 - index % len(live)]

    @rule(cls=st.sampled_from([AttrValue, NameAttrList, ListValue]), arena=st.integers(0, 3))
    def new(self, cls, arena):
        self.grow(cls.New(self.arenas[arena]), Node(cls, arena=self.arenas[arena]), 2)

    def grow(self, handle, node, depth):
        """Trees start full, with every handle taken, so that each edit has some to disturb."""
        self.hold(handle, node)
        for choice in range(2 if depth else 0):
            self.grow(*self.step(handle, node, (choice + depth) % 2), depth - 1)

    def step(self, handle, node, choice):
        if node.cls is AttrValue:
            key = "func" if choice else "list"
            handle, cls = getattr(handle, f"mutable_{key}")(), FIELD_CLASSES[key]
        elif node.cls is NameAttrList:
            key = "ab"[choice]
            handle, cls = handle.mutable_attr()[key], AttrValue
        else:
            key, cls = len(node.children), NameAttrList
            handle = handle.add_func()
        return handle, node.children.get(key) or node.put(key, Node(cls))

    @rule(index=PICK)
    def write_at(self, index):
        self.write(*self.pick(index))

    def write(self, handle, node):
        number = next(self.numbers)
        if node.cls is AttrValue:
            handle.set_i(number)
            node.set_value(number)
        elif node.cls is NameAttrList:
            handle.set_name(str(number))
            node.set_value(str(number))

    @rule(index=PICK, choices=st.lists(st.booleans(), min_size=1, max_size=3))
    def descend(self, index, choices):
        """Only the last handle is kept."""
        handle, node = self.pick(index)
        for choice in choices:
            handle, node = self.step(handle, node, choice)
        self.hold(handle, node)

    @rule(index=PICK)
    def look(self, index):
        handle, node = self.pick(index)
        for key, child in node.children.items():
            if node.cls is AttrValue:
                self.views.append((getattr(handle, key)(), child))
            else:
                container = handle.attr() if node.cls is NameAttrList else handle.func()
                self.views.append((container[key], child))

    @rule(index=PICK, field=st.sampled_from(["func", "list"]), unsafe=st.booleans())
    def release(self, index, field, unsafe):
        handle, node = self.pick(index, parents=True)
        if node.cls is AttrValue:
            key, got = field, getattr(handle, "unsafe_arena_" * unsafe + f"release_{field}")()
        elif node.cls is ListValue and node.children:
            key = len(node.children) - 1
            got = getattr(handle.mutable_func(), "UnsafeArena" * unsafe + "ReleaseLast")()
        else:
            return
        if key not in node.children:
            assert got is None
            return
        child = node.take(key)
        self.hold(got, child.copy() if node.arena and not unsafe else child)

    @rule(index=PICK, other=PICK, place=st.sampled_from(["func", "list", "element"]))
    def adopt(self, index, other, place):
        handle, node = self.pick(index, ListValue if place == "element" else AttrValue)
        value, child = self.pick(other, FIELD_CLASSES.get(place, NameAttrList))
        if place == "element":
            key, call = len(node.children), handle.mutable_func().AddAllocated
        else:
            key, call = place, getattr(handle, f"set_allocated_{place}")
        if child.arena and child.arena is not node.arena:
            call(value)
            node.put(key, child.copy())
        elif child.parent or child in node.lineage():
            with pytest.raises(tfmsg.FailedPreconditionError):
                call(value)
        else:
            call(value)
            node.put(key, child)

    @rule(
        index=PICK, key=KEYS, whole=st.sampled_from([False, False, True]), count=st.integers(0, 1)
    )
    def remove(self, index, key, whole, count):
        handle, node = self.pick(index, parents=True)
        if whole or node.cls is AttrValue:
            handle.Clear() if whole else handle.set_allocated_list(None)
            node.clear()
        elif node.cls is NameAttrList:
            assert handle.mutable_attr().erase(key) == (key in node.children)
            if key in node.children:
                node.children.pop(key).kill()
        elif len(elements := node.elements()) > count:
            start, stop = (0, count) if count else (len(elements) - 1, len(elements))
            field = handle.mutable_func()
            field.DeleteSubrange(0, count) if count else field.RemoveLast()
            for element in elements[start:stop]:
                element.kill()
            node.renumber(elements[:start] + elements[stop:])

    @rule(index=PICK, other=PICK)
    def swap_elements(self, index, other):
        handle, node = self.pick(index, ListValue)
        if elements := node.elements():
            j = (other + 1) % len(elements)
            handle.mutable_func().SwapElements(0, j)
            elements[0], elements[j] = elements[j], elements[0]
            node.renumber(elements)

    @rule(index=PICK, other=PICK, how=st.sampled_from(["copy", "parse", "merge", "merge bytes"]))
    def overwrite(self, index, other, how):
        handle, node = self.pick(index)
        source, model = self.pick(other + 1, node.cls)
        if node.lineage()[-1].size() + model.size() > 30:
            return
        if how in ("copy", "merge"):
            (handle.CopyFrom if how == "copy" else handle.MergeFrom)(source)
        else:
            parse = handle.ParseFromString if how == "parse" else handle.MergeFromString
            assert not parse(source.SerializeToString() + b"\x0a\x05")
            assert parse(source.SerializeToString())
        if how != "copy" or model is not node:
            snapshot = model.copy()
            if how in ("copy", "parse"):
                node.clear()
            node.merge(snapshot)

    @rule(index=PICK, other=PICK)
    def swap(self, index, other):
        left, a = self.pick(index)
        right, b = self.pick(other + 1, a.cls)
        if a is not b and (a in b.lineage() or b in a.lineage()):
            with pytest.raises(tfmsg.FailedPreconditionError):
                left.Swap(right)
            return
        left.Swap(right)
        contents = [(n.value, n.children) for n in (b, a)]
        if a.arena is not b.arena:
            contents = [(n.value, n.copy().children) for n in (b, a)]
            a.clear()
            b.clear()
        for node, (value, children) in zip((a, b), contents, strict=True):
            node.value, node.children = value, children
            for child in children.values():
                child.parent = node

    @rule(index=PICK, how=st.sampled_from(["forget", "forget", "close", "reset"]))
    def let_go(self, index, how):
        handle, node = self.pick(index)
        if how == "reset" and (arena := node.arena):
            arena.Reset()
            for _, model in self.handles + self.views:
                if model.arena is arena:
                    model.kill()
            return
        self.handles = [pair for pair in self.handles if pair[1] is not node]
        if how == "close":
            handle.close()
            assert handle.isNull()
            if not (node.parent or node.arena):
                node.kill()

    @invariant()
    def handles_show_their_models(self):
        for handle, node in self.handles:  # No write may be lost.
            if node.alive and not (node.cls is AttrValue and node.children):
                self.write(handle, node)
        for handle, node in self.handles + self.views:
            if node.alive:
                assert handle.proto == node.generated()
                assert handle.GetArena() is node.arena
                handle.ByteSizeLong()  # The pure-Python runtime behaves otherwise once it is sized.
            else:
                for use in handle.SerializeToString, handle.Clear:
                    with pytest.raises(tfmsg.FailedPreconditionError):
                        use()
        # One look at the dead is enough.
        self.handles = [pair for pair in self.handles if pair[1].alive]
        self.views = [pair for pair in self.views if pair[1].alive][-6:]


TestOwnership = Ownership.TestCase
TestOwnership.settings = settings(max_examples=50, stateful_step_count=25)


def test_the_same_holds_when_every_edit_moves_the_tree_to_fresh_memory(monkeypatch):
    monkeypatch.setattr(_cell.Cell, "leave_behind", _leave_much_behind)
    monkeypatch.setattr(_cell.Cell, "lend", lambda cell: cell.message)
    run_state_machine_as_test(Ownership, settings=TestOwnership.settings)


def _leave_much_behind(cell, messages):
    cell._tree_waste().size += 2**20
