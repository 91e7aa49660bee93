import gzip
import struct

import pytest

import tfmsg
from tfmsg.files import checksum

RECORDS = [b"", b"first", bytes(range(256)) * 40]
# What tf.io.TFRecordWriter writes for b"abc".
ABC = bytes.fromhex("0300000000000000b099490e6162636e57f121")


def test_the_bytes_are_tensorflows(tmp_path):
    tfmsg.write_records(tmp_path / "r", [b"abc"])
    assert (tmp_path / "r").read_bytes() == ABC


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
@pytest.mark.parametrize("records", [[], RECORDS, [b"x" * 0x78], [b"x" * 0x8B1F]], ids=len)
def test_round_trip(tmp_path, compression, records, monkeypatch):
    monkeypatch.setattr("tfmsg.files._records.CHUNK_SIZE", 100)
    monkeypatch.setattr("tfmsg.files._content.CHUNK_SIZE", 17)
    tfmsg.write_records(tmp_path / "r", iter(records), compression=compression)
    assert list(tfmsg.read_records(tmp_path / "r")) == records


def test_joined_gzip_files_are_one(tmp_path):
    (tmp_path / "r").write_bytes(gzip.compress(ABC) * 2)
    assert list(tfmsg.read_records(tmp_path / "r")) == [b"abc"] * 2


@pytest.mark.parametrize("data", [ABC, gzip.compress(ABC)], ids=["plain", "gzip"])
def test_every_cut_is_found(tmp_path, data):
    for size in range(1, len(data)):
        (tmp_path / "r").write_bytes(data[:size])
        with pytest.raises(tfmsg.DataLossError):
            list(tfmsg.read_records(tmp_path / "r"))


def test_every_changed_byte_is_found_after_the_sound_records(tmp_path):
    for index in range(len(ABC)):
        (tmp_path / "r").write_bytes(ABC + ABC[:index] + bytes([ABC[index] ^ 1]) + ABC[index + 1 :])
        records = tfmsg.read_records(tmp_path / "r")
        assert next(records) == b"abc"
        with pytest.raises(tfmsg.DataLossError, match="record 1, at byte 19"):
            next(records)


def test_a_huge_length_allocates_nothing(tmp_path):
    for size, error in (2**30, tfmsg.DataLossError), (2**60, tfmsg.ResourceExhaustedError):
        length = struct.pack("<Q", size)
        (tmp_path / "r").write_bytes(length + struct.pack("<I", checksum(length)))
        with pytest.raises(error):
            list(tfmsg.read_records(tmp_path / "r"))


def test_mistakes_write_nothing(tmp_path):
    path = tmp_path / "r"
    for records in [b"a", "text"], b"bytes", tfmsg.make_example({}), 3:
        with pytest.raises(tfmsg.WrongTypeError):
            tfmsg.write_records(path, records)
    with pytest.raises(tfmsg.InvalidArgumentError):
        tfmsg.write_records(path, [], compression="zip")
    with pytest.raises(tfmsg.MissingFileError):
        list(tfmsg.read_records(path))
    assert not list(tmp_path.iterdir())
    tfmsg.write_records(path, [tfmsg.NodeDef(name="n")])
    with pytest.raises(tfmsg.AlreadyExistsError):
        tfmsg.write_records(path, [])


@pytest.mark.parametrize("old", [[], [b"a"], [bytes(0x088B1F)]], ids=["none", "one", "gzip-like"])
@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_force_replaces_any_file_of_records(tmp_path, old, compression):
    tfmsg.write_records(tmp_path / "data", old, compression=compression)
    tfmsg.write_records(tmp_path / "data", [b"b"], force=True)
    assert list(tfmsg.read_records(tmp_path / "data")) == [b"b"]


def test_records_replace_no_archive_and_take_no_false_name(tmp_path):
    (tmp_path / "model.gz").write_bytes(gzip.compress(b"the only copy of a model"))
    with pytest.raises(tfmsg.InvalidArgumentError, match="not replaced"):
        tfmsg.write_records(tmp_path / "model.gz", [], compression="gzip", force=True)
    for name, compression in ("a.gz", None), ("a.gz", "zlib"), ("a.tar.gz", "gzip"):
        with pytest.raises(tfmsg.InvalidArgumentError):
            tfmsg.write_records(tmp_path / name, [], compression=compression)
