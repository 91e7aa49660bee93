"""TensorFlow's own ops. The file is read on first use, and indexed without decoding it.

Only bytes are kept for the whole process, never a decoded message: on Python 3.11, protobuf before
7.37 can crash if two threads read one message. See "Threads and processes" in docs/limits.md.
"""

import functools

from tfmsg.wire import fields


@functools.cache
def encoded_ops() -> dict[str, bytes]:
    """Return each op's serialized OpDef, by name. Shared: do not modify."""
    from pathlib import Path

    return split_op_list(Path(__file__).with_name("builtin_ops.binpb").read_bytes())


def split_op_list(data: bytes) -> dict[str, bytes]:
    """Return each serialized OpDef, by name, of an OpList that is shipped with tfmsg."""
    ops = {}
    for _, _, _, start, end in fields(data):
        # The scripts that generate tfmsg's OpList files write fields in order of number, so an
        # OpDef's first field is its name.
        _, _, _, name_start, name_end = next(fields(data, start, end))
        ops[data[name_start:name_end].decode()] = data[start:end]
    return ops
