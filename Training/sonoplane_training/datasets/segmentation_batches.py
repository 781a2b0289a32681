"""Augmented batches for the segmentation networks. All voxel operations run on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sonoplane.core.geometry import compute_scale_factor, transform_points
from sonoplane.core.segmentation import MASK_VALUE
from sonoplane.inference.alignment.grids import HEATMAP_SIGMA, normalize_intensities
from sonoplane.inference.alignment.heatmaps import HEATMAP_STRIDE, group_landmarks
from sonoplane_training.datasets.intensity_augmentation import augment_intensities, draw_smooth_field
from sonoplane_training.datasets.segmentation_crops import Crop
from sonoplane_training.loop import to_tensor

MAX_ELASTIC_DISPLACEMENT = 2.2  # standard deviation in voxels
OUT_OF_RANGE = 1e4  # a coordinate or radius, in voxels, that exceeds every crop


@dataclass(frozen=True)
class SegmentationBatch:
    """Weights are 0 where the target is unknown."""

    inputs: Tensor  # (n, z, y, x)
    masks: Tensor  # (n, structure, z, y, x)
    mask_weights: Tensor  # (n,)
    heatmaps: Tensor  # (n, heatmap, z / 2, y / 2, x / 2)
    heatmap_weights: Tensor  # like `heatmaps`
    presence: Tensor  # (n,)
    presence_weights: Tensor  # (n,)


def build_batch(
    crops: Sequence[Crop], shape: tuple[int, int, int], device: str, rng: np.random.Generator
) -> SegmentationBatch:
    """Sample `crops` on grids of `shape` (z, y, x), with elastic and intensity augmentation."""
    # Every host-to-device copy waits for the queued kernels, so all copies come first.
    frames = to_tensor([crop.frame[:3].T for crop in crops], device)
    boundaries = to_tensor([_get_boundary_equation(crop) for crop in crops], device)
    indentations = to_tensor([crop.indentation for crop in crops], device)
    landmarks = to_tensor([_get_landmark_targets(crop) for crop in crops], device)
    mask_weights, presence, presence_weights = to_tensor(
        [
            (bool(crop.case.masks) or not crop.case.labels.has_organ, crop.presence or 0, crop.presence is not None)
            for crop in crops
        ],
        device,
    ).T

    offsets = _build_warped_grid(shape, indentations)
    points = torch.baddbmm(frames[:, 3:], offsets.flatten(1, 3), frames[:, :3]).reshape(offsets.shape)
    normals, (distances, is_mirrored) = boundaries[:, None, :3], boundaries[:, 3:].T[..., None, None, None]
    overshoots = (torch.bmm(normals, points.flatten(1, 3).mT).reshape(points.shape[:4]) - distances).clamp_min(0)
    points.flatten(1, 3).baddbmm_((is_mirrored * overshoots).flatten(1)[..., None], normals, alpha=-2)
    is_kept = overshoots * (1 - is_mirrored) == 0
    intensities = torch.empty(offsets.shape[:4], device=device)
    masks = torch.zeros((len(crops), len(crops[0].case.anatomy.structures), *shape), device=device)
    for index, crop in enumerate(crops):
        detail_mm = compute_scale_factor(crop.frame) * np.exp(rng.normal(0, 0.25))
        intensities[index] = crop.case.intensities.sample_points(points[index], detail_mm)
        for channel, mask in enumerate(crop.case.masks):
            masks[index, channel] = mask.sample_points(points[index], compute_scale_factor(crop.frame))
    intensities *= is_kept
    heatmaps, heatmap_weights = _render_heatmaps(offsets, landmarks, crops[0])
    has_signal = intensities[:, None, ::HEATMAP_STRIDE, ::HEATMAP_STRIDE, ::HEATMAP_STRIDE] > 0
    intensities = augment_intensities(intensities, offsets, presence_weights * (1 - presence))
    return SegmentationBatch(
        normalize_intensities(intensities),  # type: ignore[arg-type]  # the engine's function accepts tensors too
        masks * is_kept[:, None] / MASK_VALUE,
        mask_weights,
        heatmaps * has_signal,
        heatmap_weights,
        presence,
        presence_weights,
    )


def _get_boundary_equation(crop: Crop) -> list[float]:
    """Return (a, b, c, d, mirrors_boundary), where points with a x + b y + c z <= d are kept."""
    if crop.boundary is None:
        return [0, 0, 0, 1, 0]
    return [*crop.boundary.normal, crop.boundary.normal @ crop.boundary.center, crop.mirrors_boundary]


def _get_landmark_targets(crop: Crop) -> np.ndarray:
    """Return rows of (x, y, z, radius) in crop voxels. A radius above 0 marks an unknown position within that ball."""
    case, anatomy = crop.case, crop.case.anatomy
    targets = np.tile([OUT_OF_RANGE, 0, 0, 0], (len(anatomy.landmarks), 1))
    if not case.labels.has_organ or crop.presence == 0:
        return targets
    to_crop = np.linalg.inv(crop.frame)
    for target, name, std_mm in zip(targets, anatomy.landmarks, anatomy.landmark_stds_mm, strict=True):
        position = case.labels.landmarks.get(name)
        if position is not None:
            # Where the boundary truncates a corner, the visible corner lies elsewhere.
            is_truncated = crop.boundary is not None and crop.boundary.compute_signed_distance(position) > 0
            target[:] = *transform_points(to_crop, position), 6 * HEATMAP_SIGMA * is_truncated
        elif case.has_required_landmarks and case.pose is not None:
            radius = min(4 * std_mm, 0.7 * anatomy.radius_mm) * compute_scale_factor(to_crop @ case.pose)
            target[:] = *transform_points(to_crop @ case.pose, anatomy.landmarks[name]), radius
        else:
            target[:] = 0, 0, 0, OUT_OF_RANGE
    return targets


def _build_warped_grid(shape: tuple[int, int, int], indentations: Tensor) -> Tensor:
    """Return the source position of each crop voxel, in voxels from the crop's centre, shape (n, z, y, x, 3)."""
    count, device = len(indentations), indentations.device
    z, y, x = (torch.arange(side, device=device) - (side - 1) / 2 for side in shape)
    center_x, top_z, half_width, depth, length = indentations.T[..., None, None, None]
    z, y = z[:, None, None], y[:, None]
    # The displacement peaks at the new fundus, and decays towards the tip and into the wall above.
    profile = torch.minimum(
        (z - top_z + 0.85 * length) / (0.85 * length - depth), (top_z + 0.6 * length - z) / (0.6 * length + depth)
    )
    displacement = depth * profile.clamp(0, 1) * (1 - ((x - center_x).abs() / half_width).clamp(max=1) ** 1.3)
    grid = torch.stack(torch.broadcast_tensors(x, y, z + displacement), dim=4)
    amplitudes = MAX_ELASTIC_DISPLACEMENT * torch.rand(count, 1, 1, 1, 1, device=device)
    return grid + (amplitudes * draw_smooth_field(count, shape, 16, device, channel_count=3)).movedim(1, 4)


def _render_heatmaps(offsets: Tensor, landmarks: Tensor, crop: Crop) -> tuple[Tensor, Tensor]:
    """Return the target heatmaps and their weights, for `landmarks` from `_get_landmark_targets`."""
    grid_points = ((offsets[:, ::2, ::2, ::2] + offsets[:, 1::2, 1::2, 1::2]) / 2).movedim(4, 1).contiguous()
    squared_distances = (grid_points[:, None] - landmarks[:, :, :3, None, None, None]).square().sum(2)
    radii = landmarks[:, :, 3, None, None, None]
    peaks = (-squared_distances / (2 * HEATMAP_SIGMA**2)).exp() * (radii == 0)
    is_unknown = squared_distances < radii**2
    names, heatmaps, weights = list(crop.case.anatomy.landmarks), [], []
    for group in group_landmarks(crop.case.anatomy):
        heatmaps.append(torch.stack([peaks[:, names.index(name)] for name in group]).amax(0))
        is_masked = torch.stack([is_unknown[:, names.index(name)] for name in group]).any(0)
        weights.append(~is_masked | (heatmaps[-1] > 0.01))
    return torch.stack(heatmaps, dim=1), torch.stack(weights, dim=1).float()
