"""Real exports of JAX, from tests/conformance/xla_exports.py, and what releases did with them."""

import json
import shutil
import tarfile
from pathlib import Path

from tfmsg.ops import find_release, xla_support
from tfmsg.schema import pb

ARCHIVE = Path(__file__).with_name("fixtures") / "xla_exports.tar.xz"
VERDICTS = ARCHIVE.with_name("xla_verdicts.json")


def unpack(folder):
    """Return the path of each export, by name."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return {path.name: path for path in sorted(Path(folder).iterdir())}


def verdicts():
    """By release: the exports that ran "as_is", and those that ran when "forced"."""
    return json.loads(VERDICTS.read_text())


def read(path):
    return pb.SavedModel.FromString(Path(path, "saved_model.pb").read_bytes())


def module_nodes(saved_model):
    functions = saved_model.meta_graphs[0].graph_def.library.function
    return [node for each in functions for node in each.node_def if node.op == "XlaCallModule"]


def edited(path, copy, change):
    """Copy a model, and call `change` with the attrs of each of its XlaCallModules."""
    saved_model = read(path)
    for node in module_nodes(saved_model):
        change(node.attr)
    shutil.copytree(path, copy)
    Path(copy, "saved_model.pb").write_bytes(saved_model.SerializeToString())
    return copy


def forced(path, copy, release):
    """Copy a model with the release's own version and no check of the platform, come what may."""
    newest = xla_support(find_release(release)).versions[-1]

    def change(attrs):
        if newest < attrs["version"].i:
            attrs["version"].i = newest
            attrs.pop("use_shardy_partitioner", None)
        if b"CPU" not in attrs["platforms"].list.s:
            attrs["disabled_checks"].list.s.append(b"platform")

    return edited(path, copy, change)
