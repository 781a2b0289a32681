"""Random changes of ultrasound appearance, applied to a batch of 3D grids on its device."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


def draw_smooth_field(
    count: int, shape: tuple[int, ...], grid_step: int, device: torch.device, channel_count: int = 1
) -> Tensor:
    """Draw Gaussian fields with a correlation length of `grid_step` voxels, shape (count, channel_count, *shape)."""
    field = torch.randn(count, channel_count, *(side // grid_step + 1 for side in shape), device=device)
    # Separable matrix products are many times faster than trilinear interpolation on a CPU.
    depth, height, width = (
        _build_interpolation_matrix(node_count, side, device)
        for node_count, side in zip(field.shape[2:], shape, strict=True)
    )
    return (depth @ (height @ field @ width.T).flatten(3)).unflatten(3, shape[1:])


@cache
def _build_interpolation_matrix(node_count: int, side: int, device: torch.device) -> Tensor:
    """Return the matrix, shape (side, node_count), that resamples one axis linearly."""
    positions = torch.linspace(0, node_count - 1, side, device=device)
    return (1 - (positions[:, None] - torch.arange(node_count, device=device)).abs()).clamp_min(0)


def _blur_grids(values: Tensor) -> Tensor:
    """Return the mean over 3 x 3 x 3 voxels along the last three axes."""
    values = functional.pad(values, (1,) * 6)
    for axis in (-3, -2, -1):
        first, second, third = (values.narrow(axis, start, values.shape[axis] - 2) for start in range(3))
        values = first + second + third
    return values / 27


def augment_intensities(intensities: Tensor, offsets: Tensor, is_negative: Tensor) -> Tensor:
    """Change sharpness, contrast, gain and noise, and add shadows and inclusions.

    Args:
        intensities: Non-negative, and 0 outside the field of view, shape (n, z, y, x).
        offsets: The position of each voxel about the centre, shape (n, z, y, x, 3).
        is_negative: 1 for a sample without the organ, shape (n,). It gets larger and more central inclusions, which
            stand for other organs.
    """
    values, count, shape, device = intensities[:, None], len(intensities), intensities.shape[1:], intensities.device

    def draw_uniform(low: float, high: float, probability: float = 1.0) -> Tensor:
        samples = torch.rand(2, count, 1, 1, 1, 1, device=device)
        return (low + (high - low) * samples[0]) * (samples[1] < probability)

    def draw_field(grid_step: int) -> Tensor:
        return draw_smooth_field(count, shape, grid_step, device)

    has_signal = values > 0
    mean = values.sum((2, 3, 4), keepdim=True) / (has_signal.sum((2, 3, 4), keepdim=True) + 1)
    values = values / (mean + 1e-12)
    blurred = _blur_grids(values)
    values = torch.lerp(values, blurred, draw_uniform(-0.8, 1, 0.5)).clamp_min(1e-3)
    log_values = values.log() * draw_uniform(-0.55, 0.55).exp()
    log_values += draw_uniform(0, 0.3) * draw_field(24) + draw_uniform(0, 0.1, 0.6) * draw_field(2)
    negative = is_negative[:, None, None, None, None]
    for max_radius, probability in ((30, 0.5), (16, 0.5)):
        log_gain = torch.lerp(draw_uniform(-0.8, 0.5, 0.12), draw_uniform(-0.7, 0.8, probability), negative)
        log_values += log_gain * _draw_ellipsoids(
            offsets, max_radius * (0.4 + 0.6 * is_negative), 16 - 12 * is_negative
        )
    shadow = draw_uniform(0.3, 1, 0.25) * (2 * draw_field(16) - 1.5).clamp(0, 1)
    values = log_values.exp() * (1 - shadow) + draw_uniform(-0.25, 0.4, 0.4)
    values = (values + draw_uniform(0, 0.15, 0.6) * torch.randn_like(values)).clamp_min(0) * has_signal
    return torch.minimum(values, 1.6 + draw_uniform(0, 6))[:, 0]


def _draw_ellipsoids(offsets: Tensor, max_radii: Tensor, center_deviations: Tensor) -> Tensor:
    """Draw one soft-edged ellipsoid per sample, shape (n, 1, z, y, x). Lengths are in voxels."""
    count, device = len(offsets), offsets.device
    centers = torch.randn(count, 1, 3, device=device) * center_deviations[:, None, None]
    radii = (0.15 + 0.85 * torch.rand(count, 1, 3, device=device)) * max_radii[:, None, None]
    axes = torch.eye(3, device=device) + 0.35 * torch.randn(count, 3, 3, device=device)
    levels = torch.bmm((axes / radii).mT, (offsets.flatten(1, 3) - centers).mT).square().sum(1).sqrt()
    return (5 * (1.1 - levels)).clamp(0, 1).reshape(count, 1, *offsets.shape[1:4])
