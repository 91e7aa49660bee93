import pickle

import pytest

import tfmsg
from tests.graph.graphs import function, functions_of, graph, lines, nodes_of, unary
from tfmsg import import_graph
from tfmsg.wire._parse import copy_of

FIRST = graph("x = Placeholder()", "y = f(x)", unary("f"))
SECOND = graph(
    "x = Placeholder()", "y = f(x:0, ^x)", "y_1 = Neg(y) _class=[loc:@y]", unary("f", "Tanh")
)


def test_clashes_are_renamed_everywhere():
    before = FIRST.SerializeToString(), SECOND.SerializeToString()
    result, nodes, functions = pickle.loads(pickle.dumps(import_graph(FIRST, SECOND)))
    assert (nodes, functions) == ({"x": "x_1", "y": "y_2"}, {"f": "f_1"})
    assert lines(result)[2:] == ["x_1 = Placeholder()", "y_2 = f_1(x_1:0, ^x_1)", "y_1 = Neg(y_2)"]
    assert nodes_of(result)["y_1"].attr["_class"].list.s == [b"loc:@y_2"]
    assert list(functions_of(result)) == ["f", "f_1"]
    assert (FIRST.SerializeToString(), SECOND.SerializeToString()) == before


def test_prefix_and_input_map():
    result = import_graph(FIRST, SECOND, prefix="b/", input_map={"x:0": "y"}).graph
    assert lines(result)[2:] == ["b/x = Identity(y)", "b/y = f_1(y, ^b/x)", "b/y_1 = Neg(b/y)"]
    assert nodes_of(result)["b/y_1"].attr["_class"].list.s == [b"loc:@b/y"]


def test_control_inputs_can_be_mapped():
    result = import_graph(FIRST, SECOND, prefix="b", input_map={"^x": "^y"}).graph
    assert "b/y = f_1(b/x:0, ^y)" in lines(result)


def test_loops_and_variables_stay_apart():
    source = graph("v = VarHandleOp() shared_name=w", "e = Enter(v) frame_name=loop")
    nodes = nodes_of(import_graph(source, source, prefix="b").graph)
    assert nodes["b/v"].attr["shared_name"].s == b"w_1"
    assert nodes["b/e"].attr["frame_name"].s == b"loop_1"


def test_versions():
    old, new = graph("a = NoOp()"), graph("b = NoOp()")
    old.versions.producer, new.versions.producer, new.versions.min_consumer = 20, 900, 12
    versions = import_graph(new, old).graph.proto.versions
    assert (versions.producer, versions.min_consumer) == (20, 12)
    assert import_graph(graph(), new).graph.proto.versions == new.versions


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"on_conflict": "error", "prefix": "b"}, tfmsg.AlreadyExistsError, "function .* 'f'"),
        ({"on_conflict": "skip"}, tfmsg.InvalidArgumentError, "'rename' or 'error'"),
        ({"prefix": "a b"}, tfmsg.InvalidArgumentError, "prefix 'a b'"),
        ({"input_map": {"y_": "x"}}, tfmsg.NotFoundError, "imported graph has no .* 'y_1'"),
        ({"input_map": {"x": "^x"}}, tfmsg.InvalidArgumentError, "both must be tensors"),
        ({"input_map": ["x"]}, tfmsg.WrongTypeError, "input_map"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        import_graph(FIRST, SECOND, **options)


def test_clashing_nodes_and_mismatched_types():
    with pytest.raises(tfmsg.AlreadyExistsError, match="a node named 'x', 'y'"):
        import_graph(FIRST, FIRST, on_conflict="error")
    with pytest.raises(tfmsg.InvalidArgumentError, match="which is int32"):
        import_graph(graph("i = Placeholder() dtype=int"), FIRST, input_map={"x": "i"})


def test_anonymous_state_stays_anonymous():
    anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
    source = graph(f"v = VarHandleOp() shared_name={anonymous}")
    node = nodes_of(import_graph(source, source).graph)["v_1"]
    assert node.attr["shared_name"].s == anonymous.encode()


def test_state_stays_apart_from_that_in_functions():
    ours = graph(function("f()", "v = VarHandleOp() shared_name=w"))
    theirs = graph(
        "v = VarHandleOp() shared_name=w", function("g()", "v = VarHandleOp() shared_name=w_1")
    )
    assert nodes_of(import_graph(ours, theirs).graph)["v"].attr["shared_name"].s == b"w_2"


def test_no_edge_is_chosen_by_chance():
    with pytest.raises(tfmsg.errors.InvalidArgumentError, match="'x', which its graph lacks"):
        import_graph(FIRST, graph("y = Neg(x)"), prefix="b")
    assert lines(import_graph(FIRST, graph("z = Neg(gone)")).graph)[-1] == "z = Neg(gone)"
    with pytest.raises(tfmsg.errors.InvalidArgumentError, match="to both 'y' and 'x'"):
        import_graph(FIRST, SECOND, input_map={"x": "y", "x:0": "x"})


@pytest.mark.parametrize("by_node", ["VariableV2()", "HashTableV2() use_node_name_sharing=true"])
def test_state_that_is_shared_by_its_nodes_name(by_node):
    def shared_names(ours, theirs):
        nodes = import_graph(graph(*ours), graph(*theirs), prefix="b").graph.proto.node
        return [
            node.attr["shared_name"].s if "shared_name" in node.attr else None for node in nodes
        ]

    implied, stated = f"t = {by_node}", f"u = {by_node} shared_name=t"
    assert shared_names([implied], [implied]) == [None, None]
    assert shared_names([implied], [stated]) == [None, b"t_1"]
    assert shared_names([], [implied, stated]) == [b"t", b"t"]
    assert shared_names([stated], [implied, stated]) == [b"t", b"t_1", b"t_1"]


def test_a_temporary_variable_is_still_found():
    source = graph("t = TemporaryVariable()", "y = DestroyTemporaryVariable(t) var_name=t")
    nodes = nodes_of(import_graph(source, source, prefix="b").graph)
    assert nodes["b/t"].attr["var_name"].s == nodes["b/y"].attr["var_name"].s == b"t_1"


def with_traces(source, file, keys):
    """Every graph made here uses the same ids, and a key's line is its position."""
    result = copy_of(source)
    info = result.debug_info
    info.files.append(file)
    for line, key in enumerate(keys, 1):
        info.frames_by_id[line].line = line
        info.traces_by_id[line].frame_id.append(line)
        info.name_to_trace_id[key] = line
        info.traces[key].file_line_cols.add(line=line)
    return result


def test_stack_traces_follow_their_nodes():
    first = with_traces(FIRST, "a.py", ["x", "n@f"])
    second = with_traces(SECOND, "b.py", ["n@f", "y@", "x", "gone"])
    info = import_graph(first, second).graph.proto.debug_info
    by_id = {
        key: info.frames_by_id[info.traces_by_id[trace].frame_id[0]]
        for key, trace in info.name_to_trace_id.items()
    }
    for frames in by_id, {key: trace.file_line_cols[0] for key, trace in info.traces.items()}:
        assert {key: (info.files[f.file_index], f.line) for key, f in frames.items()} == {
            "x": ("a.py", 1),
            "n@f": ("a.py", 2),
            "n@f_1": ("b.py", 1),
            "y_2@": ("b.py", 2),
            "x_1": ("b.py", 3),
        }


def test_a_shared_function_keeps_its_first_traces():
    first, second = (with_traces(FIRST, file, ["n@f"]) for file in ("a.py", "b.py"))
    info = import_graph(first, second).graph.proto.debug_info
    assert info.files[info.traces["n@f"].file_line_cols[0].file_index] == "a.py"
    assert not import_graph(FIRST, SECOND).graph.proto.HasField("debug_info")


def test_unknown_fields_of_the_imported_graph_stay():
    second, unknown = copy_of(SECOND), b"\xf8\x06\x01"
    second.MergeFromString(unknown)
    assert import_graph(FIRST, second).graph.SerializeToString().endswith(unknown)


def test_an_input_map_supplies_what_the_imported_graph_lacks():
    other = graph("b = Add(a, a:1, ^a, ^k) _class=[loc:@a]")
    result = import_graph(FIRST, other, input_map={"a:0": "x", "a:1": "y", "^k": "^y"}).graph
    assert lines(result)[-1] == "b = Add(x, y, ^x, ^y)"
    assert nodes_of(result)["b"].attr["_class"].list.s == [b"loc:@x"]
    with pytest.raises(tfmsg.InvalidArgumentError, match="'a', which is float32, to 'i'"):
        import_graph(graph("i = Placeholder() dtype=int"), other, input_map={"a": "i"})


def test_the_imported_graph_supplies_what_the_first_lacks():
    result = import_graph(graph("y = Neg(w)"), graph("w = Const()"))
    assert (sorted(lines(result.graph)), result.node_renames) == (["w = Const()", "y = Neg(w)"], {})


def test_a_colocation_with_a_missing_node_stays_and_meets_no_namesake():
    result = import_graph(FIRST, graph("x = Placeholder() _class=[loc:@x_1]")).graph
    assert nodes_of(result)["x_2"].attr["_class"].list.s == [b"loc:@x_1"]


@pytest.mark.parametrize(("rows", "is_kept"), [(2, True), (3, False)])
def test_recorded_shapes_go_if_a_mapped_input_contradicts_them(rows, is_kept):
    def shaped(size):
        source = graph("x = Placeholder()", "y = Neg(x)")
        for node in source.node:
            node.attr["_output_shapes"].list.shape.add().dim.add(size=size)
        return source

    nodes = nodes_of(import_graph(shaped(rows), shaped(2), prefix="b", input_map={"x": "y"}).graph)
    assert ["_output_shapes" in nodes[name].attr for name in ("b/x", "b/y")] == [is_kept] * 2


def test_state_that_a_function_makes_is_not_shared_with_the_first_graph():
    state = "v = VarHandleOp() shared_name=w"
    source = graph(state, "call = f()", function("f()", state))
    merged = import_graph(source, source, prefix="b").graph
    made = {f.signature.name: f.node_def[0] for f in merged.proto.library.function}
    nodes = nodes_of(merged)
    for prefix, name in ("", b"w"), ("b/", b"w_1"):
        assert nodes[f"{prefix}v"].attr["shared_name"].s == name
        assert made[nodes[f"{prefix}call"].op].attr["shared_name"].s == name
