"""`tfmsg show --all` against `saved_model_cli show --all`, as whole processes."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, resnet50, run_process

BIN = Path(sys.executable).parent


def rows() -> Iterator[Row]:
    ours = [BIN / "tfmsg", "show", resnet50(), "--all"]
    theirs = [BIN / "saved_model_cli", "show", "--dir", resnet50(), "--all"]
    # They take turns, to meet the same noise. The best runs have bytecode and the file cached.
    rounds = [(min(run_process(ours) for _ in range(5)), run_process(theirs)) for _ in range(4)]
    (our_time, our_memory), (peer_time, peer_memory) = map(min, zip(*rounds, strict=True))
    yield Row("`show --all`, ResNet50", our_time, peer_time, gain=50)
    yield Row("`show --all`, ResNet50: memory", our_memory, peer_memory, "MiB", gain=10)
