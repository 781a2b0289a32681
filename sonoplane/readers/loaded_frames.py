"""Recovery of the calibration of frames that another program, such as Slicer, has loaded without it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image
from sonoplane.readers.formats import ITK_SUFFIXES
from sonoplane.readers.image import read_image
from sonoplane.readers.itk import read_itk_header
from sonoplane.readers.spacing import IMAGE_SPACING_SOURCE, to_image_scale


def recover_image(frames: Sequence[np.ndarray], spacing: Sequence[float], path: Path | None) -> Image | None:
    """Combine loaded frames with their calibration.

    The ultrasound regions of the file take precedence. `spacing` applies only if it is not a generic reader's
    default, such as a print resolution.

    Args:
        frames: uint8 arrays of shape (rows, columns).
        spacing: The column and row spacing in the other program, in millimetres.
        path: The file from which the frames were loaded, if it is known.

    Returns:
        The image, or None for several frames that `path` does not identify as a cine.
    """
    file_image = _read_matching_image(frames, path) if path else None
    if file_image is None and len(frames) > 1:
        return None
    if path and file_image and (file_image.scale_source or file_image.reasons or _is_reader_default(spacing, path)):
        return replace(file_image, frames=frames)
    return Image.from_frames(frames, to_image_scale(spacing), IMAGE_SPACING_SOURCE)


def _read_matching_image(frames: Sequence[np.ndarray], path: Path) -> Image | None:
    """Read a DICOM or raster file, provided that its frame size and count match `frames`."""
    if path.name.lower().endswith(ITK_SUFFIXES):
        return None
    try:
        image = read_image(path)
    except InputError:  # the file was deleted, or contains a volume
        return None
    return image if len(frames) in (1, len(image.frames)) and image.frames[0].shape == frames[0].shape else None


def _is_reader_default(spacing: Sequence[float], path: Path) -> bool:
    """Return whether `spacing` is the value that a generic reader derives from the file, instead of a user's."""
    try:
        header = read_itk_header(path)
    except InputError:  # ITK cannot read the file, so the spacing is the default of another reader
        return True
    return bool(np.allclose(spacing, header.GetSpacing()[:2], rtol=1e-4))
