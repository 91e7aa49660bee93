"""SavedModels that tests/conformance/record_freeze.py made with TensorFlow."""

import tarfile
from pathlib import Path

import pytest

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "freeze.tar.xz"

# Their constants are compared with what TensorFlow loaded.
COMPARED = [
    "every_read",
    "grouped_dataset",
    "namesakes",
    "nested",
    "shared_function",
    "v1_flow_ref",
    "v1_handle_among_results_resource",
    "v1_inner_inputs_ref",
    "v1_partitioned_resource",
    "v1_reshaped_ref",
    "v1_set_at_start_resource",
    "v1_swapped_names_ref",
]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder
