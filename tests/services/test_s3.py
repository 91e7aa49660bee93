"""Against moto's server on loopback. The environment leaves botocore no other address to try."""

import json
import os
import pickle
import shutil
from pathlib import Path

import boto3
import fsspec
import pytest
from click.testing import CliRunner
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

import tfmsg
from tfmsg.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
BIAS = "encoder/bias/.ATTRIBUTES/VARIABLE_VALUE"
SHARD = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module", autouse=True)
def s3():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        settings = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="models")
        upload(client, "plain")
        client.put_object(Bucket="models", Key="plain/assets/", Body=b"")  # As a console makes it.
        client.put_object(Bucket="models", Key="plain/assets/words.txt", Body=b"a\n")
        yield client
        S3FileSystem.clear_instance_cache()
        server.stop()


def upload(client, prefix):
    for file in filter(Path.is_file, EXAMPLE.rglob("*")):
        key = f"{prefix}/{file.relative_to(EXAMPLE).as_posix()}"
        client.put_object(Bucket="models", Key=key, Body=file.read_bytes())


@pytest.fixture
def fetched(monkeypatch):
    """The key and the size of each download."""
    downloads, call = [], S3FileSystem._call_s3

    async def recording(self, method, *args, **kwargs):
        response = await call(self, method, *args, **kwargs)
        if method == "get_object":
            downloads.append((kwargs["Key"], response["ContentLength"]))
        return response

    monkeypatch.setattr(S3FileSystem, "_call_s3", recording)
    return downloads


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_only_what_is_needed_is_fetched(fetched):
    model = tfmsg.load("s3://models/plain/")
    assert model.message == tfmsg.load(EXAMPLE).message
    assert str(model.path) == "s3://models/plain/saved_model.pb"
    assert fetched == [("plain/saved_model.pb", (EXAMPLE / "saved_model.pb").stat().st_size)]
    assert tfmsg.check(model).ok
    assert [key for key, _ in fetched[1:]] == ["plain/variables/variables.index"]
    assert model.variables[BIAS].tolist() == [0.5, -0.5]
    assert fetched[2:] == [(f"plain/{SHARD}", 8)]


def test_a_model_pickles_and_is_saved_whole(tmp_path):
    model = pickle.loads(pickle.dumps(tfmsg.load("s3://models/plain")))
    model.save(tmp_path / "out")
    assert (tmp_path / "out" / SHARD).read_bytes() == (EXAMPLE / SHARD).read_bytes()
    assert (tmp_path / "out" / "assets" / "words.txt").read_bytes() == b"a\n"
    assert tfmsg.digest(model) == tfmsg.digest(tmp_path / "out")
    assert tfmsg.load_checkpoint("s3://models/plain") == tfmsg.load(EXAMPLE).variables


def test_a_version_that_is_added_is_seen(s3):
    for version in "9", "10":
        upload(s3, f"served/{version}")
        assert tfmsg.load("s3://models/served").path.parent.name == version


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_archives(s3, tmp_path, form):
    archive = Path(shutil.make_archive(tmp_path / "model", form, EXAMPLE))
    s3.put_object(Bucket="models", Key=archive.name, Body=archive.read_bytes())
    assert tfmsg.load(f"s3://models/{archive.name}").variables == tfmsg.load(EXAMPLE).variables


def test_the_weights_in_a_zip_are_not_fetched(s3, tmp_path, fetched):
    folder = shutil.copytree(EXAMPLE, tmp_path / "model")
    (folder / SHARD).write_bytes(os.urandom(2**23))
    archive = Path(shutil.make_archive(folder, "zip", folder))
    s3.put_object(Bucket="models", Key="heavy.zip", Body=archive.read_bytes())
    assert tfmsg.load("s3://models/heavy.zip").signatures
    assert sum(size for _, size in fetched) < 2**22


def test_a_damaged_archive_is_not_blamed_on_the_store(s3):
    s3.put_object(Bucket="models", Key="cut.zip", Body=b"PK\3\4" + bytes(99))
    with pytest.raises(tfmsg.DecodeError, match="truncated or damaged archive"):
        tfmsg.load("s3://models/cut.zip")


def test_a_key_cannot_lead_out_of_a_copy(s3, tmp_path):
    upload(s3, "odd")
    s3.put_object(Bucket="models", Key="odd/../x", Body=b"")
    with pytest.raises(tfmsg.FailedPreconditionError, match="leads out"):
        tfmsg.load("s3://models/odd").save(tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["show", "check"])
def test_commands_go_on_past_what_is_absent(command):
    urls = ["s3://models/absent", "s3://absent/model", "s3://models/plain"]
    result = run(command, *urls, "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["path"], line["ok"]) for line in lines] == [(u, "plain" in u) for u in urls]
    assert lines[0]["error"] == "s3://models/absent: no such file or folder"
    assert result.exit_code == 2


def test_freezing(tmp_path):
    for name, source in ("remote", "s3://models/plain"), ("local", str(EXAMPLE)):
        assert run("freeze", source, "-o", str(tmp_path / f"{name}.pb")).exit_code == 0
    assert (tmp_path / "remote.pb").read_bytes() == (tmp_path / "local.pb").read_bytes()


def test_other_schemes():
    assert tfmsg.load(EXAMPLE.as_uri()).path == EXAMPLE / "saved_model.pb"
    fsspec.filesystem("memory").put(str(EXAMPLE), "/example", recursive=True)
    assert tfmsg.load("memory://example").variables == tfmsg.load(EXAMPLE).variables
    with pytest.raises(tfmsg.UnavailableError, match="nonesuch"):
        tfmsg.load("nonesuch://models/plain")


def test_a_chain_of_urls(tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", EXAMPLE.parent, EXAMPLE.name)
    assert tfmsg.load(f"zip://model::file://{archive}").variables == tfmsg.load(EXAMPLE).variables
