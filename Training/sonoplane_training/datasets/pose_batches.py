"""Batches for the dense pose aligner's `finder`, `pose` and `landmarks` networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import (
    build_affine,
    compute_rotation_angle_deg,
    compute_scale_factor,
    sample_rotation,
    transform_points,
)
from sonoplane.inference.alignment.crops import (
    CUBE_SHAPE,
    LANDMARK_WIDTH,
    POSE_WIDTH,
    build_cube_frame,
    compute_grid_points,
    sample_cubes,
)
from sonoplane.inference.alignment.pose import FIELD_UNIT, RIGHT_ANGLE_ROTATIONS
from sonoplane.inference.arrays import standardize_crops
from sonoplane_training.datasets.volume_augmentation import (
    draw_rotation,
    draw_stretch,
    draw_symmetry,
    sample_degraded_crop,
)
from sonoplane_training.datasets.volume_cases import CaseSampler, VolumeCase
from sonoplane_training.loop import to_tensor

BATCH_SIZE = 12
HARD_NEGATIVE_FRACTION = 0.2  # of the crops, when there are hard negatives
FIELD_GRID_SIZE = 12  # the side of the networks' dense output


@dataclass(frozen=True)
class CropDistribution:
    """The distribution of a network's training crops about the true pose.

    Attributes:
        field_of_view: The side of a crop, in organ radii.
        max_rotation_deg: The largest rotation of a positive crop.
        translation_std: The largest standard deviation of the translation, in organ radii.
        log_scale_std: The largest standard deviation of the logarithm of the scale factor.
        negative_fraction: The fraction of crops that are rotated far from the true pose or contain no organ.
    """

    field_of_view: float
    max_rotation_deg: float
    translation_std: float
    log_scale_std: float
    negative_fraction: float

    @property
    def min_negative_rotation_deg(self) -> float:
        """The rotation from the true pose beyond which a crop is negative."""
        return self.max_rotation_deg + 20


POSE_CROPS = CropDistribution(
    POSE_WIDTH, max_rotation_deg=55, translation_std=0.13, log_scale_std=0.14, negative_fraction=0.3
)
LANDMARK_CROPS = CropDistribution(
    LANDMARK_WIDTH, max_rotation_deg=18, translation_std=0.05, log_scale_std=0.05, negative_fraction=0.17
)


@dataclass(frozen=True)
class FinderBatch:
    """Crops at any rotation and scale, and the organ's mask in each."""

    crops: Tensor  # (n, z, y, x)
    masks: Tensor  # (n, grid point)


@dataclass(frozen=True)
class PoseBatch:
    """Crops about the true pose, and their targets. Only positive crops have masks and landmarks."""

    crops: Tensor  # (n, z, y, x)
    is_positive: Tensor  # (n,)
    masks: Tensor  # (n, grid point)
    displacements: Tensor  # (n, xyz, grid point): from each grid point to its atlas position, in the network's unit
    landmarks: Tensor  # (n, landmark, xyz), in voxels from the crop's centre


def draw_finder_batch(sampler: CaseSampler, device: str, rng: np.random.Generator) -> FinderBatch:
    """Draw crops in which the organ has any rotation, and spans between a sixth and all of the field of view."""
    anatomy, crops, masks = sampler.anatomy, [], []
    for _ in range(BATCH_SIZE):
        case = sampler.draw_case(rng)
        field_of_view = 2.2 * np.exp(rng.uniform(0, 0.8 if rng.random() < 0.7 else 1.7))
        rotation = sample_rotation(rng)
        translation = rotation @ rng.uniform(-1, 1, 3) * anatomy.radius_mm * (field_of_view / 2 - 0.8) * rng.random()
        to_atlas = build_cube_frame(draw_stretch(rng) @ build_affine(rotation, translation), anatomy, field_of_view)
        frame = case.pose @ draw_symmetry(anatomy, rng) @ to_atlas
        crops.append(sample_degraded_crop(case, [frame], sample_cubes, anatomy, rng))
        masks.append(_compute_soft_mask(to_atlas, anatomy))
    return FinderBatch(to_tensor(standardize_crops(np.concatenate(crops)), device), to_tensor(masks, device))


def draw_pose_batch(
    sampler: CaseSampler,
    distribution: CropDistribution,
    hard_negatives: Sequence[VolumeCase],
    device: str,
    rng: np.random.Generator,
) -> PoseBatch:
    """Draw positive and negative crops from `distribution`, and from `hard_negatives` if there are any."""
    anatomy, crops, positive_flags, masks, displacements, landmarks = sampler.anatomy, [], [], [], [], []
    step_mm = distribution.field_of_view * anatomy.radius_mm / CUBE_SHAPE[0]
    grid_points = compute_grid_points(FIELD_GRID_SIZE)
    for _ in range(BATCH_SIZE):
        is_positive = rng.random() >= distribution.negative_fraction
        case = sampler.draw_case(rng) if is_positive or rng.random() < 0.65 else sampler.draw_negative_case(rng)
        rotation_fraction = rng.random() if rng.random() < 0.6 else 0.3 * rng.random()
        if hard_negatives and rng.random() < HARD_NEGATIVE_FRACTION:
            case = hard_negatives[int(rng.integers(len(hard_negatives)))]
            is_positive, rotation_fraction = False, 0.3 * rotation_fraction
        rotation = draw_rotation(rng, distribution.max_rotation_deg * rotation_fraction)
        while not is_positive and case.labels.landmarks and not _is_negative_rotation(rotation, anatomy, distribution):
            rotation = RIGHT_ANGLE_ROTATIONS[rng.integers(24)] @ draw_rotation(rng, rng.uniform(0, 45))
        std_fraction = 0.4 + 0.6 * rng.random()
        scale_factor = np.exp(rng.normal(0, std_fraction * distribution.log_scale_std))
        translation_mm = rng.normal(0, std_fraction * distribution.translation_std, 3) * anatomy.radius_mm
        perturbation = draw_stretch(rng) @ build_affine(scale_factor * rotation, translation_mm)
        to_atlas = build_cube_frame(perturbation, anatomy, distribution.field_of_view)
        symmetry = draw_symmetry(anatomy, rng)
        frame = case.pose @ symmetry @ to_atlas
        crops.append(sample_degraded_crop(case, [frame], sample_cubes, anatomy, rng))
        positive_flags.append(is_positive)
        masks.append(_compute_soft_mask(to_atlas, anatomy) * is_positive)
        displacements.append((transform_points(to_atlas, grid_points) / step_mm - grid_points).T / FIELD_UNIT)
        points = case.labels.points[anatomy.match_symmetric_landmarks(symmetry)] if is_positive else anatomy.points
        landmarks.append(transform_points(np.linalg.inv(frame), points))
    arrays = standardize_crops(np.concatenate(crops)), positive_flags, masks, displacements, landmarks
    return PoseBatch(*(to_tensor(values, device) for values in arrays))


def _is_negative_rotation(rotation: np.ndarray, anatomy: Anatomy, distribution: CropDistribution) -> bool:
    angles_deg = (compute_rotation_angle_deg(rotation, symmetry) for symmetry in anatomy.rotational_symmetries)
    return min(angles_deg) >= distribution.min_negative_rotation_deg


def _compute_soft_mask(to_atlas: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Approximate the fraction of each output voxel that lies in the organ's ellipsoid."""
    semi_axes_mm = anatomy.semi_axes_mm
    radii = np.linalg.norm(transform_points(to_atlas, compute_grid_points(FIELD_GRID_SIZE)) / semi_axes_mm, axis=1)
    return np.clip(0.5 - (radii - 1) * semi_axes_mm.mean() / (4 * compute_scale_factor(to_atlas)), 0, 1)
