"""The stopping rule of adaptive dynamic termination (ADT), whose network predicts the best step so far."""

from dataclasses import dataclass, field

import numpy as np

STEP_UNIT = 0.01  # the termination network's output is the step index times this
CONVERGENCE_COUNT = 3  # this many equal consecutive predictions end a search


@dataclass
class TerminationHistory:
    """The step indices that the termination network has predicted during a search."""

    predictions: list[int] = field(default_factory=list)

    @property
    def chosen_index(self) -> int:
        """The latest prediction, or the initial step if there is none."""
        return self.predictions[-1] if self.predictions else 0

    @property
    def has_converged(self) -> bool:
        return self.predictions[-CONVERGENCE_COUNT:].count(self.chosen_index) == CONVERGENCE_COUNT

    def record_termination_step(self, output: float, step: int) -> None:
        """Record the network's `output` for the Q-values up to and including `step`."""
        self.predictions.append(int(np.clip(round(output / STEP_UNIT), 0, step)))


def list_termination_steps(max_step_count: int, adt: bool) -> list[int]:
    """List the steps at which the termination network runs: the last, and with `adt` every second step."""
    return [step for step in range(1, max_step_count + 1) if step == max_step_count or (adt and step % 2 == 0)]
