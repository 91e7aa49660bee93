"""Record which XLA modules each TensorFlow release reads, in tfmsg/ops/releases/xla.json.

    python -m tools.extract_xla RELEASE... [--python EXECUTABLE] [--source WHEEL]

RELEASE is 2.12 or a later one. The facts come from the C++ headers and the Python in its wheel.
tests/conformance/confirm_xla.py holds them against real runs.
"""

import argparse
import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from tools.extract_releases import FOLDER, download

FILE = FOLDER / "xla.json"

# No wheel states the oldest `version` that it takes, and the first two not even the newest.
EARLY_VERSIONS = {"2.12": [1, 2], "2.13": [2, 5]}
FIRST_VERSION_WITH_BYTECODE = 4
# Newer bytecode keeps an op's attributes as "properties", which the op must be able to read.
LAST_FORMAT_WITHOUT_PROPERTIES = 4
# Older wheels have Shardy's headers, but XlaCallModule does not load its dialect.
FIRST_VERSION_WITH_SHARDY = 10


def examine(name: str, wheel: zipfile.ZipFile) -> dict[str, Any]:
    def text(ending: str) -> str:
        paths = [path for path in wheel.namelist() if path.endswith(ending)]
        return wheel.read(paths[0]).decode() if paths else ""

    def names(pattern: str, header: str) -> list[str]:
        return sorted(set(re.findall(pattern, text(header))))

    maximum = r"(?s)def call_module_maximum_supported_version.*?return (\d+)"
    stated = [FIRST_VERSION_WITH_BYTECODE, *map(int, names(maximum, "tf2xla/python/xla.py"))]
    oldest, newest = EARLY_VERSIONS.get(name, stated)
    facts: dict[str, Any] = {"versions": [oldest, newest]}
    if newest < FIRST_VERSION_WITH_BYTECODE:
        return facts

    (format_version,) = map(int, names(r"kVersion = (\d+)", "Bytecode/Encoding.h"))
    if "readProperties" not in text("VhloOps.h.inc"):
        format_version = min(format_version, LAST_FORMAT_WITHOUT_PROPERTIES)
    ops = names(r'"(vhlo\.\w+)"', "VhloOps.h.inc")
    if newest >= FIRST_VERSION_WITH_SHARDY:
        ops += names(r'"(sdy\.\w+)"', "sdy/ir/ops.h.inc")
    mnemonic = r'getMnemonic\(\) {\s*return {"(\w+)_v1"'
    types, attributes = names(mnemonic, "VhloTypeDefs.h.inc"), names(mnemonic, "VhloAttrs.h.inc")
    if not (ops and types and attributes):
        sys.exit(f"the headers of {name} list no ops, types or attributes of StableHLO")
    return facts | {
        "format_version": format_version,
        "ops": ops,
        "types": types,
        "attributes": attributes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("releases", nargs="+", metavar="RELEASE")
    parser.add_argument("--python", default=sys.executable, help="one that the wheels support")
    parser.add_argument("--source", type=Path, help="a wheel")
    options = parser.parse_args()
    records = json.loads(FILE.read_text()) if FILE.exists() else {}
    for name in options.releases:
        with tempfile.TemporaryDirectory() as scratch:
            path = options.source or download(name, options.python, Path(scratch))
            with zipfile.ZipFile(path) as wheel:
                records[name] = examine(name, wheel)
    in_order = sorted(records, key=lambda name: [*map(int, name.split("."))])
    lines = ",\n".join(f' "{name}": {json.dumps(records[name])}' for name in in_order)
    FILE.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
