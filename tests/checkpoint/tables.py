"""A writer of index files, for those that TensorFlow does not write: compressed or damaged ones."""

import cramjam

from tfmsg.checkpoint._table import MAGIC
from tfmsg.files import checksum
from tfmsg.wire._scan import encode_varint

_ONE_RESTART = bytes(4) + (1).to_bytes(4, "little")


def block(entries):
    rows = [b"\0" + encode_varint(len(k)) + encode_varint(len(v)) + k + v for k, v in entries]
    return b"".join(rows) + _ONE_RESTART


def table(entries, *, per_block=4, snappy=False, damage=lambda data: data):
    """`damage` changes each block before its checksum is taken, so that the reader goes on."""
    entries, out = list(entries), bytearray()

    def add(data):
        data = damage(bytes(cramjam.snappy.compress_raw(data)) if snappy else data)
        location = encode_varint(len(out)) + encode_varint(len(data))
        data += bytes([snappy])
        out.extend(data + checksum(data).to_bytes(4, "little"))
        return location

    groups = [entries[start : start + per_block] for start in range(0, len(entries), per_block)]
    locations = [(group[-1][0], add(block(group))) for group in groups]
    footer = add(block([])) + add(block(locations))
    return bytes(out) + footer.ljust(40, b"\0") + MAGIC
