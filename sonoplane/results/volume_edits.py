"""A user's edit operations on a volume's result, other than `VolumeResult.edited`. Each returns a new result.

All coordinates are the volume's LPS millimetres.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.atlas import Atlases, compute_initial_planes
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane, compute_scale_factor, transform_points
from sonoplane.core.label_parsing import parse_label_mapping
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import (
    CALIPER_PREFIX,
    LANDMARKS_SUBJECT,
    PLANE_PREFIX,
    SEGMENTATION_SUBJECT,
    Reason,
    ReasonCode,
)
from sonoplane.core.segmentation import Segmentation
from sonoplane.core.volume import Volume
from sonoplane.quality.calibration import check_calibration, is_plausible_scale_factor
from sonoplane.results.volume import VolumeResult

OPTIONAL_LANDMARK_PREFIX = "optional-landmark."  # a subject in `edits` only: all landmarks share one markups node
LANDMARK_TOLERANCE_MM = 2e-3  # a smaller displacement is rounding error
Value = TypeVar("Value")


def create_empty_volume_result(volume: Volume, anatomy: Anatomy) -> VolumeResult:
    """Create a result without landmarks or planes, for manual placement."""
    return VolumeResult(
        anatomy=anatomy,
        is_found=False,
        is_calibrated=not check_calibration(volume, anatomy),
        scale_source=volume.scale_source,
        stage_reasons=(Reason(ReasonCode.NOTHING_PLACED),),
    )


def set_landmarks(result: VolumeResult, points: Mapping[str, np.ndarray], atlases: Atlases) -> VolumeResult:
    """Replace the landmarks. Once all required ones exist, every plane that the user did not place follows them.

    Raises:
        InputError: If the mask is stale, or the landmarks are collinear.
    """
    anatomy, previous = result.anatomy, result
    changed_names = _list_changed_landmarks(result.landmarks, points)
    for name in sorted(changed_names & anatomy.optional_landmarks):
        result = _set_optional_landmark(result, name, points.get(name))
    if changed_names and changed_names <= anatomy.optional_landmarks:
        return result
    if previous.has_stale_mask and not previous.missing_landmarks:
        raise InputError("The segmentation was edited. Press Recompute before you move a landmark.")
    result = replace(result, edits=result.edits | {LANDMARKS_SUBJECT})
    if not points.keys() >= set(anatomy.required_landmarks):
        return replace(result, landmarks=anatomy.order_landmarks(points))
    landmarks = parse_label_mapping(points, anatomy).landmarks
    pose = anatomy.fit_pose(landmarks)
    result = replace(
        mark_found(result),
        landmarks=landmarks,
        atlas_to_volume=pose,
        scale_factor=compute_scale_factor(pose),
        stale_subjects=result.stale_subjects | {LANDMARKS_SUBJECT},
    )
    for name, plane in compute_initial_planes(anatomy, atlases, landmarks).items():
        if PLANE_PREFIX + name not in result.edits:
            result = replace(move_plane(result, name, plane), searches=exclude_key(result.searches, name))
    return set_calibrated(result, result.is_calibrated and is_plausible_scale_factor(anatomy, result.scale_factor))


def set_mask(result: VolumeResult, mask: Segmentation | None) -> VolumeResult:
    """Replace the mask, and drop the automatic measurements. For None, the planes stay and become stale."""
    measurements = {
        name: replace(
            measurement, reason=Reason(ReasonCode.CALIPER_MASK_CHANGED, CALIPER_PREFIX + name, {"name": name})
        )
        for name, measurement in select_manual_measurements(result).items()
    }
    omitted = {name: reason for name, reason in result.biometry.omitted.items() if name in result.anatomy.landmarks}
    if mask is None:
        stale_subjects = result.stale_subjects - {SEGMENTATION_SUBJECT} | {PLANE_PREFIX + key for key in result.planes}
    else:
        stale_subjects = result.stale_subjects | {SEGMENTATION_SUBJECT}
    return replace(
        result,
        mask=mask,
        midline=None,
        biometry=replace(result.biometry, measurements=measurements, omitted=omitted),
        edits=result.edits | {SEGMENTATION_SUBJECT},
        stale_subjects=stale_subjects,
    )


def set_plane(result: VolumeResult, name: str, plane: Plane | None) -> VolumeResult:
    """Replace or, for None, delete the plane `name`. A replaced plane keeps its display orientation."""
    subject = PLANE_PREFIX + name
    result = replace(result, edits=result.edits | {subject})
    if plane is None:
        measurements = {key: value for key, value in result.measurements.items() if value.plane != name}
        return replace(
            result,
            searches=exclude_key(result.searches, name),
            manual_planes=exclude_key(result.manual_planes, name),
            biometry=replace(result.biometry, measurements=measurements),
            stale_subjects=result.stale_subjects - {subject},
            stage_reasons=_exclude_subject(result.stage_reasons, subject),
        )
    if previous := result.planes.get(name):
        plane = Plane.from_vectors(plane.center, plane.orient_towards(previous.normal).normal, previous.x_axis)
    return move_plane(mark_found(result), name, plane)


def move_endpoints(result: VolumeResult, name: str, points: np.ndarray) -> VolumeResult:
    """Move the existing measurement `name` to `points`, as `edited` does, except that a curved length stays curved."""
    measurement = result.measurements[name]
    if measurement.waypoints is None:
        return result.edited(name, points)
    endpoints = Measurement.from_points(points, None).points
    measurement = replace(measurement.move_endpoints(endpoints), confidence=None, reason=None)
    biometry = result.biometry.replace_measurement(name, measurement)
    return replace(result, biometry=biometry, edits=result.edits | {CALIPER_PREFIX + name})


def set_calibrated(result: VolumeResult, is_calibrated: bool) -> VolumeResult:
    """Give or withhold millimetres for every measurement."""
    result = replace(result, is_calibrated=is_calibrated)
    return replace(result, biometry=result.biometry.apply_scale(result.measurement_scale))


def mark_found(result: VolumeResult) -> VolumeResult:
    """Turn a `not-found` result into a found one, without the reasons that explained the absence."""
    return result if result.is_found else replace(result, is_found=True, stage_reasons=())


def move_plane(result: VolumeResult, name: str, plane: Plane) -> VolumeResult:
    """Set the plane `name` and make it stale, without recording an edit.

    Its automatic measurements are dropped, because they measured another slice. Manual ones move with the plane, and
    need a review.
    """
    measurements, subject = {}, PLANE_PREFIX + name
    for key, measurement in result.measurements.items():
        if measurement.plane != name:
            measurements[key] = measurement
        elif CALIPER_PREFIX + key in result.edits:
            motion = plane.to_frame() @ np.linalg.inv(result.planes[name].to_frame())
            measurements[key] = replace(
                measurement,
                points=transform_points(motion, measurement.points),
                waypoints=None if measurement.waypoints is None else transform_points(motion, measurement.waypoints),
                reason=Reason(ReasonCode.CALIPER_PLANE_MOVED, CALIPER_PREFIX + key, {"plane": name, "name": key}),
            )
    plane_names = result.anatomy.measurements
    omitted = {key: reason for key, reason in result.biometry.omitted.items() if plane_names.get(key) != name}
    return replace(
        result,
        manual_planes=result.manual_planes | {name: plane},
        biometry=replace(result.biometry, measurements=measurements, omitted=omitted),
        stale_subjects=result.stale_subjects | {subject},
        stage_reasons=_exclude_subject(result.stage_reasons, subject),
    )


def select_manual_measurements(result: VolumeResult) -> dict[str, Measurement]:
    """Return the measurements that the user placed or moved."""
    return {name: value for name, value in result.measurements.items() if CALIPER_PREFIX + name in result.edits}


def exclude_key(mapping: Mapping[str, Value], excluded_key: str) -> dict[str, Value]:
    """Return a copy of `mapping` without `excluded_key`."""
    return {key: value for key, value in mapping.items() if key != excluded_key}


def _exclude_subject(reasons: tuple[Reason, ...], subject: str) -> tuple[Reason, ...]:
    return tuple(reason for reason in reasons if reason.subject != subject)


def _set_optional_landmark(result: VolumeResult, name: str, position: np.ndarray | None) -> VolumeResult:
    """Place or, for None, delete a landmark that does not affect the planes."""
    landmarks, omitted = exclude_key(result.landmarks, name), exclude_key(result.biometry.omitted, name)
    if position is None:
        omitted[name] = Reason(ReasonCode.LANDMARK_DELETED)
    else:
        landmarks = result.anatomy.order_landmarks(landmarks | {name: position})
    edits = result.edits | {OPTIONAL_LANDMARK_PREFIX + name}
    return replace(result, landmarks=landmarks, biometry=replace(result.biometry, omitted=omitted), edits=edits)


def _list_changed_landmarks(previous: Mapping[str, np.ndarray], current: Mapping[str, np.ndarray]) -> set[str]:
    """Return the names of the landmarks that were added, deleted or moved."""
    return {
        name
        for name in {*previous, *current}
        if not np.allclose(previous.get(name, np.nan), current.get(name, np.nan), rtol=0, atol=LANDMARK_TOLERANCE_MM)
    }
