"""Random edits of a MetaGraphDef: cosmetic ones, which a diff ignores, and real ones."""

import re

import numpy as np

import tfmsg
from tfmsg.graph import function_references, node_references
from tfmsg.ops._defaults import add_defaults, strip_defaults
from tfmsg.schema import pb
from tfmsg.schema._pool import is_map, is_repeated

_OPS = tfmsg.OpRegistry()


def copy_of(message):
    return type(message).FromString(message.SerializeToString())


def _bodies(meta):
    return [meta.graph_def.node, *(f.node_def for f in meta.graph_def.library.function)]


def _nodes(meta):
    return [node for body in _bodies(meta) for node in body]


def _shuffle(repeated, rng):
    items = [item if isinstance(item, str) else copy_of(item) for item in repeated]
    rng.shuffle(items)
    del repeated[:]
    repeated.extend(items)


def reorder(meta, rng):
    library = meta.graph_def.library
    lists = [*_bodies(meta), *(f.signature.control_output for f in library.function)]
    lists += [node.children for node in meta.object_graph_def.nodes]
    for repeated in *lists, library.gradient, library.function, meta.meta_info_def.tags:
        _shuffle(repeated, rng)
    for node in _nodes(meta):
        controls = [name for name in node.input if name.startswith("^")]
        rng.shuffle(controls)
        node.input[:] = [name for name in node.input if not name.startswith("^")] + controls
        attrs = [(name, copy_of(value)) for name, value in node.attr.items()]
        node.ClearField("attr")
        for name, value in rng.sample(attrs, len(attrs)):
            node.attr[name].CopyFrom(value)


def renumber_functions(meta, rng):
    library, objects = meta.graph_def.library, meta.object_graph_def
    names = [f.signature.name for f in library.function if re.search(r"_\d+$", f.signature.name)]
    numbers = rng.sample(range(10**6, 10**7), len(names))
    new = {name: re.sub(r"\d+$", str(n), name) for name, n in zip(names, numbers, strict=True)}
    references = [found for node in _nodes(meta) for found in node_references(node)]
    references += [found for f in library.function for found in function_references(f)]
    for reference in references:
        reference.rename(new.get(reference.name, reference.name))
    places = [(f.signature, "name") for f in library.function]
    places += [(g, field) for g in library.gradient for field in ("function_name", "gradient_func")]
    places += [(g, "gradient_func") for g in library.registered_gradients]
    for node in objects.nodes:
        places += [(node.bare_concrete_function, "concrete_function_name")]
        places += [(node.captured_tensor, "concrete_function")]
        for index, name in enumerate(node.function.concrete_functions):
            node.function.concrete_functions[index] = new.get(name, name)
    for holder, field in places:
        if getattr(holder, field) in new:
            setattr(holder, field, new[getattr(holder, field)])
    for name in set(objects.concrete_functions) & set(new):
        objects.concrete_functions[new[name]].CopyFrom(copy_of(objects.concrete_functions[name]))
        del objects.concrete_functions[name]
    aliases = meta.meta_info_def.function_aliases
    for name in set(aliases) & set(new):
        aliases[new[name]] = aliases.pop(name)


def toggle_defaults(meta, rng):
    meta.meta_info_def.stripped_default_attrs ^= True
    for node in _nodes(meta):
        if node.op in _OPS:
            rng.choice([add_defaults, strip_defaults])(node, _OPS.lookup(node.op))


def add_debug_info(meta, rng):
    meta.graph_def.debug_info.files.append("model.py")
    for node in _nodes(meta):
        node.experimental_debug_info.original_node_names.append(str(rng.random()))


def respell(meta, rng):
    """`x` as `x:0`, and constants as lists instead of bytes or the other way round."""
    for node in meta.graph_def.node:
        node.input[:] = [name if set(name) & set("^:") else f"{name}:0" for name in node.input]
    for node in _nodes(meta):
        tensor = node.attr["value"].tensor if "value" in node.attr else pb.TensorProto()
        field = {1: "float_val", 3: "int_val"}.get(tensor.dtype)
        if field and np.prod([dim.size for dim in tensor.tensor_shape.dim]) < 1000:
            array = tfmsg.to_numpy(tensor)
            tensor.ClearField(field)
            tensor.tensor_content = array.tobytes() if rng.random() < 0.5 else b""
            getattr(tensor, field).extend([] if tensor.tensor_content else array.ravel().tolist())


COSMETIC = [reorder, renumber_functions, toggle_defaults, add_debug_info, respell]

_NOT_CONTENT = {
    *("stripped_op_list", "stripped_default_attrs", "tensorflow_git_version"),
    *("debug_info", "experimental_debug_info"),
}


def _scalars(message, path=""):
    """(path, message, field, index) for each scalar that is set, wherever it lies."""
    for field, value in message.ListFields():
        here = f"{path}.{field.name}"
        if field.name in _NOT_CONTENT:
            continue
        keys = (
            sorted(value) if is_map(field) else range(len(value)) if is_repeated(field) else [None]
        )
        for key in keys:
            item = value if key is None else value[key]
            if hasattr(item, "ListFields"):
                yield from _scalars(item, here)
            elif not (field.name == "s" and item.isdigit()):  # A captured tensor's counter.
                yield here, message, field, key


def _changed(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, bytes):
        return bytes([value[0] ^ 1]) + value[1:] if value else b"z"
    if isinstance(value, float):
        return 7.0 if value != 7.0 else 8.0
    return f"z{value}" if isinstance(value, str) else value + 1


def real_edit(meta, rng):
    """Change one value, or delete a node. Each kind of field is as likely as any other."""
    if rng.random() < 0.1:
        body = rng.choice([body for body in _bodies(meta) if body])
        del body[rng.randrange(len(body))]
        return "a node"
    by_path = {}
    for path, *place in _scalars(meta):
        by_path.setdefault(path, []).append(place)
    path = rng.choice(sorted(by_path))
    message, field, key = rng.choice(by_path[path])
    value = getattr(message, field.name)
    if key is None:
        setattr(message, field.name, _changed(value))
    else:
        value[key] = _changed(value[key])
    return path
