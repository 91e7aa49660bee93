import pytest

from tfmsg import MessageLite, messages


def _with_nested(namespace):
    for cls in (getattr(namespace, name) for name in dir(namespace) if name[0].isupper()):
        if isinstance(cls, type) and issubclass(cls, MessageLite) and cls is not MessageLite:
            yield cls
            yield from _with_nested(cls)


CLASSES = {cls.GetTypeName(): cls for cls in _with_nested(messages)}

every_class = pytest.mark.parametrize("cls", CLASSES.values(), ids=list(CLASSES))
