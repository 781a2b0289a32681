"""The convolution, batch normalisation and ReLU blocks of the networks for volumes."""

from torch import nn


def build_block_2d(
    input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1, padding: int = 1
) -> nn.Sequential:
    """Build a 2D convolution with batch normalisation and ReLU."""
    convolution = nn.Conv2d(input_channels, output_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


def build_block_3d(
    input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1, padding: int = 1
) -> nn.Sequential:
    """Build a 3D convolution with batch normalisation and ReLU."""
    convolution = nn.Conv3d(input_channels, output_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(output_channels), nn.ReLU(inplace=True))


def build_downsampling_block_3d(input_channels: int, output_channels: int) -> nn.Sequential:
    """Build a 3D block that halves each side.

    Its even kernel keeps the output grid centred on the input grid, as the engine assumes.
    """
    return build_block_3d(input_channels, output_channels, kernel_size=2, stride=2, padding=0)
