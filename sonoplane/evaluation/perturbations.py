"""Random motions and degradations of a labelled volume, under which no constant prediction is accurate."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import (
    Plane,
    build_affine,
    build_rotation,
    compute_scale_factor,
    normalize_vectors,
    sample_rotation,
    transform_points,
)
from sonoplane.core.volume import Volume

MOTION_SCALE_RANGE = (0.5, 1.6)
INITIAL_ANGLE_DEG, INITIAL_OFFSET_MM = 25.0, 10.0  # the errors of the plane that a refinement starts from


def generate_perturbed_volumes(
    volume: Volume,
    pose: np.ndarray,
    anatomy: Anatomy,
    pose_count: int,
    degradation: str | None,
    rng: np.random.Generator,
) -> Iterator[tuple[Volume, np.ndarray]]:
    """Yield copies of `volume`, each with the 4 x 4 motion that was applied to it, in LPS millimetres.

    Args:
        volume: The stored scan.
        pose: The 4 x 4 similarity from the atlas to `volume`.
        anatomy: The organ in `volume`.
        pose_count: The number of random motions. For 0, a single copy has the identity motion.
        degradation: As in `degrade_volume`, or None.
        rng: The source of randomness.
    """
    for _ in range(max(1, pose_count)):
        perturbed = degrade_volume(volume, degradation, pose, anatomy, rng) if degradation else volume
        motion = np.eye(4)
        if pose_count:
            motion = sample_motion(anatomy, compute_scale_factor(pose), rng)
            step_mm = compute_scale_factor(motion) * perturbed.spacing.mean() * rng.uniform(1, 1.4)
            perturbed = transform_volume(perturbed, motion, step_mm)
        yield perturbed, motion


def sample_motion(anatomy: Anatomy, scale_factor: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a 4 x 4 similarity, in millimetres, that keeps an organ of `scale_factor` within the anatomy's range."""
    min_factor, max_factor = anatomy.scale_factor_range
    low, high = np.clip(MOTION_SCALE_RANGE, 1.1 * min_factor / scale_factor, 0.9 * max_factor / scale_factor)
    return build_affine(rng.uniform(low, high) * sample_rotation(rng), rng.uniform(-40, 40, 3))


def transform_volume(volume: Volume, motion: np.ndarray, step_mm: float) -> Volume:
    """Apply the 4 x 4 `motion` and resample along the LPS axes, so that the voxel axes do not reveal the pose."""
    corners = np.array(list(np.ndindex(2, 2, 2))) * volume.voxels.shape[::-1]
    corners = transform_points(motion @ volume.index_to_world, corners)
    voxel_counts = np.ceil(np.ptp(corners, axis=0) / step_mm).astype(int)
    frame = build_affine(np.eye(3) * step_mm, corners.mean(axis=0))
    voxels = volume.sample_grid(np.linalg.inv(motion) @ frame, tuple(voxel_counts[::-1]))
    return Volume(voxels, frame @ build_affine(np.eye(3), -(voxel_counts - 1) / 2))


def degrade_volume(
    volume: Volume, degradation: str, pose: np.ndarray, anatomy: Anatomy, rng: np.random.Generator
) -> Volume:
    """Return a copy of `volume` with a random artefact.

    Args:
        volume: The scan.
        degradation: `cut` removes 15 to 30 % of the organ's width, `shadow` attenuates a slab of a fifth of that
            width, `coarse` enlarges the voxels, and `noise` adds Gaussian noise.
        pose: The 4 x 4 similarity from the atlas to `volume`.
        anatomy: The organ in `volume`.
        rng: The source of randomness.
    """
    voxels, direction = volume.voxels.astype(np.float32) - volume.background, normalize_vectors(rng.normal(size=3))
    index_to_atlas = np.linalg.inv(pose) @ volume.index_to_world
    i_slope, j_slope, k_slope, intercept = (direction @ index_to_atlas[:3]).astype(np.float32)
    k, j, i = (np.arange(count, dtype=np.float32) for count in voxels.shape)
    # Each voxel's coordinate along `direction`, which is -1 and 1 at the organ's extremes.
    coordinates = i_slope * i + j_slope * j[:, None] + intercept + k_slope * k[:, None, None]
    coordinates = coordinates / np.linalg.norm(direction * anatomy.semi_axes_mm)
    if degradation == "cut":
        voxels *= coordinates < rng.uniform(0.4, 0.7)
    elif degradation == "shadow":
        voxels[np.abs(coordinates - rng.uniform(-0.5, 0.5)) < 0.2] *= 0.1
    elif degradation == "noise":
        peak = np.percentile(voxels[::4, ::4, ::4], 99.9)
        voxels = np.clip(voxels + 0.3 * peak * rng.standard_normal(voxels.shape, dtype=np.float32), 0, peak)
    elif degradation == "coarse":  # 1.5 to 2 mm for a head of the atlas's size
        spacing_mm = rng.uniform(0.04, 0.055, 3) * anatomy.radius_mm * compute_scale_factor(pose)
        factors = np.maximum(1, np.round(spacing_mm / volume.spacing))
        i_stride, j_stride, k_stride = factors.astype(int)
        voxels = ndimage.uniform_filter(voxels, (k_stride, j_stride, i_stride))[::k_stride, ::j_stride, ::i_stride]
        return Volume(voxels, volume.index_to_world @ build_affine(np.diag(factors), (factors % 2 - 1) / 2))
    return Volume(voxels, volume.index_to_world)


def sample_initial_plane(reference: Plane, rng: np.random.Generator) -> Plane:
    """Draw a plane 25 degrees and 10 mm from `reference`, with a random normal sign and in-plane rotation."""
    rotation_axis = normalize_vectors(np.cross(reference.normal, rng.normal(size=3)))
    normal = build_rotation(np.radians(INITIAL_ANGLE_DEG) * rotation_axis) @ reference.normal
    center = reference.center + rng.choice([-1, 1]) * INITIAL_OFFSET_MM * normal
    return Plane.from_vectors(center, rng.choice([-1, 1]) * normal, rng.normal(size=3))
