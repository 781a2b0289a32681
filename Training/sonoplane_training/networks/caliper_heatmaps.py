"""The network that predicts caliper heatmaps, a contour map and a class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sonoplane_training.networks.image_backbones import BACKBONE_BUILDERS
from sonoplane_training.networks.image_layers import build_convolution, select_precision, standardize_images


class HeatmapNetwork(nn.Module):
    """A backbone with a heatmap decoder and a classifier. The layers' attribute names are stored in ONNX files.

    It maps images of shape (batch, 1, rows, columns), with intensities from 0 to 1, to heatmaps of shape
    (batch, heatmap_count, rows / 4, columns / 4) and logits of shape (batch, class_count).

    Args:
        backbone_name: A key of `BACKBONE_BUILDERS`.
        heatmap_count: The number of output channels of the decoder.
        class_count: The number of logits.
        pretrained: Whether to download the backbone's ImageNet weights, if it has any.
    """

    def __init__(self, backbone_name: str, heatmap_count: int, class_count: int, *, pretrained: bool = False) -> None:
        super().__init__()
        backbone = BACKBONE_BUILDERS[backbone_name](pretrained)
        fine_channels, middle_channels, coarse_channels = backbone.channel_counts
        self.backbone = backbone.module
        self.top = nn.Sequential(build_convolution(coarse_channels, 64, kernel_size=1), build_convolution(64, 48))
        self.middle = nn.Sequential(
            build_convolution(48 + middle_channels, 48, kernel_size=1), build_convolution(48, 32)
        )
        self.fine = nn.Sequential(build_convolution(32 + fine_channels, 32, kernel_size=1), build_convolution(32, 32))
        self.maps = nn.Conv2d(32, heatmap_count, 3, padding=1)
        self.maps.weight.data *= 0.1
        self.summary = build_convolution(coarse_channels, 128, kernel_size=1)
        self.classes = nn.Sequential(nn.Dropout(0.2), nn.Linear(128, class_count))
        self._is_backbone_mixed_precision = backbone.uses_mixed_precision
        self._frozen_layers = backbone.frozen_layers

    def freeze_classifier(self) -> None:
        """Freeze every layer that the logits depend on, so that training changes only the heatmaps."""
        self._frozen_layers = (self.backbone, self.summary, self.classes)

    def train(self, mode: bool = True) -> "HeatmapNetwork":
        """Set the training mode, except for the frozen layers."""
        super().train(mode)
        for layer in self._frozen_layers:
            layer.requires_grad_(False).eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map a batch of images to their heatmaps and class outputs."""
        x = standardize_images(images).contiguous(memory_format=torch.channels_last)
        float32_features = None if self._is_backbone_mixed_precision else self.backbone(x)
        with select_precision(self, x.device.type):
            fine, middle, coarse = float32_features or self.backbone(x)
            y = self.middle(torch.cat([interpolate(self.top(coarse), scale_factor=2, mode="bilinear"), middle], 1))
            y = self.fine(torch.cat([interpolate(y, scale_factor=2, mode="bilinear"), fine], 1))
            return self.maps(y).float(), self.classes(self.summary(coarse).mean((2, 3))).float()
