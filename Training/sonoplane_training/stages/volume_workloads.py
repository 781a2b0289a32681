"""The amount of training for each network size, and for fine-tuning, at `--effort 1`."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """The amount of training at `--effort 1`.

    Attributes:
        step_counts: The optimiser steps, by stage name.
        search_count: The volumes that the agent searches for the termination stage.
        warped_copy_count: The warped copies that are made of a small dataset.
    """

    step_counts: Mapping[str, int]
    search_count: int
    warped_copy_count: int


# The steps of each stage: for fine-tuning, on the short schedule, and on the long schedule.
_STEP_COUNTS = {
    "finder": (200, 1200, 3000),
    "pose": (500, 4000, 11000),
    "landmarks": (440, 2200, 9500),
    "decoys": (150, 900, 1500),
    "localizer": (200, 5000, 20000),
    "segmenter": (300, 5000, 20000),
    "encoder": (1000, 6000, 21500),
    "agent": (300, 2000, 6000),
    "termination": (200, 600, 1500),
    "lengths": (300, 1500, 3000),
}


def _select_step_counts(column: int) -> dict[str, int]:
    return {stage_name: counts[column] for stage_name, counts in _STEP_COUNTS.items()}


FINE_TUNING_WORKLOAD = Workload(_select_step_counts(0), search_count=24, warped_copy_count=30)
_SHORT_WORKLOAD = Workload(_select_step_counts(1), search_count=120, warped_copy_count=100)
_LONG_WORKLOAD = Workload(_select_step_counts(2), search_count=330, warped_copy_count=150)
WORKLOADS = {"small": _SHORT_WORKLOAD, "standard": _LONG_WORKLOAD, "paper": _LONG_WORKLOAD}  # by network size


def scale_count(count: int, step_multiplier: float, minimum: int = 2) -> int:
    """Multiply a number of steps or samples by `--effort`, and round it to at least `minimum`."""
    return max(minimum, round(count * step_multiplier))
