"""Random intensity augmentation of 2D samples. It moves no pixel, so the labels stay valid."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate


def augment_images(images: Tensor) -> Tensor:
    """Apply blur, gamma, uneven gain, shadows, haze, noise and burned-in caliper marks, drawn for each image.

    Args:
        images: CPU tensor of shape (batch, 1, rows, columns), with intensities from 0 to 1.

    Returns:
        A tensor of the same shape and range, drawn with torch's global generator.
    """
    batch_size, _, row_count, column_count = images.shape

    def sample_mask(probability: float) -> Tensor:
        return (torch.rand(batch_size, 1, 1, 1) < probability).float()

    def sample_uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(batch_size, 1, 1, 1)

    def sample_field(grid_size: int) -> Tensor:
        return interpolate(torch.randn(batch_size, 1, grid_size, grid_size), (row_count, column_count), mode="bilinear")

    blurred = interpolate(avg_pool2d(images, 2), scale_factor=2, mode="bilinear")
    x = torch.lerp(images, blurred, sample_mask(0.4) * sample_uniform(-0.5, 1))
    x = x.clamp_min(1e-4) ** sample_uniform(-0.45, 0.45).exp()
    log_gain = sample_uniform(-0.4, 0.3) + sample_uniform(0, 0.3) * sample_field(4)
    x = x * (log_gain + sample_mask(0.3) * sample_uniform(0, 0.25) * sample_field(48)).exp()
    shadow = sample_mask(0.25) * sample_uniform(0.4, 1) * (2 * sample_field(5) - 1).clamp(0, 1)
    haze = sample_mask(0.2) * sample_uniform(0, 0.08) * sample_field(6).abs()
    noise = torch.randn(2, 1, row_count, column_count).repeat((batch_size + 1) // 2, 1, 1, 1)[:batch_size]
    x = x * (1 - shadow) + haze + sample_mask(0.3) * sample_uniform(0, 0.04) * noise
    for image in x[: batch_size // 5, 0]:
        for row, column in (torch.rand(4, 2) * torch.tensor([row_count - 4, column_count - 4]) + 2).long().tolist():
            image[row, column - 2 : column + 3] = image[row - 2 : row + 3, column] = 0.8
    return x.clamp(0, 1)
