import html.parser
import pickle
import random
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st

import tfmsg
from tfmsg import draw
from tfmsg.schema import pb

MODEL = tfmsg.load(Path(__file__).parents[2] / "examples" / "model")
HOSTILE = 'a"]; x\\N <b>&lt;`$$`|\x1b\n'
SHOWN = 'a"]; x\\N <b>&lt;`$$`|\\x1b\\n'

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def edges(drawing):
    names = [box.lines[0] for box in drawing.boxes]
    return {(names[arrow.source], names[arrow.target]): arrow.label for arrow in drawing.arrows}


def chain(names):
    inputs = [[], *([name] for name in names)]
    nodes = [{"name": n, "op": "Relu", "input": i} for n, i in zip(names, inputs, strict=False)]
    return pb.GraphDef(node=nodes)


def test_a_function_has_scopes_types_and_shapes():
    drawing = draw(MODEL, "encoder.call")
    found = edges(drawing)
    assert found["x", "matmul"] == "float32[?, 3]"
    assert found["ReadVariableOp", "matmul"] == "float32[3, 2]"
    assert found["encoder.kernel", "ReadVariableOp"] == "resource"
    assert (("matmul", "MatMul"), "op", ("matmul",)) in drawing.boxes
    assert pickle.loads(pickle.dumps(drawing)) == drawing


def test_ways_to_name_a_function():
    function = MODEL.functions["signatures.count"]
    ways = ["count", "signatures.count", function, function.traces[0], function.traces[0].name]
    assert [draw(MODEL, way).title for way in ways] == ["count", *["signatures.count"] * 4]
    with pytest.raises(tfmsg.NotFoundError, match="Did you mean 'predict'"):
        draw(MODEL, "predic")
    with pytest.raises(tfmsg.InvalidArgumentError, match="no nodes or functions"):
        draw(pb.NodeDef(name="a"))


def test_the_calls():
    found = edges(draw(MODEL))
    assert ("graph", "signatures.serving_default") in found
    assert ("signatures.serving_default", "predict") in found


def test_outputs_of_one_node_and_missing_inputs():
    graph = pb.GraphDef(node=[{"name": "u", "op": "Unique", "attr": {"T": pb.AttrValue(type=1)}}])
    for name, source in ("a", "u"), ("b", "u:1"), ("c", "gone:x"), ("d", "^u"):
        graph.node.add(name=name, op="NoSuchOp", input=[source])
    assert edges(draw(graph)) == {
        ("u", "a"): "float32",
        ("u", "b"): "int32",
        ("gone", "c"): "",
        ("u", "d"): "",
    }


@settings(max_examples=60)
@given(st.integers(), st.integers(2, 40))
def test_folding_keeps_every_node_within_the_limit(seed, most):
    rng = random.Random(seed)
    count = rng.randint(1, 200)
    names = ["/".join([*rng.choices("abcdef", k=rng.randrange(4)), f"n{i}"]) for i in range(count)]
    graph = chain(names)
    for node in graph.node:
        node.op = rng.choice(["Relu", "Const", "Placeholder"])
        node.input.extend(rng.sample(names, 1))
    boxes = draw(graph, max_nodes=most).boxes
    assert len(boxes) == count if count <= most else len(boxes) <= most
    assert sum(int(b.lines[-1].split()[0]) if b.kind == "folded" else 1 for b in boxes) == count


@pytest.mark.parametrize("most", [2, 5, 50])
def test_a_large_call_graph_folds(most):
    graph = chain(["n"])
    for index in range(200):
        graph.node.add(name=f"call{index}", op=f"f{index // 2}x_{index}")
        graph.library.function.add(signature={"name": f"f{index // 2}x_{index}"})
    boxes = draw(graph, max_nodes=most).boxes
    assert len(boxes) <= most
    assert sum(int(box.lines[-1].split()[0]) for box in boxes if box.kind == "folded") == 200


def test_one_scope_with_its_neighbours():
    graph = chain(["x", "y", "block/a", "block/b", "blocked", "z"])
    assert list(edges(draw(graph, scope="block"))) == [("y", "a"), ("a", "b"), ("b", "blocked")]
    with pytest.raises(tfmsg.NotFoundError, match="Did you mean 'block'"):
        draw(graph, scope="blok")


def test_names_stay_text_in_dot_and_mermaid():
    drawing = draw(chain([f"{HOSTILE}/{HOSTILE}", "end"]))
    labels = re.findall(r'"((?:\\.|[^"\\])*)"', drawing.dot())
    texts = [re.sub(r"\\(.)", r"\1", html.unescape(label)) for label in labels]
    assert SHOWN in texts
    labels = [label.split("<br>")[0] for label in re.findall('"([^"]*)"', drawing.mermaid())]
    assert not set("".join(labels)) & set("<>&`$|\\\x1b\n")
    texts = [re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label) for label in labels]
    assert sorted(texts) == [SHOWN, SHOWN, "end"]


@needs_graphviz
def test_graphviz_shows_names_as_they_are():
    drawing = draw(chain([f"{HOSTILE}/{HOSTILE}", "end"]))
    texts = [text.text for text in ElementTree.fromstring(drawing.svg()).findall(".//{*}text")]
    assert texts.count(SHOWN) == 2
    assert drawing.png().startswith(b"\x89PNG")
    assert list(drawing._repr_mimebundle_()) == ["image/svg+xml"]
    assert "data:image/svg+xml" in MODEL._repr_html_()


def test_without_graphviz(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tfmsg.UnavailableError, match="need Graphviz"):
        draw(MODEL).svg()
    assert draw(MODEL)._repr_mimebundle_()["text/markdown"].startswith("```mermaid\nflowchart")
    assert "serving_default" in MODEL._repr_html_()


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_a_notebook():
    meta = pb.MetaGraphDef.FromString(MODEL.meta_graph.SerializeToString())
    name = f"<script>{HOSTILE}"
    meta.signature_def[name].inputs[name].dtype = tfmsg.DT_FLOAT
    next(
        c for c in meta.object_graph_def.nodes[0].children if c.local_name == "predict"
    ).local_name = name
    model = tfmsg.load(meta.SerializeToString(), kind="MetaGraphDef")
    for shown in model, model.functions[name]:
        page = Page(shown._repr_html_())
        assert "script" not in page.tags
        assert f"<script>{SHOWN}" in page.text
        assert "float32[?, 3]" in page.text


def test_a_scope_is_text():
    with pytest.raises(tfmsg.errors.WrongTypeError, match="scope must be a str"):
        tfmsg.draw(b'node { name: "a/b" op: "NoOp" }', scope=b"a")
