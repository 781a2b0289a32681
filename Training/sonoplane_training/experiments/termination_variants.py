"""Yang 2021's termination networks as published: each regresses the best step from the Q-values so far."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sonoplane.inference.search.episode import ACTION_COUNT, MAX_STEP_COUNT
from sonoplane.inference.search.termination import STEP_UNIT
from sonoplane_training.datasets.search_traces import SearchTraces
from sonoplane_training.loop import Losses

BATCH_SIZE = 48
RECURRENT_LAYERS = {"LSTM": nn.LSTM, "RNN": nn.RNN}


@dataclass(frozen=True)
class TerminationVariant:
    """The architecture and loss of a termination network.

    Attributes:
        architecture: "MLP", or a key of `RECURRENT_LAYERS`.
        layer_count: The number of recurrent layers.
        hidden_size: The units per layer.
        has_scaled_loss: Whether the loss is the squared error in hundredths of a step, instead of L1 in steps.
        stops_early: Whether it may stop the search, instead of only selecting a step of a complete one.
    """

    architecture: str = "LSTM"
    layer_count: int = 2
    hidden_size: int = 64
    has_scaled_loss: bool = False
    stops_early: bool = True


TERMINATION_VARIANTS = {
    "AT-LSTM": TerminationVariant(stops_early=False),
    "ADT-MLP": TerminationVariant("MLP"),
    "ADT-RNN": TerminationVariant("RNN"),
    "ADT-LSTM": TerminationVariant(),
    "ADT-LSTM*": TerminationVariant(has_scaled_loss=True),
    **{
        f"ADT-LSTM* {layer_count}x{hidden_size}": TerminationVariant("LSTM", layer_count, hidden_size, True)
        for layer_count, hidden_size in ((1, 64), (4, 64), (2, 16), (2, 256))
    },
}


class PaddedMlp(nn.Module):
    """An MLP on all zero-padded prefixes at once: its first layer is then a cumulative sum over the steps."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.input_weights = nn.Parameter(
            torch.randn(MAX_STEP_COUNT + 1, ACTION_COUNT, hidden_size) / (ACTION_COUNT * MAX_STEP_COUNT) ** 0.5
        )
        self.hidden_layers = nn.Sequential(nn.ReLU(), nn.Linear(hidden_size, hidden_size), nn.ReLU())

    def forward(self, q_values: Tensor) -> tuple[Tensor]:
        """Map Q-values (n, step, action) to features (n, step, unit), in a tuple as a recurrent layer does."""
        return (self.hidden_layers(torch.einsum("nsa,sau->nsu", q_values, self.input_weights).cumsum(dim=1)),)


class StepRegressor(nn.Module):
    """Regresses the best step of every prefix of a search."""

    def __init__(self, variant: TerminationVariant) -> None:
        super().__init__()
        self.variant = variant
        if variant.architecture == "MLP":
            self.backbone: nn.Module = PaddedMlp(variant.hidden_size)
        else:
            layer_type = RECURRENT_LAYERS[variant.architecture]
            self.backbone = layer_type(ACTION_COUNT, variant.hidden_size, variant.layer_count, batch_first=True)
        self.head = nn.Linear(variant.hidden_size, 1)

    def forward(self, q_values: Tensor) -> Tensor:
        """Map Q-values (n, step, action) to the prediction after each step, scaled as the engine expects it."""
        return self.head(self.backbone(q_values)[0])[..., 0] * (1 if self.variant.has_scaled_loss else STEP_UNIT)

    def compute_losses(self, traces: SearchTraces, device: str, rng: np.random.Generator) -> Losses:
        """Compute the variant's loss on a batch that is drawn from `traces`."""
        batch = traces.draw_batch(BATCH_SIZE, device, rng)
        errors = self(batch.q_values) - STEP_UNIT * _find_best_steps(batch.improvements)
        errors = errors if self.variant.stops_early else errors[:, -1]
        return {"step": errors.square().mean() if self.variant.has_scaled_loss else errors.abs().mean() / STEP_UNIT}


def _find_best_steps(improvements: Tensor) -> Tensor:
    """Return each prefix's step of highest ADI. An oscillating search has ties, of which the first is chosen."""
    return (improvements - 1e-3 * torch.arange(improvements.shape[1], device=improvements.device)).cummax(dim=1).indices
