"""Every command on a model of ResNet50's size, and on one ten times as large. Tracing too."""

import operator
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from click.testing import CliRunner

import tfmsg
from benchmarks.harness import Row, best_of
from tfmsg.cli import main

EXAMPLE = Path(__file__).parent.parent / "examples" / "model"
COPIES = 600  # Each adds a tf.function, a trace, a library function and a call: about 15 nodes.

COMMANDS = [
    "show {model} --all",
    "check {model}",
    "diff {model} {model}",
    "match {model} predict float32[2,3]",
    "draw {model}",
    "instantiate {model} predict",
    "convert {model} -o {out}.pbtxt --force",
    "rename {model} --signature-key count=sizes -o {out} --force",
    "inline {model} -o {out} --force",
    "prune {model} --to last -o {out}.pb --force",
    "merge {model} {model} -o {out}.pb --force",
    "freeze {model} -o {out}.pb --force",
]


def _grown(folder: Path, copies: int) -> Path:
    """The example model with more copies of `predict`, which the graph calls one after another."""
    model = tfmsg.load(EXAMPLE)
    original = model.functions["predict"].traces[0].name
    meta_graph = model.message.proto.meta_graphs[0]
    graph, objects = meta_graph.graph_def, meta_graph.object_graph_def
    (body,) = [f for f in graph.library.function if f.signature.name == original]
    (saved,) = [n for n in objects.nodes if original in n.function.concrete_functions]
    (call,) = [n for n in graph.node if "serving_default_features" in n.input]
    after = call.name
    for index in range(copies):
        name = f"copy{index}x"
        graph.library.function.append(body)
        graph.library.function[-1].signature.name = name
        objects.concrete_functions[name].CopyFrom(objects.concrete_functions[original])
        objects.nodes[0].children.add(local_name=name, node_id=len(objects.nodes))
        objects.nodes.append(saved)
        objects.nodes[-1].function.concrete_functions[:] = [name]
        graph.node.add(name=name, op=name, input=[*call.input, f"^{after}"])
        after = name
    graph.node.add(name="last", op="NoOp", input=[f"^{after}"])
    path = Path(shutil.copytree(EXAMPLE, folder / str(copies)))
    (path / "saved_model.pb").write_bytes(model.message.SerializeToString())
    return path


def _run(command: str, model: Path, times: int) -> None:
    arguments = [word.format(model=model, out=model.with_name("out")) for word in command.split()]
    for _ in range(times):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(f"{command}: {result.output[-1000:]}")


def _many_branches(size: int, flag: tfmsg.Value, x: tfmsg.Value) -> object:
    for _ in range(size):
        x = tfmsg.cond(flag, partial(operator.add, x, x), partial(operator.mul, x, x))
    return x


def _many_captures(size: int, flag: tfmsg.Value, x: tfmsg.Value) -> object:
    values = [x * factor for factor in range(size)]
    return tfmsg.cond(flag, lambda: [-value for value in values], lambda: values)


def _trace(function: Callable[..., object], size: int, times: int) -> None:
    specs = [tfmsg.TensorSpec([], "bool"), tfmsg.TensorSpec([4])]
    for _ in range(times):
        tfmsg.trace(lambda flag, x: function(size, flag, x), specs)


def rows() -> Iterator[Row]:
    for what, function in ("branches", _many_branches), ("captures", _many_captures):
        jobs = partial(_trace, function, 500, 1), partial(_trace, function, 50, 10)
        once, ten_times = best_of(*jobs, rounds=2)
        yield Row(f"`trace`: 500 {what}, against 50 ten times", once, ten_times, within=2)

    with tempfile.TemporaryDirectory() as folder:
        small, large = (_grown(Path(folder), copies) for copies in (COPIES, 10 * COPIES))
        for command in COMMANDS:
            jobs = partial(_run, command, large, 1), partial(_run, command, small, 10)
            once, ten_times = best_of(*jobs, rounds=2)
            job = f"`{command.split()[0]}`: ten times the model, against the model ten times"
            yield Row(job, once, ten_times, within=2)
