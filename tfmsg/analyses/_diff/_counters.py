"""The parts of names that differ each time a model is traced or saved: counters and UUIDs."""

import functools
import re

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_COUNTERS = re.compile(r"(?:_[0-9]+)+(?=$|_grad|_rewritten)")
_ARGUMENT_COUNTERS = re.compile(r"_[0-9]+|(?<=key_value_init)[0-9]+")

GRADIENT_COUNTER = re.compile(r"-[0-9]+$")
INTERFACE_SUFFIX = re.compile(f"_{_UUID}$")
COLOCATION_WITH_COUNTER = re.compile(r"(?<='loc:@)((?:[^']*/)?)[0-9]+(?=')")
"""In the text of a `_class` attr, which names a captured tensor by its number."""
LOAD_COUNTER = re.compile(r"(?:_load_[0-9]+(?:_[0-9]+)?)+$")
"""In a shared name. Loading a TensorFlow 1 model adds it, and saving again keeps it."""
CALLBACK_TOKEN = re.compile(r"pyfunc_[0-9]+")
INITIALIZER_SCOPE = re.compile(r"key_value_init[0-9]+/")
GENERATED_SHARED_NAME = re.compile(f"(?:(?:hash_)?table_)?(?:[0-9]+|{_UUID})(?:_load_[0-9_]+)?")


@functools.lru_cache(4096)
def stem(name: str) -> str:
    """Return a generated name without its counters.

    >>> stem("__inference_dense_1_call_512"), stem("while_body_31_grad_77")
    ('__inference_dense_1_call', 'while_body_grad')
    """
    return _COUNTERS.sub("", name)


@functools.lru_cache(4096)
def argument_stem(name: str) -> str:
    """Return an argument's name without counters, which can also stand in its middle."""
    return _ARGUMENT_COUNTERS.sub("", name)


def by_age(name: str) -> tuple[int, str]:
    """Return a sort key that puts names of one stem in the order of their counters."""
    return len(name), name
