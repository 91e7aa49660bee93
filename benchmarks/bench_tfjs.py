"""Converting for TensorFlow.js, against the first steps of the official converter.

If TFJS_PYTHON names a Python that has the `tensorflowjs` package, the models of both converters
are also compared in the runtime, which `make conformance` installs.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tfmsg
from benchmarks.bench_simplify import FREEZE_AND_GRAPPLER
from benchmarks.harness import BUILD, Row, resnet50, run_process

_OFFICIAL = """
import contextlib, sys, tensorflowjs
for model in sys.argv[1:]:
    with contextlib.suppress(Exception):
        tensorflowjs.converters.convert_tf_saved_model(model, f"{model}-official")
"""
_CALLS = 200


def rows() -> Iterator[Row]:
    model, folder, file = resnet50(), BUILD / "web_model", BUILD / "frozen.pb"
    ours, peer = [], []
    for _ in range(2):  # In turns, so that both meet the same noise.
        for _ in range(3):
            ours.append(run_process([sys.executable, "-m", "tfmsg", "tfjs", model, "-o", folder]))
            shutil.rmtree(folder)
        peer.append(run_process([sys.executable, "-c", FREEZE_AND_GRAPPLER, model, file]))
        file.unlink()
    (seconds, peak), (peer_seconds, peer_peak) = (
        map(min, zip(*runs, strict=True)) for runs in (ours, peer)
    )
    job = "ResNet50 for TensorFlow.js"
    yield Row(f"{job}, against TensorFlow's freezer and Grappler", seconds, peer_seconds, gain=15)
    yield Row(f"{job}, peak memory", peak, peer_peak, "MiB", gain=8)
    if python := os.environ.get("TFJS_PYTHON"):
        with tempfile.TemporaryDirectory() as scratch:
            yield from against_official(python, Path(scratch))


def against_official(python: str, scratch: Path) -> Iterator[Row]:
    """Count the test networks that each converter gets right, and compare those that both do."""
    import keras
    import tf_keras

    from tests.conformance.test_tfjs import NETWORKS, export_network
    from tests.conformance.tfjs_runtime import (
        RuntimeFailure,
        assert_same,
        run_in_node,
        time_in_node,
    )

    models = {}
    for library in keras, tf_keras:
        for name in NETWORKS.split():
            folder = scratch / f"{name}-{library.__name__}"
            with contextlib.redirect_stdout(sys.stderr):
                models[folder] = export_network(name, library, folder)
            tfmsg.save_tfjs(folder, f"{folder}-tfmsg")
    subprocess.run([python, "-c", _OFFICIAL, *models], check=True, capture_output=True)

    right, totals = [0, 0], [[0.0, 0.0] for _ in range(3)]
    for folder, (feeds, expected) in models.items():
        files = [Path(f"{folder}-{side}", "model.json") for side in ("tfmsg", "official")]
        good = []
        for side, file in enumerate(files):
            with contextlib.suppress(RuntimeFailure, AssertionError):
                assert_same(run_in_node(file, feeds[:1])[0], expected[0])
                good.append(file)
                right[side] += 1
        if good == files:
            for side, file in enumerate(files):
                totals[0][side] += sum(tfmsg.load(file).ops.values())
                totals[1][side] += sum(each.stat().st_size for each in file.parent.iterdir()) / 1024
                totals[2][side] += time_in_node(file, feeds[:1] * _CALLS)
    nodes, sizes, calls = totals
    job = f"Of {len(models)} networks, tfmsg gets {right[0]} right, the official one {right[1]}"
    yield Row(f"{job}; the nodes of those", nodes[0], nodes[1], "nodes", within=0.7)
    yield Row("Their size", sizes[0], sizes[1], "KiB")
    yield Row("A call of each in the runtime", calls[0], calls[1], within=1)
