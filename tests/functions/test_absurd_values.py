"""Values too large to print or to list, or without an end, in tensors, attrs and functions."""

from fractions import Fraction

import numpy as np
import pytest

import tfmsg
from tfmsg import errors

HUGE = 10**5000
LOOP = []
LOOP.append(LOOP)
BRANCHING = tfmsg.FunctionRef("f", {})
BRANCHING.attrs["g"] = [BRANCHING] * 3

VALUES = [
    *(HUGE, -HUGE, [HUGE], [1.5, HUGE], ["a", HUGE], {HUGE: HUGE}, {HUGE}, Fraction(HUGE, 3)),
    *(range(10**12), range(10**30), [range(10**30)], np.broadcast_to(1, [10**12]), LOOP, BRANCHING),
    *(tfmsg.FunctionRef("f", {HUGE: 1}), tfmsg.AttrPlaceholder(HUGE), slice(0, 1, 0), slice("a")),
]
KINDS = ["string", "int", "float", "bool", "type", "shape", "tensor", "func"]


def builder():
    return tfmsg.FunctionBuilder("F", attrs=["T: type"])


CALLS = {
    "data type": tfmsg.as_data_type,
    "vector": tfmsg.DataTypeVector,
    "template": lambda value: tfmsg.DataTypeToEnum[value],
    "shape": tfmsg.TensorShape,
    "dimension": lambda value: tfmsg.TensorShape([1])[value],
    "tensor": tfmsg.from_numpy,
    "float tensor": lambda value: tfmsg.from_numpy(value, "float32"),
    "strings": tfmsg.TF_TString.from_list,
    "attr": tfmsg.to_attr_value,
    "attr type": lambda value: tfmsg.to_attr_value(1, value),
    "type of a message": lambda value: tfmsg.from_attr_value(tfmsg.AttrValue(), value),
    **{
        declared: lambda value, declared=declared: tfmsg.to_attr_value(value, declared)
        for kind in KINDS
        for declared in (kind, f"list({kind})")
    },
    "node attr": lambda value: tfmsg.NodeDefBuilder("n", "NoOp").Attr("_a", value).Finalize(),
    "body attr": lambda value: builder().node("NoOp", _a=value),
    "body attrs": lambda value: builder().node("NoOp", attrs=value),
    "body name": lambda value: builder().node("NoOp", name=value),
    "body output": lambda value: builder().node("NoOp")[value],
    "constant": lambda value: builder().constant(value, "$T"),
    "constant type": lambda value: builder().constant(1, value),
    "constant name": lambda value: builder().constant(1, name=value),
    "function attrs": lambda value: builder().build(attrs=value),
    "gradient": lambda value: tfmsg.FunctionLibrary().remove_gradient(value),
    "conflict": lambda value: tfmsg.FunctionLibrary().import_library(b"", on_conflict=value),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_is_refused_with_a_short_error_of_ours(name):
    for position, value in enumerate(VALUES):
        with pytest.raises(errors.Error) as caught:
            CALLS[name](value)
        assert len(str(caught.value)) < 400, position


@pytest.mark.parametrize("part", [slice(0, 1, 0), slice("a")])
def test_slices(part):
    for sequence in tfmsg.TensorShape([1]), tfmsg.DataTypeVector([1]), tfmsg.BytePointer(1):
        with pytest.raises(errors.InvalidArgumentError, match="a slice needs"):
            sequence[part]
    with pytest.raises(errors.InvalidArgumentError, match="as many types"):
        tfmsg.DataTypeVector([1, 1, 1])[::2] = [1]


def test_a_number_that_is_no_data_type():
    with pytest.raises(errors.InvalidArgumentError, match="77 is not"):
        tfmsg.DataType(77)
    with pytest.raises(errors.WrongTypeError, match="as_data_type"):
        tfmsg.DataType("float32")
