"""Named arrays as a `.npz` or a `.safetensors` file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from tfmsg._wording import brief, listing, warn
from tfmsg.errors import InvalidArgumentError, UnavailableError, UnimplementedError
from tfmsg.files import PathLike, new_file

if TYPE_CHECKING:
    from tfmsg.checkpoint import Array

_LONGEST_MEMBER_NAME = 2**16 - 1  # A zip file stores the name's length in two bytes.


def write_npz(path: PathLike, arrays: Iterable[tuple[str, Array]], *, force: bool) -> None:
    """Write a `.npz` file that loads without pickle, holding one array in memory at a time."""
    import zipfile

    import numpy as np

    widened = []
    names: set[str] = set()
    with new_file(path, force=force) as file, zipfile.ZipFile(file, "w") as archive:
        for name, given in arrays:
            array = _plain(name, given)
            _check_member_name(name, names)
            names.add(name)
            if array.dtype == object:
                # NumPy would strip a trailing zero byte.
                if any(text.endswith(b"\0") for text in array.flat):
                    raise _cannot_hold(".npz", name, "strings that end in a zero byte")
                array = array.astype(bytes)
            elif array.dtype.type.__module__ != "numpy":
                array = array.astype(np.int8 if "int" in array.dtype.name else np.float32)
                widened.append(name)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    if widened:
        warn(
            f"a .npz file has no types such as bfloat16, so {listing(widened, 3)} kept their "
            "values in a wider type"
        )


def _check_member_name(name: str, earlier_names: set[str]) -> None:
    """Raise unless an array can have this name in a `.npz` file, which is a zip archive."""
    member = f"{name}.npy"
    as_path = PureWindowsPath(member)  # This takes both kinds of slash as separators.
    if len(member.encode()) > _LONGEST_MEMBER_NAME:
        problem = f"a zip archive's names have at most {_LONGEST_MEMBER_NAME:,} bytes"
    elif as_path.root or ".." in as_path.parts:
        problem = "unpacking the archive would write outside its folder"
    elif member in earlier_names or name.removesuffix(".npy") in earlier_names:
        problem = "NumPy confuses two names that differ only by the ending .npy"
    else:
        return
    raise InvalidArgumentError(
        f"a .npz file cannot hold the name {brief(name)}: {problem}. Change it with rename= "
        "(--rename), or write another format"
    )


def write_safetensors(path: PathLike, arrays: Iterable[tuple[str, Array]], *, force: bool) -> None:
    """Write a `.safetensors` file. Arrays that are views of a mapped file are not copied."""
    import numpy as np

    try:
        from safetensors import SafetensorError
        from safetensors.numpy import save, save_file
    except ImportError:
        raise UnimplementedError(
            f"writing {path} needs safetensors: pip install 'tfmsg[safetensors]'"
        ) from None
    with new_file(path, force=force) as file:
        tensors = {}
        for name, given in arrays:
            if name == "__metadata__":
                raise InvalidArgumentError(f"safetensors reserves the name {name}; rename it")
            tensors[name] = array = np.asarray(_plain(name, given), order="C")
            try:
                save({"probe": np.zeros(1, array.dtype)})
            except SafetensorError:
                what = "string" if array.dtype == object else array.dtype.name
                raise _cannot_hold(".safetensors", name, f"{what} values") from None
        mode = file.stat().st_mode
        try:
            save_file(tensors, file)
        except SafetensorError as error:
            raise UnavailableError(f"cannot write {path}: {error}") from None
        file.chmod(mode)  # The library replaces the file with one that only its owner can read.


def _plain(name: str, array: Array) -> Array:
    """Check that a name is printable, and return its array with quantized values as integers."""
    if not name.isprintable():
        raise InvalidArgumentError(f"the name {name!r} is not plain text; rename it")
    return array.view(array.dtype[0]) if array.dtype.names else array


def _cannot_hold(suffix: str, name: str, what: str) -> UnimplementedError:
    return UnimplementedError(
        f"{name!r} has {what}, which a {suffix} file cannot hold; leave it out with drop= "
        "(--drop), or write a checkpoint"
    )
