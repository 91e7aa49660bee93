"""`check` against TensorFlow's loaders, on real models with one field cleared or changed.

`check` must fail every mutant that a loader refuses, except those in MISSED. TFMSG_MUTANT_SEED
chooses other mutants. Every later kind of record should come with a model here.
"""

import copy
import os
import shutil

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tfmsg
from tests.conformance import corpus
from tests.conformance.judge_exports import EXPORTS
from tests.conformance.judge_pins import expected_errors
from tests.conformance.load_judge import LOADERS, LoadJudge, in_new_process
from tests.conformance.mutants import mutate
from tests.conformance.varied_models import MAKERS

USUAL_SEED = "0"
SEED = os.environ.get("TFMSG_MUTANT_SEED", USUAL_SEED)
MUTANTS_EACH = 40
LARGEST_MODEL = 40_000  # Bytes. A larger one has the same kinds of field, and loads more slowly.

# The mutants of the usual seed that tf.saved_model.load refuses and `check` passes.
MISSED = {
    # Without an object graph the model loads as TensorFlow 1, where nothing feeds the asset's path.
    "serving-hp2-tf2": {".object_graph_def: cleared"},
    # A cleared shape declares a scalar, which the output is not.
    "serving-hp2-trt": {
        ".signature_def['regress_x_to_y'].outputs['outputs'].tensor_shape: cleared"
    },
    "sts-estimator": {".signature_def['serving_default'].outputs['scores'].tensor_shape: cleared"},
}

# `check` fails these as they are, so it would fail any mutant too.
BROKEN = {"explorer-simple-add", "tf-trt2", "tf-uninit-variable"}

SMALL_MODELS = {
    item.name: item
    for item in corpus.items(["savedmodel"])
    if item.file.name == "saved_model.pb" and item.file.stat().st_size <= LARGEST_MODEL
}


@pytest.fixture(scope="module")
def judge():
    judge = LoadJudge()
    yield judge
    judge.close()


def passes(folder, tags):
    try:
        return tfmsg.check(tfmsg.load(folder, tags=list(tags)), tf.__version__).ok
    except tfmsg.Error:
        return False


def loaders_that_load(name):
    return [loader for loader in LOADERS if "load" not in expected_errors(name, loader.__name__)]


def read_original(name, folder):
    """Put the model in `folder`, and return its message, which gives the same mutants each run."""
    if name in MAKERS:
        in_new_process(MAKERS[name], folder)  # Functions are named by a counter of the process.
    else:
        shutil.copytree(SMALL_MODELS[name].path, folder, copy_function=shutil.copyfile)
    original = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    if name in MAKERS:  # TensorFlow writes the functions in the order of a hash table.
        original.meta_graphs[0].graph_def.library.function.sort(key=lambda f: f.signature.name)
    return original


@pytest.mark.parametrize("name", [*MAKERS, *(name for name in SMALL_MODELS if name not in BROKEN)])
def test_check_fails_the_mutants_that_tensorflow_refuses(name, judge, tmp_path):
    folder, loaders = tmp_path / name, loaders_that_load(name)
    original = read_original(name, folder)
    tags = original.meta_graphs[0].meta_info_def.tags
    assert judge.refusal(loaders, folder, tags) is None
    assert passes(folder, tags)

    refused, missed = 0, {}
    for number in range(MUTANTS_EACH):
        mutant = copy.deepcopy(original)
        change = mutate(mutant, f"{SEED} {name} {number}")
        (folder / "saved_model.pb").write_bytes(mutant.SerializeToString())
        tags = mutant.meta_graphs[0].meta_info_def.tags
        if refusal := judge.refusal(loaders, folder, tags):
            refused += 1
            if passes(folder, tags):
                missed[change] = refusal

    assert refused, "no loader refused a mutant, so `check` was never tried"
    listed = MISSED.get(name, set())
    unlisted = [f"{change}\n    {missed[change]}" for change in sorted(missed.keys() - listed)]
    assert not unlisted, "\n".join(["`check` passed these mutants:", *unlisted])
    if SEED == USUAL_SEED:
        assert not listed - missed.keys(), "these are no longer missed: take them out of MISSED"


@pytest.mark.skipif(not SMALL_MODELS, reason="TFMSG_CORPUS is not set")
def test_the_lists_name_the_right_models():
    assert MISSED.keys() <= (MAKERS.keys() | SMALL_MODELS.keys()) - BROKEN
    for name in BROKEN:
        item = SMALL_MODELS[name]
        assert not passes(item.path, item.meta_graph().meta_info_def.tags), name


@pytest.mark.parametrize("name", [*MAKERS, *(n for n in EXPORTS if "keras" not in n)])
def test_a_fresh_export_has_no_findings(name, tmp_path):
    (MAKERS | EXPORTS)[name](tmp_path / "model")
    assert tfmsg.check(tmp_path / "model", tf.__version__).findings == ()


@corpus.every(
    [item for item in corpus.items(["savedmodel"]) if loaders_that_load(item.name) == [*LOADERS]]
)
def test_a_model_that_every_loader_loads_has_no_errors(item):
    assert passes(item.path, item.meta_graph().meta_info_def.tags)
