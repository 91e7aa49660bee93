"""A checkpoint as a mapping from names to arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from tfmsg._wording import suggestion
from tfmsg.checkpoint._find import find_index
from tfmsg.checkpoint._index import Index, VariableInfo
from tfmsg.checkpoint._shards import ShardFiles
from tfmsg.checkpoint._slices import Region
from tfmsg.checkpoint._stored import StoredVariable, naming
from tfmsg.errors import MissingFileError, NotFoundError, ReadOnlyError
from tfmsg.files import (
    PathLike,
    Place,
    check_inside,
    content,
    locate,
    reading,
    refuse_lfs_pointer,
)

if TYPE_CHECKING:
    from tfmsg.checkpoint._decode import Array

VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


def load_checkpoint(path: PathLike, *, follow_links: bool = False) -> Variables:
    """Open a checkpoint, as `tf.train.load_checkpoint` does. Only its index is read.

    A single-file V1 checkpoint has no index, and is read whole.

    Args:
        path: A path or a URL: a prefix such as `training/ckpt-7`, one of its files, or a folder.
            A folder means its only checkpoint, or the latest that a CheckpointManager recorded.
        follow_links: Whether symbolic links may lead out of the checkpoint's folder.

    Returns:
        A mapping from names to arrays.

    Raises:
        MissingFileError: There is no such checkpoint.
        InvalidArgumentError: A folder has several checkpoints, and no record of the latest.
        DataLossError: The index is damaged.
    """
    place = locate(path, follow_links=follow_links)
    index = find_index(place)
    # If the caller named a folder and the index is in a subfolder, such as `variables/`, symbolic
    # links may point anywhere in the named folder, not only in the subfolder.
    return Variables(index, place / index.name if place == index.parent.parent else None)


class Checkpoint(Mapping[str, StoredVariable]):
    """The variables that an index file lists, by name and not yet read.

    Symbolic links must stay within the folder of `main_file`.
    """

    def __init__(self, path: Place, main_file: Place) -> None:
        self._path = path
        self._main_file = main_file
        check_inside(path, main_file)
        with reading(path):
            if not path.is_file():
                raise MissingFileError(f"the checkpoint's index {path} is missing")
            data = bytes(content(path))
        with naming(f"the checkpoint's index {path}"):
            refuse_lfs_pointer(path)
            self._index = Index(data)
        self._shards = ShardFiles(
            path, self._index.shard_count, main_file, self._index.is_big_endian
        )

    def __getitem__(self, name: str) -> StoredVariable:
        with naming(f"variable {name!r} in {self._path}"):
            return StoredVariable(name, *self._index.describe(name), self._shards)

    def __contains__(self, name: object) -> bool:
        return name in self._index.keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.keys)

    def __len__(self) -> int:
        return len(self._index.keys)

    def shard_files(self) -> Iterator[Place]:
        """Yield the name of every shard, whether it exists or not."""
        return map(self._shards.path, range(self._index.shard_count))

    def __reduce__(self) -> tuple[object, ...]:
        return Checkpoint, (self._path, self._main_file)


class Variables(Mapping[str, "Array"]):
    """A checkpoint's tensors by name, in sorted order.

    Each look-up verifies the checksum and gives a read-only array. Numbers are not copied: the
    array is a view of the mapped file, which is read as the array is used.
    """

    def __init__(
        self,
        path: Place | None = None,
        main_file: Place | None = None,
        entries: Mapping[str, StoredVariable] | None = None,
    ) -> None:
        self._path = path and path.absolute()
        if entries is None and self._path and self._path.suffix != ".index":
            from tfmsg.checkpoint._v1 import read_v1

            entries = read_v1(self._path, (main_file or self._path).absolute())
        elif entries is None and self._path:
            entries = Checkpoint(self._path, (main_file or self._path).absolute())
        self._entries = {} if entries is None else entries

    @property
    def path(self) -> Place | None:
        """The index, or a V1 checkpoint's file. None if there is none, or changes are unsaved."""
        return self._path

    def info(self, name: str) -> VariableInfo:
        """Return a variable's type, shape, size and stored checksums. Only the index is read.

        Args:
            name: The variable's key in the checkpoint.
        """
        return self._stored(name).info

    def __getitem__(self, name: str) -> Array:
        return self._stored(name).read()

    def __setitem__(self, name: str, value: object) -> NoReturn:
        raise ReadOnlyError(
            "a checkpoint is read-only; set edit.variables[name] within `with model.edit() as "
            "edit:`, or write a new one with save_checkpoint"
        )

    def __delitem__(self, name: str) -> NoReturn:
        raise ReadOnlyError("a checkpoint is read-only; write a new one with save_variables")

    def raw(self, name: str) -> memoryview:
        """Return the verified bytes of a variable of numbers, as `tensor_content` holds them.

        They are a view of the file, and NumPy is not imported, unless the variable is sliced or
        was written big-endian.

        Args:
            name: The variable's key in the checkpoint.
        """
        return self._stored(name).raw()

    def slices(self, name: str) -> list[tuple[Region, Array]]:
        """Return each stored partition of a variable. This works even if only some were saved.

        Args:
            name: The variable's key in the checkpoint.

        Returns:
            Pairs of where a partition lies in the whole, as a tuple of slices, and its values.
        """
        variable = self._stored(name)
        return [(part.region, variable.read(part.region)) for part in variable.parts]

    def _stored(self, name: str) -> StoredVariable:
        if name not in self:
            # The caller may have given an attribute path, such as `dense.kernel`.
            whole = str(name).replace(".", "/") + VALUE_SUFFIX
            near = f" Did you mean {whole!r}?" if whole in self else suggestion(str(name), self)
            raise NotFoundError(f"{self.path or 'the model'} has no variable {name!r}.{near}")
        return self._entries[name]

    def release(self, name: str) -> None:
        """Give back the memory that reading a variable took. Its arrays and views stay valid.

        Args:
            name: The variable's key in the checkpoint.
        """
        self._stored(name).release()

    def get(self, name: str, default: Any = None) -> Any:
        """Return the variable `name`, or `default` if the checkpoint does not list it.

        Args:
            name: The variable's key in the checkpoint.
            default: What to return for a key that is absent. Any other failure is raised.
        """
        # Catching KeyError would be wrong: a missing shard file raises a KeyError too, and must not
        # be mistaken for a name that the checkpoint lacks.
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __eq__(self, other: object) -> bool:
        """Compare names, types, shapes and bits. Mapping's own test cannot compare arrays."""
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.keys() == other.keys() and all(
            _content(self, name) == _content(other, name) for name in self
        )

    def __repr__(self) -> str:
        if self.path:
            return f"<Variables: {len(self)} in {self.path}>"
        return f"<Variables: {len(self)}>"


def stored(variables: Variables) -> Mapping[str, StoredVariable]:
    """Return a checkpoint's variables without reading them, for inspection or a verbatim copy."""
    return variables._entries


def shard_files(variables: Variables) -> Iterable[Place]:
    """Return the files that a checkpoint's index names, whether they exist or not."""
    entries = stored(variables)
    return entries.shard_files() if isinstance(entries, Checkpoint) else ()


def _content(mapping: Mapping[str, object], name: str) -> object:
    """Return a variable in a form that `==` compares bit for bit, even if partitions are absent."""
    if isinstance(mapping, Variables) and not stored(mapping)[name].is_complete:
        pieces = [(region, _bits(values)) for region, values in mapping.slices(name)]
        return mapping.info(name).shape, sorted(pieces, key=lambda piece: piece[0])
    return _bits(mapping[name])


def _bits(value: object) -> tuple[object, ...]:
    import numpy as np

    array = np.asarray(value)
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()
