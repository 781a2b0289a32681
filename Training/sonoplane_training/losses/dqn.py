"""Yang 2021's dueling double DQN with prioritised replay, on several episodes that step as one batch."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonoplane.core.geometry import Plane
from sonoplane.inference.arrays import standardize_crops
from sonoplane.inference.search.episode import ACTION_COUNT, MAX_STEP_COUNT, Episode
from sonoplane_training.datasets.episodes import compute_parameter_error, draw_episode
from sonoplane_training.datasets.replay_buffer import PrioritizedReplayBuffer
from sonoplane_training.datasets.volume_cases import CaseSampler
from sonoplane_training.loop import Losses
from sonoplane_training.networks.agent import ENCODER_OUTPUT_SIZE, Agent

DISCOUNT = 0.9
EPISODE_COUNT, BATCH_SIZE = 12, 192
TARGET_UPDATE_INTERVAL = 100  # in steps


class _Environment(NamedTuple):
    episode: Episode
    plane_index: int
    true_plane: Plane


def compute_double_q_targets(rewards: Tensor, online_next_q_values: Tensor, target_next_q_values: Tensor) -> Tensor:
    """Compute the targets, shape (n,): the online network selects the next action, and the target network values it.

    No state is terminal, because episodes end only by their step limit.
    """
    next_actions = online_next_q_values.argmax(dim=1, keepdim=True)
    return rewards + DISCOUNT * target_next_q_values.gather(1, next_actions)[:, 0]


class DqnLearner:
    """Collects experience with an agent whose encoder is frozen, and computes the loss of its head."""

    def __init__(self, agent: Agent, sampler: CaseSampler, step_count: int, device: str) -> None:
        self._agent, self._sampler, self._step_count, self._device = agent.to(device), sampler, step_count, device
        agent.encoder.eval()
        self._target_head = copy.deepcopy(agent.head)
        self._buffer = PrioritizedReplayBuffer(ENCODER_OUTPUT_SIZE)
        self._environments: dict[int, _Environment] = {}
        self._states = np.zeros((EPISODE_COUNT, ENCODER_OUTPUT_SIZE), dtype=np.float32)
        self._step = 0

    def compute_losses(self, rng: np.random.Generator) -> Losses:
        """Take one step in every episode, then compute the temporal-difference loss of one replayed batch."""
        head, buffer = self._agent.head, self._buffer
        if self._step % TARGET_UPDATE_INTERVAL == 0:
            self._target_head.load_state_dict(head.state_dict())
        progress = self._step / self._step_count
        self._restart_finished_episodes(rng)
        self._step_episodes(greedy_probability=min(0.95, 0.6 + 0.5 * progress), rng=rng)
        self._step += 1

        indices, weights = buffer.draw_indices(BATCH_SIZE, min(1.0, 0.4 + progress), rng)
        states, actions, rewards, next_states = (
            self._to_device(values[indices])
            for values in (buffer.states, buffer.actions, buffer.rewards, buffer.next_states)
        )
        with torch.no_grad():
            targets = compute_double_q_targets(rewards, head(next_states), self._target_head(next_states))
        td_errors = head(states).gather(1, actions[:, None])[:, 0] - targets
        buffer.update_priorities(indices, td_errors.detach().cpu().numpy())
        return {"td": (self._to_device(weights) * td_errors**2).mean()}

    def _restart_finished_episodes(self, rng: np.random.Generator) -> None:
        """Restart each episode every `MAX_STEP_COUNT` steps, with staggered phases."""
        anatomy = self._sampler.anatomy
        for index in range(EPISODE_COUNT):
            if index not in self._environments or (self._step + 7 * index) % MAX_STEP_COUNT == 0:
                case, plane_index = self._sampler.draw_case(rng), int(rng.integers(len(anatomy.planes)))
                plane_name = list(anatomy.planes)[plane_index]
                episode = draw_episode(case, plane_name, anatomy, rng)
                self._environments[index] = _Environment(episode, plane_index, case.get_plane(plane_name, anatomy))
                self._states[index] = self._encode_states([self._environments[index]])[0]

    @torch.no_grad()
    def _step_episodes(self, greedy_probability: float, rng: np.random.Generator) -> None:
        """Apply an epsilon-greedy action to every episode, and store the transitions."""
        greedy_actions = self._agent.head(self._to_device(self._states)).argmax(dim=1).cpu().numpy()
        is_greedy = rng.random(EPISODE_COUNT) < greedy_probability
        actions = np.where(is_greedy, greedy_actions, rng.integers(ACTION_COUNT, size=EPISODE_COUNT))
        rewards = np.zeros(EPISODE_COUNT)
        for index, (episode, _, true_plane) in self._environments.items():
            previous_error = compute_parameter_error(episode, true_plane)
            episode.apply_action(int(actions[index]))
            rewards[index] = np.sign(previous_error - compute_parameter_error(episode, true_plane))
        next_states = self._encode_states(list(self._environments.values()))
        self._buffer.add_transitions(self._states, actions, rewards, next_states)
        self._states = next_states

    @torch.no_grad()
    def _encode_states(self, environments: list[_Environment]) -> np.ndarray:
        slice_pixels = self._agent.size.slice_pixels
        slices = standardize_crops(
            np.stack([environment.episode.sample_slices(slice_pixels) for environment in environments])
        )
        plane_indices = np.array([environment.plane_index for environment in environments])
        return self._agent.encode_slices(self._to_device(slices), self._to_device(plane_indices)).cpu().numpy()

    def _to_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)
