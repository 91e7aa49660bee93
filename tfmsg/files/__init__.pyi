from ._archive import gunzip as gunzip, unpack as unpack
from ._atomic import (
    is_scratch as is_scratch,
    new_entries as new_entries,
    new_file as new_file,
    new_folder as new_folder,
    own_names as own_names,
    write_atomically as write_atomically,
    write_new as write_new,
)
from ._checksum import checksum as checksum
from ._content import (
    CHUNK_SIZE as CHUNK_SIZE,
    LFS_POINTER as LFS_POINTER,
    PACKED_SUFFIXES as PACKED_SUFFIXES,
    Content as Content,
    chunks as chunks,
    content as content,
    gather as gather,
    head as head,
    is_lfs_pointer as is_lfs_pointer,
    is_packed as is_packed,
    opened as opened,
    refuse_lfs_pointer as refuse_lfs_pointer,
    release as release,
    view as view,
)
from ._links import check_inside as check_inside, depends_on_link as depends_on_link, tree as tree
from ._locate import locate as locate
from ._outputs import (
    CHECKPOINT_SUFFIX as CHECKPOINT_SUFFIX,
    FINGERPRINT as FINGERPRINT,
    GRAPH_FILES as GRAPH_FILES,
    SAVED_MODEL_FILES as SAVED_MODEL_FILES,
    check_file_output as check_file_output,
    check_free as check_free,
    check_not_archive as check_not_archive,
    preferred_to as preferred_to,
    writing as writing,
)
from ._paths import (
    PathLike as PathLike,
    as_path as as_path,
    name_on_disk as name_on_disk,
    names_folder as names_folder,
    reading as reading,
    real as real,
    relative_name as relative_name,
)
from ._place import (
    AccessDeniedError as AccessDeniedError,
    Place as Place,
    Sliceable as Sliceable,
    StorePath as StorePath,
    can_list as can_list,
    children as children,
    exists as exists,
    on_disk as on_disk,
    size_of as size_of,
)
from ._records import (
    decode_records as decode_records,
    encode_records as encode_records,
    read_records as read_records,
    write_records as write_records,
)
from ._virtual import virtual_folder as virtual_folder
