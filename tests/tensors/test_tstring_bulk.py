"""Arrays of strings. `make test` runs this with the C loops and with their Python twins."""

import collections
import mmap
import os
import random

import numpy as np
import pytest
from hypothesis import given, strategies as st

from tfmsg import _speedups, errors, limits
from tfmsg.tensors import TF_TString, TF_TString_Type, from_numpy, to_numpy

STRINGS = [b"", b"a\0", b"x" * 22, b"y" * 23, bytes(range(256))]


def test_the_extensions_are_built_in_ci_and_can_be_turned_off():
    if os.environ.get("TFMSG_PURE_PYTHON") == "1":
        assert not _speedups.NATIVE
    elif os.environ.get("CI"):
        assert _speedups.NATIVE
    assert _speedups.load("absent") is None


@given(st.lists(st.binary(max_size=50) | st.text(max_size=20), max_size=6))
def test_every_conversion_keeps_the_bytes(strings):
    expected = [item.encode() if isinstance(item, str) else item for item in strings]
    array = TF_TString.from_list(strings)
    assert array.to_list() == array.to_numpy().tolist() == expected
    assert TF_TString.from_numpy(np.array(strings, object)) == expected
    assert TF_TString.from_tensor(array.to_tensor()) == expected
    assert TF_TString.from_block(array.to_block()) == expected
    for packed, copied in zip(array, map(TF_TString, expected), strict=True):
        assert packed.asByteBuffer()[:16] == copied.asByteBuffer()[:16]
        assert packed == copied


def test_shapes_and_other_sources():
    matrix = np.array([["a", "b"], ["c", "é"]])
    array = TF_TString.from_numpy(matrix.T)
    assert array == [b"a", b"c", b"b", "é".encode()]
    assert to_numpy(array.to_tensor([2, 2]))[1, 0] == b"b"
    assert to_numpy(array[0].to_tensor()).shape == ()
    assert TF_TString.from_tensor(from_numpy("a", shape=[2, 1])) == [b"a", b"a"]
    assert TF_TString.from_list(iter([bytearray(b"a"), np.str_("b")])) == [b"a", b"b"]
    assert TF_TString.from_list(array) == array
    assert array.getPointer(1).limit(2).to_list() == [b"c", b"b"]


def test_a_packed_array_can_be_edited():
    array = TF_TString.from_list(STRINGS)
    array[0].AssignView(b"view")
    array[1].Move(array[4])
    array[3].Append(b"!" * 50)
    array[2] = "two"
    assert array == [b"view", STRINGS[4], b"two", STRINGS[3] + b"!" * 50, b""]


@pytest.mark.parametrize(
    "call",
    [
        lambda: TF_TString.from_list([b"x" * 30, 1]),
        lambda: TF_TString.from_list(["\ud800"]),
        lambda: TF_TString.from_list("abc"),
        lambda: TF_TString.from_numpy(np.ones(2)),
        lambda: TF_TString.from_numpy(np.empty(2, object)),
        lambda: TF_TString.from_tensor(from_numpy([1])),
        lambda: TF_TString.from_block("path"),
    ],
)
def test_only_strings_convert(call):
    with pytest.raises(errors.InvalidArgumentError):
        call()


def test_a_block_in_a_memory_map(tmp_path):
    path = tmp_path / "block"
    path.write_bytes(b"!" + TF_TString.from_list(STRINGS).to_block())
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
    ):
        with pytest.raises(errors.DataLossError):
            TF_TString.from_block(mapped)
        with TF_TString.from_block(memoryview(mapped)[1:]) as array:
            assert array == STRINGS
            assert array.address() == TF_TString.getDirectBufferAddress(mapped) + 1
            assert array[4].GetType() == TF_TString_Type.TF_TSTR_OFFSET


def test_a_block_is_read_only_and_checked_on_each_read():
    block = bytearray(TF_TString.from_list(STRINGS).to_block())
    array = TF_TString.from_block(block)
    for change in array.zero, array.GetMutableDataPointer, lambda: array.Copy(b"a"):
        with pytest.raises(errors.ReadOnlyError):
            change()
    block[7] = 1
    with pytest.raises(errors.FailedPreconditionError):
        array.to_list()


@pytest.mark.parametrize(
    ("at", "value", "text"),
    [
        (24, 1, "string 1 .* not of type OFFSET"),
        (28, 0, "string 1 .* inside the table"),
        (31, 255, "string 1 .* ends past"),
        (27, 255, "string 1 .* ends past"),
        (8, 200, "too short for 200"),
        (8, 0, "count="),
    ],
)
def test_a_damaged_block(at, value, text):
    block = bytearray(TF_TString.from_list(STRINGS).to_block())
    block[at] = value
    with pytest.raises(errors.DataLossError, match=text):
        TF_TString.from_block(block)
    if at == 8:
        assert TF_TString.from_block(block, count=5) == STRINGS


def test_every_truncation_of_a_block():
    block = TF_TString.from_list(STRINGS[:4]).to_block()
    for size in range(1, len(block)):
        with pytest.raises(errors.DataLossError):
            TF_TString.from_block(block[:size])


def test_overlapping_strings_cannot_multiply_a_block(monkeypatch):
    block = bytearray(TF_TString.from_list([b"x" * 100, b""]).to_block())
    block[24:32] = np.array([100 << 2 | 2, 24], "<u4").tobytes()
    assert TF_TString.from_block(block) == [b"x" * 100] * 2
    monkeypatch.setattr(limits, "MAX_TENSOR_FILL_BYTES", 10)
    with pytest.raises(errors.ResourceExhaustedError, match="overlap"):
        TF_TString.from_block(block)


def test_mutated_blocks_give_their_own_bytes_or_an_error():
    rng, outcomes = random.Random(0), collections.Counter()
    for _ in range(3000):
        strings = [rng.randbytes(rng.choice([0, 3, 30])) for _ in range(rng.randint(1, 4))]
        block = bytearray(TF_TString.from_list(strings).to_block())
        for _ in range(rng.randint(1, 3)):
            word = rng.choice([rng.randrange(200), rng.getrandbits(32), 2**31, 2**32 - 2])
            at = rng.randrange(len(strings)) * 24 + rng.choice([0, 4, 8, rng.randrange(20)])
            block[at : at + 4] = word.to_bytes(4, "little")
        data = bytes(block[: rng.choice([None, None, rng.randrange(len(block))])])
        try:
            array = TF_TString.from_block(data, rng.choice([None, len(strings), rng.randrange(9)]))
        except errors.Error:
            outcomes["refused"] += 1
        else:
            assert array.to_list() == [bytes(string) for string in array]
            assert all(string in data for string in array.to_list())
            outcomes["read"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 100
