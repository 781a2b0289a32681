"""An anatomy's measurements on its planes: from the mask, from the 2D view models, or from its own length network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sonoplane.biometry.cavity import CavityGeometry
from sonoplane.biometry.landmark_lengths import measure_landmark_lengths
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane
from sonoplane.core.measurement import MILLIMETRE_SCALE, Measurement
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.plane_image import PlaneImage
from sonoplane.core.reasons import CALIPER_PREFIX, Reason, ReasonCode
from sonoplane.core.segmentation import Segmentation
from sonoplane.core.views import VIEWS
from sonoplane.core.volume import Volume
from sonoplane.inference.calipers.custom_lengths import detect_custom_lengths, list_custom_lengths
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import ModelSet, load_model_set
from sonoplane.pipelines.calipers import detect_calipers
from sonoplane.quality.calipers import compute_length_confidence
from sonoplane.quality.confidence import MIN_CONFIDENCE
from sonoplane.quality.segmentation import find_omission_reason

Outcomes = dict[str, Measurement | Reason]  # by measurement name: the measurement, or why it is omitted


def measure_planes(
    volume: Volume,
    anatomy: Anatomy,
    planes: Mapping[str, Plane],
    scale_factor: float,
    *,
    manual_landmarks: Mapping[str, np.ndarray] | None = None,
    ga_days: int | None = None,
    models: ModelDirectory = None,
    mask: Segmentation | None = None,
    landmarks: Mapping[str, np.ndarray] | None = None,
) -> tuple[Biometry, list[dict[str, str]]]:
    """Take the measurements that lie on `planes`. All coordinates are LPS millimetres.

    Args:
        volume: The scan.
        anatomy: Its definition.
        planes: Some or all of the anatomy's planes, by name.
        scale_factor: The organ's size relative to the atlas.
        manual_landmarks: A user's landmarks, which fix the lengths between landmarks.
        ga_days: The gestational age for centiles.
        models: A model directory, in place of the shipped one.
        mask: The segmentation, for a cavity's measurements.
        landmarks: The cavity's corners, for the same.

    Returns:
        The measurements, and the descriptions of the 2D model sets that were used.
    """
    names = [name for name, plane_name in anatomy.measurements.items() if plane_name in planes]
    outcomes = _measure_cavity(volume, anatomy, planes, scale_factor, mask, landmarks or {})
    if set(list_custom_lengths(anatomy)) & set(names):
        outcomes |= _measure_custom_lengths(volume, anatomy, planes, scale_factor, models)
    view_names = [name for name in names if name not in outcomes]
    view_outcomes, model_sets = _measure_views(volume, anatomy, planes, scale_factor, view_names, models)
    outcomes |= view_outcomes
    if manual_landmarks:
        outcomes.update(measure_landmark_lengths(anatomy, manual_landmarks, planes))
    measurements = {name: outcome for name in names if isinstance(outcome := outcomes[name], Measurement)}
    omitted = {name: outcome for name in names if isinstance(outcome := outcomes[name], Reason)}
    return Biometry(measurements, omitted, ga_days), [model_set.describe() for model_set in model_sets]


def _measure_views(
    volume: Volume,
    anatomy: Anatomy,
    planes: Mapping[str, Plane],
    scale_factor: float,
    names: Sequence[str],
    models: ModelDirectory,
) -> tuple[Outcomes, list[ModelSet]]:
    """Measure each plane of `names` as a 2D image."""
    outcomes: Outcomes = {}
    model_sets: list[ModelSet] = []
    for plane_name in dict.fromkeys(anatomy.measurements[name] for name in names):
        image = PlaneImage.from_volume(volume, planes[plane_name], 2 * scale_factor * anatomy.radius_mm)
        view = VIEWS[anatomy.views[plane_name]]
        detection = detect_calipers(ImageCrop(image.pixels), view, models, is_view_known=True)
        model_sets += detection.model_sets
        default_reason = next(
            (reason for reason in detection.reasons if reason.code is ReasonCode.MODEL_SET_MISSING),
            Reason(ReasonCode.CONTOUR_NOT_FOUND, values={"plane": plane_name}),
        )
        for name in (name for name in names if anatomy.measurements[name] == plane_name):
            if measurement := detection.measurements.get(name):
                points = image.to_lps(measurement.points)
                outcomes[name] = replace(measurement, points=points, scale=MILLIMETRE_SCALE, plane=plane_name)
            else:
                outcomes[name] = detection.omitted.get(name, default_reason)
    return outcomes, list(dict.fromkeys(model_sets))


def _measure_custom_lengths(
    volume: Volume, anatomy: Anatomy, planes: Mapping[str, Plane], scale_factor: float, models: ModelDirectory
) -> Outcomes:
    model_set = load_model_set(anatomy.name, models)
    outcomes: Outcomes = {}
    for name, detection in detect_custom_lengths(volume, anatomy, model_set, planes, scale_factor).items():
        confidence, plane_name = compute_length_confidence(detection), anatomy.measurements[name]
        reason = Reason(ReasonCode.SIMULATED_CALIPERS, CALIPER_PREFIX + name) if model_set.is_simulated_only else None
        measurement = Measurement(detection.endpoints, MILLIMETRE_SCALE, confidence, plane_name, reason)
        outcomes[name] = measurement if confidence >= MIN_CONFIDENCE else Reason(ReasonCode.ENDPOINTS_UNCLEAR)
    return outcomes


def _measure_cavity(
    volume: Volume,
    anatomy: Anatomy,
    planes: Mapping[str, Plane],
    scale_factor: float,
    mask: Segmentation | None,
    landmarks: Mapping[str, np.ndarray],
) -> Outcomes:
    cavity = anatomy.cavity
    if cavity is None:
        return {}
    if mask is None or mask.is_empty or not set(cavity.corners) <= landmarks.keys():
        return dict.fromkeys(cavity.measurements, Reason(ReasonCode.MASK_REQUIRED))
    geometry = CavityGeometry(mask, anatomy, landmarks, planes)
    outcomes: Outcomes = {}
    for name, method in cavity.measurements.items():
        points = geometry.apply_method(method)
        # The indentation is measured from the line between the horns, so it depends on both.
        required_points = geometry.corners[:2] if method == "indentation" and points is not None else points
        if reason := find_omission_reason(volume, mask, method, required_points, scale_factor):
            outcomes[name] = reason
        elif points is not None:
            waypoints = points[1:-1] if len(points) > 2 else None
            outcomes[name] = Measurement(
                points[[0, -1]], MILLIMETRE_SCALE, 1.0, anatomy.measurements[name], waypoints=waypoints
            )
    return outcomes
