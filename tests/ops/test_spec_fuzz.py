"""Whatever a spec string holds, it gives a signature or one of tfmsg's errors."""

import collections
import random
import re

from tests.ops import spec_cases
from tfmsg import errors
from tfmsg.ops import OpRegistry

CASES = spec_cases.SOUND + spec_cases.BROKEN
TOKEN = re.compile(r"\w+|.")
TOKENS = [
    *sorted({t for case in CASES for part in case for spec in part for t in TOKEN.findall(spec)}),
    *("\0", "\n", "#", "é", "٣", "\ud800", "\\x", "\\U00110000", "1e999", "9" * 19, "9" * 5000),
    *("{ dim " * 2000, "{ name: 'f' attr { key: 'a' value { func " * 500, "[", "<", " " * 1000),
]


def mutated(rng, spec):
    tokens = TOKEN.findall(spec)
    for _ in range(rng.choice([0, 0, 1, 1, 3])):
        start = rng.randint(0, len(tokens))
        tokens[start : start + rng.randint(0, 2)] = rng.choices(TOKENS, k=rng.randint(0, 2))
    return "".join(tokens)


def test_mutated_specs():
    rng, outcomes = random.Random(0), collections.Counter()
    for _ in range(4000):
        inputs, attrs = ([mutated(rng, spec) for spec in part] for part in rng.choice(CASES))
        try:
            op = OpRegistry().define("Op", inputs=inputs, attrs=attrs)
        except errors.Error:
            outcomes["refused"] += 1
        else:
            assert (op.input_arg_size(), op.attr_size()) == (len(inputs), len(attrs))
            outcomes["read"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 100
