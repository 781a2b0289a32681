"""Volumes in atlas space that are synthesised from labelled ones: warped copies of the organ, and negatives."""

import numpy as np
import torch
from scipy import ndimage

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane, build_affine, build_rotation, sample_rotation, transform_points
from sonoplane.core.labels import Labels
from sonoplane.core.volume import Volume
from sonoplane.simulation.noise import generate_smooth_noise
from sonoplane.simulation.shapes import compute_occupancy, compute_surface_weight, transform_point_columns

SHAPE = (144, 144, 144)
FIELD_OF_VIEW = 3.2  # in organ radii


def synthesize_warped_copy(
    volume: Volume,
    pose: np.ndarray,
    atlas_labels: Labels,
    background_volume: Volume,
    background_pose: np.ndarray,
    anatomy: Anatomy,
    rng: np.random.Generator,
) -> tuple[Volume, Labels]:
    """Warp a scan, and change its shadows, contrast and speckle.

    Args:
        volume: The scan to copy.
        pose: Its 4 x 4 matrix from atlas space to LPS.
        atlas_labels: Its labels, in atlas space.
        background_volume: A scan that replaces the tissue around the organ in 40 % of the copies.
        background_pose: The pose of `background_volume`.
        anatomy: Gives the organ's extent and symmetry.
        rng: The random generator.

    Returns:
        The copy and its warped labels, both in atlas space.
    """
    voxels = _resample_to_atlas(volume, pose, anatomy)
    radii = _compute_relative_radii(anatomy.semi_axes_mm, anatomy)
    if rng.random() < 0.4:
        exterior_mask = 1 - compute_occupancy(radii - rng.uniform(1.15, 1.35), 0.15)
        background_frame = background_pose @ build_affine(sample_rotation(rng))
        voxels += exterior_mask * (_resample_to_atlas(background_volume, background_frame, anatomy) * 0.8 - voxels)
    if rng.random() < 0.75:
        voxels *= 1 + (_draw_shadow_gain(volume, pose, anatomy, rng) - 1) * compute_occupancy(radii - 0.85, 0.2)
    voxels = _randomize_texture(voxels, rng)
    displacements = _draw_displacements(radii, anatomy, rng)
    grid = (_build_index_grid() + displacements) * (2 / (SHAPE[0] - 1)) - 1
    warped_voxels = torch.nn.functional.grid_sample(
        torch.from_numpy(voxels)[None, None], torch.from_numpy(grid).permute(1, 2, 3, 0)[None], align_corners=True
    )
    warped_volume = _to_volume(warped_voxels[0, 0].numpy(), anatomy)
    return warped_volume, _warp_labels(atlas_labels, warped_volume, displacements, anatomy, rng)


def synthesize_negative(volume: Volume, pose: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> Volume:
    """Synthesise noise, an empty shell, the organ with its interior erased, or the organ in shuffled blocks."""
    variant = rng.choice(["noise", "shell", "erased", "shuffled"], p=[0.1, 0.35, 0.15, 0.4])
    speckle = np.exp(rng.choice([0, 0.2, 0.5]) * _draw_noise(rng, 30, 144))
    if variant == "noise":
        voxels = speckle * np.exp(rng.uniform(0.05, 0.8) * _draw_noise(rng, 3, 40))
    elif variant == "shell":
        radii = _compute_relative_radii(anatomy.semi_axes_mm * rng.normal(1, 0.07, 3), anatomy)
        interior_intensity, exterior_intensity = rng.uniform(0, 0.4, 2) * rng.integers(0, 2, 2)
        wall = np.minimum(2 * compute_surface_weight(radii - 0.96, rng.uniform(0.04, 0.12)), 1)
        voxels = (wall + np.where(radii < 0.96, interior_intensity, exterior_intensity)) * speckle
    elif variant == "erased":
        voxels = _resample_to_atlas(volume, pose, anatomy)
        interior_mask = compute_occupancy(_compute_relative_radii(anatomy.semi_axes_mm, anatomy) - 0.85, 0.05)
        voxels += interior_mask * (rng.uniform(0, 0.3) * speckle - voxels)
    else:
        block_count = int(rng.choice([3, 4, 6, 8, 12, 18]))
        side = SHAPE[0] // block_count
        blocks = _resample_to_atlas(volume, pose, anatomy).reshape((block_count, side) * 3).transpose(0, 2, 4, 1, 3, 5)
        shuffled_blocks = rng.permutation(blocks.reshape(-1, side, side, side)).reshape(blocks.shape)
        voxels = shuffled_blocks.transpose(0, 3, 1, 4, 2, 5).reshape(SHAPE)
    return _to_volume(voxels, anatomy)


def _draw_noise(rng: np.random.Generator, min_frequency: int, max_frequency: int) -> np.ndarray:
    """Draw isotropic smooth noise, at a random number of variations per side."""
    return generate_smooth_noise(rng, SHAPE, [int(rng.integers(min_frequency, max_frequency))] * 3)


def _draw_shadow_gain(volume: Volume, pose: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """Draw a gain that moves the scan's shadows, whose positions depend on where the beam happens to pass bone."""
    motion = build_affine(build_rotation(rng.normal(0, 0.16, 3)), rng.normal(0, 0.11 * anatomy.radius_mm, 3))
    original_means, moved_means = (
        ndimage.uniform_filter(_resample_to_atlas(volume, frame, anatomy), 9) + 0.02 for frame in (pose, pose @ motion)
    )
    return np.clip(moved_means / original_means, 0.15, 1.2) ** rng.uniform(0.7, 1.5)


def _randomize_texture(voxels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary speckle, gain and local contrast, which in real scans depends on the beam's angle of incidence."""
    local_means = ndimage.uniform_filter(voxels, 7)
    contrast = np.clip(1 + 0.5 * generate_smooth_noise(rng, SHAPE, (9, 9, 9)), 0, 2)
    voxels = np.maximum(local_means + (voxels - local_means) * contrast, 0)
    speckle = generate_smooth_noise(rng, SHAPE, rng.integers(25, 90, 3).tolist())
    voxels *= np.exp(
        rng.uniform(0.05, 0.25) * speckle + rng.uniform(0.1, 0.3) * generate_smooth_noise(rng, SHAPE, (10, 10, 10))
    )
    return voxels


def _draw_displacements(radii: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """Draw the offset from each output voxel to its source, in voxels, shape (xyz, z, y, x)."""
    displacements = rng.uniform(0.5, 1.5) * np.stack([generate_smooth_noise(rng, SHAPE, (7, 7, 7)) for _ in "xyz"])
    # The periphery moves rigidly against the interior, so that the networks learn the planes from the interior.
    periphery_mask = compute_occupancy(0.8 - radii, 0.35)
    motion = build_affine(build_rotation(rng.normal(0, 0.07, 3)) - np.eye(3), rng.normal(0, 1, 3))
    offsets = _build_index_grid().reshape(3, -1) - (SHAPE[0] - 1) / 2
    displacements += periphery_mask * transform_point_columns(motion, offsets).reshape(displacements.shape)
    if anatomy.midline:  # it must remain a plane of mirror symmetry
        mirror = np.array([-1, 1, 1], np.float32).reshape(3, 1, 1, 1)
        displacements = 0.7 * (displacements + displacements[..., ::-1] * mirror)
    # A roll of the periphery about the long axis moves the fan and the specular arcs, as another beam direction would.
    roll = build_rotation(rng.normal(0, 0.16) * np.eye(3)[np.argmax(anatomy.semi_axes_mm)]) - np.eye(3)
    displacements += periphery_mask * transform_point_columns(build_affine(roll), offsets).reshape(displacements.shape)
    return displacements


def _warp_labels(
    labels: Labels, volume: Volume, displacements: np.ndarray, anatomy: Anatomy, rng: np.random.Generator
) -> Labels:
    """Move the labelled points by `displacements`, and refit each plane to warped samples of it."""

    def warp_points(points: np.ndarray) -> np.ndarray:
        indices = transform_points(np.linalg.inv(volume.index_to_world), points)[:, ::-1].T
        offsets = np.array([ndimage.map_coordinates(component, indices, order=1) for component in displacements]).T
        return points - volume.spacing * offsets

    planes = {}
    for name, plane in labels.planes.items():
        in_plane_offsets = rng.uniform(-0.45, 0.45, (200, 2)) * anatomy.radius_mm
        points = warp_points(plane.center + in_plane_offsets @ [plane.x_axis, plane.y_axis])
        normal = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][2]
        planes[name] = Plane.from_vectors(points.mean(axis=0), normal, plane.x_axis).center_on(plane.center)
    caliper_endpoints = {name: warp_points(endpoints) for name, endpoints in labels.caliper_endpoints.items()}
    return Labels(dict(zip(labels.landmarks, warp_points(labels.points), strict=True)), planes, caliper_endpoints)


def _build_index_grid() -> np.ndarray:
    """Return the indices of all voxels, shape (xyz, z, y, x)."""
    return np.indices(SHAPE, dtype=np.float32)[::-1]


def _compute_step_mm(anatomy: Anatomy) -> float:
    return FIELD_OF_VIEW * anatomy.radius_mm / SHAPE[0]


def _resample_to_atlas(volume: Volume, pose: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    voxels = volume.sample_grid(pose @ build_affine(np.eye(3) * _compute_step_mm(anatomy)), SHAPE)
    return voxels / max(float(voxels.max()), 1e-6)


def _compute_relative_radii(semi_axes_mm: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Return a field that is 0 at the centre and 1 on the ellipsoid with `semi_axes_mm`."""
    coordinates_mm = (np.arange(SHAPE[0]) - (SHAPE[0] - 1) / 2) * _compute_step_mm(anatomy)
    x, y, z = ((coordinates_mm / semi_axis).astype(np.float32) ** 2 for semi_axis in semi_axes_mm)
    return np.sqrt(x + y[:, None] + z[:, None, None])


def _to_volume(voxels: np.ndarray, anatomy: Anatomy) -> Volume:
    step_mm = _compute_step_mm(anatomy)
    intensities = np.clip(voxels * (255 / max(float(np.percentile(voxels[::3, ::3, ::3], 99.7)), 1e-6)), 0, 255)
    index_to_atlas = build_affine(np.eye(3) * step_mm, np.full(3, -step_mm * (SHAPE[0] - 1) / 2))
    return Volume(intensities.astype(np.uint8), index_to_atlas)
