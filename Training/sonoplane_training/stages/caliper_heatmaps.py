"""Initialisation, training and export of a heatmap network."""

from typing import Any

import numpy as np
import torch
from torch import nn

from sonoplane.core.errors import InputError
from sonoplane.inference.runtime import ModelSet
from sonoplane.readers.labels import NO_VIEW
from sonoplane_training.datasets.image_cases import CaseSampler
from sonoplane_training.datasets.image_samples import HeatmapTask
from sonoplane_training.losses.caliper_heatmaps import HeatmapLoss, fit_dod_directions
from sonoplane_training.networks.caliper_heatmaps import HeatmapNetwork
from sonoplane_training.networks.image_backbones import BACKBONE_BUILDERS
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.caliper_options import CaliperOptions


def initialize_image_network(run: TrainingRun, network: nn.Module, name: str) -> None:
    """Load the start weights of the network `name`, if there are any, and use the faster channels-last layout."""
    run.initialize_network(network, name)
    network.to(memory_format=torch.channels_last)


def export_image_network(run: TrainingRun, network: nn.Module, name: str, input_shape: tuple[int, int]) -> None:
    """Write `<name>.onnx` for single-channel inputs of `input_shape` (rows, columns) and any batch size."""
    run.export_network(network, name, (torch.rand(2, 1, *input_shape),))


class HeatmapTrainer:
    """A heatmap network in training, with the manifest settings that inference needs to decode its outputs.

    Args:
        run: Supplies the start weights and their settings, when fine-tuning.
        options: The options of the run.
        name: The network's name in its model set.
        task: Its outputs and samples.
        sampler: The cases that determine DOD's directions and whether the classifier is trained.
    """

    def __init__(
        self, run: TrainingRun, options: CaliperOptions, name: str, task: HeatmapTask, sampler: CaseSampler
    ) -> None:
        self._options, self._name, self._task = options, name, task
        self._settings = self._fit_settings(sampler) if options.backbone_name else self._read_settings(run)
        torch.manual_seed(options.seed)
        self.network = HeatmapNetwork(
            self._settings["backbone"], *task.output_counts, pretrained=not options.is_fine_tuning
        )
        initialize_image_network(run, self.network, name)
        # A classifier that is fine-tuned on a subset of the views would forget the other views.
        missing_views = set(task.class_names) - {NO_VIEW} - {case.views[0] for case in sampler.cases}
        if options.is_fine_tuning and len(task.class_names) > 1 and missing_views:
            self.network.freeze_classifier()

    def fit_network(self, run: TrainingRun, sampler: CaseSampler, checkpoint_name: str) -> None:
        """Train on the cases of `sampler`, with the schedule of `checkpoint_name`."""
        options = self._options
        directions = {name: np.array(direction) for name, direction in self._settings["pairs"].items()}
        loss = HeatmapLoss(self.network, self._task, sampler, directions, options.saf_steepness, options.device)
        run.fit_network(self.network, loss.compute_losses, options.build_schedule(checkpoint_name), checkpoint_name)

    def export_network(self, run: TrainingRun, input_shape: tuple[int, int]) -> None:
        """Write the network, for inputs of `input_shape` (rows, columns), and its settings."""
        export_image_network(run, self.network, self._name, input_shape)
        run.update_settings({self._name: self._settings})

    def _fit_settings(self, sampler: CaseSampler) -> dict[str, Any]:
        directions = fit_dod_directions(self._task, sampler)
        return {
            "backbone": self._options.backbone_name,
            "saf_a": self._options.saf_steepness,
            "pairs": {name: direction.round(4).tolist() for name, direction in directions.items()},
            "classes": list(self._task.class_names),
        }

    def _read_settings(self, run: TrainingRun) -> dict[str, Any]:
        base_set = ModelSet(run.config.base_set_directory)
        if (backbone_name := base_set.get_setting(self._name, "backbone")) not in BACKBONE_BUILDERS:
            raise InputError(
                f"{base_set.directory}: the setting {self._name}.backbone is {backbone_name!r}; "
                f"expected one of {', '.join(BACKBONE_BUILDERS)}"
            )
        return base_set.get_setting(self._name) | {"saf_a": self._options.saf_steepness}
