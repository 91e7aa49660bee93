"""A tiny input that claims a great deal is refused under a cap on memory and processor time."""

import subprocess
import sys

import pytest

pytest.importorskip("resource")

CAPPED = """
import gzip, resource, tarfile, numpy, tfmsg
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
try:
    {}
except tfmsg.Error as error:
    print(error.code)
"""

DOUBLING_CALLS = """\
functions = [{"signature": {"name": f"f{i}"}, "node_def": [
        {"name": name, "op": f"f{i - 1}" if i else "NoOp"} for name in "ab"]} for i in range(60)]
    graph = tfmsg.GraphDef(node=[{"name": "n", "op": "f59"}], library={"function": functions})
    tfmsg.inline(graph)"""

CASES = {
    "tensor": "tfmsg.to_numpy(tfmsg.TensorProto(dtype=1, tensor_shape={'dim': [{'size': 2**40}]}))",
    "length": r"tfmsg.GraphDef.FromString(b'\x0a\xff\xff\xff\xff\x07')",
    "text nesting": "tfmsg.messages.FullTypeDef.from_text('args {' * 10**5)",
    "json nesting": """tfmsg.messages.FullTypeDef.from_json('{"args": [' * 10**5)""",
    "list length": """tfmsg.node_types(
        tfmsg.NodeDef(op="AddN", attr={"N": {"i": 2**30}, "T": {"type": 1}}))""",
    "inlining": DOUBLING_CALLS,
    "gzip of 64 GiB": "tfmsg.load(gzip.compress(bytes(2**24)) * 2**12)",
    "tar of 64 GiB": """(info := tarfile.TarInfo("saved_model.pb")).size = 2**36
    tfmsg.load(gzip.compress(info.tobuf()) + gzip.compress(bytes(2**24)) * 2**12)""",
}


@pytest.mark.parametrize("name", CASES)
def test_the_refusal_is_quick(name):
    command = [sys.executable, "-c", CAPPED.format(CASES[name])]
    assert subprocess.check_output(command, text=True) in ("RESOURCE_EXHAUSTED\n", "DATA_LOSS\n")
