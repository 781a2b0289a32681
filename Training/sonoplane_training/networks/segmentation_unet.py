"""The 3D U-Net of the segmentation aligner's localizer and segmenter."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoplane_training.networks.blocks import build_block_3d

CHANNEL_COUNTS = (24, 40, 64, 96)
INITIAL_LOGIT = -4.0


class SegmentationUNet(nn.Module):
    """No layer runs at input resolution: the head predicts 2 x 2 x 2 mask voxels per half-resolution voxel."""

    PARTIAL_LAYERS = ("masks", "heatmaps")  # their sizes depend on the numbers of structures and landmarks

    def __init__(self, structure_count: int, heatmap_count: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(build_block_3d(inputs, outputs, stride=2), build_block_3d(outputs, outputs))
            for inputs, outputs in pairwise((1, *CHANNEL_COUNTS))
        )
        self.projections = nn.ModuleList(nn.Conv3d(inputs, outputs, 1) for outputs, inputs in pairwise(CHANNEL_COUNTS))
        self.decoder = nn.ModuleList(build_block_3d(channels, channels) for channels in CHANNEL_COUNTS[:-1])
        self.masks = nn.Conv3d(CHANNEL_COUNTS[0], 8 * structure_count, 3, padding=1)
        self.heatmaps = nn.Conv3d(CHANNEL_COUNTS[0], heatmap_count, 3, padding=1)
        self.presence = nn.Sequential(nn.Linear(2 * CHANNEL_COUNTS[-1], 64), nn.ReLU(), nn.Linear(64, 1))
        for head in (self.masks, self.heatmaps):
            assert head.bias is not None
            nn.init.constant_(head.bias, INITIAL_LOGIT)
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, grids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map grids (n, z, y, x) to the logits of masks (n, structure, z, y, x), of heatmaps and of presence (n,)."""
        features, skips = grids[:, None], []
        for block in self.encoder:
            features = block(features)
            if self.training:  # faster, but ONNX has no such operation
                features = features.contiguous(memory_format=torch.channels_last_3d)
            skips.append(features)
        pooled = torch.cat([features.mean(dim=(2, 3, 4)), features.amax(dim=(2, 3, 4))], dim=1)
        for level in reversed(range(len(self.decoder))):
            upsampled = functional.interpolate(self.projections[level](features), scale_factor=2.0)
            features = self.decoder[level](skips[level] + upsampled)
        count, _, depth, height, width = features.shape
        masks = self.masks(features).reshape(count, -1, 2, 2, 2, depth, height, width).permute(0, 1, 5, 2, 6, 3, 7, 4)
        masks = masks.reshape(count, -1, 2 * depth, 2 * height, 2 * width)
        return masks.float(), self.heatmaps(features).float(), self.presence(pooled)[:, 0].float()
