"""Install tfmsg as users do, outside the checkout, and run the tests against each installation.

Needs `make dist` first, and python3.11, python3.12 and python3.13 on PATH or in pyenv.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
LARGEST_WHEEL = 2_000_000

ALL_TESTS = ("tests", "docs", "README.md")
MAIN_JOB = ("README.md", "tests/test_examples.py", "tests/specs", "tests/cli/test_show.py")


class Environment(NamedTuple):
    python: str
    source: str
    pins: tuple[str, ...]
    has_compiler: bool
    tests: tuple[str, ...]


ENVIRONMENTS = [
    Environment("3.11", "wheel", ("protobuf==4.25.*", "numpy==1.26.*"), False, ALL_TESTS),
    Environment("3.12", "sdist", ("protobuf==5.*",), False, ALL_TESTS),
    Environment("3.12", "git", ("protobuf==6.*",), False, MAIN_JOB),
    Environment("3.13", "sdist", ("protobuf==6.*",), True, MAIN_JOB),
    Environment("3.13", "git", (), True, ALL_TESTS),
]


def sources() -> dict[str, str]:
    (wheel,), (sdist,) = (ROOT.glob(f"dist/*{suffix}") for suffix in (".whl", ".tar.gz"))
    with zipfile.ZipFile(wheel) as archive:
        missing = {"tfmsg/py.typed", "tfmsg/messages/_classes.pyi"} - set(archive.namelist())
    if missing or wheel.stat().st_size > LARGEST_WHEEL:
        sys.exit(f"the wheel has {wheel.stat().st_size:,} bytes, and lacks: {missing or 'nothing'}")
    return {"wheel": str(wheel), "sdist": str(sdist), "git": f"git+{ROOT.as_uri()}"}


def try_one(environment: Environment, source: str, folder: Path) -> None:
    def run(*command: str | Path, **variables: str) -> None:
        subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)

    for name in "tests", "docs", "examples", "tools":
        shutil.copytree(ROOT / name, folder / name)
    for name in "README.md", "CHANGELOG.md", "pyproject.toml":
        shutil.copy(ROOT / name, folder)
    run(f"python{environment.python}", "-m", "venv", ".venv", PYENV_VERSION=environment.python)
    python = folder / ".venv" / "bin" / "python"
    # A cached wheel would hide whether this source builds.
    install = [
        "-m",
        "pip",
        "install",
        "-q",
        "--no-cache-dir",
        "hypothesis",
        "pytest",
        "safetensors",
    ]
    run(
        python,
        *install,
        source,
        *environment.pins,
        CC="cc" if environment.has_compiler else "false",
    )
    is_native = environment.has_compiler or environment.source == "wheel"
    run(python, "-c", f"import tfmsg; assert tfmsg.NATIVE is {is_native}")
    run(python, "-m", "pytest", "-q", *environment.tests, TFMSG_PURE_PYTHON=str(int(not is_native)))


def main() -> None:
    by_name = sources()
    for environment in ENVIRONMENTS:
        print(environment, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            try_one(environment, by_name[environment.source], Path(folder))


if __name__ == "__main__":
    main()
