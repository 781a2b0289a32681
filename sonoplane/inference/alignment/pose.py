"""Pose and landmarks from the localizer's estimate, by fitting the atlas coordinates that a network predicts.

A pose is a 4 x 4 similarity transform from atlas space to LPS millimetres.
"""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import build_affine, fit_similarity, transform_points
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.crops import (
    CUBE_SHAPE,
    FIELD_GRID_SIDE,
    LANDMARK_WIDTH,
    POSE_WIDTH,
    build_cube_frame,
    compute_grid_points,
    sample_cubes,
)
from sonoplane.inference.arrays import compute_sigmoid, standardize_crops
from sonoplane.inference.runtime import ModelSet

FIELD_UNIT = 8.0  # voxels per unit of a network's output
HEATMAP_GRID_SIDE = 24
HEATMAP_SIGMA = 1.6  # voxels
EARLY_EXIT_LOGIT = 4.5  # above it, the remaining rotations are not tried
MAX_LOGIT_GAP = 7.0  # a candidate pose further below the best is discarded
_SIGNED_PERMUTATIONS = [
    np.eye(3)[:, order] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]
RIGHT_ANGLE_ROTATIONS = [matrix for matrix in _SIGNED_PERMUTATIONS if np.linalg.det(matrix) > 0]


@dataclass(frozen=True)
class PoseFit:
    """A pose that was fitted to a network's field of atlas coordinates.

    Attributes:
        pose: The corrected pose.
        logit: That the crop showed the organ near the atlas pose.
        error_mm: The mean error that the network predicts for the field, in atlas millimetres.
    """

    pose: np.ndarray
    logit: float
    error_mm: float


def search_pose(volume: Volume, anatomy: Anatomy, model_set: ModelSet, initial_pose: np.ndarray) -> PoseFit:
    """Try the right-angle rotations of `initial_pose`: the 8 that keep its long axis, then if necessary all 24."""
    crop, long_axis = _sample_inputs(volume, [initial_pose], anatomy, POSE_WIDTH)[0], np.argmax(anatomy.semi_axes_mm)
    fits: list[PoseFit] = []
    for keeps_axis in (True, False):
        rotations = [matrix for matrix in RIGHT_ANGLE_ROTATIONS if bool(matrix[long_axis, long_axis]) == keeps_axis]
        crops = np.stack([rotate_crop(crop, rotation) for rotation in rotations])
        poses = [initial_pose @ build_affine(rotation) for rotation in rotations]
        fits += _fit_fields(poses, anatomy, POSE_WIDTH, *model_set.run_network("pose", crops))
        best_fit = _run_beam_search(volume, anatomy, model_set, fits)
        if best_fit.logit > EARLY_EXIT_LOGIT:
            break
    return best_fit


def refine_poses(volume: Volume, anatomy: Anatomy, model_set: ModelSet, poses: list[np.ndarray]) -> list[PoseFit]:
    """Correct each of `poses` by a single pass of the pose network."""
    crops = _sample_inputs(volume, poses, anatomy, POSE_WIDTH)
    return _fit_fields(poses, anatomy, POSE_WIDTH, *model_set.run_network("pose", crops))


def detect_landmarks(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, pose: np.ndarray
) -> tuple[PoseFit, np.ndarray]:
    """Run the landmark network at a nearly correct `pose`, and average over the anatomy's symmetries.

    Returns:
        A finer fit, and the LPS heatmap peaks in the order of `anatomy.landmarks`, shape (n, 3).
    """
    symmetries = anatomy.symmetries
    crop_poses = [pose @ symmetry for symmetry in symmetries]
    crops = _sample_inputs(volume, crop_poses, anatomy, LANDMARK_WIDTH)
    fields, logits, heatmaps = model_set.run_network("landmarks", crops)
    fits = _fit_fields(crop_poses, anatomy, LANDMARK_WIDTH, fields, logits)
    atlas_points = anatomy.radius_mm * np.vstack([np.eye(3), -np.eye(3)])
    landmarks, fitted_points = [], []
    for symmetry, crop_pose, fit, crop_heatmaps in zip(symmetries, crop_poses, fits, heatmaps, strict=True):
        peaks = transform_points(build_cube_frame(crop_pose, anatomy, LANDMARK_WIDTH), _find_peaks(crop_heatmaps))
        # The outputs for a mirrored crop are mirrored back before averaging.
        landmarks.append(peaks[anatomy.match_symmetric_landmarks(symmetry)])
        fitted_points.append(transform_points(fit.pose @ np.linalg.inv(crop_pose) @ pose, atlas_points))
    logit, error_mm = np.mean([(fit.logit, fit.error_mm) for fit in fits], axis=0)
    mean_pose = fit_similarity(atlas_points, np.mean(fitted_points, axis=0))
    return PoseFit(mean_pose, logit, error_mm), np.mean(landmarks, axis=0)


def rotate_crop(crop: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the (z, y, x) crop that sampling along the columns of a 3 x 3 right-angle `rotation` would give."""
    order = np.argmax(np.abs(rotation), axis=0)
    return np.flip(crop.T.transpose(order), tuple(np.flatnonzero(rotation.sum(axis=0) < 0))).T


def _run_beam_search(volume: Volume, anatomy: Anatomy, model_set: ModelSet, fits: list[PoseFit]) -> PoseFit:
    """Refine the most probable of `fits` repeatedly, with a narrowing beam."""
    for beam_width in (4, 2, 1):
        fits = sorted(fits, key=lambda fit: -fit.logit)
        poses = [fit.pose for fit in fits[:beam_width] if fit.logit >= fits[0].logit - MAX_LOGIT_GAP]
        fits = refine_poses(volume, anatomy, model_set, poses)
    return fits[0]


def _sample_inputs(volume: Volume, poses: list[np.ndarray], anatomy: Anatomy, width: float) -> np.ndarray:
    return standardize_crops(sample_cubes(volume, [build_cube_frame(pose, anatomy, width) for pose in poses]))


def _fit_fields(
    poses: list[np.ndarray], anatomy: Anatomy, width: float, fields: np.ndarray, logits: np.ndarray
) -> list[PoseFit]:
    """Fit a similarity transform to each field, whose channels are a displacement (3) and its log error (1)."""
    step_mm = width * anatomy.radius_mm / CUBE_SHAPE[0]
    grid_points = compute_grid_points(FIELD_GRID_SIDE) * step_mm
    organ_weights = compute_sigmoid(12 * (1 - np.linalg.norm(grid_points / anatomy.semi_axes_mm, axis=1)))
    fits = []
    for pose, field, logit in zip(poses, fields, logits, strict=True):
        errors_mm = np.exp(np.clip(field[3], -8, 2)) * FIELD_UNIT * step_mm
        atlas_points = grid_points + field[:3].T * FIELD_UNIT * step_mm
        correction = fit_similarity(atlas_points, grid_points, organ_weights / errors_mm**2)
        fits.append(PoseFit(pose @ correction, float(logit), float(np.average(errors_mm, weights=organ_weights))))
    return fits


def _find_peaks(heatmaps: np.ndarray) -> np.ndarray:
    """Return each heatmap's centroid near its maximum, which has sub-grid precision and ignores a second peak."""
    grid_points = compute_grid_points(HEATMAP_GRID_SIDE)
    peaks = []
    for logits in heatmaps:
        is_near = np.abs(grid_points - grid_points[np.argmax(logits)]).max(axis=1) <= 4 * HEATMAP_SIGMA
        peaks.append(np.average(grid_points[is_near], axis=0, weights=np.exp(logits[is_near] - logits.max())))
    return np.array(peaks)
