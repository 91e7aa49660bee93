import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfmsg
from tfmsg import errors

EXAMPLE = Path(__file__).parents[1] / "examples" / "model"


def test_the_public_names_are_those_in_the_reference():
    """A name that is listed there is promised for good."""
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


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
def test_threads_may_share_what_they_only_read():
    def read(model):
        library = model.library
        functions = [library[name] for name in library] * 20
        return (
            [[node.op() for node in function.node_def()] for function in functions],
            [node.attr() == node.attr() for _ in range(5) for node in model.graph.node()],
            [library.instantiate(name).SerializeToString() for name in library],
            [trace.args for function in model.functions.values() for trace in function.traces],
            {name: array.tolist() for name, array in model.variables.items()},
        )

    expected = read(tfmsg.load(EXAMPLE))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, [tfmsg.load(EXAMPLE)] * 4)) == [expected] * 4


@pytest.mark.usefixtures("eager_switching")
def test_threads_may_read_one_message():
    graph = tfmsg.GraphDef(
        node=[{"name": str(i), "experimental_type": {"i": i}} for i in range(500)]
    )

    def read(_):
        held = [[node, node.experimental_type()] for _ in range(5) for node in graph.node()]
        return graph.ByteSizeLong(), sum(pair[1].i() for pair in held)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, range(8))) == {(len(graph.SerializeToString()), 5 * 124750)}
