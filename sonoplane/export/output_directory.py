"""Replacement of an output directory's previous result, which preserves every file that the user edited or added."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from sonoplane.core.output_index import compute_checksum, read_output_index, write_output_index

STAGING_PREFIX = ".writing-"
BACKUP_PREFIX = "kept-"
ExtraWriter = Callable[[Path], object]  # receives a staging directory, and adds files to it


@contextmanager
def stage_output_files(output_directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, and move its files into `output_directory` if the block succeeds.

    The previous run's unedited files are deleted. An edited file, or any other whose name a new file needs, is
    renamed to `kept-1-NAME`.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory, prefix=STAGING_PREFIX) as temporary_path:
        staging_directory = Path(temporary_path)
        yield staging_directory
        previous_checksums = read_output_index(output_directory)
        new_checksums = {path.name: compute_checksum(path) for path in staging_directory.iterdir()}
        for path in sorted(output_directory.iterdir()):
            if path.name not in previous_checksums and path.name not in new_checksums:
                continue
            unedited_checksums = (previous_checksums.get(path.name), new_checksums.get(path.name))
            if path.is_file() and compute_checksum(path) in unedited_checksums:
                path.unlink()
            else:
                path.rename(_find_backup_path(path))
        # The index is written first. Otherwise a run that is killed here would leave files that appear user-written.
        write_output_index(output_directory, new_checksums)
        for name in new_checksums:
            (staging_directory / name).replace(output_directory / name)


def list_output_files(directory: Path) -> set[str]:
    """Return the names of the files that the last run wrote in `directory`, and of the backups beside them."""
    names = set(read_output_index(directory))
    return names and names | {path.name for path in directory.glob(f"{BACKUP_PREFIX}*")}


def remove_staging_directories(directory: Path) -> None:
    """Remove the staging directories of killed runs. No other run may be writing to `directory`."""
    for staging_directory in directory.glob(f"{STAGING_PREFIX}*"):
        shutil.rmtree(staging_directory, ignore_errors=True)


def _find_backup_path(path: Path) -> Path:
    candidates = (path.with_name(f"{BACKUP_PREFIX}{number}-{path.name}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())
