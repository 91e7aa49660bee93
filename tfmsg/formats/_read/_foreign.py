"""Recognizes files that are mistaken for TensorFlow models, so that an error can give advice."""

import re

from tfmsg.files import LFS_POINTER, Content

_DOWNLOAD_AGAIN = "download the file itself"
_USE_THE_FOLDER = "open the SavedModel's folder"
_USE_AS_CHECKPOINT = "open it with load_checkpoint or `tfmsg variables`"
_EXPORT = "export a SavedModel from Keras with model.export()"

KERAS_MODEL = f"a .keras model: {_EXPORT}"
LAYERS_MODEL = (
    "a TensorFlow.js layers model, which holds no graph: convert it with "
    "`tensorflowjs_converter --input_format tfjs_layers_model --output_format tfjs_graph_model`"
)

# A pattern for the file's first bytes, the name of the format, and what the user should do.
_SIGNS = [
    (LFS_POINTER, "a Git LFS pointer", "run `git lfs pull`"),
    # Matches an optional byte order mark, white space and the start of a tag, in UTF-8, UTF-16 or
    # UTF-32.
    (rb"[\xbb\xbf\xef\xfe\xff\0\s]*<\0*[!?A-Za-z]", "an HTML or XML page", _DOWNLOAD_AGAIN),
    (rb"....TFL3", "a TensorFlow Lite model", "open the model that it was converted from"),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras .h5 model", _EXPORT),
    (
        rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
        "packed with bzip2, xz, zstd or 7-Zip",
        "unpack it",
    ),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image", "name a model"),
    (rb"%PDF", "a PDF document", "name a model"),
    (rb"\x93NUMPY", "a NumPy array", "read it with numpy.load"),
    (rb"\x80[\x02-\x05]", "a Python pickle", "name a TensorFlow model"),
    (
        rb"\x83\xafp\xd1\r\x88J\?",
        "a chunked SavedModel",
        "export it without experimental_image_format",
    ),
    (rb"model_checkpoint_path:", "a list of checkpoints", _USE_AS_CHECKPOINT),
    # An ONNX file starts with an IR version above 2, followed by the producer's name or the graph.
    # A SavedModel starts with the same tag, but its version is 1.
    (
        rb"\x08[\x03-\x20](\x12[\x00-\x20][ -~]|[\x1a\x22\x28\x32\x3a\x42])",
        "an ONNX model",
        "use the onnx package",
    ),
    (rb"\x08\x03$", "a TensorFlow Hub module's marker", _USE_THE_FOLDER),
    (rb"\n.{1,3}\x10.\x1a.root|\n.{1,3}\x1a\x04root", "Keras's metadata", _USE_THE_FOLDER),
    (
        rb"\x08[\x80-\xff]{6,9}[\x00-\x7f]\x10[\x80-\xff]",
        "a SavedModel's fingerprint",
        _USE_THE_FOLDER,
    ),
]
_CHECKPOINT_INDEX_END = b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"


def foreign_format(data: Content) -> str | None:
    """Name a file's format and give advice, to complete "<file> is ...". None if it is unknown."""
    head = data[:1024]
    if data[-8:] == _CHECKPOINT_INDEX_END:
        return (
            f"a checkpoint's index or a V1 checkpoint, which holds no graph: {_USE_AS_CHECKPOINT}"
        )
    for sign, what, next_step in _SIGNS:
        if re.match(sign, head, re.DOTALL):
            return f"{what}: {next_step}"
    return None
