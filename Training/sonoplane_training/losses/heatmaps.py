"""The loss of heatmaps that mark points, in a volume or on a plane."""

import numpy as np
from torch import Tensor

from sonoplane_training.loop import Losses, to_tensor

# Log probabilities are clamped here, so that none underflows to a denormal number, which is many times slower.
MIN_LOG_PROBABILITY = -30


def compute_heatmap_losses(
    logits: Tensor, grid_points: np.ndarray, sigma: float, points: Tensor, is_labelled: Tensor
) -> Losses:
    """Compute each heatmap's divergence from a Gaussian on its point, and the distance of its mean from that point.

    Args:
        logits: Shape (sample, point, grid point). Each heatmap is a distribution over the grid points.
        grid_points: Shape (grid point, 3), in voxels from the crop's centre.
        sigma: The standard deviation of the target Gaussian, in voxels.
        points: The targets, shape (sample, point, 3), in voxels from the crop's centre.
        is_labelled: 1 for the points that count, broadcastable to (sample, point).
    """
    grid = to_tensor(grid_points, logits.device)
    target_logits = (2 * points @ grid.T - (grid**2).sum(1)) / (2 * sigma**2)
    log_target = target_logits.log_softmax(dim=2).clamp(min=MIN_LOG_PROBABILITY)
    is_labelled = is_labelled.expand(logits.shape[:2])
    log_predicted, weights = logits.log_softmax(dim=2), is_labelled / is_labelled.sum().clamp(min=1)
    divergences = (log_target.exp() * (log_target - log_predicted)).sum(2)
    distances = (log_predicted.clamp(min=MIN_LOG_PROBABILITY).exp() @ grid - points).norm(dim=2)
    return {"heatmap": 0.3 * (weights * divergences).sum(), "point": 0.2 * (weights * distances).sum()}
