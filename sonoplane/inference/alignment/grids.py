"""The sampling grids and input normalization of the segmentation networks, shared with training."""

import numpy as np

from sonoplane.core.geometry import build_affine, transform_points
from sonoplane.core.volume import Volume

SHAPE_MULTIPLE = 16  # the networks' total stride
CROP_SHAPE = (96, 48, 80)  # of the segmenter's input, along atlas z, y and x
CROP_FILL = np.array([0.64, 0.64, 0.66])  # the largest fraction of the crop that the mask spans along x, y and z
LOCALIZER_VOXEL_COUNT = 170_000  # within the field of view. The step follows from it, so no voxel size is assumed
MAX_LOCALIZER_SIDE = 160
HEATMAP_SIGMA = 2.5  # input voxels
SIGNAL_THRESHOLD = 0.02  # as a fraction of the mean intensity; voxels below it are outside the field of view
_OVERVIEW_SIDE = 48


def build_localizer_grid(volume: Volume) -> tuple[np.ndarray, tuple[int, int, int]] | None:
    """Return the frame and shape (z, y, x) of a grid that encloses the field of view, or None if it has no signal.

    The grid follows the principal axes of the field of view, so it is independent of orientation and padding.
    """
    center, side_mm = volume.bounding_cube
    overview_step_mm = 1.15 * side_mm / _OVERVIEW_SIDE
    frame = build_affine(volume.index_to_world[:3, :3] / volume.spacing * overview_step_mm, center)
    intensities = volume.sample_grid(frame, (_OVERVIEW_SIDE,) * 3)
    if not intensities.any():
        return None
    indices = np.argwhere(intensities > 0.1 * intensities[intensities > 0].mean())[:, ::-1]
    if len(indices) < _OVERVIEW_SIDE:
        return None
    points = transform_points(frame, indices - (_OVERVIEW_SIDE - 1) / 2)
    axes = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    axes *= np.where((((points - points.mean(axis=0)) @ axes) ** 3).sum(axis=0) < 0, -1, 1)
    low, high = np.percentile(points @ axes, [0.2, 99.8], axis=0)
    step_mm = overview_step_mm * (len(points) / LOCALIZER_VOXEL_COUNT) ** (1 / 3)
    step_mm = max(step_mm, (high - low).max() / MAX_LOCALIZER_SIDE)
    width, height, depth = (SHAPE_MULTIPLE * np.ceil((high - low) / step_mm / SHAPE_MULTIPLE).clip(2)).astype(int)
    return build_affine(axes * step_mm, axes @ (low + high) / 2), (int(depth), int(height), int(width))


def build_crop_frame(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return the frame of the segmenter's crop: along the axes of `pose`, and scaled to a mask's `points`, (n, 3)."""
    axes = pose[:3, :3] / np.linalg.norm(pose[:3, :3], axis=0)
    low, high = np.percentile(points @ axes, [0.05, 99.95], axis=0)
    return build_affine(axes * ((high - low) / (CROP_FILL * CROP_SHAPE[::-1])).max(), axes @ (low + high) / 2)


def normalize_intensities(grids: np.ndarray) -> np.ndarray:
    """Remove the gain from a batch of shape (n, z, y, x): the mean signal maps to 0, and no signal to -2.

    It accepts a torch tensor too.
    """
    axes = (1, 2, 3)
    signal_counts = (grids > SIGNAL_THRESHOLD * grids.mean(axes)[:, None, None, None]).sum(axes)
    means = grids.mean(axes) / ((signal_counts + 1) / (grids.shape[1] * grids.shape[2] * grids.shape[3]))
    return (2 * grids / (means[:, None, None, None] + 1e-20) - 2).clip(max=8)
