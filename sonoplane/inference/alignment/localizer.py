"""The organ's centre, scale factor and principal axes, from a network that predicts a coarse mask."""

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.filters import apply_maximum_filter, label_components
from sonoplane.core.geometry import build_affine, compute_scale_factor, transform_points
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.crops import (
    CUBE_SHAPE,
    FIELD_GRID_SIDE,
    LOCALIZER_WIDTH,
    build_cube_frame,
    compute_grid_points,
)
from sonoplane.inference.arrays import compute_sigmoid, standardize_crops
from sonoplane.inference.runtime import ModelSet

PASS_COUNT = 3  # the whole volume, then crops about the previous estimate


def localize_organ(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> np.ndarray | None:
    """Estimate a 4 x 4 pose from atlas space to LPS, without relying on the voxel spacing.

    Returns:
        The pose, up to the rotations that leave the organ's ellipsoid nearly unchanged, or None for an empty mask.
    """
    frame, pose = build_overview_frame(volume), None
    for _ in range(PASS_COUNT):
        crop = standardize_crops(volume.sample_grid(frame, CUBE_SHAPE)[None])
        pose = _fit_pose_to_moments(compute_sigmoid(model_set.run_network("finder", crop)[0][0, 0]), frame, anatomy)
        if pose is None:
            break
        frame = build_cube_frame(pose, anatomy, LOCALIZER_WIDTH)
    return pose


def build_overview_frame(volume: Volume) -> np.ndarray:
    """Build the 4 x 4 frame of a cubic crop that encloses the whole field of view."""
    center, side_mm = volume.bounding_cube
    return build_affine(volume.index_to_world[:3, :3] / volume.spacing * 1.1 * side_mm / CUBE_SHAPE[0], center)


def _fit_pose_to_moments(probabilities: np.ndarray, frame: np.ndarray, anatomy: Anatomy) -> np.ndarray | None:
    """Match the anatomy's ellipsoid to the centroid, covariance and volume of the mask's largest component."""
    if probabilities.max() < 0.1:
        return None
    components = label_components(probabilities.reshape((FIELD_GRID_SIDE,) * 3) > 0.4 * probabilities.max())
    largest_label = 1 + np.argmax(np.bincount(components.ravel(), probabilities)[1:])
    weights = probabilities * apply_maximum_filter(components == largest_label).ravel()
    points = transform_points(frame, compute_grid_points(FIELD_GRID_SIDE))
    axes = np.linalg.eigh(np.cov(points.T, aweights=weights))[1][:, np.argsort(np.argsort(anatomy.semi_axes_mm))]
    volume_mm3 = weights.sum() * (compute_scale_factor(frame) * CUBE_SHAPE[0] / FIELD_GRID_SIDE) ** 3
    scale_factor = (volume_mm3 / (4 / 3 * np.pi * anatomy.semi_axes_mm.prod())) ** (1 / 3)
    center = np.average(points, axis=0, weights=weights)
    return build_affine(scale_factor * axes * np.sign(np.linalg.det(axes)), center)
