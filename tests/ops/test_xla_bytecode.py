"""The reader of MLIR bytecode, on JAX's modules and on damaged ones."""

import random

import numpy as np
import pytest

import tfmsg
from tests import xla_models
from tfmsg import limits
from tfmsg.ops import XlaModule, history, releases, xla_support
from tfmsg.ops._xla_bytecode import MAGIC, read_bytecode
from tfmsg.schema import pb

WEIGHTS = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    exports = xla_models.unpack(tmp_path_factory.mktemp("xla"))
    return {
        name: xla_models.module_nodes(xla_models.read(path))[0].attr["module"].s
        for name, path in exports.items()
    }


def number(value):
    """Encode a varint in its longest form."""
    return b"\0" + value.to_bytes(8, "little")


def bytecode(ir, strings=None):
    """Return a module whose only op name is "d.d", around an IR section."""
    sections = {
        0: strings or number(1) + number(2) + b"d\0",
        1: b"".join(map(number, [1, 0, 1, 0, 1, 0])),
        2: b"",
        3: number(0) + number(0),
        4: ir,
    }
    body = b"".join(bytes([kind]) + number(len(data)) + data for kind, data in sections.items())
    return MAGIC + number(6) + b"test\0" + body


def test_the_ops_of_a_module_are_counted(modules):
    code = read_bytecode(modules["tanh"])
    assert code.producer == "StableHLO_v1.15.0"
    assert code.ops == dict.fromkeys(
        ["builtin.module", "vhlo.func_v1", "vhlo.tanh_v2", "vhlo.return_v1"], 1
    )


@pytest.mark.parametrize(
    ("stablehlo", "format_version"),
    [("0.9.0", 0), ("0.10.0", 1), ("0.12.0", 3), ("0.14.0", 4), ("0.15.0", 6)],
)
def test_every_format_gives_the_weights_and_the_custom_calls(modules, stablehlo, format_version):
    code = read_bytecode(modules[f"stablehlo_{stablehlo}"])
    assert code.format_version == format_version
    assert code.custom_calls == {"shape_assertion"}
    found = {weight.shape: bytes(weight.data) for weight in code.weights}
    assert found == {(4, 3): WEIGHTS.tobytes(), (3,): WEIGHTS[0].tobytes()}


def test_a_name_that_is_only_in_a_source_location_is_no_custom_call(modules):
    assert b"geqrf\0" in modules["qr"]
    assert read_bytecode(modules["qr"]).custom_calls == {"lapack_sgeqrf_ffi"}


def test_a_module_that_is_cut_anywhere_is_damaged(modules):
    data = modules["any_batch"]
    for size in range(len(MAGIC), len(data)):
        with pytest.raises(tfmsg.DecodeError):
            read_bytecode(data[:size])


def test_mutated_modules_are_read_or_refused(modules):
    generator, outcomes = random.Random(0), set()
    for _ in range(4000):
        data = bytearray(generator.choice(list(modules.values())))
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(data))
            new = generator.choice([generator.randbytes(1), b"\0", b"\xff" * 9, b"\x80", b""])
            data[at : at + generator.choice([len(new), 1])] = new
        module = XlaModule({"module": pb.AttrValue(s=bytes(data)), "version": pb.AttrValue(i=10)})
        assert (module.bytecode is None) == isinstance(module.problem, tfmsg.Error)
        assert module.describe().startswith("version 10")
        outcomes.add(type(module.problem))
    assert outcomes >= {type(None), tfmsg.DecodeError, tfmsg.UnimplementedError}


def test_a_huge_count_is_refused_before_any_item_is_read():
    with pytest.raises(tfmsg.DecodeError, match="counts 4,611,686,018,427,387,904 items"):
        read_bytecode(bytecode(number(0), strings=number(2**62)))


def test_a_module_with_too_many_parts_is_refused(monkeypatch):
    data = bytecode(number(2 * 1000) + b"\x01\x00\x01" * 1000)
    assert read_bytecode(data).ops == {"d.d": 1000}
    monkeypatch.setattr(limits, "MAX_XLA_MODULE_ITEMS", 999)
    with pytest.raises(tfmsg.ResourceExhaustedError, match="MAX_XLA_MODULE_ITEMS"):
        read_bytecode(data)


def test_deep_nesting_is_refused():
    block_with_a_region = number(2) + b"\x01\x10\x01" + number(2) + number(1) + number(0)
    assert read_bytecode(bytecode(block_with_a_region * 50 + number(0))).ops == {"d.d": 50}
    with pytest.raises(tfmsg.ResourceExhaustedError, match="nested"):
        read_bytecode(bytecode(block_with_a_region * 5000 + number(0)))


def test_every_release_whose_op_has_a_version_is_recorded():
    for release, op in zip(releases(), history("XlaCallModule"), strict=True):
        has_version = op is not None and any(attr.name == "version" for attr in op.attr)
        assert bool(xla_support(release).versions) == has_version, release.name
