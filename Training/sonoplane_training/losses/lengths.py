"""The losses of the network for custom two-point measurements."""

from torch import nn

from sonoplane.inference.calipers.custom_lengths import HEATMAP_POINTS
from sonoplane_training.datasets.length_batches import LengthBatch
from sonoplane_training.loop import Losses, enable_mixed_precision
from sonoplane_training.losses.heatmaps import compute_heatmap_losses

HEATMAP_SIGMA_PX = 1.1


def compute_length_losses(network: nn.Module, batch: LengthBatch) -> Losses:
    """Compute the heatmap losses of the labelled endpoints."""
    with enable_mixed_precision(str(batch.slices.device)):
        logits = network(batch.slices)
    return compute_heatmap_losses(logits, HEATMAP_POINTS, HEATMAP_SIGMA_PX, batch.endpoints, batch.is_labelled)
