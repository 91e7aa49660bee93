"""Real models, read with TensorFlow's own classes.

TFMSG_CORPUS names a folder of them, and `more-models` beside it is another. Each holds one folder
an item, and a MANIFEST.tsv with the columns name and kind, and format if any file is text.
"""

import copy
import csv
import functools
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from google.protobuf import text_format
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

_CLASSES = {"savedmodel": SavedModel, "metagraph": MetaGraphDef, "graphdef": GraphDef}
_MAIN_FILES = {
    "savedmodel": "saved_model.pb*",
    "metagraph": "*.meta",
    "tfjs": "*.json",
    "checkpoint": "*.index",
}


class Item(NamedTuple):
    name: str
    kind: str
    path: Path  # What a user would open: a SavedModel's folder, or else the file.
    file: Path
    is_text: bool

    def message(self):
        return copy.deepcopy(_parse(self))  # Some tests change it.

    def meta_graph(self):
        """The item as a MetaGraphDef, whatever its kind."""
        message = self.message()
        if self.kind == "graphdef":
            return MetaGraphDef(graph_def=message)
        return message.meta_graphs[0] if self.kind == "savedmodel" else message


@functools.cache
def _parse(item):
    message, data = _CLASSES[item.kind](), item.file.read_bytes()
    return text_format.Parse(data, message) if item.is_text else message.FromString(data)


def _item(folder, row):
    files = list(folder.iterdir())
    file = files[0] if len(files) == 1 else min(folder.glob(_MAIN_FILES[row["kind"]]))
    path = folder if row["kind"] == "savedmodel" else file
    return Item(row["name"], row["kind"], path, file, row.get("format") == "text")


def _items_in(root, kinds):
    with (root / "MANIFEST.tsv").open(newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest, delimiter="\t") if row["kind"] in kinds]
    return [_item(root / row["name"], row) for row in rows]


def items(kinds=tuple(_CLASSES), more=True):
    """Return the items of these kinds. Those of "tfjs" and "checkpoint" have no `message()`."""
    if not (root := os.environ.get("TFMSG_CORPUS")):
        return []
    folders = [Path(root), Path(root).with_name("more-models")] if more else [Path(root)]
    return [item for folder in folders for item in _items_in(folder, kinds)]


def every(found):
    """Return a decorator that runs a test once for each of these items."""
    skipped = pytest.param(None, marks=pytest.mark.skip("TFMSG_CORPUS is not set"))
    parameters = [pytest.param(item, id=item.name) for item in found]
    return pytest.mark.parametrize("item", parameters or [skipped])


every_item = every(items(more=False))
every_model = every(items())  # Those of `more-models` too.
