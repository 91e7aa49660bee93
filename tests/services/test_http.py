"""Models on web servers of several habits, on loopback. None of them can list a folder."""

import contextlib
import functools
import http.server
import pickle
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tests.formats.test_save import EXAMPLE, companions, contents
from tfmsg.schema import pb

HABITS = ["ranges", "no ranges", "no length", "no HEAD", "bucket"]


class Handler(http.server.BaseHTTPRequestHandler):
    def __init__(self, *args, folder, habit, failing, sent):
        self.folder, self.habit, self.failing, self.sent = folder, habit, failing, sent
        super().__init__(*args)

    def do_HEAD(self):
        return self.send_error(405) if self.habit == "no HEAD" else self.answer()

    def do_GET(self):
        if data := self.answer():
            self.sent.append(len(data))
            with contextlib.suppress(ConnectionError):
                self.wfile.write(data[: len(data) // 2] if self.fails("cut") else data)

    def fails(self, how):
        return any(name in self.path and way == how for name, way in self.failing.items())

    def answer(self):
        file = self.folder / self.path.partition("?")[0].lstrip("/")
        if self.fails("hang up"):
            return None
        if status := next((code for code in (403, 503) if self.fails(code)), None):
            return self.send_error(status)
        if not file.is_file():
            return self.send_error(403 if self.habit == "bucket" else 404)
        data = whole = file.read_bytes()
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span and self.habit not in ("no ranges", "no length"):
            data = whole[int(span[1]) : int(span[2]) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {span[1]}-{span[2]}/{len(whole)}")
        else:
            self.send_response(200)
        if self.habit != "no length":
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def served(folder, habit="ranges", failing=(), sent=None):
    options = {"habit": habit, "failing": dict(failing), "sent": [] if sent is None else sent}
    handler = functools.partial(Handler, folder=folder, **options)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def folder(tmp_path):
    """The example model with an asset, and a shard too large to be fetched in one piece."""
    path = shutil.copytree(EXAMPLE, tmp_path / "site" / "model")
    large = {"large": np.random.default_rng(0).random(400_000)}
    variables = {**tfmsg.load(EXAMPLE).variables, **large}
    tfmsg.save_checkpoint(path / "variables" / "variables", variables, force=True)
    root = pb.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    root.meta_graphs[0].asset_file_def.add(filename="words.txt")
    (path / "saved_model.pb").write_bytes(root.SerializeToString())
    for name in "assets/words.txt", "assets.extra/tf_serving_warmup_requests":
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(name)
    return path


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("name", ["model/saved_model.pb", "model/", "model?token=1"])
def test_a_copy_has_all_that_the_model_names(folder, tmp_path, habit, name):
    output = shutil.copytree(EXAMPLE, tmp_path / "out")
    with served(folder.parent, habit) as url:
        model = tfmsg.load(f"{url}/{name}")
        assert pickle.loads(pickle.dumps(model)).variables == tfmsg.load(folder).variables
        assert not tfmsg.diff(folder, model)
        with pytest.warns(UserWarning, match="could not be seen$"):
            model.save(output, force=True)
    assert companions(output) == companions(folder)


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive(folder, habit, form):
    archive = Path(shutil.make_archive(folder, form, folder))
    with served(folder.parent, habit) as url:
        assert tfmsg.load(f"{url}/{archive.name}").variables == tfmsg.load(folder).variables


def test_one_variable_costs_only_its_own_bytes(folder):
    with served(folder.parent, sent=(sent := [])) as url:
        variables = tfmsg.load_checkpoint(f"{url}/model/variables/variables")
        assert variables["encoder/bias/.ATTRIBUTES/VARIABLE_VALUE"].tolist() == [0.5, -0.5]
    assert sum(sent) < 10_000


@pytest.mark.parametrize("how", [403, 503, "hang up", "cut"])
@pytest.mark.parametrize("name", ["saved_model.pb", "variables.index", "variables.data", "words"])
def test_a_failed_request_is_no_absent_file(folder, tmp_path, name, how):
    output = shutil.copytree(EXAMPLE, tmp_path / "out")
    with served(folder.parent, failing={name: how}) as url, pytest.raises(tfmsg.UnavailableError):
        tfmsg.load(f"{url}/model/saved_model.pb").save(output, force=True)
    assert contents(output) == contents(EXAMPLE)


@pytest.mark.parametrize("job", [tfmsg.check, tfmsg.freeze, tfmsg.list_variables])
def test_a_failed_request_is_no_verdict(folder, job):
    failing = {"variables.index": 503}
    with served(folder.parent, failing=failing) as url, pytest.raises(tfmsg.UnavailableError):
        job(f"{url}/model/")


def test_a_server_that_is_gone(folder):
    with served(folder.parent) as url:
        model = tfmsg.load(f"{url}/model/")
    with pytest.raises(tfmsg.UnavailableError):
        len(model.variables)


@pytest.mark.parametrize("name", ["variables/variables.index", "assets/words.txt"])
def test_an_incomplete_model_is_not_copied(folder, tmp_path, name):
    (folder / name).unlink()
    output = shutil.copytree(EXAMPLE, tmp_path / "out")
    with served(folder.parent) as url:
        with pytest.raises(tfmsg.MissingFileError, match=name):
            tfmsg.load(f"{url}/model/").save(output, force=True)
        with pytest.raises(tfmsg.MissingFileError, match=name):
            tfmsg.load(f"{url}/model/").save(tmp_path / "new")
    assert not (tmp_path / "new").exists()
    assert contents(output) == contents(EXAMPLE)
