"""`tfmsg prune`: only what some outputs need."""

from __future__ import annotations

import click

import tfmsg
from tfmsg.cli._input import open_model, read_ops
from tfmsg.cli._options import (
    json_option,
    model_options,
    ops_option,
    output_options,
    signature_option,
)
from tfmsg.cli._output import (
    GraphSize,
    check_json,
    check_output,
    report,
    require_graph,
    write_graph,
)
from tfmsg.cli._printing import note
from tfmsg.cli._progress import progress_bar
from tfmsg.cli._tensor_options import from_option, set_option, to_option


@click.command()
@model_options
@output_options
@to_option("The nodes or tensors to compute.")
@signature_option("Compute the outputs of this signature or tf.function.")
@from_option("Cut here, with a Placeholder.")
@set_option
@ops_option
@json_option
def prune(
    path: str,
    tags: str | None,
    kind: str | None,
    output: str,
    force: bool,
    outputs: list[str],
    signature: str | None,
    inputs: list[str],
    values: dict[str, str],
    op_files: tuple[str, ...],
    file_format: str | None,
    as_json: bool,
) -> None:
    """Write a GraphDef of only the nodes and functions that some outputs need.

    Variables stay variables, without values. For a graph that runs alone, use `tfmsg freeze`.

    \b
    Examples:
      tfmsg prune graph.pb --to logits -o small.pb
      tfmsg prune graph.pb --from decoded:0 --to boxes,scores -o small.pb
      tfmsg prune graph.pb --from 'x=float32[1,224,224,3]' --to logits -o batch1.pb
    """
    check_json(as_json, output)
    check_output(output, force)
    model = require_graph(open_model(path, tags, kind))
    if not (outputs or signature or model.signatures or model.functions):
        raise click.UsageError("the graph has no signature; say what to keep, with --to NAME")
    with progress_bar("Pruning"):
        pruned = tfmsg.select(
            model, signature, outputs=outputs, inputs=inputs, values=values, ops=read_ops(op_files)
        )
        graph = pruned.to_message()
    write_graph(graph, [model], output, force, file_format)

    feeds = {key: value.producer.name for key, value in pruned.inputs.items()}
    for key, node in feeds.items():
        if node != key.removesuffix(":0"):
            note(f"Feed {node!r} in place of {key!r}.")
    fetches = []
    for key, value in pruned.outputs.items():
        is_own_name = value.name in (key, f"{key}:0")
        fetches.append(key if is_own_name and outputs else value.name)
        if not is_own_name:
            note(f"Fetch {value.name!r} in place of {key!r}.")
    nodes_to_run = [name for name in outputs if name.removeprefix("^") in pruned]
    fetches += [name for name in nodes_to_run if name not in pruned.outputs]
    data = {**GraphSize.of(graph)._asdict(), "inputs": feeds, "outputs": fetches}
    report(output, as_json, data, [f"{GraphSize.of(model)} became {GraphSize.of(graph)}."])
