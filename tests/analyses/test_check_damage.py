"""`check` finds each kind of damage that TensorFlow's loaders refuse, or disagree about."""

import pytest

import tfmsg
from tests.analyses.check_cases import const, graph
from tests.analyses.damage_cases import ERRORS, EXAMPLE, WARNINGS, Damaged
from tfmsg import check


def report_on(edit):
    damaged = Damaged()
    edit(damaged)
    return check(damaged.model)


@pytest.mark.parametrize("name", ERRORS)
def test_a_model_that_does_not_load_fails(name):
    kind, words, edit = ERRORS[name]
    errors = report_on(edit).errors
    assert any(error.kind == kind and words in error.message for error in errors), errors


@pytest.mark.parametrize("name", WARNINGS)
def test_a_model_that_loads_and_may_surprise_gets_a_warning(name):
    kind, words, edit = WARNINGS[name]
    (finding,) = report_on(edit).findings
    assert (finding.severity, finding.kind) == ("warning", kind)
    assert words in finding.message


@pytest.mark.parametrize("device", ["/cpu:0", "/device:CPU:*", "/job:localhost/replica:0/task:0"])
def test_a_pin_to_this_machine_is_no_finding(device):
    assert not report_on(lambda m: setattr(m.node("kernel"), "device", device)).findings


@pytest.mark.parametrize("version", ["1.5.0-rc1", "2.2.0-dev20200101", "2.16.1+nv24.7", ""])
def test_the_versions_of_real_builds_pass(version):
    assert report_on(lambda m: setattr(m.meta.meta_info_def, "tensorflow_version", version)).ok


def test_no_loader_needs_the_op_that_saves():
    assert report_on(lambda m: setattr(m.meta.saver_def, "save_tensor_name", "gone:0")).ok


def test_a_bare_graph_under_the_name_of_a_saved_model(tmp_path):
    data = tfmsg.freeze(EXAMPLE).SerializeToString()
    for name in "saved_model.pb", "graph.pb":
        (tmp_path / name).write_bytes(data)
    assert [error.kind for error in check(tmp_path).errors] == ["file"]
    assert check(tmp_path / "graph.pb").ok


def test_two_gradients_of_one_function():
    message = graph(const("c"))
    for name in "fgh":
        message.library.function.add().signature.name = name
    message.library.gradient.add(function_name="f", gradient_func="g")
    message.library.gradient.add(function_name="f", gradient_func="g")
    assert check(message).ok
    message.library.gradient.add(function_name="f", gradient_func="h")
    assert [error.kind for error in check(message).errors] == ["duplicate-name"]
