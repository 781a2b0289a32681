"""`sonoplane.locate`: from a volume to its standard planes and measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sonoplane.biometry.cavity import CavityGeometry
from sonoplane.biometry.growth.age import parse_age
from sonoplane.core.alignment import Alignment, SegmentationEvidence
from sonoplane.core.anatomy import DEFAULT_ANATOMY, Anatomy
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.cavity import CORNER_RADIUS_MM, find_corners, match_corners
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane, compute_scale_factor
from sonoplane.core.label_parsing import parse_label_mapping
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.core.segmentation import MIN_POINT_COUNT, Segmentation
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.aligners import align_volume
from sonoplane.inference.runtime import ModelSet, load_model_set
from sonoplane.inference.search.agent import search_planes
from sonoplane.inference.search.episode import MAX_STEP_COUNT, create_warm_episodes
from sonoplane.pipelines.plane_measurement import measure_planes
from sonoplane.quality.alignment import (
    check_coverage,
    check_dense_pose,
    check_landmark_agreement,
    check_landmark_shape,
    check_training_data,
    explain_missing_organ,
)
from sonoplane.quality.calibration import check_calibration
from sonoplane.quality.planes import check_agent_estimate
from sonoplane.quality.segmentation import check_evidence, check_mask, check_volumes, select_visible_landmarks
from sonoplane.readers.labels import LabelSource, read_labels
from sonoplane.readers.volume import VolumeSource, read_volume
from sonoplane.results.volume import VolumeResult


def locate(
    source: VolumeSource,
    anatomy: str = DEFAULT_ANATOMY,
    landmarks: LabelSource | None = None,
    spacing: Sequence[float] | None = None,
    ga: str | float | None = None,
    *,
    models: ModelDirectory = None,
) -> VolumeResult:
    """Find and measure the standard planes in a volume.

    Args:
        source: A volume file, a DICOM directory or a SimpleITK image.
        anatomy: The name of the anatomy.
        landmarks: A label file, Slicer markups or a mapping from names to LPS points. The planes then follow these
            points exactly: the agent does not move them.
        spacing: Overrides the file's voxel spacing, in millimetres along its three axes.
        ga: The gestational age for centiles, such as "22w3d", or in days.
        models: A model directory, in place of the shipped one.

    Returns:
        A result in the volume's LPS millimetres.

    Raises:
        InputError: If an input cannot be read or used.
    """
    definition = load_anatomy(anatomy, models)
    model_set = load_model_set(definition.name, models)
    ga_days = None if ga is None else parse_age(ga)
    manual_landmarks = None if landmarks is None else read_labels(landmarks, definition).landmarks
    if manual_landmarks is not None and not manual_landmarks:
        raise InputError(f"{landmarks}: contains no landmarks")
    volume = read_volume(source, spacing)
    result = create_initial_result(volume, definition, model_set)
    if manual_landmarks:
        result = _register_manual_landmarks(result, volume, model_set, manual_landmarks)
    elif alignment := align_volume(volume, definition, model_set):
        result = _register_alignment(result, volume, model_set, alignment)
    else:
        return mark_not_found(result, model_set)
    result = _measure_result(result, volume, manual_landmarks, ga_days, models)
    reasons = check_training_data(
        definition, is_simulated_only=model_set.is_simulated_only, uses_detector=not manual_landmarks
    )
    return replace(result, stage_reasons=(*reasons, *result.stage_reasons))


def locate_from_mask(
    volume: Volume,
    anatomy: Anatomy,
    mask: Segmentation,
    previous_landmarks: Mapping[str, np.ndarray],
    *,
    models: ModelDirectory = None,
) -> VolumeResult:
    """Derive the landmarks, planes and measurements from a mask that a user drew or edited.

    Args:
        volume: The scan.
        anatomy: Its definition.
        mask: On the grid of `volume`.
        previous_landmarks: LPS points that tell the cavity's corners apart. Other landmarks are kept as they are.
        models: A model directory, in place of the shipped one.

    Raises:
        InputError: If `mask` has no corners, or `previous_landmarks` lacks a required landmark.
    """
    landmarks = parse_label_mapping(previous_landmarks, anatomy).landmarks
    if len(mask.points) < MIN_POINT_COUNT:
        raise InputError(f"the segmentation has {len(mask.points)} voxels; expected at least {MIN_POINT_COUNT}")
    if cavity := anatomy.cavity:
        corners = find_corners(mask.points, CORNER_RADIUS_MM * compute_scale_factor(anatomy.fit_pose(landmarks)))
        corners = match_corners(corners, cavity.stack_corners(landmarks))
        landmarks = parse_label_mapping(landmarks | dict(zip(cavity.corners, corners, strict=True)), anatomy).landmarks
    model_set = load_model_set(anatomy.name, models)
    result = replace(create_initial_result(volume, anatomy, model_set), mask=mask)
    planes = anatomy.fit_planes(anatomy.fit_pose(landmarks, mask.points))
    result = _search_planes(result, volume, model_set, landmarks, planes, max_step_count=0)
    return _measure_result(result, volume, None, None, models)


def create_initial_result(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> VolumeResult:
    """Create the result that the stages fill in."""
    return VolumeResult(
        anatomy=anatomy,
        models=[model_set.describe()],
        scale_source=volume.scale_source,
        is_calibrated=not check_calibration(volume, anatomy),
    )


def mark_not_found(result: VolumeResult, model_set: ModelSet) -> VolumeResult:
    """Return `result` for a volume in which the aligner of `model_set` found no organ."""
    reasons = explain_missing_organ(result.anatomy, is_simulated_only=model_set.is_simulated_only)
    return replace(result, is_found=False, stage_reasons=tuple(reasons))


def _register_alignment(
    result: VolumeResult, volume: Volume, model_set: ModelSet, alignment: Alignment
) -> VolumeResult:
    """Add the detected landmarks and mask, and let the agent search from the planes that they imply."""
    anatomy = result.anatomy
    landmarks = select_visible_landmarks(volume, anatomy, alignment.landmarks, compute_scale_factor(alignment.pose))
    result = replace(result, mask=alignment.segmentation)
    result = _search_planes(result, volume, model_set, landmarks, alignment.planes, MAX_STEP_COUNT)
    reasons = _check_alignment(volume, anatomy, model_set, alignment)
    for name, search in result.searches.items():
        if search.chosen_index or name not in alignment.planes:  # otherwise the mask's evidence covers the plane
            reasons += check_agent_estimate(name, search.estimate)
    return replace(result, stage_reasons=tuple(reasons))


def _register_manual_landmarks(
    result: VolumeResult, volume: Volume, model_set: ModelSet, landmarks: Mapping[str, np.ndarray]
) -> VolumeResult:
    """Add a user's landmarks, their planes, and the detected mask if it agrees with them."""
    anatomy = result.anatomy
    reasons = check_landmark_shape(anatomy, landmarks)
    if model_set.is_simulated_only:  # its detection in a real scan is no evidence against the landmarks
        reasons += check_coverage(volume, anatomy, anatomy.fit_pose(landmarks))
    else:
        alignment = align_volume(volume, anatomy, model_set)
        disagreements = check_landmark_agreement(anatomy, landmarks, alignment)
        reasons += disagreements
        if alignment and alignment.segmentation and not disagreements:
            result = replace(result, mask=alignment.segmentation)
            reasons += _check_alignment(volume, anatomy, model_set, alignment)
    result = replace(result, stage_reasons=tuple(reasons))
    return _search_planes(result, volume, model_set, landmarks, {}, max_step_count=0)


def _check_alignment(volume: Volume, anatomy: Anatomy, model_set: ModelSet, alignment: Alignment) -> list[Reason]:
    if isinstance(alignment.evidence, SegmentationEvidence):
        return check_evidence(alignment.evidence, anatomy)
    reasons = check_dense_pose(alignment.evidence, anatomy, model_set.reference_fit)
    return reasons + check_coverage(volume, anatomy, alignment.pose)


def _search_planes(
    result: VolumeResult,
    volume: Volume,
    model_set: ModelSet,
    landmarks: Mapping[str, np.ndarray],
    fitted_planes: Mapping[str, Plane],
    max_step_count: int,
) -> VolumeResult:
    """Register the atlases to `landmarks`, and let the agent search for up to `max_step_count` steps."""
    anatomy = result.anatomy
    episodes = create_warm_episodes(volume, anatomy, model_set.load_atlases(anatomy), landmarks, fitted_planes)
    pose = anatomy.fit_pose(landmarks, result.mask.points if result.mask and fitted_planes else None)
    return replace(
        result,
        searches=search_planes(episodes, model_set, is_warm_start=True, max_step_count=max_step_count),
        landmarks=dict(landmarks),
        atlas_to_volume=pose,
        scale_factor=compute_scale_factor(pose),
    )


def _measure_result(
    result: VolumeResult,
    volume: Volume,
    manual_landmarks: Mapping[str, np.ndarray] | None,
    ga_days: int | None,
    models: ModelDirectory,
) -> VolumeResult:
    """Add the measurements, and the reasons from the reader, the calibration and the mask."""
    anatomy, mask, landmarks, scale_factor = result.anatomy, result.mask, result.landmarks, result.scale_factor
    biometry, model_descriptions = measure_planes(
        volume,
        anatomy,
        result.planes,
        scale_factor,
        manual_landmarks=manual_landmarks,
        ga_days=ga_days,
        models=models,
        mask=mask,
        landmarks=landmarks,
    )
    scale_reasons = check_calibration(volume, anatomy, scale_factor)
    reasons, midline = [*volume.reasons, *scale_reasons, *result.general_reasons], None
    omitted = biometry.omitted | {
        name: Reason(ReasonCode.LANDMARK_NOT_VISIBLE) for name in anatomy.landmarks if name not in landmarks
    }
    if mask:
        reasons += check_mask(volume, anatomy, mask, landmarks, scale_factor)
        omitted |= check_volumes(volume, mask, scale_factor)
        if anatomy.cavity:
            midline = CavityGeometry(mask, anatomy, landmarks, result.planes).measure_midline()
    biometry = replace(biometry, omitted=omitted)
    return replace(
        result,
        biometry=biometry.apply_scale(None) if scale_reasons else biometry,
        is_calibrated=not scale_reasons,
        midline=midline,
        models=[*result.models, *model_descriptions],
        stage_reasons=(*reasons, *result.plane_reasons),
    )
