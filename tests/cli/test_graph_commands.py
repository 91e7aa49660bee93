import io
import json
import sys

import pytest
from click.testing import CliRunner

import tfmsg
from tests.graph.graphs import graph, lines, nodes_of, unary
from tfmsg.cli import _progress, main
from tfmsg.schema import pb

GRAPH = graph("x = Placeholder()", "c = f(x)", "y = Neg(c)", unary("f"))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = pb.SavedModel(saved_model_schema_version=1)
    meta_graph = saved.meta_graphs.add(graph_def=GRAPH)
    meta_graph.signature_def["serve"].outputs["out"].name = "c:0"
    meta_graph.object_graph_def.concrete_functions["f"].SetInParent()
    (tmp_path / "model").mkdir()
    for name, message in {
        "a.pb": GRAPH,
        "marked.pb": graph("x = Placeholder()", "c = f(x)", unary("f", "Tanh", _noinline="true")),
        "library.pb": graph(unary("f", "g"), unary("g")).library,
        "model/saved_model.pb": saved,
        "a.meta": meta_graph,
    }.items():
        (tmp_path / name).write_bytes(message.SerializeToString())


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_inline():
    result = run("inline a.pb -o out.pbtxt")
    assert result.stdout == "3 nodes and 1 function became 4 nodes and 0 functions.\n"
    assert "c/n = Neg(x)" in lines(tfmsg.load("out.pbtxt").graph)
    assert "--force" in run("inline a.pb -o out.pbtxt", 2).stderr


def test_inline_reports_the_calls_that_stay():
    assert "--ignore-noinline" in run("inline marked.pb -o -").stderr
    (call,) = json.loads(run("inline marked.pb -o out.pb --json").stdout)["kept_calls"]
    assert (call["node"], call["callee"]) == ("c", "f")
    assert "c/n" in run("inline marked.pb -o - --ignore-noinline").stdout


def test_inline_keeps_a_saved_model_and_a_library_what_they_are():
    run("inline model -o flat")
    model = tfmsg.load("flat")
    assert (model.kind, list(model.library)) == ("SavedModel", ["f"])
    assert "c/n" in nodes_of(model.graph)
    run("inline library.pb -o out.pb")
    assert tfmsg.load("out.pb").kind == "FunctionDefLibrary"


@pytest.mark.parametrize(
    ("source", "output", "kind"),
    [
        ("model", "flat/saved_model.pb", "SavedModel"),
        ("model", "model/saved_model.pb", "SavedModel"),
        ("model", "flat.pb/", "SavedModel"),
        ("model", "flat.pb", "GraphDef"),
        ("a.meta", "a.meta", "MetaGraphDef"),
        ("a.meta", "flat.pb", "GraphDef"),
    ],
)
def test_inline_writes_what_the_name_promises(source, output, kind):
    run(f"inline {source} -o {output} --force")
    model = tfmsg.load(output)
    assert (model.kind, "c/n" in nodes_of(model.graph)) == (kind, True)


def test_prune_takes_inputs_with_commas():
    result = run("prune a.pb --to y --from x,c=float32[?,3] -o out.pb --json")
    assert json.loads(result.stdout)["inputs"] == {"x": "x", "c": "c"}


def test_prune_says_that_tables_stay_empty(tmp_path):
    saved = pb.SavedModel(saved_model_schema_version=1)
    saved.meta_graphs.add(graph_def=graph("t = HashTableV2()"))
    (tmp_path / "model/saved_model.pb").write_bytes(saved.SerializeToString())
    assert "init op" in run("prune model --to t -o out.pb").stderr


def test_prune():
    report = json.loads(run("prune a.pb --to y --from c=float32[?,3] -o out.pb --json").stdout)
    assert report == {"nodes": 2, "functions": 0, "inputs": {"c": "c"}, "outputs": ["y"]}
    shape = nodes_of(tfmsg.load("out.pb").graph)["c"].attr["shape"].shape
    assert [dim.size for dim in shape.dim] == [-1, 3]
    run("prune model --signature serve -o out.pb --force")
    assert list(nodes_of(tfmsg.load("out.pb").graph)) == ["x", "c"]


def test_merge():
    result = run("merge a.pb marked.pb --prefix b --input-map x=y -o out.pb")
    assert "renamed 1 function: f -> f_1" in result.stdout
    assert lines(tfmsg.load("out.pb").graph)[-1] == "b/c = f_1(y)"
    report = json.loads(run("merge a.pb a.pb library.pb -o more.pb --json").stdout)
    assert [entry["function_renames"] for entry in report["imports"]] == [{}, {"f": "f_1"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prune a.pb", "--to NAME"),
        ("prune a.pb --to yy", "Did you mean 'y'"),
        ("prune a.pb --to y --from c=float32[1?]", "is not a type"),
        ("prune model --signature serv", "Did you mean 'serve'"),
        ("merge a.pb marked.pb --on-conflict error", "marked.pb: there is already"),
        ("merge a.pb a.pb a.pb --prefix b", "2 times"),
        ("merge a.pb a.pb --input-map x", "OLD=NEW"),
        ("merge a.pb a.pb --input-map x=y --input-map x=c", "two new names"),
        ("inline a.pb --keep ff", "Did you mean 'f'"),
    ],
)
def test_bad_input_writes_nothing(line, message, tmp_path):
    assert message in run(f"{line} -o out.pb", 2).stderr
    assert not (tmp_path / "out.pb").exists()


@pytest.mark.parametrize(
    ("is_terminal", "patience", "is_shown"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_progress_shows_for_long_work_on_a_terminal(monkeypatch, is_terminal, patience, is_shown):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    monkeypatch.setattr(_progress, "_PATIENCE", patience)
    with _progress.progress_bar("Inlining", " nodes") as report:
        report(1, 4)
        report(2, 4)
    assert ("Inlining:  25%" in stream.getvalue()) == is_shown
