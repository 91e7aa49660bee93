"""Run every check on a model in turn, and assemble the Report."""

from __future__ import annotations

from tfmsg.analyses._check._calls import (
    check_calls,
    check_library,
    check_recursion,
    index_functions,
)
from tfmsg.analyses._check._coverage import Coverage
from tfmsg.analyses._check._definitions import Definitions
from tfmsg.analyses._check._denied import check_denied
from tfmsg.analyses._check._kernels import check_kernels
from tfmsg.analyses._check._nodes import check_nodes
from tfmsg.analyses._check._objects import check_objects
from tfmsg.analyses._check._records import (
    check_assets,
    check_feeds,
    check_init_op,
    check_meta_graph,
    check_output_shapes,
    check_signatures,
    check_warmup,
)
from tfmsg.analyses._check._report import Findings, Report
from tfmsg.analyses._check._shapes import check_shapes
from tfmsg.analyses._check._specs import TraceChecker
from tfmsg.analyses._check._structures import StructureChecker
from tfmsg.analyses._check._usage import OpUsage, find_twins
from tfmsg.analyses._check._variables import check_restores, check_variables, check_weights
from tfmsg.analyses._check._wiring import Wiring
from tfmsg.analyses._check._xla import XlaChecker
from tfmsg.errors import Error
from tfmsg.files import SAVED_MODEL_FILES
from tfmsg.graph import Graph, graph_on
from tfmsg.models import Model, ModelParts, parts_of
from tfmsg.ops import OpRegistry, Release


def run(
    model: Model,
    target: Release,
    ops: OpRegistry,
    deny: set[str],
    ignore: set[str],
    *,
    cpu_only: bool,
) -> Report:
    parts, out = parts_of(model), Findings(ignore)
    meta_graph, library, versions = parts.meta_graph, parts.library, parts.graph.versions
    is_saved_model = model.kind == "SavedModel"
    functions = index_functions(library, out, is_saved_model=is_saved_model)
    definitions = Definitions(target, ops, functions, meta_graph.info.stripped_op_list)
    usage = OpUsage(parts.graph, functions, definitions.for_types)

    xla = XlaChecker(model, usage, target, out)
    xla.check(deny, cpu_only=cpu_only)
    oldest, if_stripped = Coverage(definitions, versions, out).check(usage, xla.requirements)
    check_library(library, definitions, out)
    check_calls(usage, definitions, out)
    check_nodes(usage, out, cpu_only=cpu_only)
    check_restores(usage, out)
    model_graph = _read_graph(parts, ops)
    graph = Wiring(usage.graph, out)
    graph.check()
    with out.shared_by(twins := find_twins(usage.functions)):
        for name in set(twins.values()):
            Wiring(usage.functions[name], out).check()
        # Only `tf.saved_model.load` imports functions, and so checks their shapes too.
        shape_of = check_shapes(parts, model_graph, usage, twins if is_saved_model else {}, out)
    if deny:
        check_denied(model, usage, deny, xla.custom_calls(), definitions, out)

    structures = StructureChecker(target, out)
    check_meta_graph(meta_graph, graph, target, out)
    check_signatures(meta_graph, graph, structures, out)
    # Skipped after an error, since it would only report consequences of that error.
    if is_saved_model and not out.has_errors:
        check_feeds(meta_graph, graph, out)
    check_objects(meta_graph, usage, target, out)
    TraceChecker(meta_graph, usage.functions, structures, out).check(model.functions)
    if is_saved_model:
        check_recursion(usage, out)
        check_output_shapes(meta_graph, shape_of, out)
        check_init_op(meta_graph, graph, out)
    check_warmup(model, out)
    check_kernels(model, usage, target, out, cpu_only=cpu_only)

    other_kernels = () if cpu_only else ("GPU kernels",)
    unchecked = (*other_kernels, *xla.unchecked, *_check_files(parts, model_graph, usage, out))
    return Report(target.name, tuple(out.in_order()), oldest, if_stripped, unchecked)


def _read_graph(parts: ModelParts, ops: OpRegistry) -> Graph | None:
    try:
        return graph_on(parts.graph, parts.op_registry(ops))
    # Two nodes have the same name. The checks in `_wiring.py` report that.
    except Error:
        return None


def _check_files(
    parts: ModelParts, graph: Graph | None, usage: OpUsage, out: Findings
) -> list[str]:
    """Check the checkpoint, assets and other files beside the model.

    Return the kinds of file that could not be checked, such as "variables".
    """
    unchecked, folder = [], parts.files.folder
    if parts.kind == "GraphDef":
        check_weights(usage, out)
    if parts.has_meta_graph and not (folder and check_variables(parts, graph, out)):
        unchecked.append("variables")
    if parts.kind == "SavedModel":
        ops = {use.op for use in usage.uses} - usage.functions.keys()
        check_assets(parts.meta_graph, folder, ops, out)
        unchecked += [] if folder else ["assets"]
    elif parts.file and parts.file.name in (SAVED_MODEL_FILES["binary"], SAVED_MODEL_FILES["text"]):
        message = (
            f"{parts.file.name} holds a bare {parts.kind}, so no loader takes its folder for a "
            "SavedModel. Export it as one, or give the file another name."
        )
        out.error("file", message)
    return unchecked
