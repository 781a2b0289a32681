"""Recognition of header spacings that are defaults of a file format instead of a calibration."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.image import Scale, is_valid_scale

IMAGE_SPACING_SOURCE, GIVEN_SCALE_SOURCE = "image spacing", "given"  # values of `scale_source`
# ITK converts a raster image's print resolution, in dots per inch, into a spacing that is unrelated to the anatomy.
_PRINT_SPACINGS_MM = 25.4 / np.array([72, 96, 120, 144, 150, 300, 600])


def is_placeholder_spacing(spacing: ArrayLike) -> bool:
    """Return whether a voxel spacing is 1 mm along every axis, which usually means that it was lost."""
    return bool(np.allclose(spacing, 1, rtol=0, atol=1e-6))


def to_image_scale(spacing: Sequence[float]) -> Scale | None:
    """Return a column and a row spacing in millimetres, or None if they are invalid, 1 mm or a print resolution."""
    scale = column_spacing, row_spacing = float(spacing[0]), float(spacing[1])
    is_print_resolution = all(np.isclose(value, _PRINT_SPACINGS_MM, rtol=2e-4).any() for value in scale)
    if column_spacing == row_spacing == 1 or is_print_resolution or not is_valid_scale(scale):
        return None
    return scale
