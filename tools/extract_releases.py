"""Record what each TensorFlow release accepts, in tfmsg/ops/releases/.

    python -m tools.extract_releases RELEASE... [--python EXECUTABLE] [--source PATH] [--check]

RELEASE is such as 2.23. pip fetches its first Linux wheel, unless --source names a wheel or an
installed folder. Releases before 2.12 need Python 3.7.

A release's .binpb is an OpList of the ops that it adds or changes. index.json has the ops that it
removes, what its library answers when it is given small graphs to import, and the kinds of Python
value that its SavedModels can hold. kernels.json has what a CPU can run of each op, at each release
that changes it.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfmsg.ops import _releases
from tfmsg.ops._kernels import cpu_support
from tfmsg.schema import REF_OFFSET, pb
from tfmsg.wire._parse import parse, serialize
from tools.extract_kernels import extract_kernels
from tools.extract_ops import extract, find_library, unpack

FOLDER = Path(_releases.__file__).with_name("releases")

# 2.0 has no separate CPU build, and 2.16.0 was never published.
IRREGULAR = {"2.0": "tensorflow==2.0.0", "2.16": "tensorflow-cpu==2.16.1"}

STRUCT_PROTO = re.compile(
    rb"\n%tensorflow/core/protobuf/struct\.proto\x12.*?b\x06proto3", re.DOTALL
)

# A child process runs this, since an old library loads only into the Python it was built for.
PROBE = """
import ctypes, json, os, sys
from ctypes import c_void_p

class Buffer(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", ctypes.c_size_t), ("free", c_void_p)]

def call(name, *args, returns=c_void_p):
    function = getattr(library, name)
    function.restype = returns
    result = function(*args)
    return c_void_p(result) if returns is c_void_p else result

def imports(data):
    buffer = call("TF_NewBufferFromString", data, ctypes.c_size_t(len(data)))
    options = call("TF_NewImportGraphDefOptions")
    call("TF_GraphImportGraphDef", call("TF_NewGraph"), buffer, options, status)
    return call("TF_GetCode", status, returns=ctypes.c_int) == 0

library = ctypes.CDLL(sys.argv[1])
status, versions = call("TF_NewStatus"), Buffer()
call("TF_GraphVersions", call("TF_NewGraph"), ctypes.byref(versions), status)
print(json.dumps({
    "release": call("TF_Version", returns=ctypes.c_char_p).decode(),
    "versions": ctypes.string_at(versions.data, versions.length).hex(),
    "imports": [imports(bytes.fromhex(graph)) for graph in json.load(sys.stdin)],
}), flush=True)
os._exit(0)  # Some releases crash as they unload.
"""


class Record(NamedTuple):
    facts: dict[str, Any]
    ops: dict[str, bytes]
    kernels: dict[str, Any]


def by_name(ops: Iterable[pb.OpDef]) -> dict[str, bytes]:
    return {op.name: serialize(op, deterministic=True) for op in ops}


def placeholder(dtype: int, **attrs: pb.AttrValue) -> str:
    attrs["dtype"] = pb.AttrValue(type=dtype)
    return serialize(pb.GraphDef(node=[pb.NodeDef(name="x", op="Placeholder", attr=attrs)])).hex()


def probe(name: str, folder: Path, python: str) -> dict[str, Any]:
    dtypes = range(1, REF_OFFSET)
    graphs = [placeholder(1, no_such_attr=pb.AttrValue(i=1)), *map(placeholder, dtypes)]
    command = [python, "-c", PROBE, str(find_library(folder).resolve())]
    done = subprocess.run(command, input=json.dumps(graphs), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{python} cannot probe {name}; try another --python\n{done.stderr}")
    answer = json.loads(done.stdout)
    if not answer["release"].startswith(f"{name}."):
        sys.exit(f"the source is TensorFlow {answer['release']}, not {name}")
    takes_unknown_attr, *takes_dtype = answer["imports"]
    if not takes_dtype[0]:
        sys.exit(f"{name} does not even import a float placeholder, so its answers mean nothing")
    return {
        "wheel": answer["release"],
        "graph_version": parse(pb.VersionDef, bytes.fromhex(answer["versions"])).producer,
        "dtypes": list(itertools.compress(dtypes, takes_dtype)),
        "rejects_unknown_attrs": not takes_unknown_attr,
    }


def read_structures(name: str, folder: Path) -> dict[str, Any]:
    """What a StructuredValue can hold, by the schema that is compiled into the libraries."""
    for path in sorted(folder.rglob("*.so*"), key=lambda path: "framework" not in path.name):
        if match := STRUCT_PROTO.search(path.read_bytes()):
            messages = {m.name: m for m in FileDescriptorProto.FromString(match[0]).message_type}
            classes = messages["TypeSpecProto"].enum_type[0].value
            return {
                "structure_fields": sorted(f.number for f in messages["StructuredValue"].field),
                "type_spec_classes": sorted(value.number for value in classes),
            }
    sys.exit(f"no library of {name} holds the schema of struct.proto")


def download(name: str, python: str, folder: Path) -> Path:
    requirement = IRREGULAR.get(name, f"tensorflow-cpu=={name}.0")
    pip = [python, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    if subprocess.run([*pip, "--dest", str(folder), requirement]).returncode:
        sys.exit(f"pip cannot fetch {requirement} for {python}; try another --python")
    return next(folder.glob("*.whl"))


def examine(name: str, source: Path | None, python: str) -> Record:
    with tempfile.TemporaryDirectory() as scratch:
        source = source or download(name, python, Path(scratch))
        if source.is_file():
            unpack(source, Path(scratch))
            source = Path(scratch)
        facts = probe(name, source, python) | read_structures(name, source)
        ops = extract(source, python).op
        return Record(facts, by_name(ops), extract_kernels(find_library(source), ops, python))


def stored() -> dict[str, Record]:
    if not (FOLDER / "index.json").exists():
        return {}
    index = json.loads((FOLDER / "index.json").read_text())
    records = {}
    for release in _releases.releases():
        ops = by_name(_releases.ops_of(release))
        kernels = {op: support for op in ops if (support := cpu_support(op, release))}
        records[release.name] = Record(index[release.name], ops, kernels)
    return records


def encode(records: dict[str, Record]) -> dict[str, bytes]:
    """The content of each file."""
    files, index = {}, {}
    before: dict[str, bytes] = {}
    kernels_before: dict[str, Any] = {}
    kernel_changes: dict[str, dict[str, Any]] = defaultdict(dict)
    for name in sorted(records, key=lambda name: [*map(int, name.split("."))]):
        facts, ops, kernels = records[name]
        changed = [parse(pb.OpDef, ops[op]) for op in sorted(ops) if ops[op] != before.get(op)]
        files[f"{name}.binpb"] = serialize(pb.OpList(op=changed), deterministic=True)
        index[name] = facts | {"removed": sorted(before.keys() - ops.keys())}
        for op in kernels.keys() | kernels_before.keys():
            if kernels.get(op) != kernels_before.get(op):
                kernel_changes[op][name] = kernels.get(op)
        before, kernels_before = ops, kernels
    files["index.json"] = json_lines(index, (", ", ": "))
    files["kernels.json"] = json_lines(dict(sorted(kernel_changes.items())), (",", ":"))
    return files


def json_lines(entries: dict[str, Any], separators: tuple[str, str]) -> bytes:
    """A JSON object with one entry on each line, so that its changes are easy to review."""
    lines = [
        f' "{key}": {json.dumps(value, separators=separators)}' for key, value in entries.items()
    ]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("releases", nargs="+", metavar="RELEASE")
    parser.add_argument("--python", default=sys.executable, help="one that the wheels support")
    parser.add_argument("--source", type=Path, help="a wheel or an installed folder")
    parser.add_argument("--check", action="store_true", help="fail if the files are out of date")
    options = parser.parse_args()
    records = stored()
    for name in options.releases:
        records[name] = examine(name, options.source, options.python)
        print(f"{name}: {len(records[name].ops)} ops, {records[name].facts}")
    for file, data in encode(records).items():
        if not options.check:
            (FOLDER / file).write_bytes(data)
        elif not (FOLDER / file).exists() or (FOLDER / file).read_bytes() != data:
            sys.exit(f"{FOLDER / file} is out of date")


if __name__ == "__main__":
    main()
