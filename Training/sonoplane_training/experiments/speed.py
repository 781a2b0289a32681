"""The papers' networks at their published sizes, with random weights, as baselines for timing."""

from collections.abc import Callable

import torch
from torch import nn

from sonoplane_training.networks.agent import VggEncoder
from sonoplane_training.networks.caliper_heatmaps import HeatmapNetwork
from sonoplane_training.networks.sizes import NETWORK_SIZES

AGENT_PASS_COUNT = 83  # Yang 2021's mean number of steps, summed over its three brain planes


def build_agent_benchmark() -> Callable[[], None]:
    """Return a function that runs Yang 2021's agent, without landmark detection, slicing or termination."""
    return _build_benchmark(VggEncoder(1, NETWORK_SIZES["paper"]), torch.randn(1, 3, 224, 224), AGENT_PASS_COUNT)


def build_hrnet_benchmark(measurement_count: int) -> Callable[[], None]:
    """Return a function that runs Zhou 2023's HRNet-W18 once per measurement."""
    return _build_benchmark(HeatmapNetwork("hrnet", 2, 1), torch.randn(1, 1, 384, 384), measurement_count)


def _build_benchmark(network: nn.Module, example: torch.Tensor, pass_count: int) -> Callable[[], None]:
    network.eval()

    @torch.inference_mode()
    def run_forward_passes(count: int = pass_count) -> None:
        for _ in range(count):
            network(example)

    run_forward_passes(2)  # a warm-up, in which torch selects its kernels
    return run_forward_passes
