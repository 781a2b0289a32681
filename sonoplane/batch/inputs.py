"""An input of a batch, and the files that its result depends on."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_DETACHED_HEADER_SUFFIXES = (".nhdr", ".mhd")
_DATA_FILE_FIELD = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", re.MULTILINE)
_MAX_HEADER_BYTES = 100_000


@dataclass(frozen=True)
class BatchInput:
    """A scan, which becomes a row of the table.

    Attributes:
        source: The path relative to the input directory, or as the CSV manifest gives it.
        path: The absolute path.
        slice_paths: The files of a DICOM series.
        examination_id: Equal for the images of an examination. Empty for an independent scan.
        options: The given values of `anatomy`, `view`, `ga` and `mm_per_pixel`.
        validation_error: If not empty, the reason why the input cannot be processed.
    """

    source: str
    path: str
    slice_paths: list[str] = field(default_factory=list)
    examination_id: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    validation_error: str = ""

    def list_files(self) -> list[Path]:
        """Return every file that the result depends on, including the data files of a detached header."""
        path = Path(self.path)
        if self.slice_paths:
            return list(map(Path, self.slice_paths))
        if path.is_dir():
            return sorted(filter(Path.is_file, path.iterdir()))
        if path.suffix.lower() not in _DETACHED_HEADER_SUFFIXES:
            return [path]
        with path.open("rb") as header_file:
            data_file_names = _DATA_FILE_FIELD.findall(header_file.read(_MAX_HEADER_BYTES))
        return [path, *filter(Path.is_file, (path.parent / os.fsdecode(name) for name in data_file_names))]
