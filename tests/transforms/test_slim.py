import json

import pytest

import tfmsg
from tests.cli.test_show import EXAMPLE, run
from tests.transforms.frozen_models import models  # noqa: F401


def test_only_what_the_signature_needs_is_kept(tmp_path):
    source = tfmsg.load(EXAMPLE)
    tfmsg.slim(source, "count").save(tmp_path / "out")
    slim = tfmsg.load(tmp_path / "out")
    assert (list(slim.signatures), list(slim.functions)) == (["count"], ["signatures.count"])
    assert not tfmsg.list_variables(slim)
    assert "MatMul" not in slim.ops
    assert not tfmsg.check(slim).findings
    assert not tfmsg.diff(source, EXAMPLE)


def test_slimming_twice_changes_no_more():
    slim = tfmsg.slim(EXAMPLE)
    assert list(slim.signatures) == ["count", "serving_default"]
    assert not tfmsg.diff(slim, tfmsg.slim(slim))


def test_every_kind_of_state_stays_whole(models, tmp_path):  # noqa: F811
    for path in models.iterdir():
        if (path / "saved_model.pb").exists():
            tfmsg.slim(path).save(tmp_path / path.name)
            before, after = (
                {f.kind for f in tfmsg.check(p).findings} for p in (path, tmp_path / path.name)
            )
            assert after <= before, path.name
    assert list((tmp_path / "asset" / "assets").iterdir())


@pytest.mark.parametrize(
    ("source", "keys", "complaint"),
    [
        (EXAMPLE, "cont", "Did you mean 'count'"),
        (EXAMPLE, [], "no signature to keep"),
        (tfmsg.Graph(), None, "not a GraphDef"),
    ],
)
def test_refusals(source, keys, complaint):
    with pytest.raises(tfmsg.Error, match=complaint):
        tfmsg.slim(source, keys)


def test_the_command(tmp_path):
    out = str(tmp_path / "out")
    report = json.loads(run("slim", EXAMPLE, "--signature", "count", "-o", out, "--json").output)
    assert report["kept"] == ["count"]
    assert (report["before"]["variable_bytes"], report["after"]["variable_bytes"]) == (32, 0)
    assert run("slim", EXAMPLE, "-o", out).exit_code == 2
    assert run("slim", out, "-o", out, "--force").exit_code == 0
    assert "must be a folder" in run("slim", EXAMPLE, "-o", f"{out}.pb").output
