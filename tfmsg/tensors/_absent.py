"""The marker for a Const whose weights are absent. With no content it would read as zeros.

Such constants come from a TensorFlow.js model that lacks its weight shards, and from a large file
that is parsed without its weights.
"""

from tfmsg.schema import pb

ABSENT = b"The weights of this constant are absent."


def marks_absence(content: bytes) -> bool:
    """Return whether a tensor's content is the marker for absent weights."""
    return content.startswith(ABSENT) and content.rstrip(b" ") == ABSENT


def lacks_weights(node: pb.NodeDef) -> bool:
    """Return whether the node is a constant whose weights are marked as absent."""
    is_constant = node.op == "Const" and "value" in node.attr
    return is_constant and marks_absence(node.attr["value"].tensor.tensor_content)
