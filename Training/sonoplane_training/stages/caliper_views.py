"""The stages of `fetal-views`: the view network, and the network that refines its head contour."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from sonoplane.core.views import ORGANS
from sonoplane.inference.calipers.contour_band import BAND_SHAPE
from sonoplane.inference.calipers.recognition import VIEW_NETWORK
from sonoplane.inference.calipers.sampling import FRAME_SHAPE
from sonoplane_training.datasets.caliper_contour import build_contour_sampler
from sonoplane_training.datasets.image_cases import ImageCase, ImageDataset, pseudo_label_heads
from sonoplane_training.datasets.image_views import (
    VIEW_TASK,
    build_view_sampler,
    crop_negative_cases,
    trim_contour_at_occiput,
)
from sonoplane_training.losses.caliper_contour import compute_contour_losses
from sonoplane_training.networks.caliper_contour import ContourNetwork
from sonoplane_training.runner import Stage, TrainingRun
from sonoplane_training.stages.caliper_heatmaps import HeatmapTrainer, export_image_network, initialize_image_network
from sonoplane_training.stages.caliper_options import CaliperOptions

CONTOUR_NETWORK = str(ORGANS["head"].contour_network)


def select_view_dataset(dataset: ImageDataset) -> ImageDataset | None:
    """Return the cases that train the set, or None if no head has a contour."""
    return dataset if any(case.contour for case in build_view_sampler(dataset).cases) else None


def build_view_stages(dataset: ImageDataset, options: CaliperOptions) -> list[Stage]:
    """Build three rounds of self-training or, for fine-tuning, only the last round."""
    rounds = _SelfTraining(dataset, options)
    last_stage = Stage("last-round", rounds.train_last_round)
    if options.is_fine_tuning:
        return [last_stage]
    return [
        Stage("first-round", rounds.train_first_round),
        Stage("second-round", rounds.train_second_round),
        last_stage,
    ]


class _SelfTraining:
    """Rounds that share both networks. Each later round pseudo-labels the heads with the previous round's weights.

    Without pseudo-labels only the views that have contours would be sampled in close-up, and the network would
    classify by the zoom.
    """

    _contour_network: ContourNetwork
    _view_trainer: HeatmapTrainer

    def __init__(self, dataset: ImageDataset, options: CaliperOptions) -> None:
        self._dataset, self._options = dataset, options

    def train_first_round(self, run: TrainingRun) -> None:
        """Train on the given labels."""
        self._initialize_networks(run)
        self._fit_contour_network(run, self._dataset.real_cases, "rim")
        self._view_trainer.fit_network(run, build_view_sampler(self._dataset), "first-views")
        self._export_networks(run)

    def train_second_round(self, run: TrainingRun) -> None:
        """Train the view network on pseudo-labelled heads too."""
        cases = pseudo_label_heads(self._dataset.real_cases, run.load_model_set())
        self._view_trainer.fit_network(run, build_view_sampler(replace(self._dataset, real_cases=cases)), "views")
        self._export_networks(run)

    def train_last_round(self, run: TrainingRun) -> None:
        """Train both networks with trimmed contours, and with negatives from beside the heads."""
        if self._options.is_fine_tuning:
            self._initialize_networks(run)
            self._export_networks(run)  # a resumed run must pseudo-label with the start weights too
        pseudo_labelled_cases = pseudo_label_heads(self._dataset.real_cases, run.load_model_set())
        cases = [trim_contour_at_occiput(case) for case in pseudo_labelled_cases]
        self._fit_contour_network(run, cases, "last-rim")
        negative_cases = crop_negative_cases(cases, np.random.default_rng(self._options.seed))
        sampler = build_view_sampler(replace(self._dataset, real_cases=cases), negative_cases)
        self._view_trainer.fit_network(run, sampler, "last-views")
        self._export_networks(run)

    def _initialize_networks(self, run: TrainingRun) -> None:
        torch.manual_seed(self._options.seed)
        self._contour_network = ContourNetwork()
        initialize_image_network(run, self._contour_network, CONTOUR_NETWORK)
        sampler = build_view_sampler(self._dataset)
        self._view_trainer = HeatmapTrainer(run, self._options, VIEW_NETWORK, VIEW_TASK, sampler)

    def _fit_contour_network(self, run: TrainingRun, cases: list[ImageCase], checkpoint_name: str) -> None:
        sampler, schedule = build_contour_sampler(cases), self._options.build_schedule(checkpoint_name)
        if sampler.cases:
            compute_losses = partial(compute_contour_losses, self._contour_network, sampler, schedule.device)
            run.fit_network(self._contour_network, compute_losses, schedule, checkpoint_name)

    def _export_networks(self, run: TrainingRun) -> None:
        export_image_network(run, self._contour_network, CONTOUR_NETWORK, BAND_SHAPE)
        self._view_trainer.export_network(run, FRAME_SHAPE)
