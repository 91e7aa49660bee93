"""Every limit on size and depth. A new value assigned to one takes effect at once."""

__all__ = [
    "MAX_ARCHIVE_HEADER_BYTES",
    "MAX_ARCHIVE_MEMBERS",
    "MAX_ARCHIVE_NESTING",
    "MAX_ARCHIVE_PATH_DEPTH",
    "MAX_ARRAY_LENGTH",
    "MAX_DECOMPRESSED_BYTES",
    "MAX_EXPANSION",
    "MAX_FOLDED_BYTES",
    "MAX_INFERENCE_VISITS",
    "MAX_INLINED_NODES",
    "MAX_LIST_LENGTH",
    "MAX_MESSAGE_BYTES",
    "MAX_NESTING",
    "MAX_REWRITES_PER_NODE",
    "MAX_SPECIALIZATIONS",
    "MAX_TENSOR_FILL_BYTES",
    "MAX_XLA_MODULE_ITEMS",
]

MAX_MESSAGE_BYTES = 2**31 - 1
"""The largest serialized message. No protobuf implementation reads a larger one."""

MAX_NESTING = 100
"""Levels of messages below the root. C++ and upb parse no more."""

MAX_ARRAY_LENGTH = 2**31 - 1
"""Elements in an array such as `FunctionSpec(8)`."""

MAX_TENSOR_FILL_BYTES = 2**28
"""Memory that one tensor may take beyond what its data holds, by repeating values."""

MAX_LIST_LENGTH = 2**20
"""The largest `N` of an argument such as `N * T`."""

MAX_EXPANSION = 2**22
"""Tensors and added attrs in an instantiated function, beyond one for each byte that defines it."""

MAX_SPECIALIZATIONS = 10_000
"""Plain functions that `to_graph` makes of polymorphic ones, whose recursion may never end."""

MAX_INLINED_NODES = 10_000_000
"""Nodes that inlining may produce. A few functions that each call the next twice give billions."""

MAX_INFERENCE_VISITS = 100
"""Times that shape inference visits a node, on average. Further calls and loops stay unknown."""

MAX_REWRITES_PER_NODE = 100
"""Replacements for each node, on average, after which rules are taken to undo each other."""

MAX_FOLDED_BYTES = 2**26
"""Bytes that a node's outputs may take. Constant folding skips a node with larger outputs."""

MAX_XLA_MODULE_ITEMS = 2**21
"""Ops, operands, attributes and strings that are read of one XLA module."""

MAX_DECOMPRESSED_BYTES = 2**32
"""Bytes that one compressed file, archive member or block may unpack to."""

MAX_ARCHIVE_NESTING = 2
"""Archives within archives. Build servers zip what they are given, even if it is packed already."""

MAX_ARCHIVE_MEMBERS = 1_000_000
"""Files and folders in one archive."""

MAX_ARCHIVE_PATH_DEPTH = 100
"""Parts of a member's path, such as the two of `assets/vocab.txt`."""

MAX_ARCHIVE_HEADER_BYTES = 2**24
"""Bytes in one extended header of a tar, such as a long name, which is read into memory whole."""
