"""The index of an output directory: the checksum of each file as SonoPlane wrote it.

The index distinguishes automatic output from files that a user has edited or added.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json, write_json

OUTPUT_INDEX_FILE_NAME = ".sonoplane-files"


def compute_checksum(path: Path) -> str:
    """Compute the hexadecimal SHA-256 digest of a file."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_output_index(directory: Path) -> dict[str, str]:
    """Read the checksums by file name. An unreadable index is empty, so that every file counts as the user's."""
    try:
        return read_json(directory / OUTPUT_INDEX_FILE_NAME)
    except InputError:
        return {}


def write_output_index(directory: Path, checksums: Mapping[str, str]) -> None:
    """Replace the index of `directory` with `checksums`, by file name."""
    write_json(directory / OUTPUT_INDEX_FILE_NAME, dict(checksums))


def is_unedited_output(path: Path) -> bool:
    """Return whether the index beside `path` lists the file under its current name and checksum."""
    checksum = read_output_index(path.parent).get(path.name)
    return checksum is not None and path.is_file() and checksum == compute_checksum(path)
