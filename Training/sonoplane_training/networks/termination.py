"""Adaptive dynamic termination (ADT): an LSTM that predicts the best step from the Q-values so far."""

import torch
from torch import Tensor, nn

from sonoplane.inference.search.episode import ACTION_COUNT
from sonoplane.inference.search.termination import STEP_UNIT


class TerminationNetwork(nn.Module):
    """Scores each step, and outputs the index of the highest score times `STEP_UNIT`.

    A directly regressed index drifts during the search, and so seldom repeats three times as termination requires.
    """

    def __init__(self, layer_count: int = 2, hidden_size: int = 64) -> None:
        super().__init__()
        self.lstm = nn.LSTM(ACTION_COUNT + 2, hidden_size, layer_count, batch_first=True)
        self.score = nn.Linear(hidden_size, 1)

    def compute_scores(self, q_values: Tensor, is_warm_start: Tensor) -> Tensor:
        """Map Q-values (n, step, action) and warm-start flags (n,) to scores (n, step)."""
        mean = q_values.mean(dim=2, keepdim=True)
        features = torch.cat([q_values - mean, mean / 3 - 1, is_warm_start[:, None, None].expand_as(mean)], dim=2)
        return 10 * self.score(self.lstm(features)[0])[..., 0]

    def forward(self, q_values: Tensor, is_warm_start: Tensor) -> Tensor:
        """Return the scaled index of the best step, shape (n,)."""
        return STEP_UNIT * self.compute_scores(q_values, is_warm_start).argmax(dim=1).float()
