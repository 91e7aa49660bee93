"""Setting the attrs that mean nothing new to TensorFlow, and without which converters fail."""

from tfmsg.graph import callees
from tfmsg.passes._simplify._dead import has_stray_effects
from tfmsg.passes._simplify._sweep import Sweep

_LOWER = "_lower_using_switch_merge"
# OpenCV does not know these ops' defaults, which a SavedModel leaves out. All releases have them.
_SPELLED_OUT = {"LeakyRelu", "Pack", "StridedSlice"}


def suit_converters(sweep: Sweep) -> None:
    """Spell out some defaults, and keep If and While whole, or tf2onnx makes bad ONNX of them."""
    if sweep.trainable:
        return
    for node in sweep.graph:
        attrs = node.proto.attr
        functions = callees(node, list(attrs)) if _LOWER in attrs else ()
        if _LOWER in attrs and not any(has_stray_effects(sweep, each) for each in functions):
            attrs[_LOWER].b = False
        if node.op in _SPELLED_OUT and (op := node.op_def):
            for attr in op.attr:
                if attr.name not in attrs and attr.HasField("default_value"):
                    attrs[attr.name].CopyFrom(attr.default_value)
