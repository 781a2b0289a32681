"""The cubic input crops of the dense pose networks, shared with training.

A crop's step is in atlas millimetres, so the organ fills the crop at any scale factor.
"""

from functools import cache

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import build_affine
from sonoplane.core.volume import Volume

CUBE_SHAPE = (48, 48, 48)
LOCALIZER_WIDTH, POSE_WIDTH, LANDMARK_WIDTH = 3.6, 2.7, 1.85  # the side of each network's crop, in organ radii
FIELD_GRID_SIDE = 12  # of the localizer's mask and of the pose fields


def build_cube_frame(pose: np.ndarray, anatomy: Anatomy, width: float) -> np.ndarray:
    """Build the 4 x 4 map from voxels about a crop's centre to LPS, for a crop of `width` organ radii at `pose`."""
    return pose @ build_affine(np.eye(3) * width * anatomy.radius_mm / CUBE_SHAPE[0])


def sample_cubes(volume: Volume, frames: list[np.ndarray], detail_mm: float | None = None) -> np.ndarray:
    """Sample a crop in each of `frames`. The result has shape (n, *CUBE_SHAPE)."""
    return np.stack([volume.sample_grid(frame, CUBE_SHAPE, detail_mm) for frame in frames])


@cache
def compute_grid_points(side: int) -> np.ndarray:
    """Compute the points of a cubic output grid, shape (side ** 3, 3), as (x, y, z) voxels from the crop's centre."""
    offsets = (np.arange(side) - (side - 1) / 2) * CUBE_SHAPE[0] / side
    return np.stack(np.meshgrid(offsets, offsets, offsets, indexing="ij")[::-1], axis=-1).reshape(-1, 3)
