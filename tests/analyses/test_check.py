"""Graphs: their ops against the releases, their structure, and denied ops."""

import graphlib
import gzip
import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import tfmsg
from tests.analyses.check_cases import (
    CASES,
    FLOAT,
    FLOATS,
    C,
    call,
    calling,
    const,
    func,
    function,
    graph,
    neg,
    node,
)
from tests.random_messages import random_messages
from tfmsg import Place, check
from tfmsg.errors import InvalidArgumentError, ResourceExhaustedError, WrongTypeError
from tfmsg.saved_model import strip_default_attrs
from tfmsg.schema import pb

FIXTURE = Path(__file__).parents[1] / "fixtures" / "release_verdicts.jsonl.gz"


def case(name):
    return graph(*CASES[name][1])


def kinds(findings):
    return [finding.kind for finding in findings]


def recorded_graphs():
    rows = map(json.loads, gzip.decompress(FIXTURE.read_bytes()).splitlines())
    return [row for row in rows if "graph" in row]


@pytest.mark.parametrize("name", CASES)
def test_one_fault_is_one_error(name):
    assert kinds(check(case(name), "2.21").errors) == CASES[name][0]


@pytest.mark.parametrize("release", ["1.15", "2.4", "2.12"])
def test_verdicts_are_those_of_real_releases(release):
    rows = [row for row in recorded_graphs() if release in row]
    ours = {
        r["name"]: check(pb.GraphDef.FromString(bytes.fromhex(r["graph"])), release).ok
        for r in rows
    }
    assert ours == {row["name"]: row[release] for row in rows}
    assert ours.keys() >= CASES.keys()


def test_what_is_said_of_stripping_comes_true():
    mended = 0
    for row in recorded_graphs()[::2]:
        message = pb.GraphDef.FromString(bytes.fromhex(row["graph"]))
        before = check(message, "2.0")
        strip_default_attrs(message)
        after = check(message, "2.0")
        assert after.oldest_release == before.oldest_release_if_stripped
        for finding in before.findings:
            if finding.kind == "unknown-attr":
                assert (finding not in after.findings) == finding.mendable
                mended += finding.mendable
    assert mended > 5


@pytest.mark.parametrize(
    ("name", "kind", "release", "before"),
    [
        ("new op", "missing-op", "2.2", "2.1"),
        ("new op in a function", "missing-op", "2.1", "2.0"),
        ("new type", "dtype", "2.12", "2.11"),
        ("newer type", "dtype", "2.15", "2.14"),
        ("new type for an op", "dtype", "2.5", "2.4"),
        ("needs version 500", "graph-version", "2.4", "2.3"),
    ],
)
def test_the_first_release_is_named_and_is_the_oldest_that_covers(name, kind, release, before):
    (finding,) = check(case(name), "1.15").findings
    assert (finding.kind, finding.first_release) == (kind, release)
    assert finding.message.endswith(f"is {release}.")
    assert check(case(name)).oldest_release == release
    assert check(case(name), release)
    assert not check(case(name), before)


def test_a_removed_op_names_the_last_release():
    (finding,) = check(case("removed op")).errors
    assert finding.first_release is None
    assert "The last release that accepts it is 2.5" in finding.message


def test_no_release_covers_a_removed_op_with_a_new_type():
    assert check(graph(*CASES["removed op"][1], const("i", "DT_INT4"))).oldest_release is None


def test_an_unknown_attr_is_an_error_only_where_it_is_rejected():
    (error,), (warning,) = (check(case("newer attr"), to).findings for to in ("2.4", "2.5"))
    assert (error.severity, error.op, error.attr) == ("error", "VarHandleOp", "debug_name")
    assert warning.severity == "warning"
    assert error.mendable
    report = check(case("newer attr"))
    assert (report.oldest_release, report.oldest_release_if_stripped) == ("2.15", "1.15")


def test_an_ignored_attr_without_effect_is_not_said_to_change_results():
    named = node("n", "VarHandleOp", dtype=FLOAT, shape="shape {}", debug_name='s: "w"')
    (warning,) = check(graph(named), "2.12").findings
    assert "ignores it, which changes no result" in warning.message


def test_a_missing_type_is_one_finding_for_all_ops():
    half = "type: DT_FLOAT8_E5M2"
    parts = const("c", "DT_FLOAT8_E5M2"), node("i", "Identity", "c", T=half)
    (finding,) = check(
        graph(*parts, function("f", takes=half, gives=half, returns="x")), "2.4"
    ).errors
    assert finding.places == (Place(None, "c"), Place(None, "i"), Place("f"))


def test_all_faults_are_reported_at_once():
    parts = *CASES["cycle"][1], C, C, neg("n", "gone"), node("z", "ZeroOut"), call("k", "f", "c")
    expected = ["custom-op", "missing-function", "duplicate-name", "dangling-input", "cycle"]
    assert kinds(check(graph(*parts)).errors) == expected
    assert kinds(check(graph(*parts), ignore="cycle, custom-op").errors) == expected[1:-1]


def test_custom_ops_that_are_given_are_checked_like_any_other(tmp_path):
    ops = tfmsg.OpRegistry()
    ops.define("ZeroOut", inputs=["x: float"], outputs=["y: int32"])
    sound, unsound = [C, node("z", "ZeroOut", "c")], neg("n", "z")
    (tmp_path / "ops.pb").write_bytes(ops.to_message(["ZeroOut"]).SerializeToString())
    for source in ops, ops.to_message(["ZeroOut"]), tmp_path / "ops.pb":
        assert check(graph(*sound), ops=source)
        assert kinds(check(graph(*sound, unsound), ops=source).errors) == ["type-mismatch"]


def test_a_denied_op_is_found_in_a_loop_body_with_its_call_path():
    read = const("path", "DT_STRING"), node("read", "ReadFile", "path:output:0")
    loop = node("y", "While", "x", T=FLOATS, cond=func("test"), body=func("step"))
    parts = *calling(loop, returns="y:output:0"), function("test", returns="x")
    unused = function("spare", *read, returns="x")
    message = graph(*parts, function("step", *read, returns="x"), unused)
    assert check(message)
    (finding,) = check(message, deny=["ReadFile", "WriteFile"]).findings
    assert {place.function: place.call_path for place in finding.places} == {
        "step": ("the graph", "run (f) -> f", "y (body) -> step"),
        "spare": ("unused function 'spare'",),
    }


def test_a_denied_op_is_found_where_a_function_should_be_named():
    assert kinds(check(graph(C, call("n", "ReadFile", "c")), deny="ReadFile").errors) == [
        "denied-op"
    ]


def test_a_misspelt_denied_op_is_pointed_out():
    (warning,) = check(graph(C), deny="Readfile").warnings
    assert "Did you mean 'ReadFile'" in warning.message


def test_recursion_and_long_chains_end():
    chain = pb.GraphDef(
        node=[
            pb.NodeDef(name=f"n{i}", op="NoOp", input=[f"^n{(i + 1) % 5000}"]) for i in range(5000)
        ]
    )
    assert [len(finding.places) for finding in check(chain).errors] == [5000]
    recursive = graph(function("f", call("y", "f", "x"), returns="y:output:0"))
    assert kinds(check(recursive, deny="PartitionedCall").errors) == ["denied-op"]


def test_a_huge_list_is_refused_before_it_takes_memory():
    with pytest.raises(ResourceExhaustedError, match="MAX_EXPANSION"):
        check(graph(C, node("s", "Unpack", "c", T=FLOAT, num="i: 2000000000")))


@given(st.lists(st.lists(st.integers(0, 7), max_size=2), min_size=8, max_size=8))
def test_cycles_are_real_and_none_is_missed(edges):
    sources = {f"n{i}": [f"n{j}" for j in found] for i, found in enumerate(edges)}
    nodes = [pb.NodeDef(name=n, op="NoOp", input=[f"^{s}" for s in sources[n]]) for n in sources]
    cycles = [{place.node for place in f.places} for f in check(pb.GraphDef(node=nodes)).errors]
    for cycle in cycles:
        assert all(cycle.intersection(sources[name]) for name in cycle)
    rest = sources.keys() - set().union(*cycles)
    graphlib.TopologicalSorter({n: rest.intersection(sources[n]) for n in rest}).prepare()


@settings(max_examples=30)
@given(random_messages(tfmsg.MetaGraphDef).filter(lambda message: message.ByteSizeLong()))
def test_any_message_gets_a_report_and_is_left_alone(message):
    before = message.SerializeToString(deterministic=True)
    json.dumps(check(message, "1.15", deny=[n.op for n in message.proto.graph_def.node]).to_dict())
    assert message.SerializeToString(deterministic=True) == before


def test_every_kind_of_source_gives_the_same_report():
    message = case("dangling input in a function")
    report, library = check(message), message.library
    sources = library, library.function[0], tfmsg.FunctionLibrary(library), str(message).encode()
    for source in *sources, tfmsg.GraphDef.from_proto(message):
        assert check(source) == report
    assert pickle.loads(pickle.dumps(report)) == report


def test_bad_arguments():
    with pytest.raises(InvalidArgumentError, match="Did you mean 'cycle'"):
        check(graph(C), ignore="cycles")
    with pytest.raises(WrongTypeError, match="deny takes names"):
        check(graph(C), deny=[1])
    with pytest.raises(InvalidArgumentError, match="is a NodeDef"):
        check(tfmsg.load(b'name: "a"', kind="NodeDef"))
    with pytest.raises(WrongTypeError):
        check(3)
