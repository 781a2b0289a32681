"""The curved coronal view: the surface that a cavity's midline sweeps sideways, unrolled at true arc length."""

from itertools import pairwise

import numpy as np

from sonoplane.core.geometry import Plane, build_affine, normalize_vectors
from sonoplane.core.volume import Volume

STRIP_HEIGHT = 8  # rows that are sampled as one flat strip
TANGENT_POINT_COUNT = 5  # midline points that set the direction in which the surface continues beyond each end


def sample_curved_view(volume: Volume, midline: np.ndarray, coronal: Plane, step_mm: float, size: int) -> np.ndarray:
    """Sample the curved surface, with the start of the midline at the top.

    Args:
        volume: The scan.
        midline: LPS points from the fundus to the tip, shape (n, 3).
        coronal: The flat coronal plane. The image has its x axis, and is centred on it.
        step_mm: The pixel spacing.
        size: The image's side in pixels, a multiple of `STRIP_HEIGHT`.

    Returns:
        Intensities of shape (size, size).
    """
    curve = midline - np.outer((midline - coronal.center) @ coronal.x_axis, coronal.x_axis)
    extension_mm = size * step_mm
    start_extension = curve[0] + extension_mm * normalize_vectors(curve[0] - curve[TANGENT_POINT_COUNT - 1])
    end_extension = curve[-1] + extension_mm * normalize_vectors(curve[-1] - curve[-TANGENT_POINT_COUNT])
    curve = np.vstack([start_extension, curve, end_extension])
    arc_lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1))])
    center_mm = arc_lengths[np.linalg.norm(curve - coronal.center, axis=1).argmin()]
    edges_mm = center_mm + step_mm * (np.arange(0, size + 1, STRIP_HEIGHT) - size / 2)
    edges = np.column_stack([np.interp(edges_mm, arc_lengths, coordinate) for coordinate in curve.T])
    strips = []
    for top, bottom in pairwise(edges):
        row_step = (bottom - top) / STRIP_HEIGHT
        axes = np.column_stack([step_mm * coronal.x_axis, row_step, np.cross(coronal.x_axis, row_step)])
        strips.append(volume.sample_grid(build_affine(axes, (top + bottom) / 2), (1, STRIP_HEIGHT, size))[0])
    return np.vstack(strips)
