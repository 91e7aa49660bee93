"""Fuzzes the native engine against its Python twin, under AddressSanitizer and UBSan.

`python -m tests.functions.fuzz [--seed S] [--cases N]` compiles a sanitized copy of the engine and
starts itself again with that. A failure names the seed that repeats it. Needs GCC and Linux.
"""

import argparse
import collections
import contextlib
import importlib.util
import os
import random
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

from tests.functions.encodings import damaged, scrambled
from tests.functions.engines import outcome, python_engine
from tests.functions.random_functions import random_case
from tfmsg import limits
from tfmsg.functions import _index
from tfmsg.functions._engine import _twin

ROOT = Path(__file__).parents[2]
SANITIZED = ROOT / "build" / "fuzz" / "engine.so"


def compare(seed):
    """One function in four encodings. Gives what became of each; raises if the engines differ."""
    rng = random.Random(seed)
    library, attrs = random_case(seed, absurd=True)
    plain = library.SerializeToString(deterministic=True)
    valid = [plain, scrambled(rng, library), scrambled(rng, library, unknown=True)]
    outcomes = []
    for data in (*valid, damaged(rng, rng.choice(valid))):
        with python_engine():
            expected = outcome(data, attrs)
        # A valid encoding is the native engine's own work, never handed to the twin.
        alone = mock.patch.object(_twin, "instantiate", None)
        with alone if data in valid else contextlib.nullcontext():
            found = outcome(data, attrs)
        assert found == expected, f"seed {seed}: the engines differ on {data.hex()}"
        outcomes.append(found)
    assert outcomes[0] == outcomes[1], f"seed {seed}: the encoding changed the result"
    with mock.patch.object(limits, "MAX_EXPANSION", rng.randint(0, 40) - len(plain)):
        with python_engine():
            expected = outcome(plain, attrs)
        assert outcome(plain, attrs) == expected, f"seed {seed}: the engines count differently"
    _index.native.compile_signature(damaged(rng, library.function[0].signature.SerializeToString()))
    return ["nodes" if len(found) == 3 else found[0].__name__ for found in outcomes]


def _fuzz(seeds):
    spec = importlib.util.spec_from_file_location("engine", SANITIZED)
    _index.native = importlib.util.module_from_spec(spec)
    tally = collections.Counter()
    with SANITIZED.with_name("last-seed").open("w") as note:
        for seed in seeds:
            note.seek(0)
            print(seed, file=note, flush=True)  # A sanitizer ends the process without a word on it.
            tally.update(compare(seed))
    print(f"The engines agree on {tally.total():,} inputs: {dict(tally.most_common())}")


def _start_sanitized(seed, cases):
    SANITIZED.parent.mkdir(parents=True, exist_ok=True)
    warnings = ["-std=c11", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    checks = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    python = ["-DPy_LIMITED_API=0x030b0000", "-isystem", sysconfig.get_path("include")]
    sources = sorted((ROOT / "tfmsg" / "_speedups").glob("engine*.c"))
    build = ["gcc", "-shared", "-fPIC", *warnings, *checks, *python, *sources, "-o", SANITIZED]
    subprocess.run(build, check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    # CPython never frees all of its memory; test_native.py looks for the engine's own leaks.
    settings = {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
    command = [
        sys.executable,
        "-m",
        __spec__.name,
        "--sanitized",
        f"--seed={seed}",
        f"--cases={cases}",
    ]
    if subprocess.run(command, env=os.environ | settings, cwd=ROOT).returncode:
        last = SANITIZED.with_name("last-seed").read_text().strip()
        sys.exit(f"To repeat the failure: make fuzz SEED={last} CASES=1")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--sanitized", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sanitized:
        _fuzz(range(options.seed, options.seed + options.cases))
    else:
        _start_sanitized(options.seed, options.cases)


if __name__ == "__main__":
    main()
