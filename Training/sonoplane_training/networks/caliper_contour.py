"""The network that refines a coarse head contour from the image band along it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sonoplane.inference.calipers.contour_band import BAND_SHAPE
from sonoplane_training.networks.image_layers import (
    build_convolution,
    build_residual_block,
    select_precision,
    standardize_images,
)

CIRCULAR_PADDING = 8  # band rows repeated at both ends, so that the closed contour has no boundary


class ContourNetwork(nn.Module):
    """Predicts the skull's offset for every fourth row of a contour band. The attribute names are stored in ONNX files.

    It maps bands of shape (batch, 1, *BAND_SHAPE), with intensities from 0 to 1, to two tensors of shape
    (batch, rows / 4): the outward offset in band columns, and the logarithm of its expected error.
    """

    def __init__(self) -> None:
        super().__init__()
        self.band = nn.Sequential(
            build_convolution(1, 32, 2, kernel_size=4),
            build_convolution(32, 48, 2),
            build_residual_block(48),
            build_convolution(48, 48, (1, 2)),
            build_residual_block(48),
            nn.Conv2d(48, 96, (1, BAND_SHAPE[1] // 8)),
        )
        self.ring = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm1d(96),
                nn.ReLU(),
                nn.Conv1d(96, 96, 3, padding=dilation, dilation=dilation, padding_mode="circular"),
            )
            for dilation in (1, 2, 4, 8)
        )
        self.out = nn.Conv1d(96, 2, 1)

    def forward(self, bands: Tensor) -> tuple[Tensor, Tensor]:
        """Map contour bands to the skull's radial offset and its log error at each angle."""
        x = pad(standardize_images(bands), (0, 0, CIRCULAR_PADDING, CIRCULAR_PADDING), mode="circular")
        with select_precision(self, x.device.type):
            y = self.band(x.contiguous(memory_format=torch.channels_last))
        y = y[:, :, CIRCULAR_PADDING // 4 : -CIRCULAR_PADDING // 4, 0].float()
        for layer in self.ring:
            y = y + layer(y)
        y = self.out(y)
        return 3 * y[:, 0], 0.3 * y[:, 1]
