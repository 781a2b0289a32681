"""The calipers of a whole organ: its circumference and diameters, or its length."""

import numpy as np

from sonoplane.core.detection import BoneDetection, ContourDetection, OrganDetection
from sonoplane.core.measurement import compute_axis_endpoints
from sonoplane.core.views import Organ
from sonoplane.inference.calipers.contour_band import compute_shadow_fraction, refine_contour
from sonoplane.inference.calipers.heatmaps import ALL_FLIPS, HORIZONTAL_FLIPS, Heatmaps, predict_heatmaps
from sonoplane.inference.calipers.recognition import VIEW_NETWORK, Recognition, sum_view_probabilities
from sonoplane.inference.calipers.sampling import ImageCrop, SamplingGrid
from sonoplane.inference.runtime import ModelSet

BORDER_MARGIN = 0.02  # as a fraction of a bone's length


def detect_organ(
    model_set: ModelSet, image_crop: ImageCrop, organ: Organ, recognition: Recognition, *, is_aligned: bool
) -> OrganDetection | None:
    """Detect the calipers of `organ`, in image coordinates.

    Args:
        model_set: The set that `organ.model_set` names.
        image_crop: The image.
        organ: The organ to measure, whether or not the image shows it.
        recognition: The view network's outputs for `image_crop`, which are reused if it measures `organ`.
        is_aligned: Whether the organ's anteroposterior axis is known to run along the image's rows.

    Returns:
        The detection, or None if the organ has a circumference but no ellipse fits the predicted mask.
    """
    if organ.network == VIEW_NETWORK:
        return _detect_contour(model_set, image_crop, organ, recognition.detail, is_aligned)
    grid = SamplingGrid.from_image(image_crop)
    heatmaps = predict_heatmaps(model_set, organ.network, image_crop, grid, HORIZONTAL_FLIPS)
    for flips in (HORIZONTAL_FLIPS, ALL_FLIPS):
        if organ.circumference is None:
            grid = SamplingGrid.from_line(heatmaps.find_summed_endpoints(organ.calipers[0])[0])
        elif contour := heatmaps.fit_contour():
            grid = SamplingGrid.from_contour(contour)
        else:
            return None
        heatmaps = predict_heatmaps(model_set, organ.network, image_crop, grid, flips)
    if organ.circumference is None:
        return _detect_bone(image_crop, organ, heatmaps)
    return _detect_contour(model_set, image_crop, organ, heatmaps, is_aligned)


def _detect_bone(image_crop: ImageCrop, organ: Organ, heatmaps: Heatmaps) -> BoneDetection:
    endpoints, peak_height = heatmaps.find_summed_endpoints(organ.calipers[0])
    extended_endpoints = endpoints + BORDER_MARGIN * (endpoints - endpoints[::-1])
    return BoneDetection(
        points={organ.calipers[0]: endpoints},
        organ_probability=sum_view_probabilities(heatmaps, organ),
        peak_height=peak_height,
        touches_border=not image_crop.contains_points(extended_endpoints).all(),
    )


def _detect_contour(
    model_set: ModelSet, image_crop: ImageCrop, organ: Organ, heatmaps: Heatmaps, is_aligned: bool
) -> ContourDetection | None:
    contour = heatmaps.fit_contour()
    if contour is None:
        return None
    if organ.contour_network:
        contour, fit_error = refine_contour(model_set, organ.contour_network, image_crop, contour)
        # The band resolves the bone and the mask covers the whole head; their mean is more accurate than either.
        grid = SamplingGrid.from_contour(contour)
        heatmaps = predict_heatmaps(model_set, organ.network, image_crop, grid, HORIZONTAL_FLIPS)
        contour = contour.average_with(heatmaps.fit_contour() or contour)
    else:
        fit_error = heatmaps.compute_mask_error(contour)

    orthogonal_name, parallel_name = organ.calipers
    heading = heatmaps.compute_heading(orthogonal_name, parallel_name, contour)
    if organ.is_last_caliper_major_axis:
        # The rounder the head, the less its major axis indicates the midline, and the more weight the heatmaps have.
        heading += 4 * (contour.semi_a / contour.semi_b - 1) * np.exp(2j * contour.angle)
    elif is_aligned:  # a round contour does not determine its axes, but the volume's landmarks do
        heading = 1
    angle = float(np.angle(heading)) / 2
    return ContourDetection(
        points={
            str(organ.circumference): compute_axis_endpoints(contour.center, contour.axes),
            orthogonal_name: contour.compute_diameter_endpoints(angle + np.pi / 2),
            parallel_name: contour.compute_diameter_endpoints(angle),
        },
        organ_probability=sum_view_probabilities(heatmaps, organ),
        contour=contour,
        angle=angle,
        fit_error=fit_error,
        shadow_fraction=compute_shadow_fraction(image_crop, contour),
        outside_fraction=1 - image_crop.contains_points(contour.sample_contour()).mean(),
        heading_strength=abs(heading),
    )
