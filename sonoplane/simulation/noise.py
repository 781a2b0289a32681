"""Smooth random fields with zero mean and about unit standard deviation."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_WAVE_COUNT = 12


def generate_smooth_noise(rng: np.random.Generator, shape: Sequence[int], knot_counts: Sequence[int]) -> np.ndarray:
    """Generate a float32 array of `shape` by cubic interpolation of `knot_counts` normal samples along each axis."""
    field = rng.standard_normal(knot_counts, dtype=np.float32)
    for size in shape:  # each iteration upsamples the first axis and moves it to the end
        weights = ndimage.zoom(np.eye(len(field), dtype=np.float32), (1, size / len(field)), order=3, mode="nearest")
        field = np.tensordot(field, weights, axes=(0, 0))
    return field


def generate_texture(points: np.ndarray, grain_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Generate a sum of random plane waves at `points`, shape (3, n), with features about `grain_mm` wide."""
    wave_vectors = rng.normal(0, 1.6 / grain_mm, (_WAVE_COUNT, 3)).astype(np.float32)
    phases = rng.uniform(0, 7, _WAVE_COUNT).astype(np.float32)
    field = np.zeros(points.shape[1], dtype=np.float32)
    for wave_vector, phase in zip(wave_vectors, phases, strict=True):
        field += np.sin(wave_vector @ points + phase)
    return field * (2 / _WAVE_COUNT) ** 0.5
