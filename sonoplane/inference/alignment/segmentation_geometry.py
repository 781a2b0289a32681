"""The mask, landmarks and pose that follow from a segmentation network's output."""

from dataclasses import dataclass

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.cavity import CORNER_RADIUS_MM, find_corners, match_corners
from sonoplane.core.geometry import transform_points
from sonoplane.core.segmentation import MIN_POINT_COUNT, select_main_components
from sonoplane.inference.alignment.grids import (
    build_crop_frame,
)
from sonoplane.inference.alignment.heatmaps import Peak, find_peaks
from sonoplane.inference.alignment.segmentation_prediction import (
    Prediction,
)

MASK_THRESHOLD = 0.5
PEAK_WEIGHT = 0.5  # of a heatmap peak, against the corner of the mask
MAX_PEAK_DISTANCE_MM = 6.0  # atlas millimetres; a peak further from the mask's corner is not averaged with it


@dataclass(frozen=True)
class Estimate:
    """The geometry that follows from a prediction."""

    foreground: np.ndarray  # boolean, shape (z, y, x)
    points: np.ndarray  # the foreground in LPS
    peaks: dict[str, Peak]
    landmarks: dict[str, np.ndarray]  # the required ones
    pose: np.ndarray

    @property
    def crop_frame(self) -> np.ndarray:
        return build_crop_frame(self.points, self.pose)

    @property
    def peak_probability(self) -> float:
        """The mean heatmap peak of the required landmarks."""
        return float(np.mean([self.peaks[name].probability for name in self.landmarks]))


def estimate_geometry(prediction: Prediction, anatomy: Anatomy, threshold: float = MASK_THRESHOLD) -> Estimate | None:
    """Derive the mask, landmarks and pose. Returns None if the mask is too small to have a shape."""
    foreground = select_main_components(prediction.masks.max(axis=0), threshold)
    indices = np.argwhere(foreground)[:, ::-1]
    if len(indices) < MIN_POINT_COUNT or np.linalg.matrix_rank(indices - indices[0]) < 2:
        return None
    points = transform_points(prediction.index_to_world, indices)
    peaks = find_peaks(prediction.heatmaps, prediction.frame, anatomy)
    landmarks = {name: peaks[name].position for name in anatomy.required_landmarks}
    if anatomy.cavity:
        landmarks |= _fuse_corners(points, peaks, anatomy)
    return Estimate(foreground, points, peaks, landmarks, anatomy.fit_pose(landmarks, points))


def _fuse_corners(points: np.ndarray, peaks: dict[str, Peak], anatomy: Anatomy) -> dict[str, np.ndarray]:
    """Name the mask's corners by the heatmap peaks, and average each with its peak."""
    assert anatomy.cavity
    names, atlas_corners = anatomy.cavity.corners, anatomy.cavity.stack_corners(anatomy.landmarks)
    positions = np.array([peaks[name].position for name in names])
    # A triangle's variance is a quarter of that of its corners.
    scale_factor = 2 * np.sqrt(points.var(axis=0).sum() / atlas_corners.var(axis=0).sum())
    corners = find_corners(points, CORNER_RADIUS_MM * scale_factor)
    corners = match_corners(corners, positions, [peaks[name].probability for name in names])
    distances_mm = np.linalg.norm(positions - corners, axis=1, keepdims=True) / scale_factor
    weights = PEAK_WEIGHT * np.exp(-((distances_mm / MAX_PEAK_DISTANCE_MM) ** 4))
    return dict(zip(names, corners + weights * (positions - corners), strict=True))
