"""Batches that pre-train the agent's encoder to predict the true plane from three orthogonal slices."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from sonoplane.core.geometry import build_affine, build_rotation, normalize_vectors
from sonoplane.inference.arrays import standardize_crops
from sonoplane.inference.search.slices import build_orthogonal_frames, sample_orthogonal_slices
from sonoplane_training.datasets.volume_augmentation import draw_stretch, draw_symmetry, sample_degraded_crop
from sonoplane_training.datasets.volume_cases import CaseSampler
from sonoplane_training.loop import to_tensor

MAX_TILT_DEG = 34
MAX_OFFSET = 0.6  # in organ radii: 10 mm on a head of half the atlas's size is 0.54


@dataclass(frozen=True)
class EncoderBatch:
    """Orthogonal slices, and the position of every true plane in the frame of each sample's first slice."""

    slices: Tensor  # (n, 3, row, column)
    tilts: Tensor  # (n, plane, 2): x and y of the normal
    offsets: Tensor  # (n, plane), in organ radii
    in_plane_angles: Tensor  # (n, plane): to the canonical orientation, in radians
    is_in_range: Tensor  # (n, plane): 1 for a plane that is close enough to be regressed
    canonical_probabilities: Tensor  # (n, plane): that the slices are in canonical orientation
    coordinates: Tensor  # (n, xyz, grid point): atlas positions, divided by the organ's semi-axes
    is_inside_organ: Tensor  # (n, grid point)


def draw_encoder_batch(
    sampler: CaseSampler, batch_size: int, slice_pixels: int, grid_size: int, device: str, rng: np.random.Generator
) -> EncoderBatch:
    """Draw slices near the true planes. Each sample supervises all planes that are in its range.

    Args:
        sampler: The source of cases.
        batch_size: The number of samples.
        slice_pixels: The side of each slice.
        grid_size: The side of the encoder's feature map of each slice.
        device: The torch device of the batch.
        rng: The random generator.
    """
    anatomy, slices, coordinates, canonical_axes, equations, heights = sampler.anatomy, [], [], [], [], []
    grid_steps = (np.arange(grid_size) - (grid_size - 1) / 2) * slice_pixels / grid_size
    grid_points = np.array([[x, y, 0, 1] for y in grid_steps for x in grid_steps]).T
    sample_slices = partial(sample_orthogonal_slices, side=slice_pixels)
    plane_frames = np.array([plane.to_frame() for plane in anatomy.planes.values()])
    # Nearly parallel planes are supervised by each other's samples, so each needs fewer.
    weights = 1 / np.sqrt((np.abs(plane_frames[:, :3, 2] @ plane_frames[:, :3, 2].T) > 0.8).sum(axis=1))
    for plane_index in rng.choice(len(plane_frames), batch_size, p=weights / weights.sum()):
        case = sampler.draw_case(rng)
        to_world = case.pose @ draw_symmetry(anatomy, rng) @ draw_stretch(rng)
        frame = _draw_perturbed_frame(plane_frames[plane_index], anatomy.radius_mm, rng)
        to_atlas = np.array(build_orthogonal_frames(frame, anatomy, slice_pixels))
        slices.append(sample_degraded_crop(case, list(to_world @ to_atlas), sample_slices, anatomy, rng))
        coordinates.append(np.hstack(to_atlas @ grid_points)[:3] / anatomy.semi_axes_mm[:, None])
        to_frame = np.linalg.inv(frame)
        canonical_axes.append(to_frame[:3, :3] @ plane_frames[:, :3, :3])
        equations.append(case.get_plane_equations(anatomy) @ to_world @ frame)
        heights.append(to_frame[2, 3])
    plane_targets = _compute_plane_targets(
        np.array(equations), np.array(canonical_axes), np.array(heights)[:, None], anatomy.radius_mm
    )
    arrays = standardize_crops(np.stack(slices)), *plane_targets, coordinates, np.linalg.norm(coordinates, axis=1) < 1.1
    return EncoderBatch(*(to_tensor(values, device) for values in arrays))


def _draw_perturbed_frame(plane_frame: np.ndarray, radius_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a frame near `plane_frame`, centred on the organ. One in five has an arbitrary in-plane orientation."""
    tilt_fraction, offset_fraction = rng.random(2) * (1 if rng.random() < 0.6 else 0.3)
    rotation = build_rotation(np.radians(MAX_TILT_DEG * tilt_fraction) * normalize_vectors([*rng.normal(size=2), 0]))
    if rng.random() < 0.2:
        flip = np.diag([1, -1, -1] if rng.random() < 0.5 else [1, 1, 1])
        rotation = rotation @ flip @ build_rotation([0, 0, rng.uniform(0, 6.3)])
    else:
        rotation = rotation @ build_rotation([0, 0, rng.normal(0, 0.06 + 0.2 * tilt_fraction)])
    axes = plane_frame[:3, :3] @ rotation
    distance_mm = plane_frame[:3, 3] @ axes[:, 2] + rng.choice([-1, 1]) * offset_fraction * MAX_OFFSET * radius_mm
    scale_factor = np.exp(rng.normal(0, 0.04))
    return build_affine(axes * scale_factor, axes @ [*rng.normal(0, 0.04 * radius_mm, 2), distance_mm])


def _compute_plane_targets(
    equations: np.ndarray, canonical_axes: np.ndarray, heights: np.ndarray, radius_mm: float
) -> tuple[np.ndarray, ...]:
    """Return the per-plane fields of `EncoderBatch`. `heights` are the z of the organ's centre in each frame."""
    # Each equation gets a unit normal on the side of the canonical one.
    equations = equations * np.sign((equations[..., :3] * canonical_axes[..., 2]).sum(axis=2, keepdims=True))
    equations /= np.linalg.norm(equations[..., :3], axis=2, keepdims=True)
    # The offset is between the two planes' distances from the organ's centre, which tilting actions do not change.
    offsets = (heights * (1 - equations[..., 2]) - equations[..., 3]) / radius_mm
    angles = np.arctan2(canonical_axes[..., 1, 0], canonical_axes[..., 0, 0])
    is_tilt_in_range = equations[..., 2] > np.cos(np.radians(MAX_TILT_DEG + 8))
    is_in_range = is_tilt_in_range & (np.abs(angles) < 0.6) & (np.abs(offsets) < MAX_OFFSET + 0.1)
    canonical_probabilities = is_tilt_in_range * np.clip((0.7 - np.abs(angles)) / 0.4, 0, 1)
    return equations[..., :2], offsets, angles, is_in_range, canonical_probabilities
