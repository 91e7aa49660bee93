"""TF_TString on real memory.

| `_layout`         | The C structs                                           |
| `_memory`         | Spans of memory and their lifetime                      |
| `_bulk`, `_block` | Whole arrays of strings, in memory and in a file        |
| `_storage`        | Which memory each string is allowed to point into       |
| `_element`        | The operations on one string                            |
| `_memory_pointer` | The base class of all pointers to memory                |
| `_pointer`        | BytePointer                                             |
| `_structs`        | The members of the C union, such as TF_TString_Large    |
| `_string`         | TF_TString                                              |

NumPy and ctypes are imported on first use.
"""
