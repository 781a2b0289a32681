"""Pose refinement by mirror symmetry: the two tilts and the shift that best mirror the tissue near the midline."""

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.filters import smooth_array, upsample_rows
from sonoplane.core.geometry import build_affine, build_rotation_from_z, normalize_vectors
from sonoplane.core.volume import Volume

STEPS_PER_RADIUS = 37  # a grid step is 1 mm on a head of the atlas's size; the lengths below are in grid steps
MAX_MIRROR_DISTANCE = 12  # from the midline, of the tissue that is compared
BLOCK_SIDE = 4
_COARSE_TO_FINE = ((5, 0.025, 0.5), (2, 0.008, 0.15), (1, 0.004, 0.08), (1, 0.002, 0.04))
_GAUSSIAN_KERNEL = np.exp(-0.5 * (np.arange(-2, 3) / 0.7) ** 2)
_AXIS_PERMUTATION = np.eye(3)[:, [1, 2, 0]]  # makes atlas x the grid's slowest axis


def fit_midline(volume: Volume, anatomy: Anatomy, pose: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the refined 4 x 4 `pose` from atlas space to LPS, and the mirror correlation about its plane x = 0."""
    correlation = 0.0
    grid_to_atlas = build_affine(_AXIS_PERMUTATION * anatomy.radius_mm / STEPS_PER_RADIUS)
    for max_shift, tilt_step, shift_step in _COARSE_TO_FINE:
        scores, u, v = _compute_mirror_scores(volume, anatomy, pose @ grid_to_atlas, max_shift)
        tilts, shifts = np.arange(-5, 6) * tilt_step, np.arange(-4, 5) * shift_step
        candidates = np.stack(np.meshgrid(tilts, tilts, shifts), axis=-1).reshape(-1, 3)
        rows = np.clip(8 * (candidates @ [u, v, np.ones_like(u)] + max_shift) + 0.5, 0, len(scores) - 1).astype(int)
        correlations = scores[rows, np.arange(len(u))].sum(axis=1)
        correlation = float(correlations.max())
        # Where candidates score almost equally, their weighted mean is more stable than the maximum.
        weights = np.exp((correlations - correlation) / 0.002)
        tilt_u, tilt_v, shift = np.average(candidates, axis=0, weights=weights)
        correction = build_affine(build_rotation_from_z(normalize_vectors([-tilt_u, -tilt_v, 1])), [0, 0, shift])
        pose = pose @ grid_to_atlas @ correction @ np.linalg.inv(grid_to_atlas)
    return pose, correlation


def _compute_mirror_scores(
    volume: Volume, anatomy: Anatomy, frame: np.ndarray, max_shift: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each block's term of the correlation, shape (shift in eighths of a step, block), and its u and v."""
    semi_axes = (anatomy.semi_axes_mm @ _AXIS_PERMUTATION)[:2] * STEPS_PER_RADIUS / anatomy.radius_mm
    width, height = (2 * 0.9 * semi_axes / BLOCK_SIDE).astype(int) * BLOCK_SIDE
    depth = 2 * (MAX_MIRROR_DISTANCE + max_shift + 3) + 1
    intensities = volume.sample_grid(frame, (depth, height, width), 0.75 * float(np.linalg.norm(frame[:3, 0])))
    bandpass = smooth_array(intensities, _GAUSSIAN_KERNEL) - smooth_array(intensities, np.ones(9))
    w, v, u = (np.arange(count) - (count - 1) / 2 for count in bandpass.shape)
    relative_radius = np.sqrt((u / semi_axes[0]) ** 2 + (v[:, None] / semi_axes[1]) ** 2)
    bandpass *= np.clip((0.9 - relative_radius) / 0.1, 0, 1).astype(np.float32)

    scores, block_shape = [], (height // BLOCK_SIDE, BLOCK_SIDE, width // BLOCK_SIDE, BLOCK_SIDE)
    for doubled_index in range(depth - 1 - 2 * max_shift, depth + 2 * max_shift):  # twice the mirror plane's index
        low, high = (doubled_index - 1) // 2, doubled_index // 2 + 1
        lower, upper = bandpass[low : low - MAX_MIRROR_DISTANCE : -1], bandpass[high : high + MAX_MIRROR_DISTANCE]
        on_mirror_plane = (doubled_index % 2 == 0) * 0.5 * bandpass[doubled_index // 2] ** 2
        products = np.einsum("kij,kij->ij", lower, upper) + on_mirror_plane
        scores.append(products.reshape(block_shape).sum(axis=(1, 3)).ravel())
    energy = max(float((bandpass[np.abs(w) <= MAX_MIRROR_DISTANCE] ** 2).sum()) / 2, 1e-20)
    block_u, block_v = np.meshgrid(u.reshape(-1, BLOCK_SIDE).mean(axis=1), v.reshape(-1, BLOCK_SIDE).mean(axis=1))
    return upsample_rows(np.array(scores), 4) / energy, block_u.ravel(), block_v.ravel()
