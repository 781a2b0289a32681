"""The losses of the dense pose aligner's `finder`, `pose` and `landmarks` networks."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from sonoplane.inference.alignment.crops import compute_grid_points
from sonoplane.inference.alignment.pose import HEATMAP_SIGMA
from sonoplane_training.datasets.pose_batches import FinderBatch, PoseBatch
from sonoplane_training.loop import Losses, enable_mixed_precision
from sonoplane_training.losses.heatmaps import compute_heatmap_losses

HEATMAP_GRID_SIZE = 24


def compute_finder_losses(network: nn.Module, batch: FinderBatch) -> Losses:
    """Compute the cross-entropy and the soft Dice loss of the organ's mask."""
    with enable_mixed_precision(str(batch.crops.device)):
        logits = network(batch.crops)[0][:, 0]
    probabilities = logits.sigmoid()
    dice_losses = ((probabilities - batch.masks) ** 2).sum(1) / (probabilities**2 + batch.masks**2).sum(1)
    return {"mask": 5 * cross_entropy(logits, batch.masks), "dice": dice_losses.mean()}


def compute_pose_losses(network: nn.Module, batch: PoseBatch) -> Losses:
    """Compute the losses of the crop's logit, of the displacement field and its uncertainty, and of any heatmaps."""
    with enable_mixed_precision(str(batch.crops.device)):
        fields, logits, *heatmaps = network(batch.crops)
    errors = (fields[:, :3] - batch.displacements).norm(dim=1)
    log_errors, weights = fields[:, 3], batch.masks / batch.masks.sum().clamp(min=1)
    losses = {
        "classification": 0.5 * cross_entropy(logits, batch.is_positive),
        "displacement": 4 * (weights * errors).sum(),
        "uncertainty": 0.1 * (weights * (errors.detach() * torch.exp(-log_errors) + log_errors)).sum(),
    }
    if heatmaps:
        losses |= compute_heatmap_losses(
            heatmaps[0],
            compute_grid_points(HEATMAP_GRID_SIZE),
            HEATMAP_SIGMA,
            batch.landmarks,
            batch.is_positive[:, None],
        )
    return losses
