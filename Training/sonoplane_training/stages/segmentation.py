"""The stages of the segmentation aligner: `localizer` and `segmenter`."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from sonoplane.inference.alignment.grids import CROP_SHAPE
from sonoplane.inference.alignment.heatmaps import group_landmarks
from sonoplane_training.datasets.segmentation_batches import build_batch
from sonoplane_training.datasets.segmentation_crops import LOCALIZER_SHAPE, Crop
from sonoplane_training.loop import Losses
from sonoplane_training.losses.segmentation import compute_segmentation_losses
from sonoplane_training.networks.segmentation_unet import SegmentationUNet
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.volume_recipe import VolumeRecipe

FINE_TUNING_LEARNING_RATE = 3e-4


def train_localizer(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the network that predicts the mask and landmarks in the whole scan."""
    _train_network(recipe, run, "localizer", recipe.crop_sampler.draw_localizer_crop, LOCALIZER_SHAPE)


def train_segmenter(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the network that predicts the mask, landmarks and presence of the organ in an aligned crop."""
    _train_network(recipe, run, "segmenter", recipe.crop_sampler.draw_segmenter_crop, CROP_SHAPE)


def _train_network(
    recipe: VolumeRecipe,
    run: TrainingRun,
    name: str,
    draw_crop: Callable[[np.random.Generator], Crop],
    shape: tuple[int, int, int],
) -> None:
    build_network = partial(SegmentationUNet, len(recipe.anatomy.structures), len(group_landmarks(recipe.anatomy)))
    network = recipe.create_network(run, name, build_network, SegmentationUNet.PARTIAL_LAYERS)
    teacher = copy.deepcopy(network).to(recipe.device).eval() if recipe.start_set else None

    def compute_losses(rng: np.random.Generator) -> Losses:
        crops = [draw_crop(rng) for _ in range(recipe.options.batch_size)]
        return compute_segmentation_losses(network, build_batch(crops, shape, recipe.device, rng), teacher)

    torch.backends.cudnn.benchmark = True
    schedule = recipe.build_schedule(name, FINE_TUNING_LEARNING_RATE if recipe.start_set else None)
    run.fit_network(network, compute_losses, schedule)
    run.export_network(network, name, (torch.randn(2, 32, 48, 32),), dynamic_axes=(0, 1, 2, 3))
