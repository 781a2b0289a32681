"""A DICOM image or cine."""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, to_grayscale
from sonoplane.core.limits import check_image_size
from sonoplane.readers.dicom.calibration import calibrate_frames
from sonoplane.readers.dicom.header import get_frame_count, has_spatial_frames, open_dicom
from sonoplane.readers.dicom.pixels import apply_palette, decode_pixels


def read_dicom_image(path: Path) -> Image:
    """Read a calibrated image or cine.

    Raises:
        InputError: If the file is not DICOM, or is truncated, corrupt, too large or a volume.
    """
    with open_dicom(path) as dataset:
        _check_image_header(dataset, path)
        return calibrate_frames(_decode_frames(dataset, path), dataset)


def _check_image_header(dataset: Dataset, path: Path) -> None:
    if "Rows" not in dataset or "PixelData" not in dataset:
        if "SOPClassUID" in dataset or "TransferSyntaxUID" in dataset.file_meta:
            raise InputError(f"{path}: a DICOM file that is truncated or has no pixel data")
        raise InputError(f"{path}: not a PNG, JPEG, TIFF, BMP, NRRD or DICOM image")
    if has_spatial_frames(dataset):
        raise InputError(f"{path}: a volume, not a 2D image; use `locate`")
    check_image_size(path, dataset.Columns, dataset.Rows, get_frame_count(dataset), dataset.SamplesPerPixel)


def _decode_frames(dataset: Dataset, path: Path) -> list[np.ndarray]:
    values, interpretation = decode_pixels(dataset, path)
    frames = [to_grayscale(apply_palette(frame, dataset, interpretation)) for frame in values]
    return [frame.max() - frame for frame in frames] if interpretation == "MONOCHROME1" else frames
