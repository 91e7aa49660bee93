"""Asking TensorFlow what a model computes.

Answers are {question: {name: array}}, with a `Failure` in the place of what TensorFlow refuses.
A question is "load", a signature's key, ("gradients", key) or ("function", name).
"""

import collections
import contextlib
import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.conformance import loaders
from tests.conformance.judge_subjects import sample

v1 = tf.compat.v1
_CONFIG = v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)


class Failure(NamedTuple):
    message: str


def ask(opening, questions):
    """Enter `opening`, and give what it yields to each of `questions`, which are functions."""
    with contextlib.ExitStack() as stack:
        if isinstance(opened := _attempt(stack.enter_context, opening), Failure):
            return {"load": opened}
        answers = {key: _attempt(_arrays, question, opened) for key, question in questions.items()}
        return {"load": {}} | answers


def _attempt(function, *args):
    try:
        return function(*args)
    except Exception as error:  # TensorFlow refuses with exceptions of every class.
        return Failure(f"{type(error).__name__}: {error}")


def _arrays(question, opened):
    flatten = functools.partial(tf.nest.flatten, expand_composites=True)
    return {key: list(map(np.asarray, flatten(value))) for key, value in question(opened).items()}


def ask_loader(loader, item, tags, feeds, functions=()):
    """Run the signatures of a SavedModel. `feeds` has the inputs for each signature's key.

    The loader "eager" also takes their gradients, and calls the tf.functions named in `functions`.
    """
    questions = {key: functools.partial(_run, key, values) for key, values in feeds.items()}
    if loader == "session":
        return ask(loaders.session(item.path, tags), questions)
    if loader == "cpp":
        return ask(loaders.cpp(item.path, tags, item.meta_graph()), questions)
    questions = {key: functools.partial(_call, key, values) for key, values in feeds.items()}
    for key, values in feeds.items():
        questions["gradients", key] = functools.partial(_gradients, key, values)
    for name in functions:
        questions["function", name] = functools.partial(_call_function, name)
    return ask(_loaded(item.path, tags), questions)


@contextlib.contextmanager
def _loaded(path, tags):
    yield tf.saved_model.load(str(path), tags=list(tags))


def _run(key, feeds, run):
    return run(key, feeds)


def _call(key, feeds, loaded):
    return loaders.call_signature(loaded, key, feeds)


def _call_function(name, loaded):
    """Call the first trace of a tf.function."""
    trace = getattr(loaded, name).concrete_functions[0]
    args, kwargs = tf.nest.map_structure(_argument, trace.structured_input_signature)
    return {"result": getattr(loaded, name)(*args, **kwargs)}


def _argument(spec):
    is_tensor = isinstance(spec, tf.TensorSpec)
    return tf.constant(sample("x", spec.dtype, spec.shape)) if is_tensor else spec


def _gradients(key, feeds, loaded):
    """Return the gradients of all float outputs, for each float input and trainable variable."""
    signature = loaded.signatures[key]
    inputs = {name: tf.constant(value) for name, value in feeds.items()}
    # By position, which a job that renames the inputs keeps.
    sources = {f"input {i}": x for i, x in enumerate(inputs.values()) if x.dtype.is_floating}
    seen = collections.Counter()
    for variable in signature.trainable_variables:
        seen[variable.name] += 1
        sources[f"{variable.name} {seen[variable.name]}"] = variable
    with tf.GradientTape() as tape:
        tape.watch(list(sources.values()))
        outputs = tf.nest.flatten(signature(**inputs), expand_composites=True)
        # The sine keeps outputs with a fixed sum, such as a softmax, from having no gradient.
        losses = [tf.sin(output) for output in outputs if output.dtype.is_floating]
    gradients = tape.gradient(losses, sources)
    return {name: tf.convert_to_tensor(g) for name, g in gradients.items() if g is not None}


def ask_graph(graph_def, startup, calls):
    """Import a bare graph, run the steps of `startup`, and then each of `calls`."""

    @contextlib.contextmanager
    def started():
        with v1.Session(graph=tf.Graph(), config=_CONFIG) as session:
            tf.import_graph_def(graph_def, name="")
            for node, feeds in startup:
                session.run(node, feeds)
            yield session

    def run(call, session):
        return session.run(call.outputs, {call.inputs[k]: v for k, v in call.feeds.items()})

    return ask(started(), {key: functools.partial(run, call) for key, call in calls.items()})
