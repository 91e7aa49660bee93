"""Replacing polymorphic functions by one plain function for each set of attrs that they get.

TensorFlow's C++ runs polymorphic functions, but `tf.import_graph_def` cannot read them. Each is
instantiated, has its own calls redirected, and is turned back into a function.
"""

import re
from collections.abc import Callable, Iterable, MutableMapping
from typing import NamedTuple

from tfmsg import limits
from tfmsg._wording import within
from tfmsg.errors import Error, ResourceExhaustedError
from tfmsg.functions._contents import Contents
from tfmsg.functions._engine import Instantiator
from tfmsg.functions._from_graph import cut_function
from tfmsg.graph import funcs_in, gradients_of
from tfmsg.ops import UniqueNames, base_type, type_name
from tfmsg.schema import pb
from tfmsg.wire import parse, serialize


class _Instance(NamedTuple):
    """A function instantiated with one set of attrs."""

    call: pb.NameAttrList
    graph: pb.GraphDef
    # A partial signature, with only the instance's name and output args. Nodes that use the results
    # of a call need those args to name them.
    signature: pb.OpDef


def specialize(nodes: Iterable[pb.NodeDef], contents: Contents) -> Contents:
    """Make the nodes call non-polymorphic copies of functions, and return the library they need."""
    needed = contents.reachable([], nodes, gradients=True)
    generic = {name for name in needed if _is_generic(contents.signature(name))}
    if not generic:
        return contents.subset(needed)
    job = _Specializer(contents.subset(needed), generic)
    job.redirect(nodes)
    for name in sorted(needed - generic):
        if generic.intersection(contents.callees(name)):
            job.instantiate(pb.NameAttrList(name=name), name)
    # The queue grows while we iterate, as further calls are found.
    for instance in job.queue:
        job.redirect(instance.graph.node)
        job.add_gradient(instance)
    return job.result()


def _is_generic(signature: pb.OpDef) -> bool:
    """Return whether a function is polymorphic: it has attrs, or an arg without a fixed type."""
    args = (*signature.input_arg, *signature.output_arg)
    return bool(signature.attr) or any(arg.number_attr or not arg.type for arg in args)


class _Specializer:
    def __init__(self, contents: Contents, generic: set[str]) -> None:
        self.queue: list[_Instance] = []
        self._contents, self._generic = contents, generic
        self._instantiator = Instantiator(contents)
        self._names = UniqueNames(contents.op_names())
        self._by_call: dict[bytes, str] = {}
        self._gradients = gradients_of(contents.rest)

    def redirect(self, nodes: Iterable[pb.NodeDef]) -> None:
        """Make the nodes call non-polymorphic copies of the polymorphic functions they call."""
        for node in nodes:
            try:
                self._redirect(node)
            except Error as error:
                raise within(f"the call in node {node.name!r}", error) from None

    def _redirect(self, node: pb.NodeDef) -> None:
        if node.op in self._generic:
            node.op = self._name_for(node.op, node.attr)
        # Handle only the functions that the node's attrs name directly. One that is passed as an
        # attr of such a function is handled later, when the body that uses it is instantiated.
        for name in sorted(node.attr):
            for func in funcs_in(node.attr[name]):
                if func.name in self._generic and not name.startswith("_"):
                    func.name = self._name_for(func.name, func.attr)

    def _name_for(self, original: str, attrs: MutableMapping[str, pb.AttrValue]) -> str:
        """Return the name of the non-polymorphic copy of the function `original` for `attrs`.

        The attrs that the copy has built in, such as T, are removed from `attrs`.
        """
        call = pb.NameAttrList(name=original)
        declared = {attr.name for attr in self._contents.signature(original).attr}
        for key in [key for key in attrs if key in declared or not key.startswith("_")]:
            call.attr[key].CopyFrom(attrs[key])
            del attrs[key]
        return self._instance_of(call)

    def _instance_of(self, call: pb.NameAttrList) -> str:
        """Return the name of the non-polymorphic copy for a call. Make the copy on first use."""
        key = serialize(call, deterministic=True)
        if key not in self._by_call:
            if len(self._by_call) >= limits.MAX_SPECIALIZATIONS:
                raise ResourceExhaustedError(
                    f"function {call.name!r}: the graph calls polymorphic functions in more than "
                    f"{limits.MAX_SPECIALIZATIONS:,} ways (tfmsg.limits.MAX_SPECIALIZATIONS)"
                )
            name = self._by_call[key] = self._names.take(_descriptive_name(call))
            self.instantiate(call, name)
        return self._by_call[key]

    def instantiate(self, call: pb.NameAttrList, name: str) -> None:
        data, _, ret_types = self._instantiator.run(self._contents.encoded(call.name), call.attr)
        graph, signature, names = parse(pb.GraphDef, data), pb.OpDef(name=name), UniqueNames(())
        for node in graph.node[len(graph.node) - len(ret_types) :]:
            output = names.take("".join(node.name.rsplit("_RetVal", 1)))
            signature.output_arg.add(name=output, type=base_type(node.attr["T"].type))
        self.queue.append(_Instance(call, graph, signature))

    def add_gradient(self, instance: _Instance) -> None:
        """Specialize the function's gradient too, which TensorFlow calls with the same attrs."""
        name, gradient = instance.signature.name, self._gradients.get(instance.call.name)
        if gradient is None or name == instance.call.name:
            return
        if gradient in self._generic:
            gradient = self._instance_of(pb.NameAttrList(name=gradient, attr=instance.call.attr))
        self._contents.rest.gradient.add(function_name=name, gradient_func=gradient)

    def result(self) -> Contents:
        """Return the library with each polymorphic function replaced by its instances."""
        signatures = {instance.signature.name: instance.signature for instance in self.queue}
        contents = self._contents

        def find(op: str) -> pb.OpDef:
            return signatures[op] if op in signatures else contents.lookup(op)

        rebuilt = {
            i.signature.name: serialize(self._to_function(i, find), True) for i in self.queue
        }
        contents.functions |= rebuilt
        return contents.subset(contents.functions.keys() - self._generic)

    def _to_function(self, instance: _Instance, find: Callable[[str], pb.OpDef]) -> pb.FunctionDef:
        """Turn an instance's nodes back into a FunctionDef, keeping the original's output names."""
        original = self._contents.function(instance.call.name)
        has_args = original.signature.input_arg or original.signature.output_arg
        targets = sorted(original.control_ret.values())
        function = cut_function(
            instance.graph, instance.signature.name, None, None if has_args else [], targets, find
        )
        sources = [function.ret.pop(arg.name) for arg in function.signature.output_arg]
        del function.signature.output_arg[:]
        for arg, source in zip(instance.signature.output_arg, sources, strict=True):
            function.signature.output_arg.append(arg)
            function.ret[arg.name] = source
        function.signature.is_stateful |= original.signature.is_stateful
        is_distributed = original.signature.is_distributed_communication
        function.signature.is_distributed_communication = is_distributed
        function.attr.MergeFrom(original.attr)
        return function


def _descriptive_name(call: pb.NameAttrList) -> str:
    """Return a name such as `Twice_N_3_T_float32`."""
    words = [call.name]
    for key, value in sorted(call.attr.items()):
        if value.WhichOneof("value") in ("type", "i"):
            words += [key, type_name(value.type) if value.type else str(value.i)]
    return re.sub(r"\W", "_", "_".join(words))
