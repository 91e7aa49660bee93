"""`tfmsg show`: an overview of a model, a graph or a message."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import click

from tfmsg._wording import aligned, count
from tfmsg.cli._input import each_result, open_model_or_checkpoint
from tfmsg.cli._options import json_lines_option, paths_argument, reading_options
from tfmsg.cli._printing import echo_json, echo_lines
from tfmsg.models import (
    Model,
    in_order,
    likely_ends,
    message_text,
    overview,
    parts_of,
    placeholders,
    xla_modules,
)
from tfmsg.saved_model import (
    Function,
    Signature,
    SignatureTensor,
    Trace,
    arguments_text,
    feature_note,
    function_record,
    signature_tensor_text,
    signature_text,
    trace_record,
)
from tfmsg.specs import structure_text, tensor_text

_MOST_LISTED = 10
_WIDEST_LINE = 120

_EXAMPLES = """\b
Examples:
  tfmsg show my_model
  tfmsg show my_model --all --tags serve,gpu
  tfmsg show graph.pbtxt --json
  tfmsg show models/* s3://bucket/model --json
  tfmsg show node.pb --kind NodeDef
"""


@click.command(epilog=_EXAMPLES)
@paths_argument
@reading_options
@click.option("--all", "everything", is_flag=True, help="Add every function, trace and op.")
@json_lines_option
def show(
    paths: tuple[str, ...], tags: str | None, kind: str | None, everything: bool, as_json: bool
) -> None:
    """Show a model's signatures and functions.

    PATH is a SavedModel's folder, any message file, a checkpoint, an archive or a URL, or - for
    standard input. A bad one does not stop the rest.
    """
    shown = 0

    def show_one(path: str) -> bool:
        if not isinstance(source := open_model_or_checkpoint(path, tags, kind), Model):
            from tfmsg.cli._variable_table import show_checkpoint

            if shown and not as_json:
                click.echo()
            show_checkpoint(source, path, None if everything else _MOST_LISTED, as_json)
            return True
        parts = parts_of(source)
        model = Model(parts.outline if parts.has_signatures_apart else parts.for_shapes)
        if as_json:
            described = overview(model, traces=everything)
            echo_json({"path": path, "ok": True, **described}, one_line=True)
        else:
            gap = [""] if shown else []
            echo_lines([*gap, *_lines(model, path, everything)])
        return True

    for _, is_shown in each_result(paths, show_one, as_json=as_json):
        shown += bool(is_shown)
    if shown < len(paths):
        sys.exit(2)


def _lines(model: Model, path: str, everything: bool) -> Iterator[str]:
    yield from _header(model, path)
    for section in (
        _message,
        _signatures,
        _inputs_and_outputs,
        _functions,
        _xla_modules,
        _library,
        _ops,
    ):
        if lines := list(section(model, everything)):
            yield from ["", *lines]


def _short(line: str) -> str:
    return line if len(line) <= _WIDEST_LINE else line[: _WIDEST_LINE - 4] + " ..."


def _more(hidden: int) -> list[str]:
    return [f"  ... and {hidden:,} more (--all)"] if hidden > 0 else []


def _header(model: Model, path: str) -> list[str]:
    rows = [[model.kind, f"{path} ({model.format})"]]
    if parts_of(model).has_graph:
        release = model.tensorflow_version and f"TensorFlow {model.tensorflow_version}"
        version = f"GraphDef version {model.producer}" if model.producer else None
        rows.append(["Producer", ", ".join(filter(None, [release, version])) or "not recorded"])
        if parts_of(model).has_meta_graph:
            rows.append(["Tags", ", ".join(model.tags) or "none"])
        functions = count(len(parts_of(model).library.function), "library function")
        rows.append(["Graph", f"{count(len(parts_of(model).graph.node), 'node')}, {functions}"])
    return aligned(rows, "")


def _message(model: Model, everything: bool) -> Iterator[str]:
    lines = (message_text(model) or "").splitlines()
    most = len(lines) if everything else 4 * _MOST_LISTED
    yield from lines[:most]
    yield from _more(len(lines) - most)


def _tensor_row(direction: str, key: str, tensor: SignatureTensor) -> list[str]:
    notes = [f"as {tensor.argument}"] if tensor.argument not in (None, key) else []
    if tensor.default is not None:
        notes.append("optional")
    text = signature_tensor_text(tensor)
    text = text.replace("string", "tf.Example") if tensor.features else text
    return [direction, key, text, ", ".join(notes)]


def _input_rows(key: str, tensor: SignatureTensor) -> Iterator[list[str]]:
    yield _tensor_row("in", key, tensor)
    for name, spec in in_order(tensor.features or {}):
        yield ["", f"  {name}", tensor_text(spec.dtype, spec.shape), feature_note(spec)]


def _signature(signature: Signature) -> Iterator[str]:
    method = signature.method_name.removeprefix("tensorflow/serving/")
    notes = [method, f"calls {signature.function.path}" if signature.function else None]
    note = ", ".join(filter(None, notes))
    yield f"  {signature.key}  ({note})" if note else f"  {signature.key}"
    rows = [row for item in in_order(signature.inputs) for row in _input_rows(*item)]
    rows += [_tensor_row("out", *item) for item in in_order(signature.outputs)]
    yield from aligned(rows, "    ")


def _signatures(model: Model, everything: bool) -> Iterator[str]:
    if parts_of(model).has_meta_graph or model.signatures:
        yield "Signatures" if model.signatures else "Signatures: none"
    for _, signature in in_order(model.signatures):
        yield from _signature(signature)


def _inputs_and_outputs(model: Model, everything: bool) -> Iterator[str]:
    """List the placeholders and the likely outputs of a graph without signatures."""
    if model.signatures:
        return
    inputs, outputs = likely_ends(model)
    found = placeholders(model)
    # List first the placeholders that the outputs need.
    found = {name: found[name] for name in inputs if name in found} | found
    unneeded = found.keys() - inputs.keys() if outputs else set()
    for title, tensors in ("Placeholders", found), ("Likely outputs", outputs):
        rows = [
            [name, tensor_text(spec.dtype, spec.shape), "not needed" if name in unneeded else ""]
            for name, spec in tensors.items()
        ]
        if rows:
            if found and tensors is outputs:
                yield ""
            yield title
            yield from aligned(rows if everything else rows[:_MOST_LISTED], "  ")
            yield from _more(0 if everything else len(rows) - _MOST_LISTED)


class _FunctionLines:
    """Formats tf.functions for `tfmsg show`, with a cache, as Keras repeats specs and traces."""

    def __init__(self, everything: bool) -> None:
        self._everything = everything
        self._signatures: dict[bytes, str] = {}
        self._traces: dict[tuple[bytes, ...], str] = {}

    def __call__(self, function: Function) -> list[str]:
        saved, traces = function_record(function).function_spec, function.traces
        spec = saved.SerializeToString()
        # `spec` is the cache key. The text of a function with an input signature also depends on
        # its traces, so add its path to the key, to give it a cache entry of its own.
        if not saved.input_signature.HasField("none_value"):
            spec += function.path.encode()
        if spec not in self._signatures:
            self._signatures[spec] = signature_text(function)
        line = f"  {function.path}{self._signatures[spec]}"
        remark = f"  [{count(len(traces), 'trace')}{', XLA' if function.jit_compile else ''}]"
        if not self._everything:
            return [_short(line) + remark]
        return [line + remark, *[self._trace(function, trace, spec) for trace in traces]]

    def _trace(self, function: Function, trace: Trace, spec: bytes) -> str:
        saved = trace_record(trace)
        inputs, outputs = saved.canonicalized_input_signature, saved.output_signature
        key = spec, inputs.SerializeToString(), outputs.SerializeToString()
        if key not in self._traces:
            arguments = arguments_text(function, trace)
            self._traces[key] = f"({arguments}) -> {structure_text(trace.outputs)}"
        return f"    {trace.name}{self._traces[key]}"


def _functions(model: Model, everything: bool) -> Iterator[str]:
    """List the outermost tf.functions, or with `everything` all of them and their traces."""
    functions = shown = list(model.functions.values())
    if not everything:
        # Leave out the signatures' functions, which are printed in their own section, and prefer
        # top-level functions, because Keras saves many for each layer.
        own = [f for f in functions if not f.path.startswith("signatures.")]
        top = [f for f in own if "." not in f.path] or own
        shown = sorted(top, key=lambda function: not function.traces)[:_MOST_LISTED]
    if shown:
        yield "Functions"
        lines = _FunctionLines(everything)
        for function in shown:
            yield from lines(function)
        yield from _more(len(functions) - len(shown))


def _xla_modules(model: Model, everything: bool) -> Iterator[str]:
    found = list(xla_modules(model))
    shown = found if everything else found[:_MOST_LISTED]
    if shown:
        yield "XLA modules"
    for function, node, module in shown:
        yield f"  {node} in {function}" if function else f"  {node}"
        yield f"    {module.describe()}"
        if everything and module.bytecode:
            ranked = sorted(module.bytecode.ops.items(), key=lambda item: (-item[1], item[0]))
            yield from aligned([[op, f"{uses:,}"] for op, uses in ranked], "      ")
    yield from _more(len(found) - len(shown))


def _library(model: Model, everything: bool) -> Iterator[str]:
    functions = parts_of(model).library.function
    if functions and (everything or not (model.functions or model.signatures)):
        yield "Library"
        shown = functions[:] if everything else functions[:_MOST_LISTED]
        for function in shown:
            signature = function.signature
            counts = len(signature.input_arg), len(signature.output_arg), len(function.node_def)
            sizes = map(count, counts, ["input", "output", "node"])
            yield f"  {signature.name}  [{', '.join(sizes)}]"
        yield from _more(len(functions) - len(shown))


def _ops(model: Model, everything: bool) -> Iterator[str]:
    if (everything or not model.signatures) and model.ops:
        yield "Ops"
        ranked = sorted(model.ops.items(), key=lambda item: -item[1])
        shown = ranked if everything else ranked[:_MOST_LISTED]
        yield from aligned([[op, f"{uses:,}"] for op, uses in shown], "  ")
        yield from _more(len(ranked) - len(shown))
