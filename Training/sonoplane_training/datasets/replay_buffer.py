"""The prioritised experience replay of the agent's DQN."""

import numpy as np

CAPACITY = 15_000
PRIORITY_EXPONENT, PRIORITY_OFFSET = 0.6, 1e-5


class PrioritizedReplayBuffer:
    """A ring buffer of transitions. States are encoder outputs: the encoder is frozen, so slices need not be kept."""

    def __init__(self, state_size: int, capacity: int = CAPACITY) -> None:
        self.states, self.next_states = np.zeros((2, capacity, state_size), dtype=np.float32)
        self.actions, self.rewards = np.zeros(capacity, dtype=np.int64), np.zeros(capacity, dtype=np.float32)
        self.priorities = np.zeros(capacity)
        self._added_count = 0

    def add_transitions(
        self, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, next_states: np.ndarray
    ) -> None:
        """Store a batch of transitions with the highest current priority, replacing the oldest."""
        indices = (self._added_count + np.arange(len(actions))) % len(self.actions)
        self.states[indices], self.next_states[indices] = states, next_states
        self.actions[indices], self.rewards[indices] = actions, rewards
        self.priorities[indices] = self.priorities.max() or 1.0
        self._added_count += len(actions)

    def draw_indices(
        self, count: int, importance_exponent: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw indices in proportion to their priority, and return them with the weights that correct that bias."""
        indices = rng.choice(len(self.priorities), count, p=self.priorities / self.priorities.sum())
        weights = self.priorities[indices] ** -importance_exponent
        return indices, (weights / weights.max()).astype(np.float32)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        """Set the priorities at `indices` from their temporal-difference errors."""
        self.priorities[indices] = (np.abs(td_errors) + PRIORITY_OFFSET) ** PRIORITY_EXPONENT
