"""`sonoplane.measure`: the view, calipers and growth of a scanner frame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from sonoplane.biometry.growth.age import parse_age
from sonoplane.biometry.growth.charts import DEFAULT_CHART_NAME, get_chart
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.core.views import View, get_view
from sonoplane.inference.calipers.recognition import VIEW_MODEL_SET, score_frame
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import load_model_set
from sonoplane.pipelines.calipers import CaliperDetection, detect_calipers
from sonoplane.quality.measurements import check_image_scale
from sonoplane.readers.image import ImageSource, read_image
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult

MAX_CANDIDATE_COUNT = 6  # the frames of a cine that are measured in full
MIN_REGION_SIDE = 48  # pixels; a smaller region shows no anatomy


@overload
def measure(image: list[Any] | tuple[Any, ...], *args: Any, **options: Any) -> Examination: ...
@overload
def measure(image: ImageSource, *args: Any, **options: Any) -> ImageResult: ...
def measure(
    image: "ImageSource | list[Any] | tuple[Any, ...]",
    mm_per_pixel: float | Sequence[float] | None = None,
    view: str | None = None,
    ga: str | int | None = None,
    *,
    chart: str = DEFAULT_CHART_NAME,
    frame: int | None = None,
    models: ModelDirectory = None,
) -> ImageResult | Examination:
    """Recognize the view of a 2D image and place its calipers.

    Args:
        image: A file path or a SimpleITK image. A list of them is one examination.
        mm_per_pixel: Overrides the file's scale: the column spacing, or (column spacing, row spacing).
        view: Overrides the recognized view. It never forces a measurement.
        ga: The gestational age for centiles, such as "22w3d", or in days.
        chart: The name of the growth chart.
        frame: The index of the frame of a cine to measure. By default the best frame is chosen.
        models: A model directory, in place of the shipped one.

    Returns:
        A result whose points are (column, row) from the centre of the first pixel.

    Raises:
        InputError: If an input cannot be read or used.
    """
    requested_view = None if view is None else get_view(view)
    empty_biometry = Biometry(ga_days=None if ga is None else parse_age(ga), chart_name=get_chart(chart).name)

    def measure_source(source: ImageSource) -> ImageResult:
        scan = read_image(source)
        name = Path(source).name if isinstance(source, str | os.PathLike) else None
        if frame is not None and frame not in range(len(scan.frames)):
            raise InputError(f"{name or 'image'}: frame is {frame}, but it has frames 0 to {len(scan.frames) - 1}")
        if mm_per_pixel is not None:
            scan = scan.apply_scale(mm_per_pixel)
        frame_indices = range(len(scan.frames)) if frame is None else [frame]
        return replace(_measure_image(scan, frame_indices, requested_view, empty_biometry, models), source=name)

    if not isinstance(image, list | tuple):
        return measure_source(image)
    if not image:
        raise InputError(f"image is {image!r}; an examination needs at least one image")
    return Examination.from_images([measure_source(source) for source in image])


def _crop_region(image: Image, frame_index: int, region: UltrasoundRegion) -> ImageCrop:
    pixels = image.frames[frame_index][region.top : region.bottom, region.left : region.right]
    return ImageCrop(pixels, image.get_pixel_aspect(region))


def _select_best_detection(
    image: Image, frame_indices: Sequence[int], view: View | None, models: ModelDirectory
) -> tuple[CaliperDetection, int, UltrasoundRegion]:
    """Search each region of each frame separately, so that no caliper crosses into another region or a trace."""
    regions = [
        region
        for region in image.regions
        if min(region.right - region.left, region.bottom - region.top) >= MIN_REGION_SIDE
    ]
    if not regions:
        reason = Reason(ReasonCode.IMAGE_TOO_SMALL, values={"min_side": MIN_REGION_SIDE})
        return CaliperDetection(reasons=(reason,)), 0, image.regions[0]
    candidates = [(frame_index, region) for frame_index in frame_indices for region in regions]
    if len(candidates) > MAX_CANDIDATE_COUNT:
        model_set = load_model_set(VIEW_MODEL_SET, models)
        candidates.sort(key=lambda candidate: -score_frame(model_set, _crop_region(image, *candidate), view))
    detections = [
        (detect_calipers(_crop_region(image, *candidate), view, models), *candidate)
        for candidate in candidates[:MAX_CANDIDATE_COUNT]
    ]
    return max(detections, key=lambda entry: entry[0].score)


def _measure_image(
    image: Image, frame_indices: Sequence[int], view: View | None, empty_biometry: Biometry, models: ModelDirectory
) -> ImageResult:
    detection, frame_index, region = _select_best_detection(image, frame_indices, view, models)
    scale, offset, aspect = region.mm_per_pixel, np.array([region.left, region.top]), image.get_pixel_aspect(region)
    measurements = {
        name: replace(measurement, points=measurement.points / [1, aspect] + offset, scale=scale)
        for name, measurement in detection.measurements.items()
    }
    biometry = replace(empty_biometry, measurements=measurements, omitted=dict(detection.omitted))
    if scale_reasons := check_image_scale(biometry.mm):
        scale, biometry = None, biometry.apply_scale(None)
        regions = [replace(entry, mm_per_pixel=None) for entry in image.regions]  # so that edits get no scale either
        image = replace(image, regions=regions, pixel_aspect=aspect)
    return ImageResult(
        is_found=detection.view is not None,
        models=[model_set.describe() for model_set in dict.fromkeys(detection.model_sets)],
        stage_reasons=(*detection.reasons, *image.reasons, *scale_reasons),
        biometry=biometry,
        image=image,
        view=detection.view.name if detection.view else None,
        frame=frame_index,
        mm_per_pixel=scale,
    )
