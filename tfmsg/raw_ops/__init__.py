"""Every op as a Python function, as in `tf.raw_ops`: `raw_ops.TopKV2(x, k=3)`.

A call adds a node to the graph of its inputs, or to the one that is being traced or rewritten.
Inputs and attrs go by position or by name: the op's own, or that in `tf.raw_ops`. Numbers, arrays
and lists become tensors of the type that the op needs. The result is a Value, a list for an output
that is a list, a named tuple for several outputs, or the Node if there is none. A custom op is
found in the graph's `ops`.
"""

# No name in this module may start with a capital, because it would hide an op such as `Any`.
from tfmsg.raw_ops import _functions


def __dir__() -> list[str]:
    return _functions.op_names()


def __getattr__(name: str) -> _functions.OpFunction:
    return _functions.op_function(name)
