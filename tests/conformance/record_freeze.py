"""Save some freezing cases, and what their variables hold once TensorFlow has loaded them."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.conformance.freeze_cases import FREEZABLE, REFUSED
from tests.transforms.frozen_models import COMPARED

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "freeze"

NAMES = [*COMPARED, "awkward_keys", "every_type", *REFUSED]


def record(folder):
    for name in NAMES:
        (FREEZABLE.get(name) or REFUSED[name][0])(folder / name)
        if name in COMPARED:
            with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
                tf.compat.v1.saved_model.load(session, ["serve"], str(folder / name))
                np.savez(folder / name / "loaded.npz", **session.run(dict(variables(graph))))


def variables(graph):
    for op in graph.get_operations():
        if op.type == "VariableV2":
            yield op.name, op.outputs[0]
        elif op.type == "VarHandleOp":
            dtype = op.get_attr("dtype")
            yield op.name, tf.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=dtype)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
        shutil.make_archive(str(ARCHIVE), "xztar", folder, owner="root", group="root")
