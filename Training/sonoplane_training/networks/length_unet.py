"""The network that predicts the endpoints of an anatomy's custom two-point measurements."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sonoplane_training.networks.blocks import build_block_2d

CHANNEL_COUNTS = (16, 24, 40, 48)


class LengthUNet(nn.Module):
    """A 2D U-Net with one heatmap, at half the input resolution, for each endpoint of each measurement."""

    PARTIAL_LAYERS = ("heatmaps.1",)  # its size depends on the number of measurements

    def __init__(self, measurement_count: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(build_block_2d(inputs, outputs, kernel_size=4, stride=2), build_block_2d(outputs, outputs))
            for inputs, outputs in pairwise((1, *CHANNEL_COUNTS))
        )
        self.up = nn.ModuleList(build_block_2d(inputs, outputs) for outputs, inputs in pairwise(CHANNEL_COUNTS))
        width = CHANNEL_COUNTS[0]
        self.heatmaps = nn.Sequential(build_block_2d(width, width), nn.Conv2d(width, 2 * measurement_count, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, slices: Tensor) -> Tensor:
        """Map slices (n, 1, row, column) to heatmap logits (n, endpoint, grid point)."""
        skips = [slices]
        for block in self.down:
            skips.append(block(skips[-1]))
        features = skips.pop()
        for block in reversed(self.up):
            features = skips.pop() + interpolate(block(features), scale_factor=2.0, mode="bilinear")
        return self.heatmaps(features).flatten(2).float()
