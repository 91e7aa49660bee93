"""Whatever an index holds, reading it gives arrays or raises a tfmsg error."""

import contextlib
import random
import shutil

import pytest

import tfmsg
from tests.checkpoint import tables
from tests.checkpoint.samples import FOLDER
from tfmsg import load_checkpoint
from tfmsg.checkpoint._slices import slice_key
from tfmsg.checkpoint._table import read_table
from tfmsg.files import checksum
from tfmsg.schema import pb

ROUNDS = 100
EXTREMES = [0, 1, 2, 3, 7, 21, 101, -1, -2, 2**31 - 1, 2**31, 2**62, 2**63 - 1, -(2**63)]


@pytest.fixture(params=["types", "sliced"])
def index(request, tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    return tmp_path / f"{request.param}.index"


def read_all(index, data):
    """How many variables could be read."""
    index.write_bytes(data)
    count = 0
    with contextlib.suppress(tfmsg.Error):
        variables = load_checkpoint(index)
        for name in variables:
            for use in variables.info, variables.raw, variables.release:
                with contextlib.suppress(tfmsg.Error):
                    use(name)
            with contextlib.suppress(tfmsg.Error):
                assert variables[name].shape == variables.info(name).shape
                count += 1
    return count


def mutated(data, rng):
    start = rng.randrange(len(data) + 1)
    patch = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), b"\xff" * 9 + b"\1"])
    return data[:start] + patch + data[start + rng.choice([0, len(patch), 5]) :]


def test_damaged_files(index):
    data, rng = index.read_bytes(), random.Random(0)
    assert not any(read_all(index, data[:size]) for size in range(0, len(data), 7))
    assert 0 in {read_all(index, mutated(data, rng)) for _ in range(ROUNDS)}


@pytest.mark.parametrize("snappy", [False, True])
def test_damaged_blocks_with_good_checksums(index, snappy):
    entries, rng = list(read_table(index.read_bytes()))[:10], random.Random(1)

    def damage(block):
        return mutated(block, rng) if rng.random() < 0.3 else block

    files = (tables.table(entries, snappy=snappy, damage=damage) for _ in range(ROUNDS))
    assert len({read_all(index, data) for data in files}) > 1


def distort(message, rng):
    """Give one field, at any depth, an extreme value."""
    field = rng.choice(message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if hasattr(value, "add"):
        if value and rng.random() < 0.2:
            value.extend(list(value) * rng.choice([1, 100]))
        distort(rng.choice(value) if value and rng.random() < 0.8 else value.add(), rng)
    elif field.message_type:
        distort(value, rng)
    elif isinstance(value, int):
        with contextlib.suppress(ValueError):
            setattr(message, field.name, type(value)(rng.choice(EXTREMES)))


def test_entries_with_extreme_values(index):
    entries, rng, counts = list(read_table(index.read_bytes())), random.Random(2), set()
    for _ in range(2 * ROUNDS):
        chosen = dict(entries if len(entries) < 10 else [entries[0], *rng.sample(entries, 3)])
        for key in rng.choices(list(chosen), k=3):
            message = (pb.BundleEntryProto if key else pb.BundleHeaderProto).FromString(chosen[key])
            distort(message, rng)
            chosen[key] = message.SerializeToString()
        counts.add(read_all(index, tables.table(sorted(chosen.items()))))
    assert len(counts) > 2


def one_variable(index, dims, slices):
    """An int8 vector. Each slice is a start, a length and an offset into a shard of zeros."""
    index.with_suffix(".data-00000-of-00001").write_bytes(bytes(8))
    shape = {"dim": [{"size": dim} for dim in dims]}
    whole = pb.BundleEntryProto(dtype=tfmsg.DT_INT8, shape=shape, crc32c=checksum(b""))
    entries = {b"": pb.BundleHeaderProto(num_shards=1), b"v": whole}
    for start, length, offset in slices:
        key = slice_key(b"v", whole.slices.add(extent=[{"start": start, "length": length}]))
        entries[key] = pb.BundleEntryProto(
            dtype=tfmsg.DT_INT8,
            shape={"dim": [{"size": length}]},
            offset=offset,
            size=length,
            crc32c=checksum(bytes(length)),
        )
    index.write_bytes(tables.table((k, v.SerializeToString()) for k, v in sorted(entries.items())))
    return load_checkpoint(index)


@pytest.mark.parametrize(
    ("dims", "slices", "cause"),
    [
        ([4], [(0, 2, 0)], "hold 2 elements"),
        ([4], [(0, 2, 0), (1, 2, 2)], "overlap"),
        ([4], [(0, 2, 0), (3, 2, 2)], "outside"),
        ([4], [(0, 2, 0), (2, 2, 1)], "same bytes"),
        ([2**40], [], "cannot hold"),
        ([0, 2**62, 2**62], [], "NumPy has no array"),
    ],
)
def test_shapes_that_the_data_does_not_fill(tmp_path, dims, slices, cause):
    with pytest.raises(tfmsg.Error, match=cause):
        one_variable(tmp_path / "c.index", dims, slices)["v"]


def test_a_newer_format(tmp_path):
    header = pb.BundleHeaderProto(version={"producer": 2, "min_consumer": 2})
    (tmp_path / "c.index").write_bytes(tables.table([(b"", header.SerializeToString())]))
    with pytest.raises(tfmsg.UnimplementedError, match=r"c\.index.*version 2"):
        load_checkpoint(tmp_path / "c")


def test_the_limit_on_decompression(index, monkeypatch):
    index.write_bytes(tables.table(read_table(index.read_bytes()), snappy=True))
    monkeypatch.setattr(tfmsg.limits, "MAX_DECOMPRESSED_BYTES", 20)
    with pytest.raises(tfmsg.ResourceExhaustedError, match="MAX_DECOMPRESSED_BYTES"):
        load_checkpoint(index)
