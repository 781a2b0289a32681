"""The stages of the dense pose aligner: `finder`, `pose`, `landmarks` and `decoys` (hard-negative training)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from sonoplane.inference.alignment.crops import CUBE_SHAPE
from sonoplane.inference.alignment.pose import detect_landmarks, refine_poses
from sonoplane_training.datasets.hard_negatives import mine_hard_negatives
from sonoplane_training.datasets.pose_batches import (
    LANDMARK_CROPS,
    POSE_CROPS,
    CropDistribution,
    draw_finder_batch,
    draw_pose_batch,
)
from sonoplane_training.datasets.volume_cases import VolumeCase
from sonoplane_training.loop import LossFunction
from sonoplane_training.losses.dense_pose import compute_finder_losses, compute_pose_losses
from sonoplane_training.networks.pose_unet import PoseUNet
from sonoplane_training.onnx_files import load_weights
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.volume_recipe import FINE_TUNING_LEARNING_RATE, VolumeRecipe

POSE_FIELD_COUNT = 4  # the displacement's x, y and z, and the logarithm of its expected error
MAX_REFERENCE_CASE_COUNT = 20


def train_finder(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the network that segments the organ coarsely in the whole scan."""
    network = recipe.create_network(run, "finder", partial(PoseUNet, 1, 0, recipe.size.finder_channels))
    run.fit_network(
        network,
        lambda rng: compute_finder_losses(network, draw_finder_batch(recipe.sampler, recipe.device, rng)),
        recipe.build_schedule("finder"),
    )
    _export_unet(run, network, "finder")


def train_pose(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the network that refines a pose from a distant initial estimate."""
    network = recipe.create_network(run, "pose", partial(_build_pose_network, recipe))
    run.fit_network(network, _build_loss_function(recipe, network, POSE_CROPS), recipe.build_schedule("pose"))
    _export_unet(run, network, "pose")


def train_landmarks(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the network for the fine pose and the landmarks. Unless it is fine-tuned, it starts from `pose`."""
    network = recipe.create_network(run, "landmarks", partial(_build_landmark_network, recipe), PoseUNet.PARTIAL_LAYERS)
    if recipe.start_set is None:
        load_weights(network, run.get_network_path("pose"), PoseUNet.HEATMAP_LAYERS)
    run.fit_network(network, _build_loss_function(recipe, network, LANDMARK_CROPS), recipe.build_schedule("landmarks"))
    _export_unet(run, network, "landmarks")
    _record_reference_fit(recipe, run)


def train_on_hard_negatives(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Continue training `pose` and `landmarks`, with the wrong poses that they accept as negatives.

    Neither is exported until both have finished, so that a resumed run mines the same hard negatives.
    """
    networks = {"pose": _build_pose_network(recipe), "landmarks": _build_landmark_network(recipe)}
    for name, network in networks.items():
        load_weights(network, run.get_network_path(name), PoseUNet.PARTIAL_LAYERS)
    rng = np.random.default_rng([recipe.options.seed, 4])
    hard_negatives = mine_hard_negatives(recipe.sampler, run.load_model_set(), 2 * recipe.count_searches(), rng)
    schedule = recipe.build_schedule("decoys", FINE_TUNING_LEARNING_RATE)
    for (name, network), distribution in zip(networks.items(), (POSE_CROPS, LANDMARK_CROPS), strict=True):
        compute_losses = _build_loss_function(recipe, network, distribution, hard_negatives)
        run.fit_network(network, compute_losses, schedule, checkpoint_name=f"{name}-decoys")
    for name, network in networks.items():
        _export_unet(run, network, name)
    _record_reference_fit(recipe, run)


def _build_pose_network(recipe: VolumeRecipe) -> PoseUNet:
    return PoseUNet(POSE_FIELD_COUNT, 0, recipe.size.pose_channels)


def _build_landmark_network(recipe: VolumeRecipe) -> PoseUNet:
    return PoseUNet(POSE_FIELD_COUNT, len(recipe.anatomy.landmarks), recipe.size.pose_channels)


def _build_loss_function(
    recipe: VolumeRecipe, network: PoseUNet, distribution: CropDistribution, hard_negatives: Sequence[VolumeCase] = ()
) -> LossFunction:
    draw_batch = partial(draw_pose_batch, recipe.sampler, distribution, hard_negatives, recipe.device)
    return lambda rng: compute_pose_losses(network, draw_batch(rng))


def _export_unet(run: TrainingRun, network: PoseUNet, name: str) -> None:
    run.export_network(network, name, (torch.randn(2, *CUBE_SHAPE),))


def _record_reference_fit(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Store the exported networks' median fit on training scans, which is the engine's reference for a poor fit."""
    anatomy, model_set, fits = recipe.anatomy, run.load_model_set(), []
    for case in (recipe.sampler.real or recipe.sampler.simulated)[:MAX_REFERENCE_CASE_COUNT]:
        (coarse_fit,) = refine_poses(case.volume, anatomy, model_set, [case.pose])
        fine_fit = detect_landmarks(case.volume, anatomy, model_set, case.pose)[0]
        fits.append([(coarse_fit.logit + fine_fit.logit) / 2, fine_fit.error_mm / anatomy.radius_mm])
    logit, relative_error = np.median(fits, axis=0).round(4).tolist()
    run.update_settings({"usual_fit": {"logit": logit, "error": relative_error}})
