"""The loss of a heatmap network: endpoint heatmaps, the contour's mask and the class."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sonoplane.inference.calipers.heatmaps import LOGIT_SCALE
from sonoplane.inference.calipers.sampling import HEATMAP_STRIDE
from sonoplane.readers.labels import NO_VIEW
from sonoplane_training.datasets.image_augmentation import augment_images
from sonoplane_training.datasets.image_cases import CaseSampler
from sonoplane_training.datasets.image_samples import HeatmapTask, ImageSample
from sonoplane_training.loop import Losses, to_tensor
from sonoplane_training.losses.saf import compute_pair_loss, fit_dod_direction, order_endpoints, render_heatmaps
from sonoplane_training.networks.caliper_heatmaps import HeatmapNetwork

DOD_SAMPLE_COUNT = 600


def fit_dod_directions(task: HeatmapTask, sampler: CaseSampler) -> dict[str, np.ndarray]:
    """Fit DOD's unit direction (x, y) in the network's input, by caliper name. An unlabelled caliper gets (1, 0)."""
    samples = task.draw_samples(sampler, np.random.default_rng(0), DOD_SAMPLE_COUNT)
    directions = {}
    for name in task.caliper_names:
        calipers = [sample.calipers[name] for sample in samples if name in sample.calipers]
        # The position of a short caliper in the image says nothing about the order of its endpoints.
        centered_calipers = np.array([endpoints - endpoints.mean(axis=0) for endpoints in calipers])
        directions[name] = fit_dod_direction(centered_calipers) if calipers else np.array([1.0, 0.0])
    return directions


@dataclass(frozen=True)
class HeatmapLoss:
    """Draws batches for a heatmap network and computes its losses.

    Attributes:
        network: The network in training.
        task: Its outputs and samples.
        sampler: Its cases.
        dod_directions: Order the endpoints of each caliper.
        saf_steepness: SAF's a, or None for the mean squared error alone.
        device: The device of `network`.
        gate_states: Whether SAF's gate was open, for each caliper of each batch so far.
    """

    network: HeatmapNetwork
    task: HeatmapTask
    sampler: CaseSampler
    dod_directions: dict[str, np.ndarray]
    saf_steepness: float | None
    device: str
    gate_states: list[bool] = field(default_factory=list)

    def compute_losses(self, rng: np.random.Generator) -> Losses:
        """Draw a batch with `rng`, and compute its weighted losses."""
        samples = self.task.draw_samples(self.sampler, rng, self.task.batch_size)
        images = augment_images(to_tensor([sample.pixels for sample in samples], "cpu")[:, None])
        heatmaps, logits = self.network(images.to(self.device))
        losses = {"endpoints": 2 * self._compute_endpoint_loss(heatmaps, samples)}
        losses["gate"] = heatmaps.new_tensor(float(any(self.gate_states[-1:])))  # for the progress bar; no gradient
        if masks := {index: sample.mask for index, sample in enumerate(samples) if sample.mask is not None}:
            mask_logits, target_masks = LOGIT_SCALE * heatmaps[list(masks), -1], list(masks.values())
            losses["mask"] = 8 * binary_cross_entropy_with_logits(mask_logits, to_tensor(target_masks, self.device))
        if len(self.task.class_names) > 1:
            losses["class"] = self._compute_class_loss(logits, samples)
        return losses

    def _compute_endpoint_loss(self, heatmaps: Tensor, samples: list[ImageSample]) -> Tensor:
        shape, sigma = (heatmaps.shape[2], heatmaps.shape[3]), self.task.heatmap_sigma
        # Every labelled caliper has equal weight, and predicting zero for it costs 1.
        weight = shape[0] * shape[1] / (2 * np.pi * sigma**2 * self.task.batch_size)
        loss = heatmaps.new_zeros(())
        for name, direction in self.dod_directions.items():
            predicted = heatmaps[:, 2 * self.task.caliper_names.index(name) :][:, :2]
            if labelled_indices := [index for index, sample in enumerate(samples) if name in sample.calipers]:
                calipers = [order_endpoints(samples[index].calipers[name], direction) for index in labelled_indices]
                targets = [render_heatmaps((points + 0.5) / HEATMAP_STRIDE - 0.5, shape, sigma) for points in calipers]
                pair_loss, is_gate_open = compute_pair_loss(
                    predicted[labelled_indices], to_tensor(targets, self.device), self.saf_steepness
                )
                loss = loss + weight * len(labelled_indices) * pair_loss
                self.gate_states.append(is_gate_open)
            absent_indices = [index for index, sample in enumerate(samples) if name in sample.absent_calipers]
            loss = loss + weight * predicted[absent_indices].square().mean((2, 3)).sum()
        return loss

    def _compute_class_loss(self, logits: Tensor, samples: list[ImageSample]) -> Tensor:
        """Compute the cross-entropy of each sample's set of candidate classes, with label smoothing."""
        class_names = self.task.class_names
        candidates = [[view if view in class_names else NO_VIEW for view in sample.views] for sample in samples]
        candidate_mask = to_tensor([np.isin(class_names, names) for names in candidates], self.device)
        log_probabilities = logits.log_softmax(1)
        log_likelihood = log_probabilities.masked_fill(candidate_mask == 0, -1e4).logsumexp(1).mean()
        return -0.6 * (log_likelihood + 0.03 * log_probabilities.mean())
