"""Writing a TensorFlow.js graph model: `model.json`, and the weights in shards beside it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg.errors import AlreadyExistsError, InvalidArgumentError
from tfmsg.files import (
    PathLike,
    as_path,
    check_free,
    check_not_archive,
    new_entries,
    new_folder,
    own_names,
    write_new,
    writing,
)
from tfmsg.messages import format_json
from tfmsg.schema import pb

if TYPE_CHECKING:
    from numpy.typing import NDArray

QUANTIZED_TYPES = ("float16", "uint8")

_MODEL_FILE = "model.json"
# TensorFlow.js's usual shard size, which is small enough for browsers to cache.
_SHARD_BYTES = 4 * 2**20
# Constants with fewer elements are not quantized. They are typically epsilons, scales and biases,
# and quantizing them would save little space.
_FEWEST_QUANTIZED = 128
# The smallest normal (full-precision) float16 and the largest finite one.
_FLOAT16_RANGE = 2.0**-14, 65504.0


class TfjsWeight(NamedTuple):
    """A constant's value: float32, int32, bool, complex64 or strings."""

    name: str
    array: NDArray[Any]
    quantize: str | None = None


class TfjsFiles(NamedTuple):
    """What was written: each file's size by name, and the largest change to a weight."""

    sizes: dict[str, int]
    rounding_error: float


def check_tfjs_output(path: PathLike, *, force: bool) -> set[str]:
    """Raise unless a model may be written to this folder. Return the files that it replaces."""
    folder = as_path(path)
    with writing(folder):
        check_not_archive(folder)
        check_free(folder, force=True)
        if folder.name == _MODEL_FILE or (folder.exists() and not folder.is_dir()):
            raise InvalidArgumentError(
                f"{folder} names a file, but a TensorFlow.js model is a folder; name one"
            )
        if not folder.exists() or not own_names(folder):
            return set()
        if (files := _files_of_model(folder)) is None:
            raise InvalidArgumentError(
                f"{folder} holds no TensorFlow.js model, and is not replaced even by force; "
                "name a new or an empty folder"
            )
        if not force:
            raise AlreadyExistsError(f"{folder} exists; replace it with force=True (--force)")
        return files


def _files_of_model(folder: Path) -> set[str] | None:
    """Return the names of the model's files, or None if the folder holds no model."""
    file = folder / _MODEL_FILE
    if not file.is_file():
        return None
    try:
        manifest = json.loads(file.read_bytes())["weightsManifest"]
        shards = {name for group in manifest for name in group["paths"]}
        return {_MODEL_FILE} | {name for name in shards if (folder / name).is_file()}
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


def write_tfjs(
    path: PathLike,
    graph: pb.GraphDef,
    signature: pb.SignatureDef,
    initializer: pb.GraphDef,
    weights: Iterable[TfjsWeight],
    *,
    force: bool,
) -> TfjsFiles:
    """Write a TensorFlow.js model, whole or not at all. Unrelated files in the folder are kept.

    Args:
        path: The folder.
        graph: The graph, whose constants have a type and a shape but no values.
        signature: Its inputs and outputs.
        initializer: The graph that fills its tables. It may be empty.
        weights: The values of the constants of both graphs. One is held at a time.
        force: Replace a model that exists.
    """
    folder, old_files = as_path(path), check_tfjs_output(path, force=force)
    if old_files:
        output = new_entries(folder, old_files.__contains__, [_MODEL_FILE], force=True)
    else:
        output = new_folder(folder, force=False)
    with writing(folder), output as partial:
        manifest = _Manifest()
        shards = _write_shards(partial, map(manifest.add, weights))
        document = {
            "format": "graph-model",
            "convertedBy": "tfmsg",
            "signature": _json(signature),
            "modelTopology": _topology(graph),
            "weightsManifest": [{"paths": shards, "weights": manifest.entries}],
        }
        if initializer.node:
            document["modelInitializer"] = _topology(initializer)
        write_new(partial / _MODEL_FILE, [json.dumps(document, separators=(",", ":")).encode()])
        sizes = {name: (partial / name).stat().st_size for name in (_MODEL_FILE, *shards)}
    return TfjsFiles(sizes, manifest.rounding_error)


def _json(message: Any) -> dict[str, Any]:
    members: dict[str, Any] = json.loads(format_json(message, None))
    return members


def _topology(graph: pb.GraphDef) -> dict[str, Any]:
    """Return a GraphDef as JSON for TensorFlow.js.

    Empty `versions`, `inputArg` and `outputArg` members are written too, because TensorFlow.js
    reads them without checking that they exist.
    """
    topology = _json(graph)
    topology.setdefault("versions", {})
    for function in topology.get("library", {}).get("function", []):
        function["signature"].setdefault("inputArg", [])
        function["signature"].setdefault("outputArg", [])
    return topology


def _write_shards(folder: Path, chunks: Iterable[memoryview]) -> list[str]:
    """Write the chunks into shard files of a fixed size, and return the files' names.

    The names include the number of shards, so they are given only after all data is written.
    """
    files: list[Path] = []
    room = 0
    with contextlib.ExitStack() as stack:
        for chunk in chunks:
            while chunk:
                if not room:
                    stack.close()
                    files.append(folder / str(len(files)))
                    shard, room = stack.enter_context(files[-1].open("xb")), _SHARD_BYTES
                piece, chunk = chunk[:room], chunk[room:]
                shard.write(piece)
                room -= len(piece)
    names = [f"group1-shard{number}of{len(files)}.bin" for number in range(1, len(files) + 1)]
    for file, name in zip(files, names, strict=True):
        file.rename(folder / name)
    return names


class _Manifest:
    """Encodes weights as bytes, and collects their entries for the `weightsManifest`."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.rounding_error = 0.0

    def add(self, weight: TfjsWeight) -> memoryview:
        """Add a weight's entry to the manifest, and return the bytes to store in the shards."""
        array = weight.array
        entry: dict[str, Any] = {
            "name": weight.name,
            "shape": array.shape,
            "dtype": array.dtype.name,
        }
        self.entries.append(entry)
        if array.dtype == object:
            entry["dtype"] = "string"
            return memoryview(b"".join(_with_lengths(array.flat)))
        if weight.quantize and (quantized := _quantize(array, weight.quantize)):
            array, entry["quantization"], error = quantized
            self.rounding_error = max(self.rounding_error, error)
        return array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view("uint8").data


def _with_lengths(strings: Iterable[bytes]) -> Iterator[bytes]:
    for string in strings:
        yield len(string).to_bytes(4, "little") + string


def _quantize(array: NDArray[Any], dtype: str) -> tuple[NDArray[Any], dict[str, Any], float] | None:
    """Quantize an array. Return its values, its manifest's `quantization`, and the largest error.

    Return None for a constant that is small, or so extreme that rounding would ruin it.
    """
    import numpy as np

    if array.dtype != np.float32 or array.size < _FEWEST_QUANTIZED:
        return None
    low, high = min(float(array.min()), 0.0), max(float(array.max()), 0.0)
    smallest, largest = _FLOAT16_RANGE
    if np.isnan(array).any() or max(-low, high) > largest or 0 < max(-low, high) < smallest:
        return None
    packing: dict[str, Any] = {"dtype": dtype, "original_dtype": "float32"}
    stored: NDArray[Any]
    if dtype == "float16":
        stored = array.astype(np.float16)
        restored = stored.astype(np.float32)
    else:
        scale = (high - low) / 255 or 1.0
        zero = round(-low / scale)  # Zero stays exact, as padding and pruned weights need.
        stored = np.clip(np.rint(array / scale) + zero, 0, 255).astype(np.uint8)
        restored = (stored.astype(np.float32) - zero) * np.float32(scale)
        packing |= {"min": -zero * scale, "scale": scale}
    # Do not quantize if outliers stretch the range so far that most non-zero values round to zero.
    if np.count_nonzero(restored) < np.count_nonzero(array) / 2:
        return None
    return stored, packing, float(np.abs(restored - array).max())
