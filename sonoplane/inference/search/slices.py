"""The agent's input, shared with training: a plane and the two orthogonal slices through its centre."""

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import build_affine
from sonoplane.core.volume import Volume

SLICE_WIDTH = 2.4  # in organ radii, so the organ fills a slice at any scale factor
_SLICE_AXES = [np.eye(3), np.eye(3)[:, [0, 2, 1]], np.eye(3)[:, [1, 2, 0]] * [1, 1, 2]]
# The slice normal to the plane's x axis averages five samples, two pixels apart, which enhances a faint midline.
_SLICE_DEPTHS = (1, 1, 5)


def build_orthogonal_frames(plane_frame: np.ndarray, anatomy: Anatomy, side: int) -> list[np.ndarray]:
    """Build the 4 x 4 frames of three slices of `side` pixels. `plane_frame` maps atlas millimetres to LPS."""
    return [plane_frame @ build_affine(axes * SLICE_WIDTH * anatomy.radius_mm / side) for axes in _SLICE_AXES]


def sample_orthogonal_slices(
    volume: Volume, frames: list[np.ndarray], detail_mm: float | None = None, *, side: int
) -> np.ndarray:
    """Sample the `frames` of `build_orthogonal_frames`. The result has shape (3, side, side)."""
    return np.stack(
        [
            volume.sample_grid(frame, (depth, side, side), detail_mm).mean(axis=0)
            for frame, depth in zip(frames, _SLICE_DEPTHS, strict=True)
        ]
    )
