"""Other bytes for the same message, as a foreign writer could produce them; and damaged ones."""

from google.protobuf.descriptor import FieldDescriptor

from tfmsg.schema._pool import is_map, is_map_entry, is_repeated
from tfmsg.wire import _scan
from tfmsg.wire._scan import DELIMITED, FIXED32, FIXED64, VARINT, encode_varint, fields, read_varint

_WIDTHS = {FieldDescriptor.TYPE_FLOAT: (4, FIXED32), FieldDescriptor.TYPE_DOUBLE: (8, FIXED64)}
_STRINGS = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES


def delimited(number, payload):
    return _scan.delimited(_scan.encode_tag(number), payload)


def _varint(rng, value):
    """Now and then with a needless last byte."""
    data = encode_varint(value)
    return data[:-1] + bytes([data[-1] | 0x80, 0]) if len(data) < 5 and rng.random() < 0.1 else data


def _field(rng, number, wire_type, payload):
    length = _varint(rng, len(payload)) if wire_type == DELIMITED else b""
    return encode_varint(number << 3 | wire_type) + length + payload


def _repacked(rng, field, payload):
    """A packed list as any mixture of single elements and shorter packs."""
    width, wire_type = _WIDTHS.get(field.type, (0, VARINT))
    pieces, start = [], 0
    while start < len(payload):
        end = start + width if width else read_varint(payload, start)[1]
        pieces.append(
            _field(rng, field.number, rng.choice([wire_type, DELIMITED]), payload[start:end])
        )
        start = end
    return pieces


def _overridden(rng, field, payload):
    """Fields that come first and then count for nothing."""
    if field.containing_oneof and field.containing_type.name == "AttrValue":
        decoys = [(9, b"lost"), (1, b"\x32\x01\x07"), (10, b"\x12\x00")]
        return [_field(rng, n, DELIMITED, data) for n, data in decoys if n != field.number]
    if is_map(field):  # The same key, with no value.
        *_, end = next(fields(payload))
        return [_field(rng, field.number, DELIMITED, payload[:end])]
    if is_repeated(field) or field.message_type:
        return []
    if field.type in _STRINGS:
        return [_field(rng, field.number, DELIMITED, b"lost")]
    return [] if field.type in _WIDTHS else [_field(rng, field.number, VARINT, b"\x01")]


def _occurrences(rng, field, wire_type, value, payload, unknown):
    if wire_type == VARINT:
        return [_field(rng, field.number, VARINT, _varint(rng, value))]
    if field.message_type:
        parts = _pieces(rng, field.message_type, payload, unknown)
        cut = rng.randint(0, len(parts))
        halves = [parts] if is_repeated(field) or rng.random() < 0.7 else [parts[:cut], parts[cut:]]
        return [_field(rng, field.number, DELIMITED, b"".join(half)) for half in halves]
    if wire_type == DELIMITED and field.type not in _STRINGS and rng.random() < 0.7:
        return _repacked(rng, field, payload)
    return [_field(rng, field.number, wire_type, payload)]


def _pieces(rng, descriptor, data, unknown):
    queues = {}
    for number, wire_type, value, start, end in fields(data):
        field, payload = descriptor.fields_by_number[number], data[start:end]
        queue = queues.setdefault(number, [])
        if rng.random() < 0.15:
            queue += _overridden(rng, field, payload)
        queue += _occurrences(rng, field, wire_type, value, payload, unknown)
    if unknown and not is_map_entry(descriptor) and rng.random() < 0.2:
        queues[0] = [b"\xc2\x3e\x01\xff", b"\x11" + bytes(8)]  # Field 1000; 2 in another form.
    # Any order, as long as the occurrences of one field keep theirs.
    turns = [number for number, queue in queues.items() for _ in queue]
    rng.shuffle(turns)
    return [queues[number].pop(0) for number in turns]


def scrambled(rng, message, *, unknown=False):
    """Bytes that parse to `message`; with `unknown`, to it and some unknown fields."""
    data = message.SerializeToString(deterministic=True)
    return b"".join(_pieces(rng, message.DESCRIPTOR, data, unknown))


def damaged(rng, data):
    """A few bytes changed. Most edits keep the length, so that the damage lies deep inside."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) or 1)
        match rng.choice(["bit", "bit", "bit", "byte", "byte", "copy", "cut", "insert"]):
            case "bit" if data:
                data[at] ^= 1 << rng.randrange(8)
            case "byte" if data:
                data[at] = rng.choice([0, 1, 0x0B, 0x0C, 0x3A, 0x5E, 0x7F, 0x80, 0xC2, 0xED, 0xFF])
            case "copy":
                piece = data[rng.randrange(len(data) or 1) :][: rng.randint(1, 12)]
                data[at : at + len(piece)] = piece
            case "cut":
                del data[at : at + rng.choice([1, 5, len(data)])]
            case _:
                data[at:at] = rng.randbytes(rng.randint(1, 4))
    return bytes(data)
