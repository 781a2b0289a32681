"""The loss of the network that refines a coarse head contour."""

import numpy as np

from sonoplane_training.datasets.caliper_contour import draw_contour_batch
from sonoplane_training.datasets.image_augmentation import augment_images
from sonoplane_training.datasets.image_cases import CaseSampler
from sonoplane_training.loop import Losses, to_tensor
from sonoplane_training.networks.caliper_contour import ContourNetwork


def compute_contour_losses(
    network: ContourNetwork, sampler: CaseSampler, device: str, rng: np.random.Generator
) -> Losses:
    """Draw a batch, and compute the offsets' Laplace likelihood and their mean error, which biases HC."""
    bands, target_offsets = draw_contour_batch(sampler, rng)
    offsets, log_scales = network(augment_images(to_tensor(bands, "cpu")[:, None]).to(device))
    errors = offsets - to_tensor(target_offsets, device)
    return {
        "offsets": (errors.abs() / log_scales.exp() + log_scales).mean(),
        "circumference": errors.mean(1).abs().mean() / 2,
    }
