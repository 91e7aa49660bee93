import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tfmsg
from tfmsg import errors

EXAMPLE = Path(__file__).parents[1] / "examples" / "model"


def test_the_public_names_are_those_in_the_reference():
    table = (EXAMPLE.parents[1] / "docs" / "api.md").read_text().partition("These names")[0]
    pinned = set(re.findall(r"`(\w+)`", table)) - {"tfmsg"}
    assert set(tfmsg.__all__) == pinned | set(tfmsg.DataType.__members__)
    assert all(getattr(tfmsg, member.name) is member for member in tfmsg.DataType)
    assert all(hasattr(tfmsg, name) for name in pinned)


def test_reading_a_model_loads_nothing_heavy():
    code = f"""
import sys, tfmsg
tfmsg.load({str(EXAMPLE)!r}).signatures["count"].function.python_signature
print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "ml_dtypes", "tensorflow", "click", "tfmsg.ops._registry"}


@pytest.mark.parametrize("name", errors.__all__)
def test_errors_pickle(name):
    error = pickle.loads(pickle.dumps(getattr(errors, name)("why")))
    assert (type(error).__name__, str(error)) == (name, "why")
