"""The optimisation loop that every network shares: seeded, resumable, on a CPU or CUDA."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

Losses = dict[str, Tensor]
LossFunction = Callable[[np.random.Generator], Losses]
CHECKPOINT_INTERVAL_S = 30


@dataclass(frozen=True)
class Schedule:
    """The length, optimiser settings, seed and device of one optimisation."""

    step_count: int
    learning_rate: float = 2e-3
    weight_decay: float = 0.02
    seed: int = 0
    device: str = "cpu"

    def compute_learning_rate(self, step: int) -> float:
        """Compute the rate at `step`: a warm-up over the first 3 %, a plateau, and linear decay over the last 60 %."""
        warmup_step_count = math.ceil(0.03 * self.step_count)
        decay = (self.step_count - step) / (0.6 * self.step_count)
        return self.learning_rate * min((step + 1) / warmup_step_count, 1.0, decay)


def fit_network(
    network: nn.Module, compute_losses: LossFunction, schedule: Schedule, checkpoint_path: Path | None = None
) -> int:
    """Minimise the sum of the losses, and leave `network` in evaluation mode.

    Args:
        network: The module whose trainable parameters are optimised.
        compute_losses: Draws one batch and returns its named losses. Each step has a separately seeded generator, so
            a resumed run draws the same batches as an uninterrupted one.
        schedule: The step count and optimiser settings.
        checkpoint_path: The file to resume from and to save to, or None for no checkpoints.

    Returns:
        The number of steps that this call trained, which excludes those restored from the checkpoint.
    """
    network.to(schedule.device).train()
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, betas=(0.9, 0.99), fused=True)
    first_step = 0
    if checkpoint_path and checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=schedule.device, weights_only=True)
        network.load_state_dict(checkpoint["network"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first_step = checkpoint["steps"]
    mean_losses: dict[str, float] = {}
    last_save_time = time.monotonic()
    title = checkpoint_path.stem if checkpoint_path else type(network).__name__
    steps = range(first_step, schedule.step_count)
    progress = tqdm(steps, title, schedule.step_count, initial=first_step, mininterval=10)
    for step in progress:
        torch.manual_seed(schedule.seed * 1_000_003 + step)
        optimizer.param_groups[0]["lr"] = schedule.compute_learning_rate(step)
        losses = compute_losses(np.random.default_rng([schedule.seed, step]))
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(parameters, 2.0, error_if_nonfinite=True)
        optimizer.step()
        for name, loss in losses.items():
            mean_losses[name] = 0.98 * mean_losses.get(name, loss.item()) + 0.02 * loss.item()
        progress.set_postfix(mean_losses, refresh=False)
        is_save_due = step + 1 == schedule.step_count or time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_S
        if checkpoint_path and is_save_due:
            _save_checkpoint(checkpoint_path, network, optimizer, step + 1)
            last_save_time = time.monotonic()
    network.eval()
    return len(steps)


def _save_checkpoint(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, step_count: int) -> None:
    """Replace the checkpoint atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_suffix(".partial")
    state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "steps": step_count}
    torch.save(state, partial_path)
    partial_path.replace(path)


def enable_mixed_precision(device: str) -> torch.autocast:
    """Return a bfloat16 context for a forward pass.

    It is enabled only with hardware support, where it doubles the speed. Emulated bfloat16 is slow.
    """
    device_type = torch.device(device).type
    is_native = torch.cuda.is_bf16_supported() if device_type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device_type, torch.bfloat16, enabled=is_native)


def to_tensor(values: Any, device: str | torch.device) -> Tensor:
    """Copy an array or nested sequence to a float32 tensor on `device`."""
    return torch.from_numpy(np.array(values, dtype=np.float32)).to(device)
