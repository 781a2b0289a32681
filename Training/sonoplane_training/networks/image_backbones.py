"""Backbones that map single-channel images to feature maps at strides 4, 8 and 16.

The timm models are not wrapped in another module, because their attribute paths are tensor names in ONNX files.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from sonoplane_training.networks.image_layers import build_convolution, build_residual_block

FEATURE_INDICES = (1, 2, 3)  # timm's indices of strides 4, 8 and 16
MOBILE_STAGE_COUNT = 5  # up to stride 16; the later stages hold most of the weights


@dataclass(frozen=True)
class Backbone:
    """A feature extractor and the properties that its heads need.

    Attributes:
        module: Maps images of shape (batch, 1, rows, columns) to three feature maps.
        channel_counts: Of the feature maps at strides 4, 8 and 16.
        uses_mixed_precision: False for depthwise convolutions, which are slower in bfloat16 on a CPU.
        frozen_layers: Layers of `module` that are never trained.
    """

    module: nn.Module
    channel_counts: tuple[int, ...]
    uses_mixed_precision: bool
    frozen_layers: tuple[nn.Module, ...] = ()


class CompactFeatures(nn.Module):
    """Plain convolutions without pretrained weights: the fastest backbone on a CPU."""

    CHANNEL_COUNTS = (32, 48, 64)

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Conv2d(1, 32, kernel_size=6, stride=4, padding=1, bias=False)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(stem, nn.BatchNorm2d(32), nn.ReLU(), build_convolution(32, 32)),
                nn.Sequential(build_convolution(32, 48, 2), build_residual_block(48)),
                nn.Sequential(build_convolution(48, 64, 2), build_residual_block(64), build_residual_block(64)),
            ]
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return the feature maps, from the finest to the coarsest."""
        features = []
        for stage in self.stages:
            features.append(x := stage(x))
        return features


def _create_timm_features(model_name: str, pretrained: bool, **options: Any) -> Any:
    """Create a single-channel feature extractor; timm sums the pretrained stem's weights over red, green and blue."""
    import timm  # importing timm takes seconds

    logging.getLogger("timm").setLevel(logging.ERROR)  # it would warn about every unused ImageNet classifier tensor
    return timm.create_model(
        model_name, pretrained, in_chans=1, features_only=True, out_indices=FEATURE_INDICES, **options
    )


def _build_mobilenet(pretrained: bool) -> Backbone:
    module = _create_timm_features("mobilenetv3_large_100.ra_in1k", pretrained)
    del module.blocks[MOBILE_STAGE_COUNT:]
    # Training the stem and the first two stages would take half of each step's time.
    frozen_layers = (module.conv_stem, module.bn1, *module.blocks[:2])
    return Backbone(module, tuple(module.feature_info.channels()), False, frozen_layers)


def _build_efficientnet(pretrained: bool) -> Backbone:
    module = _create_timm_features("efficientnet_b0.ra_in1k", pretrained)
    del module.blocks[MOBILE_STAGE_COUNT:]
    return Backbone(module, tuple(module.feature_info.channels()), False)


def _build_hrnet(pretrained: bool) -> Backbone:
    module = _create_timm_features("hrnet_w18.ms_aug_in1k", pretrained, feature_location="")
    # The stride 32 branch is fused into the others, but its output is unused, so these layers are never exported.
    del module.stage4[-1].fuse_layers[-1]
    return Backbone(module, tuple(module.feature_info.channels()), True)


def _build_compact(pretrained: bool) -> Backbone:
    return Backbone(CompactFeatures(), CompactFeatures.CHANNEL_COUNTS, True)


# The keys are the values of `--backbone` and of the setting `backbone`. `pretrained` downloads ImageNet weights.
BACKBONE_BUILDERS: dict[str, Callable[[bool], Backbone]] = {
    "mobilenet": _build_mobilenet,
    "efficientnet": _build_efficientnet,
    "hrnet": _build_hrnet,
    "compact": _build_compact,
}
