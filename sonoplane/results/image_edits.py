"""The edit operations of an image's result, other than `ImageResult.edited`. Each returns a new result."""

from dataclasses import replace

import numpy as np

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import SCALE_SUBJECT, Reason, ReasonCode
from sonoplane.results.image import ImageResult

MIN_RULER_LENGTH_PX = 10


def create_empty_image_result(image: Image, frame: int) -> ImageResult:
    """Create a result without measurements, for manual calipers on the frame with index `frame`."""
    return ImageResult(
        image=image,
        frame=frame,
        is_found=False,
        mm_per_pixel=image.regions[0].mm_per_pixel,
        stage_reasons=(Reason(ReasonCode.NOTHING_PLACED),),
    )


def apply_image_scale(result: ImageResult, image: Image) -> ImageResult:
    """Move `result` to `image`, which has the same pixels and the user's scale, and drop its reasons about scale."""
    scale = image.regions[0].mm_per_pixel
    measurements = {
        name: replace(measurement, scale=scale if measurement.confidence or image.find_region(measurement) else None)
        for name, measurement in result.measurements.items()
    }
    return replace(
        result,
        image=image,
        mm_per_pixel=scale,
        stage_reasons=tuple(reason for reason in result.stage_reasons if reason.subject != SCALE_SUBJECT),
        biometry=replace(result.biometry, measurements=measurements),
    )


def compute_scale_from_ruler(image: Image, endpoints: np.ndarray, length_mm: float) -> float:
    """Compute the column spacing in millimetres at which two (column, row) `endpoints` are `length_mm` apart.

    Raises:
        InputError: If the endpoints are closer than `MIN_RULER_LENGTH_PX`.
    """
    length_px = Measurement.from_points(endpoints, None).compute_length([1, image.get_pixel_aspect(image.regions[0])])
    if length_px < MIN_RULER_LENGTH_PX:
        raise InputError(
            f"The two points are {length_px:.1f} pixels apart; at least {MIN_RULER_LENGTH_PX} pixels are needed. "
            "Choose marks further apart on the ruler."
        )
    return length_mm / length_px
