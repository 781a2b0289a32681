"""The stages of the plane search: `encoder`, `agent` and `termination`."""

from functools import partial

import numpy as np
import torch

from sonoplane.inference.search.episode import ACTION_COUNT
from sonoplane_training.datasets.encoder_batches import draw_encoder_batch
from sonoplane_training.datasets.search_traces import record_search_traces
from sonoplane_training.loop import Losses
from sonoplane_training.losses.dqn import DqnLearner
from sonoplane_training.losses.encoder import compute_encoder_losses
from sonoplane_training.losses.termination import MASK_START_MARGIN, WARM_START_MARGIN, compute_termination_losses
from sonoplane_training.networks.agent import Agent
from sonoplane_training.networks.termination import TerminationNetwork
from sonoplane_training.onnx_files import load_weights
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.volume_recipe import FINE_TUNING_LEARNING_RATE, VolumeRecipe

TERMINATION_BATCH_SIZE = 100


def train_encoder(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Pre-train the agent's encoder to regress the error of a plane."""
    size = recipe.size
    agent = recipe.create_network(run, "agent", partial(Agent, len(recipe.anatomy.planes), size), Agent.PARTIAL_LAYERS)

    def compute_losses(rng: np.random.Generator) -> Losses:
        batch = draw_encoder_batch(
            recipe.sampler, size.encoder_batch_size, size.slice_pixels, agent.encoder.grid_size, recipe.device, rng
        )
        return compute_encoder_losses(agent.encoder, batch)

    run.fit_network(agent.encoder, compute_losses, recipe.build_schedule("encoder"))
    _export_agent(recipe, run, agent)


def train_agent(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the agent's dueling head by DQN, on the exported encoder."""
    torch.manual_seed(recipe.options.seed)
    agent = Agent(len(recipe.anatomy.planes), recipe.size)
    load_weights(agent, run.get_network_path("agent"), Agent.PARTIAL_LAYERS)
    schedule = recipe.build_schedule("agent", FINE_TUNING_LEARNING_RATE)
    learner = DqnLearner(agent, recipe.sampler, schedule.step_count, recipe.device)
    run.fit_network(agent.head, learner.compute_losses, schedule)
    _export_agent(recipe, run, agent)


def train_termination(recipe: VolumeRecipe, run: TrainingRun) -> None:
    """Train the termination network on searches of the exported agent."""
    network = recipe.create_network(run, "termination", TerminationNetwork)
    search_rng = np.random.default_rng([recipe.options.seed, 3])
    traces = record_search_traces(recipe.sampler, run.load_model_set(), recipe.count_searches(minimum=3), search_rng)
    margin = MASK_START_MARGIN if recipe.anatomy.cavity else WARM_START_MARGIN
    run.fit_network(
        network,
        lambda rng: compute_termination_losses(
            network, traces.draw_batch(TERMINATION_BATCH_SIZE, recipe.device, rng), margin
        ),
        recipe.build_schedule("termination"),
    )
    examples = torch.randn(2, 9, ACTION_COUNT), torch.tensor([0.0, 1.0])
    run.export_network(network, "termination", examples, dynamic_axes=(0, 1))


def _export_agent(recipe: VolumeRecipe, run: TrainingRun, agent: Agent) -> None:
    slices = torch.randn(2, 3, recipe.size.slice_pixels, recipe.size.slice_pixels)
    run.export_network(agent, "agent", (slices, torch.tensor([0, len(recipe.anatomy.planes) - 1])))
