"""Overlap between a predicted and a reference segmentation."""

import numpy as np

from sonoplane.core.geometry import transform_points
from sonoplane.core.segmentation import Segmentation


def compute_dice(predicted: Segmentation, reference: Segmentation, structure: str) -> float:
    """Return the Dice coefficient of `structure`. The grids may differ: they are compared in physical space."""
    indices = np.argwhere(reference.labels == reference.structures.index(structure) + 1)[:, ::-1]
    total_ml = predicted.volumes_ml[structure] + reference.volumes_ml[structure]
    if not len(indices):
        return float(total_ml == 0)
    is_overlapping = predicted.build_mask(structure).has_signal(transform_points(reference.box_to_world, indices))
    return 2 * float(is_overlapping.mean()) * reference.volumes_ml[structure] / total_ml
