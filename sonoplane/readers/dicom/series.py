"""Grouping of DICOM files into the slices of a volume."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane.readers.dicom.header import get_frame_count, get_orientation, get_position, open_dicom
from sonoplane.readers.formats import detect_format


def find_series(paths: Iterable[Path]) -> list[list[Path]]:
    """Find the groups of single-frame files that have the same series UID and different positions.

    A scanner also stores all 2D images of an examination in one series, but without positions.
    """
    positions_by_series: dict[str, dict[Path, tuple[float, ...]]] = {}
    for path in paths:
        # An unreadable slice leaves a gap in its series, which `stack_slices` rejects.
        with suppress(InputError, OSError):
            if detect_format(path) != "DICOM":
                continue
            with open_dicom(path) as dataset:
                is_slice = "Rows" in dataset and get_frame_count(dataset) == 1 and get_orientation(dataset, 0)
                if is_slice and (position := get_position(dataset, 0)):
                    positions_by_series.setdefault(str(dataset.get("SeriesInstanceUID")), {})[path] = position
    return [list(positions) for positions in positions_by_series.values() if len(set(positions.values())) > 1]
