from ._read._files import ModelSource as ModelSource, read_file as read_file
from ._read._folders import meta_file_for as meta_file_for, names_checkpoint as names_checkpoint
from ._read._kinds import kind_name as kind_name, resolve_kind as resolve_kind
from ._read._outline import Weights as Weights
from ._read._recognize import Reading as Reading, read_message as read_message
from ._read._tfjs import read_table_initializer as read_table_initializer
from ._write._arrays import write_npz as write_npz, write_safetensors as write_safetensors
from ._write._folder import leaves_files_behind as leaves_files_behind
from ._write._message import encode as encode, format_of as format_of, save_message as save_message
from ._write._model import folder_for as folder_for, prepared as prepared, save_model as save_model
from ._write._tfjs import (
    QUANTIZED_TYPES as QUANTIZED_TYPES,
    TfjsWeight as TfjsWeight,
    check_tfjs_output as check_tfjs_output,
    write_tfjs as write_tfjs,
)
