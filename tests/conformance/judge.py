"""The standing judge: what a job writes must mean to TensorFlow what its input meant.

A job returns one of the results below, which says what it wrote and under which names.
"""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tfmsg
from tests.conformance import corpus
from tests.conformance.judge_answers import Failure, ask_graph, ask_loader
from tests.conformance.judge_cache import cached, digest
from tests.conformance.judge_findings import new_findings
from tests.conformance.judge_pins import expected_errors
from tests.conformance.judge_subjects import sample

LOADERS = "eager", "session", "cpp"
# An Estimator's evaluation reads each metric while it updates it, so that value is left to chance.
_RACE = re.compile(r"metrics/.+/value")
_MESSAGE_FILES = "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb"


class ModelResult(NamedTuple):
    """A SavedModel's folder.

    `signatures` lists the keys that it must still have; by default, all. `rename` gives the new
    key for each old one: of signatures, inputs and outputs alike.
    """

    path: Path
    signatures: list | None = None
    rename: object = str


class GraphResult(NamedTuple):
    """A GraphDef's or a MetaGraphDef's file, which is run in a session.

    By default the graph has all the subject's names, after `prefix`, and is started as the
    subject is. One that needs no start gives `calls`: for each signature, a Call with its names.
    """

    path: Path
    prefix: str = ""
    calls: dict | None = None

    def end_nodes(self):
        """Return the nodes that `calls` feed or fetch."""
        tensors = []
        for call in (self.calls or {}).values():
            tensors += [*call.inputs.values(), *call.outputs.values()]
        return {tensor.partition(":")[0] for tensor in tensors}


class ServedResult(NamedTuple):
    """A SavedModel's folder, whose serving_default stands for the call `key` of a bare graph.

    A TensorFlow.js model has no key: TensorFlow cannot read it, so the loaders must only agree.
    """

    path: Path
    key: str | None


def judge(subject, result):
    """Assert that `result` computes what `subject` does, and that `check` finds nothing new."""
    known, renaming = _findings(subject.path), {}
    if isinstance(result, ModelResult):
        _judge_model(subject, result)
        renaming = {"rename": result.rename}
    elif isinstance(result, ServedResult):
        _judge_served(subject, result)
    elif isinstance(result, GraphResult):
        _judge_graph(subject, result)
        known += _findings_in_bare_graph(subject.path)
        renaming = {"prefix": result.prefix, "renamed_nodes": result.end_nodes()}
    else:
        raise TypeError(f"a job must return a result to judge, not {result!r}")
    new = new_findings(tfmsg.check(result.path).findings, known, **renaming)
    assert not new, "\n".join(new)


@functools.cache
def _findings(path):
    return tfmsg.check(path).findings


@functools.cache
def _findings_in_bare_graph(path):
    """A bare graph can have more findings than its model, because it declares no custom ops."""
    return tfmsg.check(tfmsg.load(path).graph).findings


def loaders_of(subject):
    """Return the loaders that take this kind of model. "graph" imports the bare graph."""
    if subject.item.kind == "tfjs":
        return ()
    return (*LOADERS, "graph") if subject.item.kind == "savedmodel" else ("graph",)


def original_answers(subject, loader):
    """Return a loader's answers for the original, without the failures that judge_pins.py lists.

    Any other failure is an AssertionError, and so is an answer where a failure is listed.
    """
    if loader not in loaders_of(subject):
        return {}
    if loader == "graph":
        answers = _graph_answers(subject.item, subject.digest, subject.startup, subject.calls)
    else:
        answers = _model_answers(
            subject.item, subject.digest, loader, subject, subject.calls, subject.functions
        )
    assert_fails_as_pinned(answers, expected_errors(subject.name, loader), loader)
    return {
        key: {name: None if _RACE.fullmatch(str(name)) else each for name, each in answer.items()}
        for key, answer in answers.items()
        if not isinstance(answer, Failure)
    }


def assert_fails_as_pinned(answers, errors, loader):
    """Assert that exactly the questions in `errors` failed, each with the words given there."""
    for question, words in errors.items():
        answer = answers.get(question)
        where = f"{loader}, {question} of the original"
        assert isinstance(answer, Failure), f"{where} no longer fails: update judge_pins.py"
        assert words in answer.message, f"{where} fails for another reason: {answer.message}"
    excused = {*errors, *(("gradients", key) for key in errors)}
    for question, answer in answers.items():
        if isinstance(answer, Failure) and question not in excused:
            raise AssertionError(f"{loader}, {question} of the original fails: {answer.message}")


def _judge_model(subject, result):
    (file,) = result.path.glob("saved_model.pb*")
    item = corpus.Item(subject.name, "savedmodel", result.path, file, file.suffix == ".pbtxt")
    files, rename = digest(result.path), result.rename
    if result.signatures is None:
        kept, functions = list(subject.calls), subject.functions
    else:
        kept, functions = result.signatures, []
        assert kept, "the result keeps no signature to compare"
    # The loaders in Python can tell nothing new about a message that Python parses as equal.
    is_same = cached(("same", subject.digest, files), lambda: _is_same(item, subject.item))
    for loader in ["cpp"] if is_same else LOADERS:
        expected = original_answers(subject, loader)
        if "load" not in expected:
            continue
        keys = [key for key in kept if key in expected]
        found = _model_answers(item, files, loader, subject, keys, functions, rename)
        if not keys and _fails_like_the_original(found["load"], subject, loader):
            continue
        _assert_same(found["load"], expected["load"], f"{loader}, load")
        for key in keys:
            renamed = {rename(name): value for name, value in expected[key].items()}
            _assert_same(found[rename(key)], renamed, f"{loader}, {key}")
            if (question := ("gradients", key)) in expected:
                gradients = found["gradients", rename(key)]
                _assert_same(gradients, expected[question], f"{loader}, {question}")
        for name in functions:
            if (question := ("function", name)) in expected:
                _assert_same(found[question], expected[question], f"{loader}, {question}")


def _fails_like_the_original(answer, subject, loader):
    """Tell whether `answer` is an error that the loader also has for the original.

    A loader that runs nothing of the original may meet the same defect earlier in a result.
    """
    errors = expected_errors(subject.name, loader).values()
    return isinstance(answer, Failure) and any(words in answer.message for words in errors)


def _judge_served(subject, result):
    item = corpus.Item(
        subject.name, "savedmodel", result.path, result.path / "saved_model.pb", False
    )
    if subject.item.kind == "tfjs":
        inputs = item.meta_graph().signature_def["serving_default"].inputs
        feeds = {key: sample(key, info.dtype, info.tensor_shape) for key, info in inputs.items()}
        expected = None
    else:
        feeds = subject.calls[result.key].feeds
        expected = original_answers(subject, "graph").get(result.key)
        if expected is None:  # judge_pins.py says why.
            return
    files = digest(result.path)
    for loader in LOADERS:
        ask = functools.partial(ask_loader, loader, item, ["serve"], {"serving_default": feeds})
        answers = cached((files, loader, "served"), ask)
        found = answers.get("serving_default", answers["load"])
        assert found, f"{loader}: the export has no outputs"
        if expected is None:
            expected = found
        _assert_same(found, expected, loader)


def _is_same(item, original):
    others = [digest(each.path, skip=_MESSAGE_FILES) for each in (item, original)]
    encode = functools.partial(type(item.message()).SerializeToString, deterministic=True)
    return others[0] == others[1] and encode(item.message()) == encode(original.message())


def _model_answers(item, files, loader, subject, keys, functions, rename=str):
    feeds = {
        rename(key): {rename(name): value for name, value in subject.calls[key].feeds.items()}
        for key in keys
    }
    names = [(key, list(values)) for key, values in feeds.items()]
    ask = functools.partial(ask_loader, loader, item, subject.tags, feeds, functions)
    return cached((files, loader, names, functions), ask)


def _judge_graph(subject, result):
    path, prefix = result.path, result.prefix
    kind = "metagraph" if ".meta" in path.suffixes else "graphdef"
    item = corpus.Item(subject.name, kind, path, path, path.suffix == ".pbtxt")
    expected = original_answers(subject, "graph")
    if "load" not in expected:
        return
    if result.calls is None:
        startup = [
            (prefix + node, {prefix + name: value for name, value in feeds.items()})
            for node, feeds in subject.startup
        ]
        calls = {key: _under(prefix, call) for key, call in subject.calls.items()}
    else:
        startup, calls = [], result.calls
        assert calls.keys() & subject.calls.keys(), "the result has no call to compare"
    calls = {key: call for key, call in calls.items() if key in expected}
    found = _graph_answers(item, subject.digest, startup, calls)
    if not calls and _fails_like_the_original(found["load"], subject, "graph"):
        return
    for question in "load", *calls:
        _assert_same(found.get(question), expected[question], f"session, {question}")


def _under(prefix, call):
    inputs, outputs = ({k: prefix + name for k, name in names.items()} for names in call[:2])
    return call._replace(inputs=inputs, outputs=outputs)


def _graph_answers(item, files, startup, calls):
    names = [(key, call.inputs, call.outputs) for key, call in calls.items()]
    graph_def = item.meta_graph().graph_def
    content = hashlib.sha256(graph_def.SerializeToString(deterministic=True)).hexdigest()
    return cached((files, content, startup, names), lambda: ask_graph(graph_def, startup, calls))


def _assert_same(found, expected, where):
    assert not isinstance(found, Failure), f"{where}: {found.message}"
    assert found.keys() == expected.keys(), where
    for name, arrays in expected.items():
        if arrays is None:  # The value is left to chance.
            continue
        for ours, theirs in zip(found[name], arrays, strict=True):
            place = f"{where}, {name}"
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), place
            if theirs.dtype.kind in "fc":  # TensorFlow folds and fuses a changed graph otherwise.
                scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
                # A gradient that cancels out to nothing leaves only the rounding of its terms.
                scale = max(scale, 1e-4) if "gradients" in where else scale
                np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5 * scale, err_msg=place)
            else:
                np.testing.assert_array_equal(ours, theirs, place)
