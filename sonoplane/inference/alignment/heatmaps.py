"""Landmark positions from the segmentation networks' heatmaps, which have half the input resolution."""

from dataclasses import dataclass

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import transform_points
from sonoplane.inference.alignment.grids import HEATMAP_SIGMA

HEATMAP_STRIDE = 2
_CENTROID_RADIUS = round(1.6 * HEATMAP_SIGMA / HEATMAP_STRIDE)  # heatmap voxels
_SUPPRESSION_RADIUS = round(3 * HEATMAP_SIGMA / HEATMAP_STRIDE)


@dataclass(frozen=True)
class Peak:
    """A heatmap maximum, whose `position` is in LPS millimetres."""

    position: np.ndarray
    probability: float


def group_landmarks(anatomy: Anatomy) -> list[list[str]]:
    """Return the landmark names of each heatmap. Mirror images are indistinguishable, so they share a heatmap."""
    names = list(anatomy.landmarks)
    orbits = np.array([anatomy.match_symmetric_landmarks(symmetry) for symmetry in anatomy.symmetries]).T
    return [[names[index] for index in orbit] for orbit in dict.fromkeys(tuple(np.unique(row)) for row in orbits)]


def find_peaks(heatmaps: np.ndarray, frame: np.ndarray, anatomy: Anatomy) -> dict[str, Peak]:
    """Find a peak per landmark in probabilities of shape (heatmap, z, y, x), for an input sampled in `frame`."""
    peaks = {}
    for heatmap, names in zip(heatmaps.copy(), group_landmarks(anatomy), strict=True):
        for name in names:
            index = np.array(np.unravel_index(heatmap.argmax(), heatmap.shape))
            box = _build_box(index, _CENTROID_RADIUS)
            weights = heatmap[box].astype(float) ** 2 + 1e-30
            centroid = np.tensordot(np.indices(weights.shape), weights, 3) / weights.sum() + [b.start for b in box]
            offset = HEATMAP_STRIDE * (centroid - (np.array(heatmap.shape) - 1) / 2)[::-1]
            peaks[name] = Peak(transform_points(frame, offset), float(heatmap[tuple(index)]))
            heatmap[_build_box(index, _SUPPRESSION_RADIUS)] = 0
    return peaks


def _build_box(index: np.ndarray, radius: int) -> tuple[slice, ...]:
    """Return the slices of the voxels within `radius` of `index`."""
    return tuple(slice(max(0, center - radius), center + radius + 1) for center in index)
