"""A function, instantiated once and ready to be copied into the place of each call."""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg.functions import FunctionLibrary
from tfmsg.graph import Node, graph_on, shared_name, unchecked
from tfmsg.ops import FLOW_OPS
from tfmsg.schema import pb
from tfmsg.wire import parse


class Template:
    """The instantiated `nodes` give the edges, and the function's own `protos` are what is copied.

    Instantiating adds default attrs, which an older TensorFlow would refuse, and drops unknown
    fields.
    """

    def __init__(
        self, function: pb.FunctionDef, attrs: Mapping[str, pb.AttrValue], library: FunctionLibrary
    ) -> None:
        self.name = function.signature.name
        result = library.instantiate(self.name, attrs)
        data = result.SerializeToString()
        self.arg_types, self.ret_types = list(result.arg_types()), list(result.ret_types())
        graph = graph_on(parse(pb.GraphDef, data))
        nodes, first, last = list(graph), len(self.arg_types), len(graph) - len(self.ret_types)
        self.args = [unchecked.output(node) for node in nodes[:first]]
        self.nodes, self.protos = nodes[first:last], function.node_def[:]
        self.returns = [node.inputs[0] for node in nodes[last:]]
        control_names = sorted(set(function.control_ret.values()))
        self.control_returns = [graph[name] for name in control_names if name in graph]
        self.has_flow = any(node.op in FLOW_OPS for node in self.nodes)
        for node, proto in zip(self.nodes, self.protos, strict=True):
            for name in list(proto.attr) if attrs else ():
                proto.attr[name].CopyFrom(node.proto.attr[name])
            if shared_name(proto) == node.name:  # Its copies must go on sharing their state.
                proto.attr["shared_name"].s = node.name.encode()

        # The planner fills these in, once it has the templates of the calls within.
        self.calls: dict[str, Template] = {}
        self.has_effect = False
        self.awaited: list[Node] = []
        self.node_count, self.byte_count = len(self.nodes), len(data)
