"""Random changes of pose and image quality, drawn for every sample of a volume."""

from collections.abc import Callable

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import build_affine, build_rotation, compute_scale_factor, normalize_vectors
from sonoplane_training.datasets.volume_cases import VolumeCase

# Slicing this buffer is faster than drawing noise for every crop.
_NOISE_BUFFER = np.random.default_rng(0).standard_normal(1 << 20, dtype=np.float32)


def draw_symmetry(anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """Draw one of the anatomy's symmetries, as a 4 x 4 matrix in atlas space."""
    symmetries = anatomy.symmetries
    return symmetries[rng.integers(len(symmetries))]


def draw_stretch(rng: np.random.Generator) -> np.ndarray:
    """Draw a volume-preserving anisotropic scaling, as a 4 x 4 matrix."""
    log_factors = rng.normal(0, 0.03, 3)
    return build_affine(np.diag(np.exp(log_factors - log_factors.mean())))


def draw_rotation(rng: np.random.Generator, angle_deg: float) -> np.ndarray:
    """Draw a rotation by `angle_deg` about a random axis, as a 3 x 3 matrix."""
    return build_rotation(normalize_vectors(rng.normal(size=3)) * np.radians(angle_deg))


def sample_degraded_crop(
    case: VolumeCase,
    frames: list[np.ndarray],
    sample_frames: Callable[..., np.ndarray],
    anatomy: Anatomy,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample a case with random blur, gamma and gain, and possibly a shadow, truncation or noise.

    Args:
        case: The volume and the organ's pose.
        frames: 4 x 4 matrices from voxel offsets about a grid's centre to LPS.
        sample_frames: The engine's sampler, called as `(volume, frames, detail_mm)`. It returns one slice or cube per
            frame.
        anatomy: Gives the organ's radius, which scales the degradations.
        rng: The random generator.

    Returns:
        The output of `sample_frames`, with the same degradation in all frames.
    """
    step_mm = float(np.linalg.norm(frames[0][:3, 0]))
    detail_mm = step_mm * rng.choice([0.7, 1, 1.3, 2], p=[0.15, 0.55, 0.22, 0.08])
    crop = sample_frames(case.volume, frames, detail_mm)
    shape = crop.shape[1:] if crop.ndim == 4 else (1, *crop.shape[1:])
    crop = (crop / max(float(crop.max()), 1e-6) + 1e-6) ** np.float32(np.exp(rng.normal(0, 0.28)))
    to_radii = np.linalg.inv(case.pose)[:3] @ np.array(frames) / anatomy.radius_mm
    z, y, x = (np.arange(count, dtype=np.float32) - (count - 1) / 2 for count in shape)

    def draw_ramp() -> np.ndarray:
        """Return each voxel's distance from the organ's centre along a random direction, in organ radii."""
        a, b, c, d = (normalize_vectors(rng.normal(size=3)) @ to_radii).astype(np.float32).T[..., None, None, None]
        return ((a * x + b * y[:, None] + d) + c * z[:, None, None]).reshape(crop.shape)

    crop *= 1 + rng.uniform(0, 0.5) * np.sin(rng.uniform(1, 4) * draw_ramp() + rng.uniform(0, 6.3))
    if rng.random() < 0.25:  # a shadow, shaped as a slab or a cylinder
        squared_distances = (draw_ramp() - rng.uniform(-0.6, 0.6)) ** 2
        if rng.random() < 0.5:
            squared_distances += (draw_ramp() - rng.uniform(-0.5, 0.5)) ** 2 / 2
        gain = (squared_distances / rng.uniform(0.1, 0.36) ** 2 - 1) * rng.uniform(1, 4)
        crop *= np.clip(gain, rng.uniform(0, 0.25), 1)
    if rng.random() < 0.25:  # truncation by the field of view
        crop *= draw_ramp() < rng.uniform(0.15, 0.9)
    if rng.random() < 0.4:
        start = rng.integers(len(_NOISE_BUFFER) - crop.size)
        noise = _NOISE_BUFFER[start : start + crop.size].reshape(crop.shape)
        # Coarse grids average the noise away.
        noise_scale = min(1.0, 0.05 * anatomy.radius_mm * compute_scale_factor(case.pose) / step_mm)
        crop = np.maximum(crop + rng.uniform(0, 0.12) + noise_scale * rng.uniform(0, 0.13) * noise, 0)
    return crop
