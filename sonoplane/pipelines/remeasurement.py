"""Rerunning the networks on the stale components of an edited volume result."""

from dataclasses import replace

from sonoplane.biometry.cavity import CavityGeometry
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.reasons import LANDMARKS_SUBJECT, PLANE_PREFIX, SEGMENTATION_SUBJECT
from sonoplane.core.volume import Volume
from sonoplane.pipelines.plane_measurement import measure_planes
from sonoplane.pipelines.volume import locate, locate_from_mask
from sonoplane.quality.segmentation import check_mask
from sonoplane.results.edits import add_models
from sonoplane.results.volume import VolumeResult
from sonoplane.results.volume_updates import merge_landmark_check, merge_measurements, merge_recomputed_result


def remeasure_result(volume: Volume, result: VolumeResult, models: ModelDirectory) -> VolumeResult:
    """Check the stale landmarks of `result` and measure its stale planes, in the preprocessed `volume`."""
    if LANDMARKS_SUBJECT in result.measurable_subjects:
        result = merge_landmark_check(result, _check_landmarks(volume, result, models))
    return _measure_stale_planes(volume, result, models)


def recompute_from_mask(volume: Volume, result: VolumeResult, models: ModelDirectory) -> VolumeResult:
    """Derive the landmarks, planes and measurements of `result` from its mask, in the preprocessed `volume`.

    Raises:
        InputError: If the mask is empty or has no corners, or a required landmark is missing.
    """
    if result.mask is None or result.mask.is_empty:
        names = ", ".join(result.anatomy.structures)
        raise InputError(f"The segmentation has no voxels in a segment named {names}. Paint it, or press Undo.")
    if result.missing_landmarks:
        names = ", ".join(result.missing_landmarks)
        raise InputError(f"Place {names} approximately first: the landmarks give the orientation of the mask.")
    recomputed = locate_from_mask(volume, result.anatomy, result.mask, result.landmarks, models=models)
    return _measure_stale_planes(volume, merge_recomputed_result(result, recomputed), models)


def _check_landmarks(volume: Volume, result: VolumeResult, models: ModelDirectory) -> VolumeResult:
    """Return a result with the reasons to review the landmarks. A user's mask replaces the detected one."""
    if result.mask is None or SEGMENTATION_SUBJECT not in result.edits:
        return locate(volume, result.anatomy.name, result.landmarks, models=models)
    checked = locate_from_mask(volume, result.anatomy, result.mask, result.landmarks, models=models)
    reasons = check_mask(volume, result.anatomy, result.mask, result.landmarks, result.scale_factor)
    return replace(checked, stage_reasons=(*checked.stage_reasons, *reasons))


def _measure_stale_planes(volume: Volume, result: VolumeResult, models: ModelDirectory) -> VolumeResult:
    """Return `result` with new measurements on its stale planes, and a new midline."""
    anatomy, has_landmarks = result.anatomy, not result.missing_landmarks
    planes = {name: plane for name, plane in result.planes.items() if PLANE_PREFIX + name in result.measurable_subjects}
    if result.atlas_to_volume is not None:  # measuring needs the organ's axis, which a manual plane may lack
        axes = {name: result.atlas_to_volume[:3, :3] @ anatomy.planes[name].x_axis for name in planes}
        planes = {name: Plane.from_vectors(plane.center, plane.normal, axes[name]) for name, plane in planes.items()}
    uses_landmarks = LANDMARKS_SUBJECT in result.edits
    if not anatomy.structures and (model_anatomy := load_anatomy(anatomy.name, models)).structures:
        # The result was stored with a dense pose model set, whose length network a segmenting set lacks.
        anatomy, uses_landmarks = model_anatomy, True
    biometry, model_descriptions = measure_planes(
        volume,
        anatomy,
        planes,
        result.scale_factor,
        manual_landmarks=result.landmarks if uses_landmarks and has_landmarks else None,
        models=models,
        mask=result.mask,
        landmarks=result.landmarks,
    )
    if anatomy.cavity and result.mask and has_landmarks:
        geometry = CavityGeometry(result.mask, anatomy, result.landmarks, result.planes)
        result = replace(result, midline=geometry.measure_midline())
    return add_models(merge_measurements(result, biometry), model_descriptions)
