"""The state that the stages of `sonoplane-train planes` share: options, data, network size and schedules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.errors import InputError
from sonoplane.inference.runtime import ModelSet
from sonoplane.simulation.phantom import SIMULATED_ORGANS
from sonoplane_training.datasets.segmentation_cases import SegmentationCase
from sonoplane_training.datasets.segmentation_crops import CropSampler
from sonoplane_training.datasets.volume_cases import CaseSampler
from sonoplane_training.datasets.volume_dataset import VolumeDataset
from sonoplane_training.loop import Schedule
from sonoplane_training.networks.sizes import NETWORK_SIZES
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.volume_workloads import FINE_TUNING_WORKLOAD, WORKLOADS, scale_count

LEARNING_RATE, FINE_TUNING_LEARNING_RATE = 3e-3, 1e-3
DEFAULT_SIZE_NAME = "small"
REHEARSAL_DATASET_SIZE = 90  # fine-tuning pads a smaller dataset to this many scans with phantoms
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True, kw_only=True)
class VolumeOptions:
    """The options of `sonoplane-train planes`.

    Attributes:
        start_directory: The model directory to fine-tune.
        borrowed_anatomy: The shipped anatomy whose weights initialise a full training.
        size_name: A key of `NETWORK_SIZES`, or None for the default or for that of the fine-tuned networks.
        step_multiplier: Scales the number of steps of every stage.
        seed: Seeds the initial weights and all samples.
        batch_size: The crops per step of the `localizer` and `segmenter` stages.
        device: The torch device.
        licence: The licence of the weights, or "" to derive it from the start weights.
    """

    start_directory: Path | None = None
    borrowed_anatomy: str | None = None
    size_name: str | None = None
    step_multiplier: float = 1.0
    seed: int = 0
    batch_size: int = 4
    device: str = "cpu"
    licence: str = ""


class VolumeRecipe:
    """Derives from a dataset and the options what every stage needs.

    Attributes:
        start_set: The model set that is fine-tuned, or None.
        size: The architecture parameters, whose name is `size_name`.
        sampler: The source of training cases.
        workload: The amount of training before `step_multiplier` is applied.
    """

    def __init__(self, dataset: VolumeDataset, options: VolumeOptions) -> None:
        if options.batch_size < 2:
            raise InputError(f"--batch-size is {options.batch_size}; expected at least 2")
        self.dataset, self.anatomy, self.options, self.device = dataset, dataset.anatomy, options, options.device
        self.start_set = self._load_start_set()
        self.size_name = (
            self.start_set.get_setting("size") if self.start_set else options.size_name or DEFAULT_SIZE_NAME
        )
        if options.size_name not in (None, self.size_name):
            raise InputError(f"--size {options.size_name}: the networks to fine-tune have the size {self.size_name}")
        self.size = NETWORK_SIZES[self.size_name]
        self.workload = FINE_TUNING_WORKLOAD if self.start_set else WORKLOADS[self.size_name]
        warped_copy_count = scale_count(self.workload.warped_copy_count, options.step_multiplier, minimum=0)
        self.sampler = CaseSampler(dataset, options.seed, warped_copy_count, self._count_rehearsal_phantoms())

    @cached_property
    def crop_sampler(self) -> CropSampler:
        """The source of crops for the segmentation stages, which also use incompletely labelled scans."""
        scans = [(entry.volume, entry.labels, entry.scan.is_simulated) for entry in self.dataset.entries]
        scans += [(case.volume, case.labels, True) for case in self.sampler.rehearsal_cases]
        return CropSampler(
            [
                SegmentationCase(volume, labels, self.anatomy, self.device, is_simulated=is_simulated)
                for volume, labels, is_simulated in scans
            ]
        )

    def create_network(
        self, run: TrainingRun, name: str, build_network: Callable[[], Network], partial_layers: Sequence[str] = ()
    ) -> Network:
        """Build the network `name` with seeded random weights, then load any start weights into it."""
        torch.manual_seed(self.options.seed)
        network = build_network()
        run.initialize_network(network, name, partial_layers)
        return network

    def count_steps(self, stage_name: str) -> int:
        """Return the number of optimiser steps of a stage."""
        return scale_count(self.workload.step_counts[stage_name], self.options.step_multiplier)

    def count_searches(self, minimum: int = 2) -> int:
        """Return the number of volumes on which a stage runs the exported networks to collect samples."""
        return scale_count(self.workload.search_count, self.options.step_multiplier, minimum)

    def build_schedule(self, stage_name: str, learning_rate: float | None = None) -> Schedule:
        """Build the schedule of a stage. The default `learning_rate` is lower for fine-tuning."""
        learning_rate = learning_rate or (FINE_TUNING_LEARNING_RATE if self.start_set else LEARNING_RATE)
        return Schedule(self.count_steps(stage_name), learning_rate, seed=self.options.seed, device=self.device)

    def build_full_schedule(self, stage_name: str) -> Schedule:
        """Build the schedule that a stage has without fine-tuning."""
        step_count = scale_count(WORKLOADS[self.size_name].step_counts[stage_name], self.options.step_multiplier)
        return Schedule(step_count, LEARNING_RATE, seed=self.options.seed, device=self.device)

    def _load_start_set(self) -> ModelSet | None:
        if self.options.start_directory is None:
            return None
        if self.options.borrowed_anatomy:
            raise InputError("give --start-from or --borrow, not both")
        directory = self.options.start_directory / self.anatomy.name
        if not directory.is_dir():
            raise InputError(
                f"{directory.parent}: has no {self.anatomy.name} to fine-tune; for a new anatomy use --borrow"
            )
        start_set = ModelSet(directory)
        if start_set.aligner != self.anatomy.aligner:
            raise InputError(
                f"{directory}: aligner is {start_set.aligner!r}, but the definition needs {self.anatomy.aligner!r}; "
                "base the definition on that of this model set"
            )
        return start_set

    def _count_rehearsal_phantoms(self) -> int:
        """Return 0 unless a shipped definition is fine-tuned: the simulator implements only those."""
        name = self.anatomy.name
        if self.start_set and name in SIMULATED_ORGANS and load_anatomy(name).definition == self.anatomy.definition:
            dataset_size = round(REHEARSAL_DATASET_SIZE * min(self.options.step_multiplier, 1))
            return max(0, dataset_size - len(self.dataset.entries))
        return 0
