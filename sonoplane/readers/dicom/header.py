"""Opening of DICOM files without disclosing header values in messages, and the geometry attributes of their frames."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pydicom
from pydicom import Dataset, uid

from sonoplane.core.errors import InputError

CoordinateSystem = Literal["Patient", "Volume"]  # the suffix of the position and orientation keywords
_COORDINATE_SYSTEMS: tuple[CoordinateSystem, ...] = ("Patient", "Volume")


@contextmanager
def suppress_dicom_messages() -> Iterator[None]:
    """Suppress the warnings and logs of the DICOM libraries, which quote header values that may identify a patient."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("pydicom", "highdicom"))}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def open_dicom(path: Path) -> Iterator[Dataset]:
    """Yield the dataset of a file. Large values are read on first access.

    Raises:
        InputError: In place of any exception in the `with` block, other than MemoryError.
    """
    with suppress_dicom_messages():
        try:
            yield pydicom.dcmread(path, defer_size="32 KB", force=True)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a corrupt header can raise any exception type in pydicom's value converters
            raise InputError(f"{path}: a corrupt DICOM file ({type(error).__name__})") from error


def get_frame_count(dataset: Dataset) -> int:
    """Return Number of Frames, or 1 if it is absent."""
    return int(dataset.get("NumberOfFrames") or 1)


def get_frame_attribute(dataset: Dataset, frame_index: int, group: str, keyword: str) -> Any:
    """Return an attribute from the per-frame functional `group`, else from the shared group, else from `dataset`."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame_index), ("SharedFunctionalGroupsSequence", 0)):
        items = dataset.get(sequence) or []
        if index < len(items) and items[index].get(group) and keyword in items[index][group][0]:
            return items[index][group][0].get(keyword)
    return dataset.get(keyword)


def get_position(dataset: Dataset, frame_index: int, system: CoordinateSystem = "Patient") -> tuple[float, ...]:
    """Return the position of a frame's first pixel in millimetres, or an empty tuple if it is absent."""
    return _get_plane_attribute(dataset, frame_index, "Position", system)


def get_orientation(dataset: Dataset, frame_index: int, system: CoordinateSystem = "Patient") -> tuple[float, ...]:
    """Return the six direction cosines of a frame's rows and columns, or an empty tuple if they are absent."""
    return _get_plane_attribute(dataset, frame_index, "Orientation", system)


def find_coordinate_system(dataset: Dataset) -> CoordinateSystem | None:
    """Find the coordinate system in which the first and last frames differ in position. An image or cine has none."""
    if dataset.get("SOPClassUID") == uid.UltrasoundMultiFrameImageStorage:
        return None
    for system in _COORDINATE_SYSTEMS:
        first, last = (get_position(dataset, index, system) for index in (0, get_frame_count(dataset) - 1))
        if first and last and first != last:
            return system
    return None


def has_spatial_frames(dataset: Dataset) -> bool:
    """Return whether the frames of a file are slices of a volume instead of a time series."""
    return dataset.get("SOPClassUID") == uid.EnhancedUSVolumeStorage or find_coordinate_system(dataset) is not None


def _get_plane_attribute(dataset: Dataset, frame_index: int, name: str, system: CoordinateSystem) -> tuple[float, ...]:
    group = f"Plane{name}{'' if system == 'Patient' else system}Sequence"
    return tuple(map(float, get_frame_attribute(dataset, frame_index, group, f"Image{name}{system}") or ()))
