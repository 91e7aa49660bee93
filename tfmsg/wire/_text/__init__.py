"""protobuf's text format, as C++ reads and prints it: text to wire bytes and back.

| `_source`  | Encodings, and places in a text                   |
| `_tokens`  | Words, punctuation, strings and their escapes     |
| `_scalars` | Numbers, bools and enums, in both directions      |
| `_reader`  | The grammar                                       |
| `_printer` | Printing known fields, and unknown ones by number |

These modules define the format. The C extension is a faster twin for the spellings that printers
write, and hands every other field, and so every error, back to them.
"""
