"""What `check`, `show`, `diff`, `summary` and `retarget` make of real XLA modules."""

import contextlib
import json

import pytest
from click.testing import CliRunner

import tfmsg
from tests import xla_models
from tfmsg.cli.show import show

VERDICTS = xla_models.verdicts()
TEXT = (
    b"module { func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> } }"
)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return xla_models.unpack(tmp_path_factory.mktemp("xla"))


@pytest.fixture
def with_module(exports, tmp_path):
    """Give a function that copies the export "dense", with `replace(module)` as its module."""

    def make(replace):
        def change(attrs):
            attrs["module"].s = replace(attrs["module"].s)

        return xla_models.edited(exports["dense"], tmp_path / "edited", change)

    return make


def messages(findings):
    return " ".join(finding.message for finding in findings)


@pytest.mark.parametrize("release", VERDICTS)
def test_check_passes_just_the_exports_that_the_release_ran(exports, release, tmp_path):
    forced = {
        name: xla_models.forced(path, tmp_path / name, release) for name, path in exports.items()
    }
    for way, paths in ("as_is", exports), ("forced", forced):
        passed = [name for name, path in paths.items() if tfmsg.check(path, release, device="cpu")]
        assert passed == VERDICTS[release][way], way


@pytest.mark.parametrize(
    ("name", "release", "words"),
    [
        ("dense", "2.19", "version 10"),
        ("keras_batch_norm", "2.19", "'vhlo.rsqrt_v2'"),
        ("float8", "2.16", "type 'f8E3M4'"),
        ("loop", "2.15", "version 6 of MLIR's bytecode"),
        ("qr", "2.22", "'lapack_sgeqrf_ffi'"),
    ],
)
def test_an_error_names_what_the_release_lacks(exports, name, release, words):
    assert words in messages(tfmsg.check(exports[name], release).errors)


def test_the_oldest_release_follows_the_version_and_the_ops(exports):
    assert tfmsg.check(exports["dense"]).oldest_release == "2.20"
    assert tfmsg.check(exports["erf"]).oldest_release == "2.22"


def test_another_platform_is_a_warning_unless_there_is_only_a_cpu(exports):
    assert [each.kind for each in tfmsg.check(exports["cuda"]).warnings] == ["xla-platform"]
    errors = tfmsg.check(exports["cuda"], device="cpu").errors
    assert [each.kind for each in errors] == ["xla-platform"]
    assert not tfmsg.check(exports["cpu_and_cuda"]).findings


def test_a_module_that_only_a_gradient_runs_is_a_warning(exports):
    saved_model = xla_models.read(exports["keras_dense"])
    for node in xla_models.module_nodes(saved_model):
        if "vjp" in node.name:
            node.attr["version"].i = 99
    report = tfmsg.check(saved_model.SerializeToString())
    assert report.ok
    assert "version 99" in messages(report.warnings)


def test_a_damaged_module_is_an_error(with_module):
    assert "damaged" in messages(tfmsg.check(with_module(lambda data: data[:-9])).errors)


def test_check_says_what_it_could_not_read(with_module):
    path = with_module(lambda _: TEXT)
    assert "not MLIR bytecode" in " ".join(tfmsg.check(path).unchecked)
    (warning,) = tfmsg.check(path, deny="ReadFile").findings
    assert (warning.kind, warning.op) == ("denied-op", "XlaCallModule")


def test_a_custom_call_is_named_and_can_be_denied(exports):
    report = tfmsg.check(exports["qr"], deny="lapack_sgeqrf_ffi", ignore="xla-module")
    (finding,) = report.findings
    assert (finding.severity, finding.op) == ("error", "lapack_sgeqrf_ffi")
    assert finding.places[0].call_path[0] == "signature 'serving_default'"
    assert "lapack_sgeqrf_ffi" in " ".join(tfmsg.check(exports["qr"]).unchecked)
    assert "denied ops inside XLA modules" in report.unchecked


def test_show_describes_a_module(exports):
    path = str(exports["cpu_and_cuda"])
    text = CliRunner().invoke(show, [path]).output
    assert "version 10 for CPU or CUDA: StableHLO 1.15.0, 21 ops, 15 parameters" in text
    assert "vhlo.dot_general_v2" in CliRunner().invoke(show, [path, "--all"]).output
    (module,) = json.loads(CliRunner().invoke(show, [path, "--json"]).output)["xla_modules"]
    assert (module["platforms"], module["parameters"]) == (["CPU", "CUDA"], 15)


def test_diff_tells_what_changed_in_a_module(exports):
    (change,) = tfmsg.diff(exports["tan"], exports["tanh"])
    assert change.before == change.after == "StableHLO 1.15.0, 4 ops"
    assert change.note == "adds 1 tanh_v2; drops 1 tan_v2"


def test_diff_notices_a_changed_weight(exports, with_module):
    one, two = b"\x00\x00\x80\x3f", b"\x00\x00\x00\x40"
    (change,) = tfmsg.diff(exports["dense"], with_module(lambda data: data.replace(one, two)))
    assert change.note == "new values in 1 of 2 weights"


@pytest.mark.parametrize(("name", "parameters"), [("dense", 15), ("keras_dense", 23)])
def test_summary_counts_the_constants_and_the_variables_of_a_module(exports, name, parameters):
    summary = tfmsg.summary(exports[name])
    assert summary.parameters == parameters
    assert f"at least {parameters} parameters" in repr(summary)


def test_summary_gives_no_number_for_a_module_that_it_cannot_read(with_module):
    summary = tfmsg.summary(with_module(lambda _: TEXT))
    assert ["Parameters", "unknown"] in [line.split() for line in str(summary).splitlines()]
    assert "unknown parameters" in repr(summary)


@pytest.mark.parametrize("release", VERDICTS)
def test_retarget_mends_just_the_exports_that_ran_when_forced(exports, release):
    mended = []
    for name, path in exports.items():
        with contextlib.suppress(tfmsg.UnimplementedError):
            tfmsg.retarget(path, release, device="cpu")
            mended.append(name)
    assert mended == VERDICTS[release]["forced"]


def test_a_version_that_no_release_knows_is_not_lowered(exports, tmp_path):
    def change(attrs):
        attrs["version"].i = 11

    with pytest.raises(tfmsg.UnimplementedError) as refusal:
        tfmsg.retarget(xla_models.edited(exports["dense"], tmp_path / "new", change), "2.19")
    assert "version 11" in " ".join(refusal.value.details)


def test_a_gpu_module_with_a_custom_call_is_not_handed_to_a_cpu(exports, tmp_path):
    def change(attrs):
        attrs["module"].s = attrs["module"].s.replace(b"shape_assertion", b"cusolver_kernel")
        attrs["platforms"].list.s[:] = [b"CUDA"]

    path = xla_models.edited(exports["any_batch"], tmp_path / "gpu", change)
    with pytest.raises(tfmsg.UnimplementedError) as refusal:
        tfmsg.retarget(path, device="cpu")
    assert "compiled for CUDA" in " ".join(refusal.value.details)


@pytest.mark.parametrize("job", [tfmsg.retarget, tfmsg.freeze])
def test_a_module_that_needs_jaxlib_is_refused_for_a_cpu(exports, job):
    with pytest.raises(tfmsg.UnimplementedError, match="lapack_"):
        job(exports["qr"], device="cpu")
    assert tfmsg.check(job(exports["cuda"], device="cpu"), device="cpu").ok
