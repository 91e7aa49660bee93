"""Asking TensorFlow's loaders whether they load a folder, in a process that they may abort."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tests.conformance import loaders

LOADERS = loaders.cpp, loaders.session, loaders.eager  # The quickest first.

_PATIENCE_SECONDS = 60


def _start_worker():
    """The worker is forked from a process that has imported TensorFlow, so a new one is cheap."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return ProcessPoolExecutor(1, context, _silence)


def in_new_process(function, *args):
    """Call a function in a process in which TensorFlow has done nothing yet."""
    with _start_worker() as worker:
        return worker.submit(function, *args).result()


class LoadJudge:
    """Loads folders in a worker process, which it replaces when TensorFlow aborts."""

    def __init__(self):
        self._pool = _start_worker()

    def refusal(self, chosen, folder, tags):
        """Return why one of the chosen loaders refuses the folder, or None if all load it."""
        try:
            return self._pool.submit(_refusal, chosen, str(folder), list(tags)).result()
        except BrokenProcessPool:
            self._pool = _start_worker()
            return "the process died"

    def close(self):
        self._pool.shutdown()


def _silence():
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _refusal(chosen, folder, tags):
    signal.alarm(_PATIENCE_SECONDS)
    try:
        for loader in chosen:
            with loader(folder, tags):
                pass
    except Exception as error:
        return f"{loader.__name__}: {type(error).__name__}: {str(error)[:400]}"
    finally:
        signal.alarm(0)
    return None
