"""List the ops of TensorFlow.js, and the attrs that it reads, from its installed package."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from tools.generated import ROOT, update

OUTPUT = "tfmsg/transforms/_tfjs/runtime_ops.json"

# The lists are ES modules in a package that does not declare itself as such.
_PRINT_LISTS = """
import { readFileSync } from "node:fs";
const load = (file) => import(`data:text/javascript;base64,${readFileSync(file, "base64")}`);
const lists = await Promise.all(process.argv.slice(1).map(load));
console.log(JSON.stringify(lists.flatMap((list) => list.json)));
"""


def read_ops(package: Path) -> list[dict[str, Any]]:
    """Return the ops that the model loader maps. The package has more lists than it uses."""
    folder = package / "dist" / "operations"
    mapper = (folder / "operation_mapper.js").read_text()
    files = [f"{folder / name}.js" for name in re.findall(r"from '\./(op_list/\w+)'", mapper)]
    command = ["node", "--input-type=module", "--eval", _PRINT_LISTS, *files]
    ops: list[dict[str, Any]] = json.loads(subprocess.check_output(command))
    return ops


def describe(op: dict[str, Any]) -> dict[str, Any]:
    """Return an op's category, and the attrs that are not marked as unsupported."""
    read = [attr for attr in op.get("attrs", []) if not attr.get("notSupported")]
    names = [attr.get("tfDeprecatedName", attr["tfName"]) for attr in read]
    return {"category": op["category"], "attrs": sorted(names)}


def main() -> None:
    home = Path(os.environ.get("TFJS_HOME", ROOT / "build" / "tfjs"))
    package = home / "node_modules" / "@tensorflow" / "tfjs-converter"
    version = json.loads((package / "package.json").read_text())["version"]
    ops = {op["tfOpName"]: describe(op) for op in read_ops(package)}
    rows = ",\n".join(f'"{name}": {json.dumps(ops[name])}' for name in sorted(ops))
    text = f'{{"version": "{version}", "ops": {{\n{rows}\n}}}}\n'
    update([(OUTPUT, text.encode())], "make ops", __doc__)


if __name__ == "__main__":
    main()
