"""Layers that the 2D networks share."""

import torch
from torch import Tensor, nn

from sonoplane_training.loop import enable_mixed_precision

STD_OFFSET = 0.02  # keeps the noise of a uniform image from being amplified


def build_convolution(
    input_channels: int, output_channels: int, stride: int | tuple[int, int] = 1, *, kernel_size: int = 3
) -> nn.Sequential:
    """Build a convolution that is followed by batch normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


def build_residual_block(channel_count: int) -> nn.Module:
    """Build ResNet's basic block with equal input and output channel counts."""
    from timm.models.resnet import BasicBlock  # importing timm takes seconds

    return BasicBlock(channel_count, channel_count)


def standardize_images(images: Tensor) -> Tensor:
    """Remove the gain and offset of each image in a batch of shape (batch, 1, rows, columns)."""
    centered = images - images.mean((2, 3), keepdim=True)
    return centered / (centered.square().mean((2, 3), keepdim=True).sqrt() + STD_OFFSET)


def select_precision(network: nn.Module, device_type: str) -> torch.autocast:
    """Return a context with mixed precision in training mode, and with float32 for evaluation and export."""
    return enable_mixed_precision(device_type) if network.training else torch.autocast(device_type, enabled=False)
