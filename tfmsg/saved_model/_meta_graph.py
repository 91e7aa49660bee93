"""Reading the parts of a MetaGraphDef outside its graph: signatures, assets and collections."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tfmsg._wording import alternatives
from tfmsg.errors import DecodeError, InvalidArgumentError, NotFoundError
from tfmsg.saved_model._objects import ObjectGraph
from tfmsg.schema import DataType, pb
from tfmsg.wire import fields, parse, try_parse

DEFAULT_SIGNATURE = "serving_default"
INIT_SIGNATURE = "__saved_model_init_op"
NOT_SIGNATURES = INIT_SIGNATURE, "__saved_model_train_op"
"""TensorFlow stores two ops among the signatures. Neither can be served."""

INIT_COLLECTIONS = "saved_model_main_op", "legacy_init_op"
ASSETS_COLLECTION = "saved_model_assets"
VARIABLE_COLLECTIONS = (
    "variables",
    "trainable_variables",
    "local_variables",
    "model_variables",
    "metric_variables",
    "moving_average_variables",
    "global_step",
)
"""The collections whose items are VariableDefs."""

_LAST_QUEUE_OP = 4


class Mention(NamedTuple):
    """A node ("a") or a tensor ("a:0") of the main graph that a meta graph names.

    Attributes:
        name: The name, as it is spelled there.
        kind: The part of the meta graph that has it.
        place: The same in words, such as "input 'x' of signature 'serve'".
    """

    name: str
    kind: Literal["signature", "saver", "asset", "constant", "collection"]
    place: str


class MetaGraph:
    """A view of a MetaGraphDef, which looks up its signatures, assets and collections.

    The message is not copied. A model that is only a GraphDef gets an empty MetaGraphDef.

    Args:
        proto: The message.
        graph_def: Returns the graph, if that is not the message's own or is being edited.

    Attributes:
        objects: The object graph. A TensorFlow 1 model has no objects.
    """

    def __init__(
        self,
        proto: pb.MetaGraphDef | None = None,
        graph_def: Callable[[], pb.GraphDef] | None = None,
    ) -> None:
        self.proto = pb.MetaGraphDef() if proto is None else proto
        self.objects = ObjectGraph(self.proto.object_graph_def)
        self._graph_def = graph_def

    @property
    def graph_def(self) -> pb.GraphDef:
        """The graph and its functions."""
        return self.proto.graph_def if self._graph_def is None else self._graph_def()

    @property
    def info(self) -> pb.MetaGraphDef.MetaInfoDef:
        """The tags, the writer's version and the ops that the model declares."""
        return self.proto.meta_info_def

    # The methods below read the SignatureDefs.

    def signature_keys(self) -> list[str]:
        """Return the keys of the signatures that can be served, sorted."""
        return sorted(key for key in self.proto.signature_def if key not in NOT_SIGNATURES)

    def signature(self, key: str) -> pb.SignatureDef:
        """Return a signature that can be served, or raise an error that lists the valid keys."""
        if key in NOT_SIGNATURES or key not in self.proto.signature_def:
            raise no_signature(key, self.signature_keys())
        return self.proto.signature_def[key]

    def signatures(self) -> dict[str, pb.SignatureDef]:
        """Return the signatures that can be served, by key."""
        return {key: self.proto.signature_def[key] for key in self.signature_keys()}

    # The methods below read the collections, the assets and the init op, which loaders use.

    def collection(self, key: str) -> pb.CollectionDef:
        """Return a collection, or an empty one. Unlike indexing, this never inserts the key."""
        return self.proto.collection_def.get(key) or pb.CollectionDef()

    def assets(self) -> list[pb.AssetFileDef]:
        """Return the assets whose paths loaders feed. Older files keep them in a collection.

        Raises:
            DecodeError: That collection is damaged.
        """
        if self.proto.asset_file_def:
            return self.proto.asset_file_def[:]
        packed = self.collection(ASSETS_COLLECTION).any_list.value
        return [parse(pb.AssetFileDef, item.value) for item in packed]

    def init_op(self) -> str | None:
        """Return the name of the one op that loaders run after restoring the variables, if any.

        They look in the init signature, the main op collection and the legacy one, in this order.

        Raises:
            InvalidArgumentError: The first of these that exists does not name exactly one op.
        """
        if signature := self.proto.signature_def.get(INIT_SIGNATURE):
            if INIT_SIGNATURE not in signature.outputs:
                raise InvalidArgumentError(f"the signature {INIT_SIGNATURE!r} names no init op")
            return signature.outputs[INIT_SIGNATURE].name
        for key in INIT_COLLECTIONS:
            if key in self.proto.collection_def:
                names = self.collection(key).node_list.value
                if len(names) != 1:
                    raise InvalidArgumentError(
                        f"the collection {key!r} names {len(names)} init ops, and loaders need one"
                    )
                return names[0]
        return None

    def table_initializers(self) -> list[str]:
        """Return the ops that fill tables. Sessions and servers run them only through the init op.

        `tf.saved_model.load` also runs them in a TensorFlow 1 model that has no init op.
        """
        return self.collection("table_initializer").node_list.value[:]

    def variable_defs(self, key: str = "variables") -> list[pb.VariableDef]:
        """Return the variables in a collection, as TensorFlow 1 lists them."""
        return [parse(pb.VariableDef, data) for data in self.collection(key).bytes_list.value]

    # The nodes that the meta graph refers to, which graph passes must keep.

    def packed_messages(self) -> Iterator[Any]:
        """Yield each field of the type Any, which holds another message as bytes."""
        yield self.proto.meta_info_def.any_info
        yield from (node.serialized_user_proto for node in self.proto.object_graph_def.nodes)
        for collection in self.proto.collection_def.values():
            yield from collection.any_list.value

    def named_tensors(self) -> list[Mention]:
        """Return every mention of a node or a tensor of the main graph, the init op included."""
        return [mention for mention in self._mentions() if mention.name]

    def _mentions(self) -> Iterator[Mention]:
        for key, signature in sorted(self.proto.signature_def.items()):
            for side, tensors in ("input", signature.inputs), ("output", signature.outputs):
                for alias, info in sorted(tensors.items()):
                    place = f"{side} {alias!r} of signature {key!r}"
                    yield from (Mention(name, "signature", place) for name in tensor_names(info))
        yield from (
            Mention(name, "saver", "the saver") for name in _names_in_saver(self.proto.saver_def)
        )
        for asset in self.proto.asset_file_def:
            yield Mention(asset.tensor_info.name, "asset", f"asset {asset.filename!r}")
        for index, node in enumerate(self.objects.nodes[:]):
            if node.HasField("constant"):
                yield Mention(node.constant.operation, "constant", f"object {index}, a constant")
        for key, collection in sorted(self.proto.collection_def.items()):
            for name in _names_in_collection(key, collection):
                yield Mention(name, "collection", f"collection {key!r}")


def no_signature(key: object, keys: Collection[str]) -> NotFoundError:
    """Return a NotFoundError for a signature key that is not among the model's `keys`."""
    return NotFoundError(f"the model has no signature {key!r}.{alternatives(key, keys)}")


def default_signature(keys: Sequence[str]) -> str | None:
    """Return the key that is meant if none is given: the default, or the only one."""
    if len(keys) == 1:
        return keys[0]
    return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in keys else None


def tensor_names(*infos: pb.TensorInfo) -> tuple[str, ...]:
    """Return the graph's tensors behind inputs or outputs: several for one that is not dense."""
    names: list[str] = []
    for info in infos:
        if info.HasField("coo_sparse"):
            coo = info.coo_sparse
            names += coo.indices_tensor_name, coo.values_tensor_name, coo.dense_shape_tensor_name
        elif info.HasField("composite_tensor"):
            names += tensor_names(*info.composite_tensor.components)
        elif info.name:
            names.append(info.name)
    return tuple(names)


def signature_tensors(signature: pb.SignatureDef) -> list[str]:
    """Return the graph's tensors behind all of a signature's inputs and outputs."""
    return list(tensor_names(*signature.inputs.values(), *signature.outputs.values()))


def dense_parts(infos: Mapping[str, pb.TensorInfo]) -> Iterator[tuple[str, pb.TensorInfo]]:
    """Yield a key for each tensor of a signature's inputs or outputs, in order.

    A sparse tensor `x` gives `x/indices`, `x/values` and `x/dense_shape`. A ragged or another
    composite one gives `x/0`, `x/1` and so on.
    """
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in "indices", "values", "dense_shape":
                dtype = info.dtype if part == "values" else DataType.DT_INT64
                name = getattr(info.coo_sparse, f"{part}_tensor_name")
                yield f"{key}/{part}", pb.TensorInfo(name=name, dtype=dtype)
        elif info.HasField("composite_tensor"):
            for position, component in enumerate(info.composite_tensor.components):
                yield from dense_parts({f"{key}/{position}": component})
        else:
            yield key, info


def _names_in_collection(key: str, collection: pb.CollectionDef) -> Iterator[str]:
    """Yield the nodes and tensors that a collection names, also within its serialized items."""
    yield from collection.node_list.value
    if key == ASSETS_COLLECTION:
        for item in collection.any_list.value:
            if asset := try_parse(pb.AssetFileDef, item.value):
                yield asset.tensor_info.name
    for data in collection.bytes_list.value:
        yield from filter(None, names_in_item(key, data))


def names_in_item(key: str, data: bytes) -> list[str]:
    """Return the names in one serialized item of the collection `key`. Some may be empty."""
    if key in VARIABLE_COLLECTIONS and (variable := try_parse(pb.VariableDef, data)):
        initial = variable.initializer_name, variable.initial_value_name
        return [variable.variable_name, variable.snapshot_name, *initial]
    if key == "savers" and (saver := try_parse(pb.SaverDef, data)):
        return _names_in_saver(saver)
    if key == "cond_context" and (cond := try_parse(pb.CondContextDef, data)):
        return _names_in_context(cond)
    if key == "while_context" and (loop := try_parse(pb.WhileContextDef, data)):
        return _names_in_context(loop)
    if key == "queue_runners":  # A QueueRunnerDef: the queue, and the ops that fill and close it.
        with contextlib.suppress(DecodeError):
            texts = [data[at:end] for n, _, _, at, end in fields(data) if n <= _LAST_QUEUE_OP]
            return [text.decode(errors="replace") for text in texts]
    return []


def _names_in_saver(saver: pb.SaverDef) -> list[str]:
    return [saver.filename_tensor_name, saver.save_tensor_name, saver.restore_op_name]


def _names_in_context(context: pb.CondContextDef | pb.WhileContextDef) -> list[str]:
    """Return the tensors of a TensorFlow 1 `cond` or loop, which Python looks up on import."""
    values = context.values_def
    names = [context.pivot_name, *values.values, *values.external_values.values()]
    if isinstance(context, pb.CondContextDef):
        names.append(context.pred_name)
    else:
        names += context.pivot_for_pred_name, context.pivot_for_body_name
        names += [*context.loop_enter_names, *context.loop_exit_names]
        names.append(context.maximum_iterations_name)
    for nested in context.nested_contexts:
        if member := nested.WhichOneof("ctxt"):
            names += _names_in_context(getattr(nested, member))
    return names
