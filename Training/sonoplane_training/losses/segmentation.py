"""The losses of the localizer and the segmenter."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from sonoplane_training.datasets.segmentation_batches import SegmentationBatch
from sonoplane_training.loop import Losses, enable_mixed_precision


def compute_segmentation_losses(network: nn.Module, batch: SegmentationBatch, teacher: nn.Module | None) -> Losses:
    """Compute the losses of one batch.

    Args:
        network: The network to train.
        batch: Inputs and targets.
        teacher: The network before fine-tuning. Its masks are the targets of samples that have landmarks only, so
            that segmentation does not drift.
    """
    masks, mask_weights = batch.masks, batch.mask_weights[:, None, None, None, None]
    with enable_mixed_precision(str(batch.inputs.device)):
        mask_logits, heatmap_logits, presence_logits = network(batch.inputs)
        if teacher is not None and not mask_weights.all():
            with torch.no_grad():
                masks = torch.lerp(teacher(batch.inputs)[0].sigmoid(), masks, mask_weights)
            mask_weights = torch.ones_like(mask_weights)
    probabilities, masks, axes = mask_logits.sigmoid() * mask_weights, masks * mask_weights, (2, 3, 4)
    voxel_counts = masks.sum(axes)
    dice = 2 * (probabilities * masks).sum(axes) / (probabilities.sum(axes) + voxel_counts + 1)
    has_mask = voxel_counts > 20
    return {
        "dice": ((1 - dice) * has_mask).sum() / has_mask.sum().clamp(min=1),
        "mask": 6 * cross_entropy(mask_logits, masks, mask_weights),
        "heatmaps": 150 * cross_entropy(heatmap_logits, batch.heatmaps, batch.heatmap_weights),
        "presence": 0.3 * cross_entropy(presence_logits, batch.presence, batch.presence_weights),
    }
