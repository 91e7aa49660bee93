import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    command = [sys.executable, EXAMPLES / name, EXAMPLES / "model"]
    return subprocess.check_output(command, text=True)


def test_function_spec():
    output = run("function_spec.py")
    assert "predict(x, training=False, *, top_k=5)" in output
    assert output.split()[-2:] == ["unchanged", "True"]


def test_edit_spec():
    assert run("edit_spec.py").endswith("encoder.call: training=False -> True\n")


def test_serving_config():
    assert run("serving_config.py").splitlines()[1:] == [
        'input { name: "features" data_type: TYPE_FP32 dims: [-1, 3] }',
        'output { name: "label" data_type: TYPE_INT64 dims: [-1] }',
        'output { name: "scores" data_type: TYPE_FP32 dims: [-1, 2] }',
    ]


def test_serving_request():
    assert run("serving_request.py").endswith("float32 [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]\n")


def test_custom_pass():
    ops = run("custom_pass.py").split()
    assert "_FusedMatMul" in ops
    assert "MatMul" not in ops
    assert "Relu" not in ops
