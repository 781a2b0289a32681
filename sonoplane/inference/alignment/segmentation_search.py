"""The search for the crop that contains the organ: the localizer proposes, and the segmenter verifies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.cavity import compute_opposite_sides
from sonoplane.core.geometry import build_affine
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.grids import (
    build_crop_frame,
    build_localizer_grid,
)
from sonoplane.inference.alignment.segmentation_geometry import Estimate, estimate_geometry
from sonoplane.inference.alignment.segmentation_prediction import predict_grid, run_segmenter
from sonoplane.inference.runtime import ModelSet

# Each pass has a factor on the grid's step, extra voxels per side and flipped axes. The finer passes resolve a thin
# cavity in a wide field of view.
LOCALIZER_PASSES = ((1.0, 0, ()), (0.75, 16, (-1, -2)), (0.55, 16, (-1, -3)))
LOCALIZER_THRESHOLD = 0.3  # a fraction of the highest probability; low, because the segmenter verifies the candidate
MIN_LOCALIZER_THRESHOLD = 0.03
COMPONENT_COUNT = 2  # candidates per pass
REJECTION_LOGIT = -4.0  # a candidate below it is discarded
ACCEPTANCE_LOGIT = 10.0  # a candidate above it ends the search
MAX_REFINEMENT_COUNT = 3
MAX_CROP_CHANGE = 0.2  # in radians, or as a fraction of the scale
# The segmenter tends to keep the assignment of corners that its crop implies. The other two are tried unless the peaks
# are high and the side between the horns is clearly the shortest.
CLEAR_PEAK_PROBABILITY, CLEAR_SIDE_RATIO = 0.4, 0.95


@dataclass(frozen=True)
class SearchOutcome:
    """The best candidate.

    Attributes:
        candidate_index: 0 for the largest component of the first localizer pass.
        coarse: The localizer's estimate.
        refined: The segmenter's estimate.
        corner_margin: By how much its mean peak exceeds that of any estimate with another corner as the tip.
    """

    candidate_index: int
    coarse: Estimate
    refined: Estimate
    corner_margin: float


def search_organ(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> SearchOutcome | None:
    """Return the candidate with the highest presence logit, or None if all are rejected."""
    best_logit, best = REJECTION_LOGIT, None
    for index, candidate in enumerate(_generate_candidates(volume, anatomy, model_set)):
        logit, refined = _refine_candidate(volume, anatomy, model_set, candidate)
        if refined and logit > best_logit:
            best_logit, best = logit, (index, candidate, refined)
        if best_logit > ACCEPTANCE_LOGIT:
            break
    return None if best is None else SearchOutcome(*best[:2], *_resolve_corners(volume, anatomy, model_set, best[2]))


def _generate_candidates(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> Iterator[Estimate]:
    """Segment the field of view at low resolution in each of `LOCALIZER_PASSES`, and yield the largest components."""
    grid = build_localizer_grid(volume)
    if grid is None:
        return
    for step_factor, padding, flip_axes in LOCALIZER_PASSES:
        frame = grid[0] @ build_affine(step_factor * np.eye(3))
        depth, height, width = (side + padding for side in grid[1])
        intensities = volume.sample_grid(frame, (depth, height, width))
        prediction = predict_grid(model_set, "localizer", frame, intensities, flip_axes)
        threshold = max(LOCALIZER_THRESHOLD * float(prediction.masks.max()), MIN_LOCALIZER_THRESHOLD)
        for _ in range(COMPONENT_COUNT):
            estimate = estimate_geometry(prediction, anatomy, threshold)
            if estimate is None:
                break
            yield estimate
            prediction = replace(prediction, masks=prediction.masks * ~estimate.foreground)


def _refine_candidate(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, candidate: Estimate
) -> tuple[float, Estimate | None]:
    """Segment and recrop until the crop converges. Returns the last presence logit and estimate."""
    frame = candidate.crop_frame
    for _ in range(MAX_REFINEMENT_COUNT):
        logit, estimate = _segment_crop(volume, anatomy, model_set, frame)
        if estimate is None:
            break
        previous_frame, frame = frame, estimate.crop_frame
        change = np.abs(np.linalg.inv(previous_frame) @ frame)[:3, :3] - np.eye(3)  # the axes' signs do not matter
        if np.abs(change).max() < MAX_CROP_CHANGE:
            break
    return logit, estimate


def _resolve_corners(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, estimate: Estimate
) -> tuple[Estimate, float]:
    """Return the best estimate among crops that take each corner of a cavity as its tip, and its margin."""
    cavity = anatomy.cavity
    if cavity is None:
        return estimate, estimate.peak_probability
    estimates, corners = [estimate], cavity.stack_corners(estimate.landmarks)
    sides = compute_opposite_sides(corners)
    is_clear = estimate.peak_probability > CLEAR_PEAK_PROBABILITY and sides[2] < CLEAR_SIDE_RATIO * sides[:2].min()
    for shift in () if is_clear else (1, 2):
        landmarks = estimate.landmarks | dict(zip(cavity.corners, np.roll(corners, shift, axis=0), strict=True))
        frame = build_crop_frame(estimate.points, anatomy.fit_pose(landmarks, estimate.points))
        if alternative := _segment_crop(volume, anatomy, model_set, frame)[1]:
            estimates.append(alternative)
    best = max(estimates, key=lambda item: item.peak_probability)
    best_corners = cavity.stack_corners(best.landmarks)
    rival_peaks = [
        item.peak_probability
        for item in estimates
        if np.linalg.norm(best_corners - item.landmarks[cavity.tip], axis=1).argmin() != 2
    ]
    return best, best.peak_probability - max(rival_peaks, default=0.0)


def _segment_crop(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, frame: np.ndarray
) -> tuple[float, Estimate | None]:
    """Return the presence logit of one unmirrored pass and, unless it rejects the crop, its estimate."""
    (prediction,) = run_segmenter(volume, model_set, frame, [np.eye(4)])
    logit = prediction.presence_logit
    return logit, estimate_geometry(prediction, anatomy) if logit > REJECTION_LOGIT else None
