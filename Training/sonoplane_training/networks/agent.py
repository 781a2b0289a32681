"""The agent's networks: an encoder of three orthogonal slices, and Yang 2021's dueling head on its output."""

import torch
from torch import Tensor, nn

from sonoplane.inference.search.agent import LOG_ERROR_COLUMNS, OFFSET_COLUMN, ORIENTATION_LOGIT_COLUMN
from sonoplane.inference.search.episode import ACTION_COUNT
from sonoplane_training.networks.blocks import build_block_2d
from sonoplane_training.networks.sizes import NetworkSize

ENCODER_OUTPUT_SIZE = ORIENTATION_LOGIT_COLUMN + 1  # per plane
VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channel count, layer count


class Encoder(nn.Module):
    """One encoder for all planes. It replaces the paper's ImageNet VGG, and is pre-trained on orthogonal slices."""

    grid_size = 6  # the side of the feature map of each slice

    def __init__(self, plane_count: int, size: NetworkSize) -> None:
        super().__init__()
        width = size.encoder_width
        self.near = nn.Sequential(
            build_block_2d(1, 24, kernel_size=4, stride=2),
            build_block_2d(24, 32, kernel_size=2, stride=2, padding=0),
            build_block_2d(32, 32),
            build_block_2d(32, 64, kernel_size=2, stride=2, padding=0),
        )
        self.which_slice = nn.Parameter(torch.zeros(3, 64, 1, 1))  # an embedding of the slice index
        self.local = nn.Sequential(build_block_2d(64, 64), build_block_2d(64, 64))
        self.coarse = build_block_2d(64, 64, kernel_size=2, stride=2, padding=0)
        self.whole = nn.Sequential(
            nn.Linear(3 * 64 * (self.grid_size // 2) ** 2, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.readings = nn.Sequential(
            nn.Linear(width, 192), nn.ReLU(), nn.Linear(192, plane_count * ENCODER_OUTPUT_SIZE)
        )
        # An auxiliary head for training: it gives far more supervision per sample than the outputs do.
        self.coordinates = nn.Conv2d(64, 3, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        """Map slices (n, 3, row, column) to outputs (n, plane, output) and atlas coordinates (n, 3, grid point)."""
        stem_features = self.near(slices.flatten(0, 1)[:, None])
        embeddings = self.which_slice.repeat(slices.shape[0], 1, 1, 1).to(stem_features.dtype)
        local_features = self.local(stem_features + embeddings)
        global_features = self.whole(self.coarse(local_features).reshape(slices.shape[0], -1))
        with torch.autocast(slices.device.type, enabled=False):
            outputs = self.readings(global_features.float())
        coordinates = self.coordinates(local_features).reshape(-1, 3, 3, self.grid_size**2).transpose(1, 2).flatten(2)
        return outputs.unflatten(1, (-1, ENCODER_OUTPUT_SIZE)), coordinates.float()


class VggEncoder(nn.Module):
    """Yang 2021's encoder: VGG16 with batch normalisation, on the slices as three channels of 224 x 224."""

    def __init__(self, plane_count: int, size: NetworkSize) -> None:
        super().__init__()
        self.grid_size, width = size.slice_pixels // 32, size.encoder_width
        self.stages, input_channels = nn.Sequential(), 3
        for channels, layer_count in VGG16_STAGES:
            self.stages.append(build_block_2d(input_channels, channels))
            self.stages.extend([build_block_2d(channels, channels) for _ in range(layer_count - 1)])
            self.stages.append(nn.MaxPool2d(2))
            input_channels = channels
        self.readings = nn.Sequential(
            nn.Linear(input_channels, width), nn.ReLU(), nn.Linear(width, plane_count * ENCODER_OUTPUT_SIZE)
        )
        self.coordinates = nn.Conv2d(input_channels, 9, 1)

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the same two tensors as `Encoder`."""
        features = self.stages(slices)
        outputs = self.readings(features.mean(dim=(2, 3))).float().unflatten(1, (-1, ENCODER_OUTPUT_SIZE))
        return outputs, self.coordinates(features).reshape(len(slices), 3, -1).float()


class DuelingHead(nn.Module):
    """Predicts Q-values as a state value plus zero-mean action advantages."""

    def __init__(self) -> None:
        super().__init__()
        self.shared = nn.Sequential(nn.Linear(LOG_ERROR_COLUMNS.stop, 128), nn.ReLU())
        self.value = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1))
        self.advantage = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, ACTION_COUNT))

    def forward(self, encoder_outputs: Tensor) -> Tensor:
        """Map encoder outputs (n, output) to Q-values (n, action)."""
        errors = encoder_outputs[:, : OFFSET_COLUMN + 1]
        errors = errors.sign() * torch.log(1 + 50 * errors.abs())  # expanded near zero, where the best action changes
        features = self.shared(torch.cat([errors, encoder_outputs[:, LOG_ERROR_COLUMNS] + 3], dim=1))
        advantage = self.advantage(features)
        return self.value(features) + advantage - advantage.mean(dim=1, keepdim=True)


class Agent(nn.Module):
    """The encoder and the dueling head, which are exported as one network."""

    # The size of the first depends on the number of planes. The second is not exported.
    PARTIAL_LAYERS = ("encoder.readings.2", "encoder.coordinates")

    def __init__(self, plane_count: int, size: NetworkSize) -> None:
        super().__init__()
        self.size = size
        self.encoder = (VggEncoder if size.uses_vgg else Encoder)(plane_count, size)
        self.head = DuelingHead()

    def encode_slices(self, slices: Tensor, plane_indices: Tensor) -> Tensor:
        """Map slices (n, 3, row, column) to the encoder output (n, output) for each sample's plane."""
        outputs = self.encoder(slices)[0]
        return outputs.gather(1, plane_indices[:, None, None].expand(-1, 1, ENCODER_OUTPUT_SIZE))[:, 0]

    def forward(self, slices: Tensor, plane_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the Q-values (n, action) and the encoder outputs (n, output)."""
        encoder_outputs = self.encode_slices(slices, plane_indices)
        return self.head(encoder_outputs), encoder_outputs
