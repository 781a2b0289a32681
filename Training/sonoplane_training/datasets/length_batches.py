"""Batches of plane slices with the endpoints of an anatomy's custom two-point measurements."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import build_affine, build_rotation, compute_scale_factor, transform_points
from sonoplane.inference.arrays import standardize_crops
from sonoplane.inference.calipers.custom_lengths import (
    SLICE_SHAPE,
    build_slice_frame,
    list_custom_lengths,
    sample_slices,
)
from sonoplane_training.datasets.volume_augmentation import draw_stretch, draw_symmetry, sample_degraded_crop
from sonoplane_training.datasets.volume_cases import CaseSampler, VolumeCase
from sonoplane_training.loop import to_tensor

BATCH_SIZE = 16


@dataclass(frozen=True)
class LengthBatch:
    """Slices near labelled planes, with two endpoints per custom measurement."""

    slices: Tensor  # (n, 1, row, column)
    endpoints: Tensor  # (n, endpoint, xyz), in pixels from the slice's centre, with z = 0
    is_labelled: Tensor  # (n, endpoint): 1 if the measurement is labelled and lies in this plane


def compute_principal_directions(sampler: CaseSampler) -> dict[str, np.ndarray]:
    """Compute each custom measurement's principal direction, as a unit vector in the frame of its plane.

    As in Zhou 2023, the direction defines the order of the two endpoints.
    """
    anatomy, directions = sampler.anatomy, {}
    for name in list_custom_lengths(anatomy):
        vectors = [
            np.diff(case.labels.caliper_endpoints[name], axis=0)[0]
            @ case.get_plane(anatomy.measurements[name], anatomy).to_frame()[:3, :3]
            for case in sampler.labelled
            if name in case.labels.caliper_endpoints
        ]
        direction = np.linalg.svd(np.array(vectors), full_matrices=False)[2][0]
        directions[name] = direction * np.sign(direction[np.argmax(np.abs(direction))])
    return directions


def draw_length_batch(
    sampler: CaseSampler, directions: dict[str, np.ndarray], device: str, rng: np.random.Generator
) -> LengthBatch:
    """Draw slices for random measurements. `directions` comes from `compute_principal_directions`."""
    anatomy, slices = sampler.anatomy, []
    endpoints, is_labelled = np.zeros((BATCH_SIZE, len(directions), 2, 3)), np.zeros((BATCH_SIZE, len(directions), 2))
    for sample_index in range(BATCH_SIZE):
        target_name, case = str(rng.choice(list(directions))), sampler.draw_case(rng)
        while target_name not in case.labels.caliper_endpoints:
            case = sampler.draw_case(rng)
        plane_name = anatomy.measurements[target_name]
        frame = _draw_slice_frame(case, plane_name, anatomy, rng)
        slices.append(sample_degraded_crop(case, [frame], sample_slices, anatomy, rng))
        for index, (name, direction) in enumerate(directions.items()):
            if name in case.labels.caliper_endpoints and anatomy.measurements[name] == plane_name:
                points = transform_points(np.linalg.inv(frame), case.labels.caliper_endpoints[name]) * [1, 1, 0]
                endpoints[sample_index, index] = points[np.argsort(points @ direction)]
                is_labelled[sample_index, index] = 1
    arrays = (
        standardize_crops(np.concatenate(slices)),
        endpoints.reshape(BATCH_SIZE, -1, 3),
        is_labelled.reshape(BATCH_SIZE, -1),
    )
    return LengthBatch(*(to_tensor(values, device) for values in arrays))


def _draw_slice_frame(case: VolumeCase, plane_name: str, anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """Perturb the labelled plane by about the error of a predicted one, and mirror it if a symmetry permits."""
    axes = anatomy.planes[plane_name].to_frame()[:3, :3]
    mirror = np.diag(axes.T @ draw_symmetry(anatomy, rng)[:3, :3] @ axes)
    mirror = np.sign(mirror) if np.abs(mirror).min() > 0.99 else np.ones(3)
    linear = build_rotation(rng.normal(0, [0.025, 0.025, 0.1])) * mirror * np.exp(rng.normal(0, 0.08))
    translation = rng.normal(0, [0.03, 0.03, 0.005]) * SLICE_SHAPE[1]
    frame = build_slice_frame(case.get_plane(plane_name, anatomy), anatomy, compute_scale_factor(case.pose))
    return frame @ build_affine(linear, translation) @ draw_stretch(rng)
