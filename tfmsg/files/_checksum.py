"""CRC-32C, in the form that checkpoints and TFRecord files store."""

from google_crc32c import extend

_MASK_DELTA = 0xA282EAD8


def checksum(*parts: bytes | memoryview) -> int:
    """Return the checksum of the joined parts, masked as in LevelDB: rotated, plus a constant."""
    crc: int = 0
    for part in parts:
        crc = extend(crc, part)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF
