"""Which file of a folder is the model."""

from __future__ import annotations

from tfmsg._paths._place import Place, children
from tfmsg._wording import listing
from tfmsg.errors import DecodeError, MissingFileError, UnimplementedError
from tfmsg.models._read._foreign import KERAS_MODEL

# By format, in the order that they are looked for. TensorFlow reads only the first two.
SAVED_MODEL_FILES = {
    "binary": "saved_model.pb",
    "text": "saved_model.pbtxt",
    "json": "saved_model.json",
}

GRAPH_FILES = (*SAVED_MODEL_FILES.values(), "saved_model.pb.gz", "saved_model.pbtxt.gz")

_MAIN_FILES = (*GRAPH_FILES, "model.json", "model.json.gz")
_GRAPH_SUFFIXES = (".pb", ".pbtxt", ".meta")
_MOST_NAMES_SHOWN = 5


def main_file(
    folder: Place, notes: list[str], *, is_packed: bool = False, is_version: bool = False
) -> Place:
    """`is_packed`: an archive wraps its model in folders and extras, so the search goes further."""
    if file := _named_file(folder):
        return file
    entries = [entry for entry in children(folder) if not entry.name.startswith(".")]
    _refuse_other_formats(folder, {entry.name for entry in entries})
    files = [entry for entry in entries if entry.is_file()]
    folders = [entry for entry in entries if entry.is_dir()]
    versions = [entry for entry in folders if entry.name.isascii() and entry.name.isdigit()]
    if versions and not is_version:  # Only once, or a link to its own folder would never end.
        newest = max(versions, key=lambda entry: int(entry.name[:100]))
        notes.append(f"version {newest.name} is the highest of {len(versions)} in {folder}")
        return main_file(newest, notes, is_packed=is_packed, is_version=True)
    if len(entries) == len(files) == 1:
        return files[0]
    if len(misnamed := [file for file in files if _is_misnamed(file.name)]) == 1:
        notes.append(f"{misnamed[0]} was opened, though TensorFlow would not find it by that name")
        return misnamed[0]
    models = [entry for entry in folders if _named_file(entry)]
    models = models or [entry for entry in folders if is_packed and _holds_model(entry)]
    graphs = [file for file in files if file.suffix.lower() in _GRAPH_SUFFIXES]
    if is_packed and len(choices := models or graphs or folders) == 1:
        (choice,) = choices
        if others := [graph.name for graph in graphs if graph is not choice]:
            notes.append(f"{choice.name} was opened, and not {', '.join(others)} beside it")
        if choice.is_dir():
            return main_file(choice, notes, is_packed=True, is_version=is_version)
        return choice
    shown = listing([entry.name for entry in models or entries], _MOST_NAMES_SHOWN)
    found = (
        f"Name one of the models inside: {shown}" if models else f"It holds {shown or 'nothing'}"
    )
    raise MissingFileError(f"{folder} has no saved_model.pb or saved_model.pbtxt. {found}")


def _is_misnamed(name: str) -> bool:
    """Such as `SAVED_MODEL.PB`, `saved_model` or `saved_model (1).pb`."""
    return name.lower().startswith("saved_model") or name.lower() in _MAIN_FILES


def _named_file(folder: Place) -> Place | None:
    return next((folder / name for name in _MAIN_FILES if (folder / name).is_file()), None)


def _holds_model(folder: Place) -> bool:
    """At any depth. For archives, whose folders cannot lead in a circle."""
    pending = [folder]
    for inner in pending:
        if _named_file(inner):
            return True
        pending += [entry for entry in children(inner) if entry.is_dir()]
    return False


def _refuse_other_formats(folder: Place, names: set[str]) -> None:
    if "saved_model.cpb" in names:
        raise UnimplementedError(
            f"{folder} holds a chunked SavedModel (saved_model.cpb), which tfmsg does not read; "
            "export it again without experimental_image_format"
        )
    if {"config.json", "metadata.json"} <= names:
        raise DecodeError(f"{folder} is {KERAS_MODEL}")
