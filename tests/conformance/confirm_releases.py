"""Compare check's verdicts with real releases, and record theirs in tests/fixtures/.

    python -m tests.conformance.confirm_releases 1.15=python3.7 2.4=python3.7 2.12=python3.11

Each release is installed under --envs with the Python given for it. It is asked to load the graphs
of tests/analyses/check_cases.py, nodes of every op that has changed since 1.15, and the corpus
(TFMSG_CORPUS) with and without its default attrs. It also runs elementwise ops in each of their
types, and layers in each of their layouts. The exit status is 1 if any verdict differs.
"""

import argparse
import csv
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfmsg
from tests.analyses.check_cases import CASES, graph
from tfmsg import check
from tfmsg.models import parts_of
from tfmsg.ops import BINARY_MATH_OPS, UNARY_MATH_OPS, OpRegistry, find_release
from tfmsg.ops._attr_types import FIELDS
from tfmsg.ops._defaults import add_defaults
from tfmsg.ops._releases import history, ops_of
from tfmsg.schema import pb
from tools.extract_kernels import layouts_of, small_graph

FIXTURE = Path(__file__).parent.parent / "fixtures" / "release_verdicts.jsonl.gz"
RECORDED_NODES = 300


def ask(python, paths, judge="release_judge.py"):
    """The judge's answer for each path. After a crash, a new process tries that path again."""
    answers = []
    command = [python, Path(__file__).with_name(judge)]
    while rest := paths[len(answers) :]:
        done = subprocess.run(
            command, input="".join(f"{path}\n" for path in rest), capture_output=True, text=True
        )
        lines = [line[8:] for line in done.stdout.splitlines() if line.startswith("verdict ")]
        if not lines and done.returncode > 0:
            raise RuntimeError(f"{python} cannot judge:\n{done.stderr[-2000:]}")
        answers += lines or ["CRASHED"]
    return answers


def lone_node(op, generator, with_defaults):
    """A graph of one node of the op, with types drawn from those that it allows, and its inputs."""
    node = pb.NodeDef(name="n", op=op.name)
    for attr in op.attr:
        kind, length = attr.type.removeprefix("list(").removesuffix(")"), max(attr.minimum, 1)
        if kind == "func" or (kind == "tensor" and not attr.HasField("default_value")):
            return None
        if attr.HasField("default_value") and attr.type != "type":
            continue
        choices = {
            "type": attr.allowed_values.list.type or [1, 3, 9],
            "string": attr.allowed_values.list.s or [b"a"],
            "int": [length],
            "shape": [pb.TensorShapeProto(unknown_rank=True)],
        }
        value = generator.choice(choices.get(kind, [True]))
        as_list = pb.AttrValue.ListValue(**{FIELDS[kind]: [value] * length})
        fields = {FIELDS[kind]: value} if kind == attr.type else {"list": as_list}
        node.attr[attr.name].CopyFrom(pb.AttrValue(**fields))
    if with_defaults:
        add_defaults(node, op)
    result = pb.GraphDef()
    for index, dtype in enumerate(tfmsg.node_types(node).inputs):
        source = result.node.add(name=f"x{index}", op="Variable" if dtype.is_ref else "Placeholder")
        source.attr["dtype"].type = dtype.base_dtype
        source.attr["shape"].shape.unknown_rank = True
        node.input.append(source.name)
    result.node.append(node)
    return result


def lone_nodes(seed):
    generator, ops = random.Random(seed), OpRegistry()
    changed = [name for name in ops if name[0] != "_" and len(set(map(id, history(name)))) > 1]
    found = {
        f"{name}, {'with' if with_defaults else 'without'} defaults": lone_node(
            ops.lookup(name), generator, with_defaults
        )
        for name in changed
        for with_defaults in (True, False)
    }
    return {name: graph_def for name, graph_def in found.items() if graph_def}


def runnable_nodes(release):
    """Graphs whose node "run" is sound, apart from its kernel or its layout."""
    graphs = {}
    for op in ops_of(find_release(release)):
        for layout in layouts_of(op):
            graphs[f"{op.name}, {layout}"] = pb.GraphDef.FromString(small_graph(op, layout))
        if op.name in UNARY_MATH_OPS | BINARY_MATH_OPS:
            (allowed,) = [attr.allowed_values.list.type for attr in op.attr if attr.name == "T"]
            for dtype in map(tfmsg.DataType, allowed):
                if dtype.is_quantized or dtype.is_string or dtype == tfmsg.DT_BFLOAT16:
                    continue
                ones = pb.NodeDef(name="x", op="Const")
                ones.attr["dtype"].type = dtype
                array = np.ones(2, dtype.numpy_dtype)
                ones.attr["value"].tensor.CopyFrom(tfmsg.from_numpy(array).proto)
                node = pb.NodeDef(name="run", op=op.name, input=["x"] * len(op.input_arg))
                node.attr["T"].type = dtype
                graphs[f"{op.name}, {dtype.name}"] = pb.GraphDef(node=[ones, node])
    return graphs


def kernel_differences(release, python):
    """Print each node of which the release and `check(device="cpu")` differ, and count them."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = write_graphs(runnable_nodes(release), scratch)
        answers, differences = ask(python, [*paths.values()]), 0
        for (name, path), answer in zip(paths.items(), answers, strict=True):
            report = check(tfmsg.load(path, kind="GraphDef"), release, device="cpu")
            fails_in_kernel = answer != "OK" and "DT_" in name and "No OpKernel" not in answer
            if report.ok and fails_in_kernel:  # Before 2.4, XLA offers types that it then rejects.
                print(f"{release}, {name}: not judged, since it has a kernel, which fails")
            elif report.ok != (answer == "OK"):
                differences += 1
                print(f"{release}, {name}: {answer}; check: {[*map(str, report.errors)]}")
    print(f"{release} runs {answers.count('OK')} of {len(answers)}")
    return differences


def write_graphs(graphs, folder):
    paths = {name: Path(tempfile.mkdtemp(dir=folder), "graph.pb") for name in graphs}
    for name, path in paths.items():
        path.write_bytes(graphs[name].SerializeToString())
    return paths


def manifest():
    with Path(os.environ["TFMSG_CORPUS"], "MANIFEST.tsv").open(newline="") as file:
        return [row for row in csv.DictReader(file, delimiter="\t") if row["kind"] != "tfjs"]


def write_item(name, folder):
    """A model with an object graph stays whole. Of the others, only the graph is judged."""
    model = tfmsg.load(Path(os.environ["TFMSG_CORPUS"], name))
    is_whole = bool(parts_of(model).meta_graph.objects)
    if not is_whole:
        model = tfmsg.load(model.graph.SerializeToString(), kind="GraphDef")
    paths = {}
    for key, strip in (name, False), (f"{name}-stripped", True):
        paths[key] = Path(folder, key if is_whole else f"{key}.pb")
        model.save(paths[key], format="binary", strip_default_attrs=strip)
    return paths


def verdict(path, release):
    return check(tfmsg.load(path, kind=None if path.is_dir() else "GraphDef"), release)


def install(release, python, envs):
    folder = envs / release
    if not folder.exists():
        subprocess.run([python, "-m", "venv", folder], check=True)
    is_old = [*map(int, release.split("."))] < [2, 9]  # Those set no upper bound on protobuf.
    wanted = [f"tensorflow-cpu=={release}.*"]
    if is_old:
        wanted.append("protobuf<3.21")
    pip = [folder / "bin" / "python", "-m", "pip", "install", "-q"]
    subprocess.run([*pip, "pip==24.0"], check=True)  # Python 3.7's own cannot resolve old versions.
    subprocess.run([*pip, *wanted], check=True)
    return folder / "bin" / "python"


def parse_releases(description):
    """Install each release on the command line, and return the Python of each."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("releases", nargs="+", metavar="RELEASE=PYTHON")
    parser.add_argument("--envs", type=Path, default=Path("build", "releases"))
    options = parser.parse_args()
    pairs = (text.split("=") for text in options.releases)
    return {release: install(release, python, options.envs) for release, python in pairs}


def main():
    pythons = parse_releases(__doc__)
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    with tempfile.TemporaryDirectory() as scratch:
        nodes = write_graphs(lone_nodes(seed=0), scratch)
        # Made-up attrs fail some ops' shape functions, of which check says nothing.
        answers = ask(sys.executable, [*nodes.values()])
        nodes = {n: nodes[n] for n, answer in zip(nodes, answers, strict=True) if answer == "OK"}
        cases = write_graphs({name: graph(*parts) for name, (_, parts) in CASES.items()}, scratch)
        corpus = {k: v for row in manifest() for k, v in write_item(row["name"], scratch).items()}
        paths = cases | nodes | corpus
        loads, differences = {name: {} for name in paths}, 0
        for release, python in pythons.items():
            answers = ask(python, [*paths.values()])
            for (name, path), answer in zip(paths.items(), answers, strict=True):
                report = verdict(path, release)
                if name in nodes and report.ok and "with input shapes" in answer:
                    print(f"{release}, {name}: not judged, since its shape function fails")
                    continue
                loads[name][release] = answer == "OK"
                if report.ok != (answer == "OK"):
                    differences += 1
                    print(f"{release}, {name}: {answer}; check: {[*map(str, report.errors)]}")
            print(f"{release} loads {answers.count('OK')} of {len(answers)}")
            differences += kernel_differences(release, python)
        recorded = [*cases, *random.Random(0).sample(sorted(nodes), RECORDED_NODES)]
        rows = [{"name": n, "graph": paths[n].read_bytes().hex(), **loads[n]} for n in recorded]
        rows += [{"name": name, **loads[name]} for name in corpus]
    FIXTURE.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode(), mtime=0))
    sys.exit(f"{differences} verdicts differ" if differences else 0)


if __name__ == "__main__":
    main()
