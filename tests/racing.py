"""What tests of threads need: frequent switches, and a way round a race in protobuf itself."""

import gc
import random
import sys
import threading
import time
from contextlib import contextmanager

from google import protobuf

_RELEASE = tuple(int(part) for part in protobuf.__version__.split(".")[:2])
# docs/limits.md describes the race. Hypothesis's callback in gc.callbacks is enough to cause it.
PROTOBUF_RACES_IN_COLLECTIONS = sys.version_info < (3, 12) and _RELEASE < (7, 37)


@contextmanager
def during_collections(callback, threshold):
    """Collect garbage after every `threshold` allocations, and call `callback` each time."""
    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda phase, info: callback())
    gc.set_threshold(threshold)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()


@contextmanager
def racing_threads():
    """Switch threads as often as possible: inside garbage collections too, if protobuf bears it."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    threshold = 0 if PROTOBUF_RACES_IN_COLLECTIONS else 100  # At 0, Python does not collect.
    try:
        with during_collections(lambda: None, threshold):  # Any Python code lets another thread in.
            yield
    finally:
        sys.setswitchinterval(interval)


@contextmanager
def forced_switches():
    """Make new threads hand over at random calls, and inside garbage collections.

    Every protobuf must bear this from threads that share no message.
    """
    chance = random.Random(0).random

    def now_and_then(*event):
        if chance() < 0.02:
            time.sleep(0)  # This gives up the interpreter's lock.

    threading.setprofile(now_and_then)
    try:
        with during_collections(now_and_then, threshold=1):
            yield
    finally:
        threading.setprofile(None)
