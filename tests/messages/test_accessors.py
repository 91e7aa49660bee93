import copy
import pickle

import pytest

import tfmsg
from tests.messages.every_class import CLASSES, every_class
from tfmsg import AttrValue, FunctionDef, FunctionSpec, GraphDef, NodeDef, OpDef, StructuredValue
from tfmsg.schema._pool import is_map, is_repeated


def sample(field):
    if field.message_type:
        return CLASSES[field.message_type.full_name]()
    if field.type == field.TYPE_BYTES:
        return b"\xff"
    by_type = {field.CPPTYPE_STRING: "é", field.CPPTYPE_BOOL: True}
    return by_type.get(field.cpp_type, 1.5 if field.type in (1, 2) else 1)


@every_class
def test_each_field_writes_reads_and_clears(cls):
    for field in cls.GetDescriptor().fields:
        message, name = cls(), field.name

        def call(pattern, *args, message=message, name=name):
            return getattr(message, pattern.format(name))(*args)

        if is_map(field):
            key, value = map(sample, field.message_type.fields)
            call("mutable_{}")[key] = value
            assert (call("{}_size"), dict(call("{}").items())) == (1, {key: value})
        elif is_repeated(field):
            call("add_{}", *([] if field.message_type else [sample(field)]))
            assert (call("{}_size"), call("{}", 0)) == (1, sample(field))
        else:
            call("set_allocated_{}" if field.message_type else "set_{}", sample(field))
            assert call("{}") == sample(field)
            assert not field.has_presence or call("has_{}")
        assert [set_field for set_field, _ in message.proto.ListFields()] == [field]
        assert cls(**{name: call("{}")}) == message == pickle.loads(pickle.dumps(message))
        call("clear_{}")
        assert message.SerializeToString() == b""


@every_class
def test_no_accessor_hides_a_method(cls):
    inherited = set(dir(tfmsg.MessageLite))
    assert not [name for name in vars(cls) if name in inherited and not name.startswith("_")]


def test_constants():
    assert (FunctionSpec.kFullargspecFieldNumber, FunctionSpec.kIsMethodFieldNumber) == (1, 2)
    assert (FunctionSpec.kInputSignatureFieldNumber, FunctionSpec.kIndexInFileMessages) == (5, 12)
    assert FunctionSpec(jit_compile="ON").jit_compile() is FunctionSpec.JitCompile.ON
    assert StructuredValue().kind_case() == StructuredValue.KIND_NOT_SET == 0
    assert StructuredValue(float64_value=0).kind_case() == StructuredValue.kFloat64Value == 11
    assert AttrValue(type=999).type() == 999


def test_has_is_only_for_fields_with_presence():
    assert not hasattr(NodeDef, "has_name")
    assert not OpDef.AttrDef(minimum=3).has_minimum()


def test_views_refuse_writes_and_name_the_way():
    spec = FunctionSpec()
    assert spec.fullargspec() is StructuredValue.default_instance()
    with pytest.raises(tfmsg.ReadOnlyError, match=r"mutable_fullargspec\(\)"):
        spec.fullargspec().set_bool_value(True)
    with pytest.raises(tfmsg.ReadOnlyError, match="mutable_x"):
        FunctionSpec.default_instance().Clear()
    graph = GraphDef(node=[{"attr": {"T": {"i": 1}}}])
    with pytest.raises(tfmsg.ReadOnlyError, match=r"mutable_node\(\)\[0\].mutable_attr\(\)\['T'\]"):
        graph.node(0).attr()["T"].set_i(2)
    with pytest.raises(tfmsg.ReadOnlyError, match=r"mutable_node\(\)"):
        graph.node().Add()
    with pytest.raises(tfmsg.ReadOnlyError):
        spec.set_allocated_fullargspec(spec.input_signature())
    assert spec == FunctionSpec()


def test_the_default_instance_cannot_be_spoiled():
    default = NodeDef.default_instance()
    default.proto.name = "x"
    default.close()
    NodeDef.InitAsDefaultInstance()
    assert NodeDef.internal_default_instance().name() == ""


def test_reading_a_map_never_inserts():
    node, function = NodeDef(attr={"dtype": {"i": 1}}), FunctionDef()
    for attrs in node.attr(), node.mutable_attr():
        assert (attrs.get("T"), attrs.find("T"), attrs.count("T"), 3 in attrs) == (None, None, 0, 0)
        with pytest.raises(KeyError, match="Did you mean 'dtype'"):
            attrs.at("dtpye")
    with pytest.raises(KeyError):
        node.attr()["T"]
    with pytest.raises(KeyError):
        function.mutable_ret()["y"]
    assert (list(node.attr()), function.ret_size()) == (["dtype"], 0)


def test_map_writes():
    node = NodeDef()
    attrs = node.mutable_attr()
    attrs["T"].set_type(tfmsg.DT_FLOAT)
    held = attrs["T"]
    assert not attrs.insert("T", AttrValue(i=1))
    assert attrs.insert("N", AttrValue(i=2))
    attrs["T"] = AttrValue(i=3)
    assert held.i() == 3
    del attrs["N"]
    assert attrs == {"T": AttrValue(i=3)}


def test_repeated_values():
    node = NodeDef(input=["a", "b", "c", "d"])
    inputs = node.mutable_input()
    inputs.SwapElements(0, 3)
    inputs.DeleteSubrange(1, 1)
    assert inputs.ReleaseLast() == "a"
    inputs.AddAllocated("e")
    node.set_input(0, "f")
    assert (node.input(), inputs[-1], inputs[:1]) == (["f", "c", "e"], "e", ["f"])
    for bad in lambda: node.input(3), lambda: node.input(-1), lambda: inputs.DeleteSubrange(2, 2):
        with pytest.raises(tfmsg.OutOfRangeError, match=r"NodeDef\.input"):
            bad()
    with pytest.raises(TypeError):
        inputs.extend(["g", 1])
    node.Clear()
    inputs.Add("h")
    assert node.input() == ["h"]


def test_strings_pass_by_value():
    node, value = NodeDef(name="a"), StructuredValue(bool_value=True)
    assert (node.release_name(), node.release_name(), hasattr(node, "mutable_name")) == (
        "a",
        None,
        0,
    )
    value.set_allocated_string_value(None)
    assert value.kind_case() == 0
    value.set_allocated_string_value("")
    assert (value.release_string_value(), value.release_string_value()) == ("", None)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: NodeDef().set_name(3), "NodeDef.name takes str, not int"),
        (lambda: NodeDef().set_name("\ud800"), "NodeDef.name takes only valid UTF-8"),
        (lambda: NodeDef(input="ab"), "NodeDef.input takes a list"),
        (lambda: NodeDef(attr={1: {}}), "a key of NodeDef.attr takes str"),
        (lambda: NodeDef(attr={"T": 1}), "NodeDef.attr must be of type AttrValue"),
        (lambda: NodeDef(nmae="a"), "Did you mean 'name'"),
        (lambda: AttrValue().set_i(2**63), "AttrValue.i takes -9223372036854775808 to"),
        (lambda: AttrValue(i=1, s=b"x"), "only one of i and s"),
        (lambda: AttrValue().set_type(FunctionSpec.ON), "takes DataType, not JitCompile"),
        (lambda: AttrValue().set_i(1.0), "AttrValue.i takes int, not float"),
        (lambda: AttrValue().set_f("1"), "AttrValue.f takes float, not str"),
        (lambda: AttrValue().set_b("no"), "AttrValue.b takes bool, not str"),
        (lambda: AttrValue().set_type("float"), "DataType has no value 'float'"),
        (lambda: FunctionSpec().set_allocated_fullargspec(NodeDef()), "FunctionSpec.fullargspec"),
        (lambda: FunctionSpec().CheckTypeAndMergeFrom(NodeDef()), "must be of type FunctionSpec"),
    ],
)
def test_a_wrong_value_names_the_field(write, message):
    with pytest.raises(tfmsg.InvalidArgumentError, match=message):
        write()


def test_assignment_names_the_setter():
    with pytest.raises(AttributeError, match=r"set_name\(\)"):
        NodeDef().name = "x"
    with pytest.raises(AttributeError, match=r"mutable_fullargspec\(\)"):
        FunctionSpec().fullargspec = None


def test_copies_are_independent_and_writable():
    view = GraphDef(node=[{"name": "a"}]).node(0)
    for twin in NodeDef(view), copy.copy(view), copy.deepcopy(view), NodeDef.from_proto(view.proto):
        assert twin == view
        twin.set_name("b")
        assert twin != view


def test_release_and_swap_of_roots_copy_nothing():
    a, b = FunctionSpec(), FunctionSpec()
    child = a.mutable_fullargspec()
    generated = child.proto
    a.Swap(b)
    assert b.release_fullargspec() is child
    assert child.proto is generated


def test_unsafe_arena_calls_need_one_arena():
    with tfmsg.Arena() as arena:
        spec, value = FunctionSpec().New(arena), StructuredValue.New(arena)
        with pytest.raises(tfmsg.FailedPreconditionError):
            FunctionSpec().unsafe_arena_set_allocated_input_signature(value)
        with pytest.raises(tfmsg.FailedPreconditionError):
            spec.UnsafeArenaSwap(FunctionSpec())
        spec.unsafe_arena_set_allocated_fullargspec(value)
        other = FunctionSpec.New(arena)
        spec.UnsafeArenaSwap(other)
        assert other.unsafe_arena_release_fullargspec() is value
        assert value.GetMaybeArenaPointer() is arena
    with pytest.raises(tfmsg.FailedPreconditionError, match="Arena was reset"):
        value.bool_value()


def test_a_long_loop_leaves_nothing_behind():
    graph = GraphDef(node=[{}] * 1000)
    first = graph.mutable_node(0)
    assert sum(1 for _ in graph.node()) == 1000
    assert len(graph._target.children) < 100
    assert graph.mutable_node(0) is first


def test_reflection():
    node, reflection = NodeDef(), NodeDef.GetReflection()
    fields = NodeDef.GetDescriptor().fields_by_name
    reflection.SetString(node, fields["name"], "a")
    reflection.AddString(node, "input", "x")
    reflection.MutableMessage(node, "experimental_type").set_i(3)
    assert node == NodeDef(name="a", input=["x"], experimental_type={"i": 3})
    assert [field.number for field in reflection.ListFields(node)] == [1, 3, 7]
    assert (reflection.HasField(node, "name"), reflection.HasField(node, "op")) == (True, False)
    assert (reflection.FieldSize(node, "input"), reflection.GetRepeated(node, "input", 0)) == (
        1,
        "x",
    )
    full_type = reflection.ReleaseMessage(node, "experimental_type")
    assert reflection.GetOneofFieldDescriptor(full_type, "attr").name == "i"
    assert reflection.HasOneof(full_type, "attr")
    reflection.ClearOneof(full_type, "attr")
    reflection.AddMessage(full_type, "args").set_i(1)
    reflection.AddAllocatedMessage(full_type, "args", type(full_type)())
    reflection.MutableRepeatedMessage(full_type, "args", 1).set_i(2)
    reflection.SetAllocatedMessage(node, full_type, "experimental_type")
    assert node.experimental_type() == type(full_type)(args=[{"i": 1}, {"i": 2}])
    with pytest.raises(tfmsg.InvalidArgumentError, match="does not belong"):
        reflection.GetString(OpDef(), fields["name"])
    with pytest.raises(tfmsg.InvalidArgumentError, match="is repeated"):
        reflection.SetString(node, "input", "x")


def test_handles_keep_their_elements_when_others_are_deleted():
    graph = GraphDef(node=[{"name": name} for name in "abcd"])
    a, b, _, d = graph.mutable_node()
    graph.mutable_node().DeleteSubrange(1, 2)
    assert graph.mutable_node(0) is a
    assert graph.mutable_node(1) is d
    with pytest.raises(tfmsg.FailedPreconditionError, match="stale"):
        b.set_name("lost")


def test_pythons_swap_idiom_is_refused_rather_than_losing_an_element():
    for nodes in GraphDef(node=[{}, {}]).mutable_node(), NodeDef(2):
        nodes[0], nodes[1] = NodeDef(name="a"), NodeDef(name="b")
        with pytest.raises(tfmsg.InvalidArgumentError):
            nodes[0], nodes[1] = nodes[1], nodes[0]
        assert [node.name() for node in nodes] == ["a", "b"]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_containers_and_arrays_copy_whole(clone):
    node, array = NodeDef(input=["a"], attr={"k": {"i": 1}}), NodeDef(2)
    array[1] = node
    inputs, attrs, twin = map(clone, [node.mutable_input(), node.mutable_attr(), array])
    assert twin == array != NodeDef(2)
    assert node.mutable_attr().pop("k") == AttrValue(i=1)
    del node.mutable_input()[:]
    assert (inputs, attrs, node) == (["a"], {"k": AttrValue(i=1)}, NodeDef())


def test_unsafe_moves_of_elements_stay_within_one_arena():
    with tfmsg.Arena() as arena, tfmsg.Arena() as other:
        source, target = tfmsg.GraphDef.New(arena), tfmsg.GraphDef.New(arena)
        node = source.add_node()
        assert source.mutable_node().UnsafeArenaReleaseLast() is node
        assert (node.GetArena(), source.node_size()) == (arena, 0)
        with pytest.raises(tfmsg.FailedPreconditionError, match="another Arena"):
            tfmsg.GraphDef.New(other).mutable_node().UnsafeArenaAddAllocated(node)
        target.mutable_node().UnsafeArenaAddAllocated(node)
        node.set_name("moved")
        assert target.node(0).name() == "moved"
