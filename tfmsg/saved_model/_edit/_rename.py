"""Renaming signatures, and their inputs and outputs.

`tf.saved_model.load` binds keys to the arguments and results of a signature's function in sorted
order. Where the new keys sort otherwise, that function's are rearranged to match.
"""

from __future__ import annotations

import itertools
import keyword
from collections.abc import Collection, Mapping

from tfmsg.errors import AlreadyExistsError, InvalidArgumentError, UnimplementedError
from tfmsg.ops import as_text, to_arg_name
from tfmsg.saved_model._edit._draft import Draft, Renamed
from tfmsg.saved_model._edit._function_specs import rename_parameters
from tfmsg.saved_model._edit._messages import rename_keys, reorder, reorder_arguments, sorted_order
from tfmsg.saved_model._edit._traces import replace_trace
from tfmsg.saved_model._meta_graph import NOT_SIGNATURES, tensor_names
from tfmsg.saved_model._objects import ROOT, ObjectGraph
from tfmsg.schema import pb
from tfmsg.specs import parameter_name
from tfmsg.wire import copy_of


def rename_signatures(draft: Draft, changes: Mapping[str, Renamed]) -> None:
    """Make these changes to the signatures with these keys, all at once."""
    signatures = draft.meta_graph.proto.signature_def
    for key, change in changes.items():
        saved, place = signatures[key], f"signature {key!r}"
        _check_distinct(saved.inputs, change.inputs, f"in {place}, inputs")
        _check_distinct(saved.outputs, change.outputs, f"in {place}, outputs")
        if change.inputs:
            _check_parameters(saved.inputs, change.inputs, place)
        if change.key != key:
            check_signature_key(change.key)
    _check_distinct(signatures, {key: change.key for key, change in changes.items()}, "signatures")
    for key, change in changes.items():
        if (change.inputs or change.outputs) and key in draft.objects.signatures():
            _rename_in_function(draft, key, change)
    draft.change_signatures(changes)


def check_signature_key(key: str) -> None:
    """Raise unless a signature can have this key."""
    if not as_text("a signature's key", key) or not key.isprintable():
        raise InvalidArgumentError(f"a signature cannot be named {key!r}")
    if key in NOT_SIGNATURES:
        raise InvalidArgumentError(f"the signature key {key!r} is reserved by TensorFlow")


def _is_parameter(key: str) -> bool:
    """Return whether `tf.saved_model.load` can make a Python parameter of an input's key."""
    name = parameter_name(key)
    return name.isidentifier() and not keyword.iskeyword(name) and name != "self"


def free_input_key(stem: str, parameters: set[str]) -> str:
    """Return an input key based on `stem` that gives a valid, unused Python parameter name.

    `parameters` holds the names in use, and the new one is added to it.
    """
    if not parameter_name(stem).isidentifier():
        stem = to_arg_name(stem)
    keys = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
    key = next(key for key in keys if _is_parameter(key) and parameter_name(key) not in parameters)
    parameters.add(parameter_name(key))
    return key


def _check_distinct(keys: Collection[str], renames: Mapping[str, str], what: str) -> None:
    """Raise if two keys would be the same after renaming."""
    owners: dict[str, str] = {}
    for old in sorted(keys):
        new = renames.get(old, old)
        if (other := owners.setdefault(new, old)) != old:
            raise AlreadyExistsError(f"{what} {other!r} and {old!r} would both be named {new!r}")


def _check_parameters(keys: Collection[str], renames: Mapping[str, str], place: str) -> None:
    """Raise unless the renamed inputs make valid and distinct Python parameters."""
    for new in renames.values():
        if not _is_parameter(new):
            raise InvalidArgumentError(
                f"{place} cannot have an input {new!r}: tf.saved_model.load could not make a "
                "parameter of it. Choose another name"
            )
    parameters = {old: parameter_name(renames.get(old, old)) for old in keys}
    _check_distinct(keys, parameters, f"for tf.saved_model.load, the inputs of {place}")


def _rename_in_function(draft: Draft, key: str, change: Renamed) -> None:
    """Rename keys in the signature's function. Its SignatureDef still has the old ones."""
    objects, index = draft.objects, _own_object(draft.objects, key)
    bare = (pb.SavedObject() if index is None else objects.nodes[index]).bare_concrete_function
    original = draft.function(name := bare.concrete_function_name)
    if index is None or original is None or name not in objects.traces:
        raise _cannot_rename(key, "function is missing")
    function, record = copy_of(original), copy_of(objects.traces[name])
    if change.inputs:
        _rename_inputs(key, function, record, bare, change.inputs)
    if change.outputs:
        _rename_outputs(
            key, function, record, draft.meta_graph.proto.signature_def[key], change.outputs
        )
    replace_trace(draft, [index], function, record)


def _cannot_rename(key: str, problem: str) -> UnimplementedError:
    return UnimplementedError(
        f"cannot rename the keys of signature {key!r} safely: in the object graph, its {problem}. "
        "Export the model again"
    )


def _own_object(objects: ObjectGraph, key: str) -> int | None:
    """Return the index of a signature's function in the object graph, or None.

    If other attributes share that object, the signature first gets its own copy to change.
    """
    holder = objects.child(ROOT, "signatures") or ROOT
    if (index := objects.child(holder, key)) is None:
        return None
    if sum(child.node_id == index for node in objects.nodes for child in node.children) == 1:
        return index
    objects.nodes.append(copy_of(objects.nodes[index]))
    edge = next(child for child in objects.nodes[holder].children if child.local_name == key)
    edge.node_id = len(objects.nodes) - 1
    return edge.node_id


def _rename_inputs(
    key: str,
    function: pb.FunctionDef,
    record: pb.SavedConcreteFunction,
    bare: pb.SavedBareConcreteFunction,
    renames: Mapping[str, str],
) -> None:
    """Rename the keyword arguments of a signature's function, and sort them by the new keys."""
    old_keys = list(bare.argument_keywords)
    args_and_kwargs = record.canonicalized_input_signature.tuple_value.values
    if len(args_and_kwargs) != 2 or len(args_and_kwargs[1].dict_value.fields) != len(old_keys):
        raise _cannot_rename(key, "inputs are not all keyword arguments")
    if not renames.keys() <= set(old_keys) or len(old_keys) > len(function.signature.input_arg):
        raise _cannot_rename(key, "inputs are not those of the SignatureDef")
    new_keys = [renames.get(old, old) for old in old_keys]
    specs = args_and_kwargs[1].dict_value.fields
    # TensorFlow versions turn an input key into a Python parameter name in different ways, so pair
    # the stored parameters with the keys by position, and not by name.
    parameters = dict(zip(sorted(specs), map(parameter_name, new_keys), strict=True))
    for position, (parameter, old) in enumerate(zip(parameters, old_keys, strict=True)):
        if old in renames:
            _rename_spec(specs[parameter], renames[old])
            function.arg_attr[position].attr["_user_specified_name"].s = renames[old].encode()
    rename_keys(specs, parameters)
    rename_parameters(bare.function_spec, parameters)
    order = sorted_order(list(parameters.values()))
    bare.argument_keywords[:] = [new_keys[position] for position in order]
    reorder_arguments(function, order)


def _rename_outputs(
    key: str,
    function: pb.FunctionDef,
    record: pb.SavedConcreteFunction,
    signature: pb.SignatureDef,
    renames: Mapping[str, str],
) -> None:
    """Rename the results of a signature's function, and sort them by the new keys."""
    specs, results = record.output_signature.dict_value.fields, function.signature.output_arg
    # A sparse or ragged output is several results in a row.
    owners = [old for old, info in sorted(signature.outputs.items()) for _ in tensor_names(info)]
    if set(specs) != set(signature.outputs) or len(owners) != len(results):
        raise _cannot_rename(key, "outputs are not those of the SignatureDef")
    for old, new in renames.items():
        _rename_spec(specs[old], new)
    rename_keys(specs, renames)
    reorder(results, sorted_order([renames.get(old, old) for old in owners]))


def _rename_spec(spec: pb.StructuredValue, name: str) -> None:
    if spec.HasField("tensor_spec_value"):
        spec.tensor_spec_value.name = name
