"""The sizes, as in `--size`, of the networks for volumes."""

from dataclasses import dataclass

from sonoplane.inference.manifest import DEFAULT_SLICE_PIXELS
from sonoplane_training.networks.pose_unet import ChannelCounts


@dataclass(frozen=True)
class NetworkSize:
    """The architecture parameters that `--size` selects.

    Attributes:
        finder_channels: The channel counts of the `finder` network.
        pose_channels: The channel counts of the `pose` and `landmarks` networks.
        encoder_width: The width of the encoder's hidden layer.
        uses_vgg: Whether the encoder is Yang 2021's VGG16.
        slice_pixels: The side of the encoder's input slices.
        encoder_batch_size: The samples per step of the `encoder` stage.
    """

    finder_channels: ChannelCounts
    pose_channels: ChannelCounts
    encoder_width: int
    uses_vgg: bool = False
    slice_pixels: int = DEFAULT_SLICE_PIXELS
    encoder_batch_size: int = 40


_STANDARD_CHANNELS = (16, 16, 32, 48, 96), (16, 32, 64, 96, 96)
NETWORK_SIZES = {
    "small": NetworkSize((16, 16, 32, 32, 48), (16, 32, 48, 48, 48), 128),
    "standard": NetworkSize(*_STANDARD_CHANNELS, 256),
    "paper": NetworkSize(*_STANDARD_CHANNELS, 128, uses_vgg=True, slice_pixels=224, encoder_batch_size=4),
}
