"""The 3D U-Net of the dense pose aligner's `finder`, `pose` and `landmarks` networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoplane_training.networks.blocks import build_block_3d, build_downsampling_block_3d

ChannelCounts = tuple[int, int, int, int, int]  # at 24, 12, 6 and 3 voxels a side, then of the global feature vector


class PoseUNet(nn.Module):
    """Maps a crop of 48 voxels a side to dense fields at 12, one logit and, optionally, heatmaps at 24."""

    PARTIAL_LAYERS = ("heatmaps.1",)  # its size depends on the number of landmarks
    HEATMAP_LAYERS = ("narrow24", "heatmaps")  # absent from a network without heatmaps

    def __init__(self, field_count: int, heatmap_count: int, channel_counts: ChannelCounts) -> None:
        super().__init__()
        width24, width12, width6, width3, global_width = channel_counts
        self.down24 = build_block_3d(1, width24, kernel_size=4, stride=2)
        self.down12 = nn.Sequential(build_downsampling_block_3d(width24, width12), build_block_3d(width12, width12))
        self.down6 = nn.Sequential(build_downsampling_block_3d(width12, width6), build_block_3d(width6, width6))
        self.down3 = build_downsampling_block_3d(width6, width3)
        self.whole = nn.Sequential(
            nn.Flatten(), nn.Linear(27 * width3, global_width), nn.LayerNorm(global_width), nn.ReLU()
        )
        self.spread = nn.Linear(global_width, 27 * width6)
        self.up6 = build_block_3d(width6, width6)
        self.narrow12 = nn.Conv3d(width6, width12, 1)
        self.up12 = build_block_3d(width12, width12)
        self.fields = nn.Conv3d(width12, field_count, 1)
        self.logit = nn.Linear(global_width, 1)
        self.narrow24 = nn.Conv3d(width12, width24, 1) if heatmap_count else None
        self.heatmaps = (
            nn.Sequential(build_block_3d(width24, width24), nn.Conv3d(width24, heatmap_count, 1))
            if heatmap_count
            else None
        )
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Map crops (n, 48, 48, 48) to fields (n, field, 12 ** 3), logits (n,) and heatmaps (n, heatmap, 24 ** 3)."""
        features24 = self.down24(crops[:, None])
        if self.training:  # faster, but ONNX has no such operation
            features24 = features24.contiguous(memory_format=torch.channels_last_3d)
        features12 = self.down12(features24)
        features6 = self.down6(features12)
        global_features = self.whole(self.down3(features6))
        features3 = self.spread(global_features).reshape(-1, 3, 3, 3, features6.shape[1]).permute(0, 4, 1, 2, 3)
        features6 = self.up6(features6 + _upsample_features(features3))
        features12 = self.up12(features12 + _upsample_features(self.narrow12(features6)))
        outputs = self.fields(features12).flatten(2).float(), self.logit(global_features)[:, 0].float()
        if self.heatmaps is None or self.narrow24 is None:
            return outputs
        return *outputs, self.heatmaps(features24 + _upsample_features(self.narrow24(features12))).flatten(2).float()


def _upsample_features(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
