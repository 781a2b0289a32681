"""The losses of the termination network."""

import torch
from torch import Tensor

from sonoplane.inference.search.termination import STEP_UNIT
from sonoplane_training.datasets.search_traces import SearchTraces
from sonoplane_training.loop import Losses
from sonoplane_training.networks.termination import TerminationNetwork

STEP_COST = 0.02  # in ADI, so that the first of two equally good steps is preferred
# The agent's error is larger on unseen volumes than on its training set, whereas the warm start is based on the whole
# organ and generalises. So a step must exceed a warm start by this ADI to count as better.
WARM_START_MARGIN = 1.5
MASK_START_MARGIN = 10.0  # for planes fitted to a mask, which are several times more accurate than the agent


def compute_termination_losses(
    network: TerminationNetwork, batch: SearchTraces, margin: float = WARM_START_MARGIN
) -> Losses:
    """Compute, on every prefix of each search, Yang 2021's squared step error, the ADI regret and a ranking loss."""
    q_values, is_warm_start = batch.q_values, batch.is_warm_start
    steps = torch.arange(q_values.shape[1], device=q_values.device)
    utilities = batch.improvements - STEP_COST * steps - margin * is_warm_start[:, None] * (steps > 0)

    def expand_prefixes(values: Tensor) -> Tensor:
        """Map (search, step) to (search, prefix, step), with minus infinity after the end of each prefix."""
        return values[:, None, :].masked_fill(steps > steps[:, None], -torch.inf)

    scores = network.compute_scores(q_values + 0.05 * torch.randn_like(q_values), is_warm_start)
    probabilities = expand_prefixes(scores).softmax(dim=2)
    best_utilities, best_steps = utilities.cummax(dim=1)
    target_probabilities = expand_prefixes(utilities).mul(3).softmax(dim=2)
    return {
        "step": ((STEP_UNIT * (probabilities @ steps.float() - best_steps)) ** 2).mean(),
        "regret": (best_utilities - (probabilities * utilities[:, None, :]).sum(dim=2)).mean(),
        "ranking": -0.3 * (target_probabilities * (probabilities + 1e-12).log()).sum(dim=2).mean(),
    }
