"""Ask a TensorFlow library what it can run on a CPU. `extract_releases` records the answers.

The library lists its kernels with the types that each takes. That list says nothing of layouts, so
each op that has a `data_format` is also run once in each layout.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

import tfmsg
from tfmsg.schema import pb
from tfmsg.wire._parse import parse, serialize

# A child process runs this, since an old library loads only into the Python it was built for.
PROBE = """
import ctypes, json, os, sys
from ctypes import c_char_p, c_int, c_size_t, c_void_p

class Buffer(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t)]

def call(name, *args, returns=c_void_p):
    function = getattr(library, name)
    function.restype = returns
    result = function(*args)
    return c_void_p(result) if returns is c_void_p else result

def succeeded():
    return call("TF_GetCode", status, returns=c_int) == 0

def new_session(graph):
    options = call("TF_NewSessionOptions")
    call("TF_SetConfig", options, config, c_size_t(len(config)), status)
    return call("TF_NewSession", graph, options, status)

def runs(data):
    graph = call("TF_NewGraph")
    buffer = call("TF_NewBufferFromString", data, c_size_t(len(data)))
    call("TF_GraphImportGraphDef", graph, buffer, call("TF_NewImportGraphDefOptions"), status)
    if not succeeded():
        return False
    target = ctypes.byref(call("TF_GraphOperationByName", graph, b"run"))
    session = new_session(graph)
    call("TF_SessionRun", session, None, None, None, 0, None, None, 0, target, 1, None, status)
    return succeeded()

library, question = ctypes.CDLL(sys.argv[1]), json.load(sys.stdin)
status, config = call("TF_NewStatus"), bytes.fromhex(question["config"])
# Some kernels are registered only when the first session makes its devices.
devices = call("TF_SessionListDevices", new_session(call("TF_NewGraph")), status)
kernels = call("TF_GetAllRegisteredKernels", status, returns=ctypes.POINTER(Buffer)).contents
print(json.dumps({
    "devices": [
        call("TF_DeviceListType", devices, index, status, returns=c_char_p).decode()
        for index in range(call("TF_DeviceListCount", devices, returns=c_int))
    ],
    "kernels": ctypes.string_at(kernels.data, kernels.length).hex(),
    "runs": [runs(bytes.fromhex(graph)) for graph in question["graphs"]],
}), flush=True)
os._exit(0)  # Some releases crash as they unload.
"""

# A ConfigProto with graph_options.rewrite_options.disable_meta_optimizer, so that each op runs.
NO_OPTIMIZER = "52055203980101"

# The fields of kernel_def.proto that matter here.
KERNEL_SCHEMA = """
    name: "kernel_def.proto" package: "probe" syntax: "proto3"
    message_type {
      name: "KernelList"
      field { name: "kernel" number: 1 label: LABEL_REPEATED type_name: "KernelDef" }
    }
    message_type {
      name: "KernelDef"
      field { name: "op" number: 1 type: TYPE_STRING }
      field { name: "device_type" number: 2 type: TYPE_STRING }
      field { name: "constraint" number: 3 label: LABEL_REPEATED type_name: "Constraint" }
      field { name: "label" number: 5 type: TYPE_STRING }
    }
    message_type {
      name: "Constraint"
      field { name: "name" number: 1 type: TYPE_STRING }
      field { name: "allowed_values" number: 2 type: TYPE_BYTES }
    }
"""

Kernel = dict[str, list[int]]
"""The types that a kernel takes for each attr that it restricts."""


def parse_kernel_list(data: bytes) -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(KERNEL_SCHEMA, FileDescriptorProto()))
    descriptor = pool.FindMessageTypeByName("probe.KernelList")
    return message_factory.GetMessageClass(descriptor).FromString(data)


def kernels_by_op(data: bytes, devices: Iterable[str]) -> dict[str, list[Kernel]]:
    """The kernels that a node gets on one of the devices, unless it asks for one by its label."""
    # Up to 2.3 a machine also has the device XLA_CPU, which takes what the CPU has no kernel for.
    usable = {"DEFAULT", *devices}
    found: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in parse_kernel_list(data).kernel:
        if kernel.device_type in usable and not kernel.label:
            allowed = {c.name: parse(pb.AttrValue, c.allowed_values) for c in kernel.constraint}
            types = {name: sorted(value.list.type) for name, value in allowed.items()}
            found[kernel.op].append({name: types[name] for name in sorted(types) if types[name]})
    return {op: merged(kernels) for op, kernels in found.items()}


def merged(kernels: list[Kernel]) -> list[Kernel]:
    """Join the kernels that differ in the types of only one attr. Most ops end with one."""
    if {} in kernels:
        return [{}]
    for attr in sorted({attr for kernel in kernels for attr in kernel}):
        groups: dict[str, Kernel] = {}
        for kernel in kernels:
            if attr in kernel:
                first = groups.setdefault(json.dumps(kernel | {attr: []}), dict(kernel))
                first[attr] = sorted({*first[attr], *kernel[attr]})
            else:
                groups[json.dumps(kernel)] = kernel
        kernels = list(groups.values())
    return sorted(kernels, key=json.dumps)


def small_graph(op: pb.OpDef, layout: str) -> bytes:
    """A graph that runs the op once. Its images are cubes, and so fit any layout."""
    rank = 5 if "D" in layout or "3D" in op.name else 4
    filter_shape = [1] * (rank - 2) + [4, 1 if op.name.startswith("Depthwise") else 4]
    image_shape = [1] + [4] * (rank - 1)
    inputs: list[Any] = []
    for arg in op.input_arg:
        shape = filter_shape if arg.name.startswith("filter") else image_shape
        if arg.name.endswith(("_sizes", "_shape")):
            inputs.append(np.int32(shape))  # type: ignore[arg-type]
        elif arg.name in ("ksize", "strides"):
            inputs.append(np.ones(rank, np.int32))
        elif arg.name.startswith(("bias", "scale", "offset", "mean", "variance", "reserve")):
            inputs.append(np.ones(4, np.float32))
        else:
            inputs.append(np.ones(shape, np.float32))
    choices: dict[str, Any] = {"ksize": [1] * rank, "strides": [1] * rank, "padding": "VALID"}
    choices |= {"block_size": 2, "data_format": layout, "is_training": "Grad" in op.name}
    attrs = {attr.name: choices[attr.name] for attr in op.attr if attr.name in choices}
    graph = tfmsg.Graph()
    node = graph.add(op.name, *map(graph.constant, inputs), attrs=attrs)
    graph.add("Identity", node.outputs[0], name="run")
    message = graph.to_message().proto
    message.ClearField("versions")
    written = message.node[-2].attr
    for name in set(written) - {attr.name for attr in op.attr}:  # The release does not know these.
        del written[name]
    return serialize(message)


def layouts_of(op: pb.OpDef) -> list[str]:
    """The layouts that a public op allows, its default first. The Risc ops were never finished."""
    for attr in op.attr:
        if attr.name == "data_format" and not op.name.startswith(("_", "Risc")):
            layouts = sorted(attr.allowed_values.list.s, key=lambda s: s != attr.default_value.s)
            return [layout.decode() for layout in layouts]
    return []


def extract_kernels(library: Path, ops: Iterable[pb.OpDef], python: str) -> dict[str, Any]:
    """For each op that has a CPU kernel: its "kernels", and any "refused_layouts"."""
    by_name: Mapping[str, pb.OpDef] = {op.name: op for op in ops}
    cases = [(name, layout) for name, op in by_name.items() for layout in layouts_of(op)]
    graphs = [small_graph(by_name[name], layout).hex() for name, layout in cases]
    done = subprocess.run(
        [python, "-c", PROBE, str(library.resolve())],
        input=json.dumps({"config": NO_OPTIMIZER, "graphs": graphs}),
        env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"},  # oneDNN serves only some CPUs.
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{python} cannot probe the kernels of {library}\n{done.stderr}")
    answer = json.loads(done.stdout)
    kernels = kernels_by_op(bytes.fromhex(answer["kernels"]), answer["devices"])
    support: dict[str, Any] = {op: {"kernels": kernels[op]} for op in kernels if op in by_name}
    for (name, layout), has_run in zip(cases, answer["runs"], strict=True):
        if name in support and not has_run:
            if layout == layouts_of(by_name[name])[0]:
                sys.exit(f"{name} fails even in its default layout, so its graph here is wrong")
            support[name].setdefault("refused_layouts", []).append(layout)
    return support
