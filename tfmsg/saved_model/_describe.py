"""Saved functions and their traces as text and HTML, for people."""

from __future__ import annotations

from inspect import Parameter
from typing import TYPE_CHECKING, Any

from tfmsg._html import MOST_ROWS, html_table, html_text
from tfmsg.errors import Error
from tfmsg.specs import structure_text

if TYPE_CHECKING:
    from tfmsg.saved_model._functions import Function, Trace

_STARS: dict[object, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


def named_arguments(function: Function, trace: Trace) -> dict[str, Any]:
    """Return a trace's arguments by parameter name, in the order of their tensors."""
    try:
        parameters = list(function.python_signature.parameters.values())
    except Error:
        parameters = []
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    names += [f"{rest}[{index}]" for index in range(len(trace.args) - len(names))]
    return dict(zip(names, trace.args, strict=False)) | trace.kwargs


def signature_text(function: Function) -> str:
    """Return the Python signature, annotated with the input signature."""
    try:
        parameters = function.python_signature.parameters.values()
    except Error:
        return "(<unreadable spec>)"
    specs = iter(function.input_signature or ())
    # Take the specs of keyword-only parameters from the trace, because their order in the input
    # signature differs between TensorFlow versions.
    keywords = function.traces[0].kwargs if len(function.traces) == 1 else {}
    parts, starred = [], False
    for parameter in parameters:
        kind, spec = parameter.kind, None
        if kind is Parameter.POSITIONAL_OR_KEYWORD:
            spec = next(specs, None)
        elif kind is Parameter.KEYWORD_ONLY:
            spec = keywords.get(parameter.name) if next(specs, None) is not None else None
            parts += [] if starred else ["*"]
        starred = starred or kind in (Parameter.VAR_POSITIONAL, Parameter.KEYWORD_ONLY)
        text = _STARS.get(kind, "") + parameter.name
        if spec is not None:
            text += f": {structure_text(spec)}"
        if parameter.default is not Parameter.empty:
            text += ("=" if spec is None else " = ") + structure_text(parameter.default)
        parts.append(text)
    return f"({', '.join(parts)})"


def arguments_text(function: Function, trace: Trace) -> str:
    """Return a trace's arguments as they would be written in a call."""
    arguments = named_arguments(function, trace)
    return ", ".join(f"{name}={structure_text(value)}" for name, value in arguments.items())


def function_html(function: Function) -> str:
    """Return the function and a table of its traces, for a notebook."""
    traces = function.traces[:MOST_ROWS]
    rows = [(t.name, arguments_text(function, t), structure_text(t.outputs)) for t in traces]
    path, parameters = html_text(function.path), html_text(signature_text(function))
    head = f"<p><code><b>{path}</b>{parameters}</code></p>"
    table = html_table(["Trace", "Arguments", "Returns"], rows, len(function.traces))
    return f"<div>{head}{table or '<p>It was saved without a trace.</p>'}</div>"
