"""Every job that writes a model, on every shared model and on fresh exports.

To join, add a line to JOBS. The job is called with a Subject and a path that does not exist yet,
and returns one of the results of judge.py. If it raises a tfmsg.Error, that must be in REFUSALS.
What TensorFlow cannot answer about an original must be in judge_pins.py.

`-k prune` selects a job and `-k swish` a model. TFMSG_JUDGE_CACHE names a folder that keeps the
exports and TensorFlow's answers, so that a later run asks only about files that have changed.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tfmsg
from tests.conformance.cases.support import run as run_graph
from tests.conformance.judge import (
    GraphResult,
    ModelResult,
    ServedResult,
    assert_fails_as_pinned,
    judge,
    loaders_of,
    original_answers,
)
from tests.conformance.judge_answers import Failure
from tests.conformance.judge_exports import EXPORTS
from tests.conformance.judge_findings import new_findings
from tests.conformance.judge_pins import NOTHING_TO_RUN, UNANSWERED, expected_errors
from tests.conformance.judge_subjects import KINDS, subject as find_subject, tf_function_paths

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"


def saved(model, subject, out, text=False, **options):
    """Save a Model as what the subject is: a folder, a .meta file or a graph."""
    if subject.item.kind == "savedmodel":
        model.save(out, format="text" if text else "binary", **options)
        return ModelResult(out)
    suffix = ".meta" * (subject.item.kind == "metagraph") + (".pbtxt" if text else ".pb")
    model.save(path := out.with_suffix(suffix), **options)
    return GraphResult(path)


def saved_graph(graph, out, **fields):
    (path := out.with_suffix(".pb")).write_bytes(graph.SerializeToString())
    return GraphResult(path, **fields)


def convert(subject, out, **options):
    return saved(tfmsg.load(subject.path), subject, out, **options)


def inline(subject, out):
    if subject.item.kind in ("savedmodel", "metagraph"):
        return saved(tfmsg.inline_model(subject.path), subject, out)
    return saved_graph(tfmsg.inline(subject.path), out)


def rename(subject, out):
    """Every key gets a name that reverses the order, in which tf.saved_model.load binds them."""
    model = tfmsg.load(subject.path)
    signatures = {key: model.signatures[key] for key in subject.calls}
    keys = {name for key, s in signatures.items() for name in (key, *s.inputs, *s.outputs)}
    new = {key: f"k{i:03}" for i, key in enumerate(sorted(keys, reverse=True))}
    for key, signature in signatures.items():
        inputs, outputs = (
            {k: new[k] for k in side} for side in (signature.inputs, signature.outputs)
        )
        model = tfmsg.rename_signature(
            model, key, input_keys=inputs, output_keys=outputs, signature_keys={key: new[key]}
        )
    return saved(model, subject, out)._replace(rename=lambda key: new.get(key, key))


def freeze(subject, out, key=None, **options):
    frozen, call = tfmsg.freeze(subject.path, key, **options), subject.calls[key]
    outputs = {name: frozen.outputs[name] for name in call.outputs}
    return saved_graph(
        frozen, out, calls={key: call._replace(inputs=frozen.inputs, outputs=outputs)}
    )


def freeze_exposed(subject, out, key=None):
    """The original answers for its signatures in turn, so each is fed what the last ones left."""
    state = {}
    for each, call in subject.calls.items():
        frozen = tfmsg.freeze(subject.path, each, writes="expose")
        given = {fed: state[name] for name, (fed, _) in frozen.state.items() if name in state}
        feeds = {frozen.inputs[name]: value for name, value in call.feeds.items()} | given
        if each == key:
            outputs = {name: frozen.outputs[name] for name in call.outputs}
            call = call._replace(
                inputs={name: name for name in feeds}, outputs=outputs, feeds=feeds
            )
            return saved_graph(frozen, out, calls={key: call})
        if frozen.state:
            state |= run_graph(
                frozen, {name: new for name, (_, new) in frozen.state.items()}, feeds
            )
    return freeze(subject, out, writes="expose")


def simplify(subject, out):
    outputs = None if subject.item.kind == "savedmodel" else subject.needed()
    return saved(tfmsg.simplify(subject.path, outputs), subject, out)


def prune(subject, out):
    model = tfmsg.load(subject.path)
    return saved_graph(tfmsg.prune(model, subject.needed() or model.graph.proto.node[-1].name), out)


def merge(subject, out):
    """The graph goes into a namesake with other constants, so that a mix-up of the two shows."""
    model = tfmsg.load(subject.path)
    first = tfmsg.GraphDef.FromString(model.graph.SerializeToString())
    for function in first.proto.library.function:
        for node in function.node_def:
            if node.op == "Const" and node.attr["value"].tensor.dtype == tfmsg.DT_FLOAT:
                other = np.asarray(tfmsg.to_numpy(node.attr["value"].tensor) + 1)
                node.attr["value"].tensor.CopyFrom(tfmsg.from_numpy(other).proto)
    return saved_graph(tfmsg.import_graph(first, model, prefix="again").graph, out, prefix="again/")


def retarget(subject, out, target="2.4", **options):
    if target == "2.4" and "XlaCallModule" in tfmsg.load(subject.path).ops:
        target = "2.19"  # 2.4 lacks the op, and 2.19 needs a lower version of it.
    return saved(tfmsg.retarget(subject.path, target, **options), subject, out)


def slim(subject, out):
    """Of several signatures the last goes, because one may change the state that the next reads."""
    keys = list(subject.calls)[:-1] or list(subject.calls)
    result = saved(tfmsg.slim(subject.path, keys or None), subject, out)
    return result._replace(signatures=keys)


def edit(subject, out):
    """Each spec, variable and signature is replaced by its like, and a function is added."""
    model = tfmsg.load(subject.path)
    with model.edit() as edit:
        for path in tf_function_paths(subject.item):
            edit.set_function_spec(path, model.functions[path].python_signature)
        for key in list(edit.variables)[:3]:
            edit.variables[key] = edit.variables[key]
        for key in subject.calls:
            edit.add_signature("copy", like=key, outputs=inner_outputs(model, key))
            edit.remove_signature(key)
            edit.add_signature(key, like="copy")
            edit.remove_signature("copy")
        if model.functions:
            f = tfmsg.FunctionBuilder("Negate", ["x: float"], ["y: float"])
            edit.add_function("tools.negate", f.build(f.node("Neg", *f.inputs)))
    return saved(model, subject, out)


def inner_outputs(model, key):
    """Return the tensors behind a signature's outputs, or None if some are sparse or ragged."""
    outputs = model.signatures[key].outputs
    if any(output.kind != "dense" for output in outputs.values()):
        return None
    if f"signatures.{key}" not in model.functions:
        return {name: output.name for name, output in outputs.items()}
    body = tfmsg.Graph(model).functions[model.functions[f"signatures.{key}"].traces[0].name]
    return {name: value.name for name, value in zip(sorted(outputs), body.results, strict=True)}


def import_function(subject, out):
    """The signatures' functions go into another model, which then serves them."""
    model, other = tfmsg.load(EXAMPLE), tfmsg.load(subject.path)
    model.message.proto.meta_graphs[0].meta_info_def.tags[:] = subject.tags
    keys = list(subject.calls) or ["serving_default"]
    with model.edit() as edit:
        for key in model.signatures:
            edit.remove_signature(key)
        for number, key in enumerate(keys):
            edit.import_function(other, f"signatures.{key}", path=f"imported.f{number}")
            edit.add_signature(key, function=f"imported.f{number}")
    return saved(model, subject, out)._replace(signatures=keys)


def trace(subject, out):
    """Each signature gives way to a traced function that calls it."""
    model = tfmsg.load(subject.path)
    with model.edit() as edit:
        for number, key in enumerate(subject.calls):
            call, inputs = edit.signatures[key], model.signatures[key].inputs
            specs = {name: tfmsg.TensorSpec(t.shape, t.dtype, name) for name, t in inputs.items()}
            edit.add_function(f"traced.f{number}", calling_with_keys(call), [specs])
            edit.remove_signature(key)
            edit.add_signature(key, function=f"traced.f{number}")
    return saved(model, subject, out)


def calling_with_keys(function):
    return lambda inputs: function(**inputs)


def export(subject, out):
    """The largest part that TensorFlow can run is served. Of TensorFlow.js models, all is."""
    if not subject.calls:
        tfmsg.export(subject.path).save(out)
        return ServedResult(out, None)
    answers = original_answers(subject, "graph")
    keys = [key for key in subject.calls if key != "bf16_scalar"]  # NumPy cannot take its tensor.
    key = next((key for key in keys if key in answers), keys[0])
    call = subject.calls[key]
    inputs = call.inputs if subject.item.kind == "graphdef" else None
    tfmsg.export(subject.path, call.outputs, inputs).save(out)
    return ServedResult(out, key)


class Job(NamedTuple):
    """`kinds` are those of the models that it takes, except for the models in `leaves_out`.

    With `by_signature`, `run` also gets a key.
    """

    run: object
    kinds: tuple = ("savedmodel", "metagraph", "graphdef", "tfjs")
    by_signature: bool = False
    leaves_out: frozenset = frozenset()


# TensorFlow is slow to load these. A job that only wraps signatures learns little from their size.
LARGE = frozenset(
    {"basic-pitch", "tf-bert", "keras_masked", "keras_recurrent", "keras_trained"}
    | {name for name in EXPORTS if name.startswith("tf_keras")}
)


JOBS = {
    "to_binary": Job(convert),
    "to_text": Job(functools.partial(convert, text=True)),
    "strip": Job(functools.partial(convert, strip_default_attrs=True)),
    "inline": Job(inline),
    "rename": Job(rename, ["savedmodel"]),
    "freeze": Job(freeze, ["savedmodel"], by_signature=True),
    "freeze_simplified": Job(functools.partial(freeze, simplify=True), ["savedmodel"], True),
    "freeze_exposed": Job(freeze_exposed, ["savedmodel"], True),
    "freeze_for_cpu": Job(functools.partial(freeze, device="cpu"), ["savedmodel"], True),
    "simplify": Job(simplify),
    "prune": Job(prune),
    "merge": Job(merge),
    "retarget": Job(retarget),
    "to_cpu": Job(functools.partial(retarget, target=None, device="cpu")),
    "to_float32": Job(functools.partial(retarget, target=None, float32=True)),
    "slim": Job(slim, ["savedmodel"]),
    "export": Job(export, ["metagraph", "graphdef", "tfjs"]),
    "edit": Job(edit, ["savedmodel"]),
    "import_function": Job(import_function, ["savedmodel"]),
    "trace": Job(trace, ["savedmodel"], leaves_out=LARGE),
}

WITHOUT_SIGNATURES = ["tf-cyclic-module", "tf-optimizer-slots"]
# These SavedModels have no object graph, and so no tf.function to import.
WITHOUT_OBJECTS = [
    "guesslang-estimator",
    "hub-v1-mini",
    "serving-counter",
    "serving-hp2-config",
    "serving-hp2-trt",
    "serving-hp3-tf1",
    "sts-estimator",
    "sts-template",
    "text-segmenter-hub",
    "tf-batch-function",
    "tf-empty-tags",
    "tf-hp2-pbtxt",
    "tfx-tfma-eval",
    "tfx-tft-tf1",
    "vespa-9662-pbtxt",
    "vespa-batchnorm-pbtxt",
]

# For a job and a model, or a job, a model and a signature: what the refusal must name.
REFUSALS = {
    ("freeze", "serving-counter", "incr_counter"): "writes the variable 'counter'",
    ("freeze", "serving-counter", "incr_counter_by"): "writes the variable 'counter'",
    ("freeze", "serving-counter", "reset_counter"): "writes the variable 'counter'",
    ("freeze", "tf-bert"): "variables/variables.index is missing",
    ("freeze", "tfx-tfma-eval"): "writes the variable 'head/metrics/total'",
    ("freeze", "module_state"): "writes the variable 'total'",
    ("freeze", "tf-asset-module"): "test_asset.txt",
    ("freeze", "keras3-chili"): "variables.data-00000-of-00001",
    ("export", "gd-gradient-def"): "SymbolicGradient",
    ("export", "meta-session-bundle-2016"): "no checkpoint",
    ("export", "meta-tf-metrics"): "no checkpoint",
    ("export", "meta-tfnet-lstm-crf"): "no checkpoint",
    **{
        ("export", f"tfjs-{name}"): "are absent"
        for name in ("chili", "movenet", "structured", "use")
    },
    **{("simplify", f"tfjs-{n}"): "are absent" for n in ("chili", "movenet", "structured", "use")},
    ("slim", "keras3-chili"): "variables.data-00000-of-00001",
    ("edit", "keras3-chili"): "variables.data-00000-of-00001",
    ("edit", "tf-batch-function"): "the placeholder 'input1'",
    ("import_function", "keras3-chili"): "variables.data-00000-of-00001",
    ("import_function", "tf-bert"): "no value for variables.0",
    ("trace", "keras3-chili"): "variables.data-00000-of-00001",
    **{("freeze", name): "no signature to freeze" for name in WITHOUT_SIGNATURES},
    **{("slim", name): "no signature to keep" for name in WITHOUT_SIGNATURES},
    **{("import_function", name): "no function" for name in WITHOUT_SIGNATURES + WITHOUT_OBJECTS},
    **{("trace", name): "no function behind the signature" for name in WITHOUT_OBJECTS},
    ("export", "gd-legacy-call"): "reads its data from node 'x' (_Arg)",
    ("export", "gd-opencv-ssd"): "the type of node 'detection_out'",
    ("export", "gd-splitter-function"): "the type of node 'Const_0'",
    ("freeze", "module_assets"): "note.txt",
    ("freeze", "tfdf-adult-rf"): "SimpleMLCreateModelResource",
    ("simplify", "gd-opencv-ssd"): "which the graph lacks",
    ("prune", "gd-opencv-ssd"): "which the graph lacks",
    ("to_cpu", "gd-functional-if"): "no CPU kernel for 'TPUReplicateMetadata'",
    ("to_cpu", "tfx-tft-tf1"): "no CPU kernel for 'BoostedTreesBucketize'",
    ("to_cpu", "tfx-tft-tf2"): "no CPU kernel for 'BoostedTreesBucketize'",
    ("freeze_for_cpu", "tfx-tft-tf1"): "no CPU kernel for 'BoostedTreesBucketize'",
    ("freeze_for_cpu", "tfx-tft-tf2"): "no CPU kernel for 'BoostedTreesBucketize'",
    ("retarget", "agents-cartpole-policy"): "REGISTERED_TYPE_SPEC",
    ("retarget", "gd-op-is-function"): "'_tf.foo'",
    ("retarget", "gd-opencv-ssd"): "loc_pred_transposed",
    ("retarget", "gd-splitter-function"): "'dtype' of 'Const'",
    ("retarget", "module_custom_gradient"): "custom gradient",
    ("retarget", "module_recompute_grad"): "custom gradient",
    ("retarget", "serving-hp2-tf2"): "tensor_value",
    ("retarget", "tf-batch-function"): "batch_timeout_micros",
}

# No release loads these, whatever they are converted for.
REFUSALS |= {
    (job, name): cause
    for job in ("to_cpu", "to_float32")
    for name, cause in {
        "gd-op-is-function": "'_tf.foo'",
        "gd-opencv-ssd": "no node is named 'Preprocessor/mul/x'",
        "gd-splitter-function": "'dtype' of 'Const'",
        "tf-batch-function": "batch_timeout_micros",
    }.items()
}
for (job, *case), cause in list(REFUSALS.items()):
    if job == "freeze":
        REFUSALS["freeze_simplified", *case] = REFUSALS["freeze_for_cpu", *case] = cause
        if not cause.startswith("writes the variable"):
            REFUSALS["freeze_exposed", *case] = cause

# With `-n 2 --dist loadgroup`, one process has all jobs of a model, and runs the original once.
CASES = [
    pytest.param(job, name, marks=pytest.mark.xdist_group(name))
    for name, kind in KINDS.items()
    for job in JOBS
    if kind in JOBS[job].kinds and name not in JOBS[job].leaves_out
]


@pytest.mark.parametrize(("job", "name"), CASES)
def test_job(job, name, tmp_path):
    subject = find_subject(name)
    runs = [(key,) for key in subject.calls] if JOBS[job].by_signature and subject.calls else [()]
    for number, key in enumerate(runs):
        run = functools.partial(JOBS[job].run, subject, tmp_path / f"out{number}", *key)
        if cause := REFUSALS.get((job, name, *key)) or REFUSALS.get((job, name)):
            with pytest.raises(tfmsg.Error) as refusal:
                run()
            assert cause in str(refusal.value)
        else:
            judge(subject, run())


@pytest.mark.xdist_group("keras_masked")
def test_an_export_for_a_gpu_comes_to_mean_what_its_twin_does(tmp_path):
    """No loader here runs cuDNN, so the same model, exported for a CPU, gives the answers."""
    subject = find_subject("keras_masked")
    EXPORTS["keras_masked"](twin := tmp_path / "gpu", on_gpu=True)
    assert not tfmsg.check(twin, device="cpu").ok
    judge(subject, saved(tfmsg.retarget(twin, device="cpu"), subject, tmp_path / "cpu"))
    on_gpu = subject._replace(item=subject.item._replace(path=twin))
    for key in subject.calls:
        judge(subject, freeze(on_gpu, tmp_path / key, key, device="cpu"))


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in KINDS])
def test_tensorflow_answers_for_the_original(name):
    """The judge compares only what the original answers, so silence there would pass any job."""
    subject = find_subject(name)
    if subject.item.kind != "tfjs":
        assert bool(subject.calls) == (name not in NOTHING_TO_RUN)
    for pin in UNANSWERED.get(name, ()):
        assert set(pin.loaders.split()) <= set(loaders_of(subject))
    for key in REFUSALS:
        if len(key) == 3 and key[1] == name:
            assert key[2] in subject.calls
    for loader in loaders_of(subject):
        answers, errors = original_answers(subject, loader), expected_errors(name, loader)
        if "load" in errors:
            continue
        for key in subject.calls.keys() - errors.keys():
            assert has_a_value(answers[key]), f"{loader}, {key}"


def has_a_value(answer):
    """Tell whether an answer holds more than NaNs, which a wrong graph would give too."""
    arrays = [array for arrays in answer.values() for array in arrays or ()]
    return any(a.dtype.kind != "f" or np.isfinite(a).any() for a in arrays)


@pytest.mark.skipif(KINDS.keys() == EXPORTS.keys(), reason="TFMSG_CORPUS is not set")
def test_every_pin_belongs_to_a_case():
    assert UNANSWERED.keys() | NOTHING_TO_RUN <= KINDS.keys() - EXPORTS.keys()
    assert {key[:2] for key in REFUSALS} <= {tuple(case.values) for case in CASES}


@pytest.mark.parametrize(
    ("answer", "errors", "complaint"),
    [
        (Failure("no kernel"), {}, "of the original fails: no kernel"),
        (Failure("no kernel"), {"serve": "no checkpoint"}, "for another reason"),
        ({"y": [np.ones(1)]}, {"serve": "no kernel"}, "no longer fails"),
    ],
)
def test_the_judge_notices_a_loader_that_stops_or_starts_answering(answer, errors, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_fails_as_pinned({"load": {}, "serve": answer}, errors, "cpp")


def findings_for(*nodes):
    """Check a graph of Neg nodes, each given as its name and the name of its missing input."""
    graph = tfmsg.GraphDef()
    for name, missing in nodes:
        node = graph.proto.node.add(name=name, op="Neg", input=[missing])
        node.attr["T"].type = tfmsg.DT_FLOAT
    return tfmsg.check(graph).findings


def test_a_new_finding_does_not_hide_behind_an_old_one_of_its_kind():
    known = findings_for(("a", "x"))
    (other_cause,) = new_findings(findings_for(("a", "y")), known)
    assert "'y'" in other_cause
    (other_place,) = new_findings(findings_for(("a", "x"), ("b", "x")), known)
    assert other_place.endswith(" b")


def test_an_old_finding_is_known_under_new_names():
    found = findings_for(("again/call/a_1", "again/x"))
    assert found
    assert not new_findings(found, findings_for(("a", "x")), prefix="again/")


def change_a_result(meta_graph):
    for function in meta_graph.graph_def.library.function:
        for node in function.node_def:
            node.op = "Cos" if node.op == "Sin" else node.op


def forget_the_gradients(meta_graph):
    for function in meta_graph.graph_def.library.function:
        for node in function.node_def:
            node.attr.pop("_gradient_op_type", None)


def forget_the_traces(meta_graph):
    for node in meta_graph.object_graph_def.nodes:
        if node.HasField("function"):
            node.function.ClearField("concrete_functions")


def forget_the_saver(meta_graph):
    meta_graph.ClearField("saver_def")


@pytest.mark.parametrize(
    ("name", "damage", "complaint"),
    [
        pytest.param(name, damage, complaint, marks=pytest.mark.xdist_group(name))
        for name, damage, complaint in [
            ("module_shared_control_flow", change_a_result, "eager, serving_default"),
            ("module_custom_gradient", forget_the_gradients, "eager, .'gradients'"),
            ("module_swish", forget_the_traces, "eager, .'function'"),
            ("module_swish", forget_the_saver, "session, serving_default"),
        ]
    ],
)
def test_the_judge_notices_damage(name, damage, complaint, tmp_path):
    subject = find_subject(name)
    model = tfmsg.load(subject.path)
    damage(model.message.proto.meta_graphs[0])
    with pytest.raises(AssertionError, match=complaint):
        judge(subject, saved(model, subject, tmp_path / "out"))
