"""Conversion of an editor's binary labelmaps, on any grid, to a segmentation on the grid of its volume."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from sonoplane.core.geometry import build_affine, transform_points
from sonoplane.core.segmentation import Segmentation


def build_empty_mask(reference: Segmentation) -> Segmentation:
    """Return a segmentation with the grid and structures of `reference`, and no labelled voxel."""
    return replace(reference, labels=np.zeros((1, 1, 1), np.uint8), offset=(0, 0, 0))


def merge_labelmaps(labelmaps: Mapping[str, Segmentation], reference: Segmentation) -> Segmentation:
    """Resample binary labelmaps onto the grid of `reference` by nearest neighbour.

    Args:
        labelmaps: A labelmap for some or all structures of `reference`, by name. Voxels outside the grid are dropped.
        reference: The segmentation whose grid and structures the result has.

    Returns:
        The merged segmentation. Where labelmaps overlap, the later structure has the voxel.
    """
    to_index = {
        name: np.linalg.inv(reference.index_to_world) @ labelmap.box_to_world for name, labelmap in labelmaps.items()
    }
    corners = [
        transform_points(to_index[name], np.array(list(np.ndindex(2, 2, 2))) * labelmap.labels.shape[::-1] - 0.5)
        for name, labelmap in labelmaps.items()
    ]
    if not corners:
        return build_empty_mask(reference)
    bounds = [np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1)) + 1]
    low, high = np.clip(bounds, 0, np.subtract(reference.grid_size, 1)).astype(int)
    labels = np.zeros((high - low + 1)[::-1], np.uint8)
    for value, name in enumerate(reference.structures, 1):
        if name in labelmaps:
            matrix = np.linalg.inv(to_index[name]) @ build_affine(np.eye(3), low)
            transform = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
            image = sitk.GetImageFromArray(labelmaps[name].labels)
            resampled = sitk.Resample(image, labels.shape[::-1], transform, sitk.sitkNearestNeighbor)
            labels[sitk.GetArrayViewFromImage(resampled) > 0] = value
    return replace(reference, labels=labels, offset=tuple(low.tolist())).crop_to_labels()


def split_labelmaps(mask: Segmentation) -> dict[str, Segmentation]:
    """Return a binary labelmap per structure of `mask`, by name."""
    return {
        name: replace(mask, labels=mask.labels == value, structures=(name,)).crop_to_labels()
        for value, name in enumerate(mask.structures, 1)
    }


def has_same_labels(first: Segmentation, second: Segmentation) -> bool:
    """Return whether two segmentations on the same grid label the same voxels."""
    first, second = first.crop_to_labels(), second.crop_to_labels()
    return np.array_equal(first.labels, second.labels) and (first.is_empty or first.offset == second.offset)
