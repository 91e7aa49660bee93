"""Timing, and the rows of the result table."""

import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).parent.parent / "build" / "bench"

_EXPORT_RESNET50 = """
import sys, tf_keras
tf_keras.utils.set_random_seed(0)
tf_keras.applications.ResNet50(weights=None).save(sys.argv[1])
"""

_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, status)
"""


@dataclass(frozen=True)
class Row:
    """Two costs. The target is to be `gain` times cheaper, or within `within` times the peer."""

    job: str
    ours: float
    peer: float
    unit: str = "s"
    gain: float | None = None
    within: float | None = None

    def __str__(self) -> str:
        ratio, target, met = f"{self.peer / self.ours:.1f} times less", "none", True
        if self.within is not None or self.ours > self.peer:
            ratio = f"{self.ours / self.peer:.2f} times as much"
        if self.within is not None:
            target, met = f"within {self.within:g}", self.ours <= self.within * self.peer
        if self.gain is not None:
            target, met = f"{self.gain:g} times less", self.ours * self.gain <= self.peer
        cells = self.job, self._amount(self.ours), self._amount(self.peer), ratio, target
        return f"| {' | '.join(cells)}{'' if met else ': missed'} |"

    def _amount(self, value: float) -> str:
        if self.unit == "nodes":
            return f"{value:,.0f} nodes"
        if self.unit != "s":
            return f"{value:,.1f} {self.unit}"
        for unit, scale in ("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3):
            if value < 999.5 * scale:
                return f"{value / scale:.3g} {unit}"
        return f"{value:.3g} s"


def best_of(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each job's best time in seconds. They take turns, so that all meet the same noise."""
    times = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def cpu_times(*jobs: Callable[[], object], rounds: int = 7, calls: int = 1) -> list[float]:
    """Each job's best CPU time in seconds, for one of the `calls` that it makes."""
    timers = [timeit.Timer(job, timer=time.process_time) for job in jobs]
    times = [[timer.timeit(1) for timer in timers] for _ in range(rounds)]
    return [min(column) / calls for column in zip(*times, strict=True)]


def run_process(command: Sequence[object], *, ok: Container[int] = (0,)) -> tuple[float, float]:
    """The wall time in seconds and the peak memory in MiB of a whole process."""
    # A child's peak starts at its parent's size, so a small process stands in between.
    measure = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(measure, capture_output=True, text=True, check=True)
    seconds, peak, status = done.stdout.split()
    if int(status) not in ok or (int(status) and "Traceback" in done.stderr):
        raise RuntimeError(f"{command} exited with {status}:\n{done.stderr[-2000:]}")
    return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def process_cpu_times(*commands: Sequence[object], rounds: int = 15) -> list[float]:
    """The best CPU time in seconds of each whole process. They take turns."""

    def measure(command: Sequence[object]) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    times = [[measure(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def resnet50() -> Path:
    """A tf_keras ResNet50 SavedModel with random weights, exported on first use."""
    return exported("resnet50", _EXPORT_RESNET50)


def exported(name: str, script: str) -> Path:
    """The folder of a model, which `script` saves to its one argument on first use."""
    path = BUILD / name
    if not path.exists():
        partial = path.with_suffix(".partial")
        command = [sys.executable, "-c", script, str(partial)]
        subprocess.run(command, check=True, capture_output=True)
        partial.rename(path)
    return path
