"""The rules of the layout that the order of the layers, which `make check` tests, leaves open."""

import ast
import graphlib
from pathlib import Path

import tfmsg

ROOT = Path(tfmsg.__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "tfmsg").rglob("*.py")
}


def imports(node):
    """Yield each import as a module and a name, and whether it is only for the type checker."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom):
            yield from ((child.module, alias.name, False) for alias in child.names)
        elif isinstance(child, ast.Import):
            yield from ((alias.name, "", False) for alias in child.names)
        elif isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            yield from ((module, name, True) for module, name, _ in imports(child))
        else:
            yield from imports(child)


IMPORTS = {
    importer: [each for each in imports(ast.parse(path.read_text("utf-8"))) if each[0] in FILES]
    for importer, path in FILES.items()
}


def layer(module):
    return module.split(".")[1:2]


def definer(module, name):
    """Return the module that really runs for `from module import name`, past a lazy `__init__`."""
    if f"{module}.{name}" in FILES:
        return f"{module}.{name}"
    stub = FILES[module].with_name("__init__.pyi")
    if FILES[module].name == "__init__.py" and stub.exists():
        for inner, offered, _ in imports(ast.parse(stub.read_text("utf-8"))):
            if offered == name and f"{module}.{inner}" in FILES:
                return definer(f"{module}.{inner}", name)
    return module


def test_a_layer_uses_only_what_another_offers():
    private = {
        (importer, module, name)
        for importer, found in IMPORTS.items()
        for module, name, _ in found
        if layer(module) not in ([], layer(importer))
        and any(part.startswith("_") for part in [*module.split(".")[2:], name])
    }
    assert sorted(private) == []


def test_no_imports_go_in_a_circle():
    needs = {
        importer: {definer(module, name) for module, name, for_types in found if not for_types}
        - {importer}
        for importer, found in IMPORTS.items()
    }
    # A notebook asks a Model itself for its HTML, which holds a drawing. Only that call imports it.
    needs["tfmsg.models._model"].remove("tfmsg.analyses._notebook")
    # The one Graph class also reads any source, saves itself and infers shapes, each on demand.
    needs["tfmsg.graph._graph"] -= {
        "tfmsg.models._graph",
        "tfmsg.formats._write._message",
        "tfmsg.shapes._tracker",
    }
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(FILES)


def test_only_a_few_files_outside_saved_model_read_its_records():
    records = {
        *("meta_info_def", "signature_def", "saver_def", "collection_def", "asset_file_def"),
        *("object_graph_def", "concrete_functions", "bound_inputs"),
    }
    readers = {
        module
        for module, path in FILES.items()
        if layer(module) != ["saved_model"]
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in records
    }
    # These must see what is damaged or unknown, which the objects of saved_model/ pass over.
    assert readers == {
        "tfmsg.analyses._check._objects",
        "tfmsg.analyses._check._records",
        "tfmsg.analyses._diff._records",
    }


def test_commands_do_not_work_on_graphs_themselves():
    inner = {
        (importer, module, name)
        for importer, found in IMPORTS.items()
        for module, name, _ in found
        if layer(importer) == ["cli"]
        and layer(module) in (["graph"], ["shapes"], ["passes"], ["network"], ["transforms"])
    }
    assert inner == {("tfmsg.cli._tensor_options", "tfmsg.passes", "PASSES")}  # For its help text.
