"""The marker for a Const whose weights are absent. With no content it would read as zeros.

A TensorFlow.js model that is loaded without its weight shards has such constants.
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
