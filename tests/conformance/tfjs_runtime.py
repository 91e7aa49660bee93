"""Running models in the real TensorFlow.js, under Node or in headless Chromium.

TFJS_HOME names the folder in which npm has installed it. `make conformance` sets that up.
"""

import atexit
import functools
import http.server
import json
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
HOME = Path(os.environ.get("TFJS_HOME", HERE.parent.parent / "build" / "tfjs")).absolute()
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

_TYPES = {"f": "float32", "i": "int32", "u": "int32", "b": "bool", "O": "string", "S": "string"}
_BROWSER_SECONDS = 300
_BROWSER_FLAGS = """
    --headless --no-first-run --disable-quic --disable-background-networking --disable-sync
    --disable-component-update --use-angle=swiftshader --enable-unsafe-swiftshader
"""
_PAGE = """<!doctype html>
<script src="tf.min.js"></script>
<script type="module">
import { callModel } from "./tfjs_calls.mjs";
let answer;
try {
  if (!(await tf.setBackend("webgl"))) throw new Error("this browser has no WebGL");
  tf.env().set("WEBGL_CPU_FORWARD", false); // Else small tensors never reach a shader.
  const request = await (await fetch("request.json")).json();
  answer = await callModel(tf, await tf.loadGraphModel("model/model.json"), request);
} catch (error) {
  answer = { error: error.stack };
}
await fetch("answer", { method: "POST", body: JSON.stringify(answer) });
</script>
"""


class RuntimeFailure(Exception):
    """TensorFlow.js threw an error."""


def _encode(array):
    array = np.asarray(array)
    dtype, values = _TYPES[array.dtype.kind], array.ravel().tolist()
    if dtype == "string":
        values = [value.decode() for value in values]
    elif dtype == "float32":
        values = [value if np.isfinite(value) else json.dumps(value) for value in values]
    return {"dtype": dtype, "shape": array.shape, "values": values}


def _decode(tensor):
    if tensor["dtype"] == "string":
        array = np.array([value.encode() for value in tensor["values"]], object)
    else:
        array = np.array([float(value) for value in tensor["values"]]).astype(tensor["dtype"])
    return array.reshape(tensor["shape"])


def _request(feeds, is_async, **more):
    encoded = [{key: _encode(array) for key, array in feed.items()} for feed in feeds]
    return json.dumps({"feeds": encoded, "isAsync": is_async, **more})


def _answers(text):
    reply = json.loads(text)
    if "error" in reply:
        raise RuntimeFailure(reply["error"])
    return [{key: _decode(tensor) for key, tensor in each.items()} for each in reply["answers"]]


@functools.cache
def _node():
    command = ["node", HERE / "tfjs_node.mjs", HOME]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.kill)
    return process


def _ask_node(file, feeds, is_async=True, outputs=None):
    node = _node()
    request = _request(feeds, is_async, file=str(Path(file).absolute()), outputs=outputs)
    print(request, file=node.stdin, flush=True)
    return node.stdout.readline()


def run_in_node(file, feeds, is_async=True, outputs=None):
    """Load a `model.json`, and return its outputs by key for each dict of `feeds`."""
    return _answers(_ask_node(file, feeds, is_async, outputs))


def time_in_node(file, feeds):
    """Return the seconds that the quickest of the calls takes."""
    return min(json.loads(_ask_node(file, feeds))["seconds"])


def run_in_browser(file, feeds, is_async=True):
    """Do what `run_in_node` does on the WebGL backend, with the model served from localhost."""
    replies = queue.Queue()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            replies.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *args):
            pass

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        site = Path(scratch, "site")
        shutil.copytree(Path(file).parent, site / "model")
        shutil.copy(HOME / "node_modules/@tensorflow/tfjs/dist/tf.min.js", site)
        shutil.copy(HERE / "tfjs_calls.mjs", site)
        (site / "index.html").write_text(_PAGE)
        (site / "request.json").write_text(_request(feeds, is_async))
        handler = functools.partial(Handler, directory=site)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            browser = _open_browser(f"http://127.0.0.1:{server.server_port}/", scratch)
            try:
                return _answers(replies.get(timeout=_BROWSER_SECONDS))
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                browser.wait()
                server.shutdown()


def _open_browser(url, scratch):
    flags = [*_BROWSER_FLAGS.split(), f"--user-data-dir={scratch}/profile"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:  # Chromium does not start as root with its sandbox.
        flags.append("--no-sandbox")
    return subprocess.Popen(
        [CHROMIUM, *flags, url], stderr=subprocess.DEVNULL, start_new_session=True
    )


def assert_same(actual, expected, tolerance=1e-4):
    """Compare the runtime's outputs with TensorFlow's, which may have wider types."""
    assert actual.keys() == expected.keys()
    for key, wanted in expected.items():
        found, wanted = actual[key], np.asarray(wanted)
        if wanted.dtype.name == "bfloat16":
            wanted = wanted.astype(np.float32)
        assert found.shape == wanted.shape, key
        assert _TYPES[found.dtype.kind] == _TYPES[wanted.dtype.kind], key
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-2)
            np.testing.assert_allclose(
                found, wanted, tolerance, tolerance * scale / 10, err_msg=key
            )
        else:
            np.testing.assert_array_equal(found, wanted, key)
