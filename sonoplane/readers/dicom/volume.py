"""A DICOM volume: a series, a multi-frame file such as Enhanced US Volume, or a vendor's private element."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from sonoplane.core.errors import InputError
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.core.volume import Volume
from sonoplane.readers.dicom.header import (
    find_coordinate_system,
    get_frame_attribute,
    get_frame_count,
    has_spatial_frames,
    open_dicom,
)
from sonoplane.readers.dicom.series import find_series
from sonoplane.readers.dicom.stack import SliceGeometry, check_stack_size, decode_slices, stack_slices
from sonoplane.readers.formats import check_file_size, detect_format
from sonoplane.readers.kretz import is_kretz_volume, parse_kretz_volume

_KRETZ_GROUP, _KRETZ_CREATOR, _KRETZ_ELEMENT = 0x7FE1, "KRETZ_US", 0x1101
_UNSUPPORTED_CREATORS = {
    "GEMS_Ultrasound_MovieGroup": "GE MovieGroup data, which only GE's software reads",
    "MEDISON": "Samsung Medison data, whose format is undocumented",
    "SAMSUNG": "Samsung data, whose format is undocumented",
}


def is_dicom_volume(path: Path) -> bool:
    """Return whether a single DICOM file contains a whole volume."""
    with open_dicom(path) as dataset:
        return has_spatial_frames(dataset) or _get_kretz_data(dataset) is not None


def find_volume_files(directory: Path) -> list[Path]:
    """Find the files of the only volume in `directory`, or raise an InputError if it has none or several."""
    paths = _list_files(directory)
    series = find_series(paths)
    if len(series) > 1:
        raise InputError(f"{directory}: contains {len(series)} DICOM series; specify a file of the series to read")
    if series:
        return series[0]
    volume_paths = [path for path in paths if detect_format(path) == "DICOM" and is_dicom_volume(path)]
    if len(volume_paths) > 1:
        raise InputError(f"{directory}: contains {len(volume_paths)} DICOM volumes; specify a file, or use `batch`")
    if not volume_paths:
        raise InputError(f"{directory}: contains no DICOM slices with a position")
    return volume_paths


def read_dicom_directory(directory: Path) -> Volume:
    """Read the only volume in `directory` as a raw volume."""
    paths = find_volume_files(directory)
    check_file_size(paths[0])
    return _read_series(directory, paths) if len(paths) > 1 else read_dicom_volume(paths[0])


def read_dicom_volume(path: Path) -> Volume:
    """Read the raw volume in a file, or that of the series of which the file is a slice.

    Raises:
        InputError: If the file is a 2D image or a cine, or is truncated, corrupt or too large.
    """
    with open_dicom(path) as dataset:
        if (kretz_data := _get_kretz_data(dataset)) is not None:  # Pixel Data is then only a screenshot
            return parse_kretz_volume(kretz_data, path)
        if has_spatial_frames(dataset):
            return _read_multiframe_volume(dataset, path)
        frame_count, creators = get_frame_count(dataset), _list_private_creators(dataset)
        has_position = "ImagePositionPatient" in dataset
    for slice_paths in find_series(_list_files(path.parent) if has_position else []):
        if path in slice_paths:
            return _read_series(path, slice_paths)
    for unsupported_creator, description in _UNSUPPORTED_CREATORS.items():
        if any(unsupported_creator.upper() in creator.upper() for creator in creators):
            raise InputError(f"{path}: a 2D image with {description}; export any volume as Enhanced US Volume or NRRD")
    if frame_count > 1:
        raise InputError(f"{path}: a cine of {frame_count} frames in time, not a volume; use `measure`")
    raise InputError(f"{path}: a single DICOM image, not a volume; use `measure`")


def _list_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.is_file() and not path.name.startswith("."))


def _list_private_creators(dataset: Dataset) -> list[str]:
    return [str(dataset[tag].value) for tag in dataset.keys() if tag.is_private_creator]  # noqa: SIM118


def _get_kretz_data(dataset: Dataset) -> bytes | None:
    """Return the private Kretz element if it describes a volume. 2D images from these scanners may have it too."""
    if _KRETZ_CREATOR not in dataset.private_creators(_KRETZ_GROUP):
        return None
    element = dataset.get((_KRETZ_GROUP, _KRETZ_ELEMENT))
    return element.value if element and isinstance(element.value, bytes) and is_kretz_volume(element.value) else None


def _read_series(source: Path, paths: Sequence[Path]) -> Volume:
    geometries, slices = [], []
    for path in paths:
        with open_dicom(path) as dataset:
            geometries.append(SliceGeometry.from_dataset(dataset, 0))
            check_stack_size(source, dataset, len(paths))
            slices += decode_slices(dataset, path, [0])
    return stack_slices(source, geometries, slices, "DICOM slice positions and pixel size")


def _read_multiframe_volume(dataset: Dataset, path: Path) -> Volume:
    """Read the tissue frames of the first time point."""
    check_stack_size(path, dataset, get_frame_count(dataset))
    system = find_coordinate_system(dataset)
    if system is None:
        raise InputError(f"{path}: the frames of this volume have no positions")
    frames_by_time = _group_tissue_frames_by_time(dataset)
    if not frames_by_time:
        raise InputError(f"{path}: contains flow or other data, but no frame of the data type TISSUE_INTENSITY")
    if all(len(indices) == 1 for indices in frames_by_time.values()):  # a single sweep with a timestamp per frame
        frame_indices, volume_count = [indices[0] for indices in frames_by_time.values()], 1
    else:
        frame_indices, volume_count = frames_by_time[min(frames_by_time)], len(frames_by_time)
    geometries = [SliceGeometry.from_dataset(dataset, index, system) for index in frame_indices]
    slices = decode_slices(dataset, path, frame_indices)
    volume = stack_slices(path, geometries, slices, "DICOM frame positions and pixel size")
    if volume_count == 1:
        return volume
    return replace(volume, reasons=(Reason(ReasonCode.FIRST_VOLUME_ONLY, values={"volume_count": volume_count}),))


def _group_tissue_frames_by_time(dataset: Dataset) -> dict[tuple[float, float], list[int]]:
    """Return the frame indices by temporal position index and time offset."""
    frames_by_time: dict[tuple[float, float], list[int]] = {}
    for index in range(get_frame_count(dataset)):
        if get_frame_attribute(dataset, index, "ImageDataTypeSequence", "DataType") in (None, "TISSUE_INTENSITY"):
            time_index = get_frame_attribute(dataset, index, "FrameContentSequence", "TemporalPositionIndex")
            time_offset = get_frame_attribute(dataset, index, "TemporalPositionSequence", "TemporalPositionTimeOffset")
            frames_by_time.setdefault((time_index or 0, time_offset or 0), []).append(index)
    return frames_by_time
