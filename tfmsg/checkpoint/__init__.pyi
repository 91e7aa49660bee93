from ._decode import Array as Array
from ._find import find_index as find_index, prefix_of as prefix_of, v1_checkpoint as v1_checkpoint
from ._index import VariableInfo as VariableInfo
from ._shards import ShortShardError as ShortShardError
from ._slices import Region as Region, dims_of as dims_of, region_of as region_of
from ._stored import StoredVariable as StoredVariable
from ._table import is_table as is_table
from ._variables import (
    VALUE_SUFFIX as VALUE_SUFFIX,
    Variables as Variables,
    load_checkpoint as load_checkpoint,
    shard_files as shard_files,
    stored as stored,
)
from ._write import (
    Values as Values,
    compose as compose,
    new_checkpoint as new_checkpoint,
    save_checkpoint as save_checkpoint,
    write_checkpoint as write_checkpoint,
)
