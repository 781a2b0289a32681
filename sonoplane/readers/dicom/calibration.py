"""The calibration of a DICOM ultrasound image (PS3.3 C.8.5.5)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from pydicom import Dataset

from sonoplane.core.image import Image, UltrasoundRegion, is_valid_scale
from sonoplane.core.reasons import SCALE_SUBJECT, Reason, ReasonCode

SPATIAL_FORMAT_2D = 1  # a value of Region Spatial Format
UNIT_CENTIMETRES = 3  # a value of Physical Units X and Y Direction
_MAX_REGION_TO_FRAME_RATIO = 1.02  # scanners write regions that extend a pixel or two beyond the frame
_MIN_REGION_SIDE = 32
_MAX_REGION_COUNT = 8


def calibrate_frames(frames: Sequence[np.ndarray], dataset: Dataset) -> Image:
    """Build an image whose scale is from the tissue regions of `dataset`, else from Pixel Spacing, else absent."""
    image = Image.from_frames(frames)
    if is_valid_scale(aspect_ratio := _parse_floats(dataset.get("PixelAspectRatio"))):
        image = replace(image, pixel_aspect=aspect_ratio[0] / aspect_ratio[1])
    items = dataset.get("SequenceOfUltrasoundRegions") or []
    if regions := [region for item in items if (region := _parse_tissue_region(item))]:
        return _apply_regions(image, regions)
    spacing = _parse_floats(dataset.get("PixelSpacing"))
    if is_valid_scale(spacing) and spacing != [1, 1]:
        image = Image.from_frames(frames, (spacing[1], spacing[0]), "DICOM Pixel Spacing")
        return _set_scale_reason(image, ReasonCode.PIXEL_SPACING_UNVERIFIED)
    return image


def _parse_floats(value: object) -> list[float]:
    return [float(number) for number in value] if isinstance(value, Sequence) else []


def _parse_tissue_region(item: Dataset) -> UltrasoundRegion | None:
    """Return None unless `item` is a 2D region in centimetres, as opposed to a spectral trace or a colour bar."""
    units = {item.get("PhysicalUnitsXDirection"), item.get("PhysicalUnitsYDirection")}
    x_mm, y_mm = (10 * abs(item.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
    bounds = [item.get(f"RegionLocation{corner}") for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
    if item.get("RegionSpatialFormat") != SPATIAL_FORMAT_2D or units != {UNIT_CENTIMETRES} or None in bounds:
        return None
    left, top, right, bottom = bounds
    return UltrasoundRegion(left, top, right + 1, bottom + 1, (x_mm, y_mm)) if is_valid_scale((x_mm, y_mm)) else None


def _apply_regions(image: Image, regions: list[UltrasoundRegion]) -> Image:
    """Calibrate an uncalibrated `image`, unless `regions` contradict each other or the frame size."""
    row_count, column_count = image.frames[0].shape
    is_too_wide = max(region.right for region in regions) > _MAX_REGION_TO_FRAME_RATIO * column_count
    is_too_tall = max(region.bottom for region in regions) > _MAX_REGION_TO_FRAME_RATIO * row_count
    if is_too_wide and is_too_tall:
        return _set_scale_reason(image, ReasonCode.REGION_RESIZED)
    clipped_regions = [
        replace(region, right=min(region.right, column_count), bottom=min(region.bottom, row_count))
        for region in regions
    ]
    distinct_regions: list[UltrasoundRegion] = []
    for region in sorted(clipped_regions, key=_compute_area, reverse=True):
        is_duplicate = any(_is_duplicate(region, larger) for larger in distinct_regions)
        if not is_duplicate and min(region.right - region.left, region.bottom - region.top) >= _MIN_REGION_SIDE:
            distinct_regions.append(region)
        if len(distinct_regions) > _MAX_REGION_COUNT:
            return _set_scale_reason(image, ReasonCode.REGION_COUNT_EXCEEDED, max_count=_MAX_REGION_COUNT)
    if not distinct_regions:
        return _set_scale_reason(image, ReasonCode.REGION_OUTSIDE_IMAGE)
    if any(_is_conflicting(smaller, larger) for larger, smaller in combinations(distinct_regions, 2)):
        return _set_scale_reason(image, ReasonCode.REGIONS_OVERLAP)
    image = replace(image, regions=distinct_regions, scale_source="DICOM ultrasound region")
    return _set_scale_reason(image, ReasonCode.REGION_CROPPED) if is_too_wide or is_too_tall else image


def _set_scale_reason(image: Image, code: ReasonCode, **values: float) -> Image:
    return replace(image, reasons=(Reason(code, SCALE_SUBJECT, values),))


def _is_duplicate(region: UltrasoundRegion, larger: UltrasoundRegion) -> bool:
    """Return whether `region` repeats the scale of a region that contains it, as a colour Doppler box does."""
    return _compute_overlap_area(region, larger) > _compute_area(region) / 2 and _has_same_scale(region, larger)


def _is_conflicting(region: UltrasoundRegion, larger: UltrasoundRegion) -> bool:
    return _compute_overlap_area(larger, region) > 0.05 * _compute_area(region) and not _has_same_scale(larger, region)


def _compute_area(region: UltrasoundRegion) -> int:
    return _compute_overlap_area(region, region)


def _compute_overlap_area(first: UltrasoundRegion, second: UltrasoundRegion) -> int:
    width = min(first.right, second.right) - max(first.left, second.left)
    height = min(first.bottom, second.bottom) - max(first.top, second.top)
    return max(width, 0) * max(height, 0)


def _has_same_scale(first: UltrasoundRegion, second: UltrasoundRegion) -> bool:
    return bool(np.allclose(first.mm_per_pixel or 0, second.mm_per_pixel or 0, rtol=1e-3))
