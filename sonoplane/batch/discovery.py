"""Discovery of the scans in a directory tree."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sonoplane.batch.inputs import BatchInput
from sonoplane.batch.layout import BATCH_MANIFEST_FILE_NAME, RECORD_FILE_NAME, STALE_RECORD_FILE_NAME
from sonoplane.export.output_directory import list_output_files
from sonoplane.readers.dicom.series import find_series
from sonoplane.readers.formats import detect_format
from sonoplane.readers.label_discovery import is_mask_file

_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom", ".ima"}
# These files may contain scans, so each gets an error row.
_UNSUPPORTED_SUFFIXES = {".avi", ".mp4", ".mov", ".gif", ".webp", ".heic", ".4dv", ".v00", ".zip"}
_DETACHED_DATA_SUFFIXES = {".raw", ".zraw"}
_METADATA_FILE_NAMES = {"dicomdir", "readme", "license", "licence"}
_BATCH_FILE_NAMES = {BATCH_MANIFEST_FILE_NAME, RECORD_FILE_NAME, STALE_RECORD_FILE_NAME}


def find_inputs(root: Path) -> tuple[list[BatchInput], int]:
    """Search the tree under `root` for scans. The slices of a DICOM series are a single input.

    Returns:
        The inputs, sorted by source, and the number of files that are not scans. Hidden files and SonoPlane's output
        are in neither.
    """
    inputs, skipped_count = [], 0

    def add_input(path: Path, **fields: Any) -> None:
        source = root.name if path == root else path.relative_to(root).as_posix()
        inputs.append(BatchInput(source, str(path), **fields))

    for directory, file_paths in _walk_tree(root, set()):
        if isinstance(file_paths, OSError):
            add_input(directory, validation_error=f"{directory}: {file_paths.strerror}")
            continue
        scan_paths = dict.fromkeys(filter(_is_scan_candidate, file_paths))
        skipped_count += len(file_paths) - len(scan_paths)
        series = find_series(filter(Path.is_file, scan_paths))
        for slice_paths in series:
            add_input(directory if len(series) == 1 else slice_paths[0], slice_paths=list(map(str, slice_paths)))
            for path in slice_paths:
                del scan_paths[path]
        for path in scan_paths:
            add_input(path)
    return sorted(inputs, key=lambda batch_input: batch_input.source), skipped_count


def _walk_tree(directory: Path, visited: set[Path]) -> Iterator[tuple[Path, list[Path] | OSError]]:
    """Yield each directory once, following symbolic links, with its files or the error from listing it."""
    if directory.resolve() in visited:
        return
    visited.add(directory.resolve())
    try:
        output_names = list_output_files(directory) | _BATCH_FILE_NAMES
        paths = sorted(
            path for path in directory.iterdir() if not path.name.startswith(".") and path.name not in output_names
        )
        subdirectories = dict.fromkeys(filter(Path.is_dir, paths))
    except OSError as error:
        yield directory, error
        return
    yield directory, [path for path in paths if path not in subdirectories]
    for subdirectory in sorted(subdirectories, key=Path.is_symlink):
        yield from _walk_tree(subdirectory, visited)


def _is_scan_candidate(path: Path) -> bool:
    """Return whether `path` gets a row, even if it is unreadable."""
    suffix = path.suffix.lower()
    if (
        path.name.lower() in _METADATA_FILE_NAMES
        or is_mask_file(path)
        or suffix in _DETACHED_DATA_SUFFIXES
        or (path.exists() and not path.is_file())
    ):
        return False
    has_scanner_suffix = not suffix or suffix[1:].isdigit()  # scanners write no extension, or a numeric extension
    if has_scanner_suffix or suffix in _IMAGE_SUFFIXES | _UNSUPPORTED_SUFFIXES:
        return True
    with suppress(OSError):
        return detect_format(path) is not None
    return True
