"""The `lengths` stage, for the two-point measurements that neither a 2D view nor a mask provides."""

from functools import partial

import torch

from sonoplane.inference.calipers.custom_lengths import SLICE_SHAPE, list_custom_lengths
from sonoplane_training.datasets.length_batches import compute_principal_directions, draw_length_batch
from sonoplane_training.losses.lengths import compute_length_losses
from sonoplane_training.networks.length_unet import LengthUNet
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.volume_recipe import VolumeRecipe


def train_lengths(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the endpoint network, unless the anatomy has no custom measurement."""
    if not (names := list_custom_lengths(recipe.anatomy)):
        return
    network = recipe.create_network(run, "lengths", partial(LengthUNet, len(names)), LengthUNet.PARTIAL_LAYERS)
    draw_batch = partial(draw_length_batch, recipe.sampler, compute_principal_directions(recipe.sampler), recipe.device)
    # A measurement that the start set lacks needs the full schedule, even during fine-tuning.
    is_new = recipe.start_set is None or recipe.start_set.settings.get("lengths") != names
    schedule = recipe.build_full_schedule("lengths") if is_new else recipe.build_schedule("lengths")
    run.fit_network(network, lambda rng: compute_length_losses(network, draw_batch(rng)), schedule)
    run.export_network(network, "lengths", (torch.randn(2, *SLICE_SHAPE),))
