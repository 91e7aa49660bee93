"""Marking a constant whose weights are elsewhere. Without any content, it would read as zeros."""

from tfmsg.schema import pb

ABSENT = b"The weights of this constant are absent."


def marks_absence(content: bytes) -> bool:
    return content.startswith(ABSENT) and content.rstrip(b" ") == ABSENT


def lacks_weights(node: pb.NodeDef) -> bool:
    is_constant = node.op == "Const" and "value" in node.attr
    return is_constant and marks_absence(node.attr["value"].tensor.tensor_content)
