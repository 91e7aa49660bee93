"""`tfmsg check`: whether a TensorFlow release will load and run a model."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator

import click

import tfmsg
from tfmsg import Finding, Report
from tfmsg._wording import count
from tfmsg.analyses import as_kinds
from tfmsg.cli._input import each_result, open_model, read_ops
from tfmsg.cli._options import json_lines_option, ops_option, paths_argument, reading_options
from tfmsg.cli._printing import echo_json, echo_lines
from tfmsg.cli._progress import progress_bar
from tfmsg.ops import find_release

# The exit status for each model. With several models, the command exits with the highest.
_PASSED, _FAILED, _UNREADABLE = 0, 1, 2
_MOST_PLACES = 3
_MOST_OF_A_KIND = 20
_CUDNN_OPS = "CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"

_EXAMPLES = """\b
Examples:
  tfmsg check my_model --target 2.12
  tfmsg check my_model --device cpu
  tfmsg check my_model --ops custom_ops.pbtxt --deny ReadFile,WriteFile
  tfmsg check models/* --json

Exit status: 0 without errors, 1 if a model has errors, 2 if a file could not be read.
"""


@click.command(epilog=_EXAMPLES)
@paths_argument
@click.option("--target", metavar="RELEASE", help="1.15 or any 2.x. By default, the newest.")
@click.option(
    "--device",
    type=click.Choice(["cpu"], case_sensitive=False),
    help="The machine has nothing else, so what a CPU cannot run is an error.",
)
@ops_option
@click.option("--deny", metavar="OP,...", multiple=True, help="Ops that are errors anywhere.")
@click.option("--ignore", metavar="KIND,...", multiple=True, help="Kinds of finding to leave out.")
@reading_options
@click.option("--all", "everything", is_flag=True, help="List every finding and every place.")
@json_lines_option
def check(
    paths: tuple[str, ...],
    target: str | None,
    device: str | None,
    op_files: tuple[str, ...],
    deny: tuple[str, ...],
    ignore: tuple[str, ...],
    tags: str | None,
    kind: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Tell whether a TensorFlow release will load and run each model.

    What a CPU has no kernel for is a warning, and with --device cpu an error.
    """
    # Check the options first, so that a bad one is reported once, and not for each model.
    release, ignored = find_release(target).name, as_kinds(ignore)
    ops = read_ops(op_files)

    def check_one(path: str) -> Report:
        model = open_model(path, tags, kind)
        with progress_bar("Checking"):
            report = tfmsg.check(model, release, device=device, ops=ops, deny=deny, ignore=ignored)
        if as_json:
            echo_json({"path": path, **report.to_dict(), "notes": model.notes}, one_line=True)
        return report

    statuses: list[int] = []
    for path, report in each_result(paths, check_one, as_json=as_json):
        if report is not None and not as_json:
            follows_a_report = any(status != _UNREADABLE for status in statuses)
            gap = [""] if follows_a_report else []
            echo_lines([*gap, *_lines(path, report, everything)])
        if report is None:
            statuses.append(_UNREADABLE)
        else:
            statuses.append(_PASSED if report.ok else _FAILED)
    if len(paths) > 1 and not as_json:
        passed, failed, unread = map(statuses.count, (_PASSED, _FAILED, _UNREADABLE))
        echo_lines(["", f"{passed} passed, {failed} failed, {unread} could not be read."])
    sys.exit(max(statuses))


def _lines(path: str, report: Report, everything: bool) -> Iterator[str]:
    errors = count(len(report.errors), "error") if report.errors else "no errors"
    warnings = f", {count(len(report.warnings), 'warning')}" if report.warnings else ""
    yield f"{path}: {errors}{warnings} for TensorFlow {report.target}"
    for (_, kind), group in itertools.groupby(report.findings, lambda f: (f.severity, f.kind)):
        findings = list(group)
        shown = findings if everything else findings[:_MOST_OF_A_KIND]
        for finding in shown:
            yield from _finding(finding, everything)
        if hidden := len(findings) - len(shown):
            yield f"  ... and {hidden:,} more of the kind {kind} (--all)"
    yield from (f"  {line}" for line in _summary(report))


def _finding(finding: Finding, everything: bool) -> Iterator[str]:
    yield f"  {finding}"
    places = finding.places
    shown = places if everything or finding.kind == "denied-op" else places[:_MOST_PLACES]
    for place in shown:
        yield f"    at {place}"
        for depth, step in enumerate(place.call_path):
            yield f"      {'then' if depth else 'from'} {step}"
    if hidden := len(places) - len(shown):
        yield f"    ... and {hidden:,} more (--all)"


def _summary(report: Report) -> Iterator[str]:
    """Yield the closing lines of the `tfmsg check` report.

    They name the commands that would fix the problems found, and the oldest TensorFlow release that
    can run the model.
    """
    if mendable := [finding for finding in report.findings if finding.mendable]:
        share = f"{len(mendable)} of {count(len(report.findings), 'finding')}"
        yield f"`tfmsg convert --strip-default-attrs` mends {share}."
    if any(finding.kind == "layout" or finding.op in _CUDNN_OPS for finding in report.findings):
        yield "`tfmsg convert --device cpu` mends layouts and cuDNN's recurrent layers."
    too_new = [f for f in report.errors if f.first_release and f.kind not in ("kernel", "layout")]
    if not all(finding.mendable for finding in too_new):
        yield f"`tfmsg convert --target {report.target}` mends what has an exact older form."
    oldest, if_stripped = report.oldest_release, report.oldest_release_if_stripped
    notes = []
    if any(finding.kind == "custom-op" for finding in report.findings):
        notes.append("custom ops aside")
    if if_stripped != oldest:
        notes.append(f"{if_stripped or 'none'} without its default attrs")
    note = f" ({'; '.join(notes)})" if notes else ""
    yield f"Oldest release whose ops cover the model: {oldest or 'none'}{note}."
    if report.unchecked:
        yield f"Not checked: {', '.join(report.unchecked)}."
