"""Merging new automatic output into an edited volume result, without overwriting the user's edits."""

from dataclasses import replace

from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.errors import InputError
from sonoplane.core.reasons import CALIPER_PREFIX, LANDMARKS_SUBJECT, PLANE_PREFIX, SEGMENTATION_SUBJECT, Reason
from sonoplane.results.edits import add_models
from sonoplane.results.volume import VolumeResult
from sonoplane.results.volume_edits import (
    exclude_key,
    mark_found,
    move_plane,
    select_manual_measurements,
    set_calibrated,
)

RECOMPUTED_SUBJECT = "recomputed"  # a subject in `edits` only: the result was derived from its mask on request


def merge_recomputed_result(result: VolumeResult, recomputed: VolumeResult) -> VolumeResult:
    """Merge the output of `locate_from_mask` for the mask of `result`. Every plane is left stale."""
    result, reasons = mark_found(result), recomputed.general_reasons
    if SEGMENTATION_SUBJECT not in result.edits:  # the reasons to review an automatic mask still apply
        reasons = (*result.general_reasons, *reasons)
    names = [name for name in recomputed.planes if PLANE_PREFIX + name not in result.edits]
    omitted = _merge_omissions(result, recomputed)
    for name in names:
        result = move_plane(result, name, recomputed.planes[name])
    result = replace(
        _set_general_reasons(result, reasons),
        biometry=replace(result.biometry, measurements=select_manual_measurements(result), omitted=omitted),
        landmarks=recomputed.landmarks,
        searches=result.searches | {name: recomputed.searches[name] for name in names},
        manual_planes={name: plane for name, plane in result.manual_planes.items() if name not in names},
        atlas_to_volume=recomputed.atlas_to_volume,
        scale_factor=recomputed.scale_factor,
        midline=recomputed.midline,
        edits=result.edits - {LANDMARKS_SUBJECT} | {RECOMPUTED_SUBJECT},
        stale_subjects=frozenset(PLANE_PREFIX + name for name in result.planes),
    )
    return add_models(set_calibrated(result, recomputed.is_calibrated), recomputed.models)


def merge_refined_plane(result: VolumeResult, name: str, refined: VolumeResult) -> VolumeResult:
    """Merge the output of `refine` for the plane `name`.

    Raises:
        InputError: If `refined` is `not-found`.
    """
    if not refined.is_found:
        raise InputError(" ".join(refined.reasons))
    result = move_plane(mark_found(result), name, refined.planes[name])
    result = replace(
        result,
        searches=result.searches | refined.searches,
        manual_planes=exclude_key(result.manual_planes, name),
        stage_reasons=result.stage_reasons + refined.plane_reasons,
        edits=result.edits | {PLANE_PREFIX + name},
    )
    if result.missing_landmarks:
        result = replace(_set_general_reasons(result, refined.general_reasons), scale_factor=refined.scale_factor)
        result = set_calibrated(result, refined.is_calibrated)
    return add_models(result, refined.models)


def merge_measurements(result: VolumeResult, automatic: Biometry) -> VolumeResult:
    """Merge the `automatic` measurements of the measurable subjects, which are then no longer stale."""
    names = result.anatomy.measurements
    automatic_names = [name for name in names if CALIPER_PREFIX + name not in result.edits]
    measurements = result.measurements | {
        name: measurement for name, measurement in automatic.measurements.items() if name in automatic_names
    }
    omitted = {name: reason for name, reason in automatic.omitted.items() if name in automatic_names}
    biometry = replace(
        result.biometry,
        measurements={name: measurements[name] for name in names if name in measurements},
        omitted=result.biometry.omitted | omitted,
    )
    stale_subjects = result.stale_subjects - result.measurable_subjects
    return replace(result, biometry=biometry.apply_scale(result.measurement_scale), stale_subjects=stale_subjects)


def merge_landmark_check(result: VolumeResult, checked: VolumeResult) -> VolumeResult:
    """Merge the reasons that `locate` gave for the landmarks of `result`, and its mask if `result` never had one."""
    result = _set_general_reasons(result, checked.general_reasons)
    if result.anatomy.structures and result.mask is None and SEGMENTATION_SUBJECT not in result.edits:
        biometry = replace(result.biometry, omitted=_merge_omissions(result, checked))
        result = replace(result, mask=checked.mask, biometry=biometry)
    return add_models(set_calibrated(result, checked.is_calibrated), checked.models)


def _set_general_reasons(result: VolumeResult, reasons: tuple[Reason, ...]) -> VolumeResult:
    return replace(result, stage_reasons=(*dict.fromkeys(reasons), *result.plane_reasons))


def _merge_omissions(result: VolumeResult, update: VolumeResult) -> dict[str, Reason]:
    """Return the omitted volumes and landmarks of `update`, with the reasons of `result` for the landmarks."""
    anatomy = result.anatomy
    omitted = {name: reason for name, reason in update.biometry.omitted.items() if name not in anatomy.measurements}
    return omitted | {name: reason for name, reason in result.biometry.omitted.items() if name in anatomy.landmarks}
