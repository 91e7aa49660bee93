"""What only C can get wrong."""

import contextlib
import gc
import sys
import tracemalloc

import pytest

import tfmsg
from tests.functions.encodings import delimited
from tests.functions.random_functions import random_case
from tests.functions.samples import sum_function
from tfmsg.functions import _index
from tfmsg.functions._engine import function_layout

pytestmark = pytest.mark.skipif(not tfmsg.NATIVE, reason="the extension is not in use")


def test_neither_results_nor_errors_leak():
    cases = [random_case(seed, absurd=True) for seed in range(12)]
    cases = [(library.SerializeToString(), attrs) for library, attrs in cases]

    def work():
        for data, attrs in cases:
            with contextlib.suppress(tfmsg.Error):
                tfmsg.FunctionLibrary(data).instantiate("f", attrs)
        with contextlib.suppress(ZeroDivisionError):
            tfmsg.InstantiateFunction(sum_function(), {"T": float, "N": 1}, lambda name: 1 / 0)

    def held():
        for _ in range(10):
            work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(data) for data, _ in cases]

    work()
    tracemalloc.start()
    try:
        (before, references), (after, references_after) = held(), held()
    finally:
        tracemalloc.stop()
    assert after - before < 2000  # The least that a leak in each call would take is twice this.
    assert references_after == references


@pytest.mark.parametrize(
    "text",
    [
        *(b"\x80", b"\xc0\x80", b"\xc2", b"\xe0\x80\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"),
        *(b"\xf8\x88\x80\x80", b"\xe2\x28\xa1", "é€😀\U0010ffff\ud7ff".encode(), b"\0"),
    ],
)
@pytest.mark.parametrize("padding", [b"", b"12345678", b"123456789012"])
def test_text_is_judged_as_python_judges_it(text, padding):
    for name in padding + text, text + padding:
        library = delimited(1, delimited(1, delimited(1, name)))
        is_text = name.decode(errors="ignore").encode() == name
        assert (_index.native.index_library(library) is not None) == is_text


def test_the_layout_has_room_for_the_schema():
    assert len(function_layout()) == 32 * 32
