import numpy as np
import pytest
import torch
from sonoplane_training.datasets.episodes import compute_parameter_error
from sonoplane_training.datasets.replay_buffer import PrioritizedReplayBuffer
from sonoplane_training.losses.dqn import compute_double_q_targets

from sonoplane.core.geometry import Plane
from sonoplane.inference.search.episode import Episode


def test_the_online_network_selects_and_the_target_network_evaluates():
    online_q_values, target_q_values = torch.tensor([[1.0, 5.0]]), torch.tensor([[9.0, 2.0]])
    targets = compute_double_q_targets(torch.tensor([-1.0]), online_q_values, target_q_values)
    assert targets.item() == pytest.approx(-1 + 0.9 * 2)


def test_replay_oversamples_large_errors_and_lowers_their_weight():
    buffer = PrioritizedReplayBuffer(state_size=7, capacity=10)
    buffer.add_transitions(np.zeros((2, 7)), np.zeros(2), np.zeros(2), np.zeros((2, 7)))
    buffer.update_priorities(np.array([0, 1]), np.array([1.0, -32.0]))  # 32 ** 0.6 = 8
    indices, weights = buffer.draw_indices(9000, 1.0, np.random.default_rng(0))
    assert np.bincount(indices) == pytest.approx([1000, 8000], rel=0.06)
    assert weights[indices == 1] == pytest.approx(1 / 8, rel=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_parameter_error_ignores_the_sign_of_the_true_normal(sign, phantom, brain_anatomy):
    episode = Episode(phantom.volume, brain_anatomy, Plane.from_vectors([0, 0, 0], [0, 0, 1]), np.zeros(3), 1.0)
    episode.apply_action(3)
    assert compute_parameter_error(episode, Plane.from_vectors([0, 0, 4], [0, 0, sign])) == pytest.approx(3.5)
