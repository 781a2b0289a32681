"""The layout of a batch's output directory, and its manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json, write_json

BATCH_FORMAT = 1
BATCH_MANIFEST_FILE_NAME = "batch.json"
TABLE_FILE_NAME = "results.csv"
COHORT_PAGE_FILE_NAME = "index.html"
LOCK_FILE_NAME = ".lock"
CASES_DIRECTORY_NAME = "cases"
LABELS_DIRECTORY_NAME = "labels"

# In a case directory
RECORD_FILE_NAME = "case.json"  # written last, so a case is complete exactly when it exists
STALE_RECORD_FILE_NAME = "case-earlier.json"  # the record of a case whose inputs may have changed
THUMBNAIL_FILE_NAME = "thumbnail.jpg"


@dataclass(frozen=True)
class BatchManifest:
    """The cases of the latest run, complete or not.

    Attributes:
        case_names: The names of the case directories.
        input_names: The stem of each input's label file, in the order of the table's rows.
    """

    case_names: Sequence[str]
    input_names: Sequence[str]


def is_batch(directory: Path) -> bool:
    """Return whether `directory` is the output directory of a batch."""
    return (directory / BATCH_MANIFEST_FILE_NAME).is_file() and (directory / CASES_DIRECTORY_NAME).is_dir()


def read_batch_manifest(output_directory: Path) -> BatchManifest:
    """Read `batch.json`, or raise an InputError if it is missing or has another format."""
    path = output_directory / BATCH_MANIFEST_FILE_NAME
    document = read_json(path)
    if document.get("format") != BATCH_FORMAT or not {"cases", "inputs"} <= document.keys():
        raise InputError(f"{path}: not a batch manifest of format {BATCH_FORMAT} (format: {document.get('format')!r})")
    return BatchManifest(document["cases"], document["inputs"])


def write_batch_manifest(output_directory: Path, manifest: BatchManifest) -> None:
    """Write `batch.json`."""
    document = {"format": BATCH_FORMAT, "cases": manifest.case_names, "inputs": manifest.input_names}
    write_json(output_directory / BATCH_MANIFEST_FILE_NAME, document)
