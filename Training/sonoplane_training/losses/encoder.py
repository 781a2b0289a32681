"""The pre-training losses of the agent's encoder."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from sonoplane.inference.search.agent import (
    LOG_ERROR_COLUMNS,
    OFFSET_COLUMN,
    ORIENTATION_LOGIT_COLUMN,
    ROTATION_COLUMN,
    TILT_COLUMNS,
)
from sonoplane_training.datasets.encoder_batches import EncoderBatch
from sonoplane_training.loop import Losses, enable_mixed_precision


def compute_encoder_losses(encoder: nn.Module, batch: EncoderBatch) -> Losses:
    """Compute the losses of each encoder output, and of the auxiliary atlas coordinates."""
    with enable_mixed_precision(str(batch.slices.device)):
        outputs, coordinates = encoder(batch.slices)
    errors = torch.stack(
        [(outputs[..., TILT_COLUMNS] - batch.tilts).norm(dim=2), (outputs[..., OFFSET_COLUMN] - batch.offsets).abs()],
        dim=2,
    )
    log_errors, weights = outputs[..., LOG_ERROR_COLUMNS], batch.is_in_range / batch.is_in_range.sum().clamp(min=1)
    grid_mask = batch.is_inside_organ * batch.is_in_range.amax(dim=1, keepdim=True)
    return {
        "tilt": 5 * (weights * errors[..., 0]).sum(),
        "offset": 6 * (weights * errors[..., 1]).sum(),
        "uncertainty": 0.05 * (weights * (errors.detach() * torch.exp(-log_errors) + log_errors).sum(dim=2)).sum(),
        "in_plane_angle": (weights * (outputs[..., ROTATION_COLUMN] - batch.in_plane_angles).abs()).sum(),
        "orientation": cross_entropy(outputs[..., ORIENTATION_LOGIT_COLUMN], batch.canonical_probabilities),
        "coordinates": (grid_mask * (coordinates - batch.coordinates).norm(dim=1)).sum() / grid_mask.sum().clamp(min=1),
    }
