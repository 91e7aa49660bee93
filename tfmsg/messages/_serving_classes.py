"""The message classes of tf.Example and TensorFlow Serving, built separately for fast start-up."""

from tfmsg.messages import _classes as _model_classes
from tfmsg.messages._build import build_classes
from tfmsg.schema import serving_messages

_known = [getattr(_model_classes, name) for name in _model_classes.__all__]
_classes = build_classes(serving_messages(), _known)
globals().update(_classes)
__all__ = sorted(_classes)
