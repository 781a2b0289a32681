"""Zhou 2023: paired heatmaps, dynamic orientation determination (DOD) and the swoosh activation function (SAF)."""

import warnings
from math import log

import numpy as np
import torch
from torch import Tensor

SAF_OFFSET = 0.001  # the minimum of (a x + 1 / (b x))^c
GATE_FACTOR = 0.1475  # times the pair term's optimum: the paper's 0.0009 on the paper's heatmaps
EM_ITERATION_COUNT = 29


def render_heatmaps(points: np.ndarray, shape: tuple[int, int], sigma: float) -> np.ndarray:
    """Render a Gaussian with a peak of 1, truncated at 3 `sigma`, for each point.

    Args:
        points: Array of shape (n, 2), as (column, row) in heatmap pixels.
        shape: The row and column counts of a heatmap.
        sigma: The standard deviation in heatmap pixels.

    Returns:
        A float32 array of shape (n, rows, columns).
    """
    profiles = []
    for axis, length in enumerate(shape[::-1]):
        distance = (np.arange(length) - points[:, axis, None]) / sigma
        profiles.append(np.exp(-(distance**2) / 2) * (np.abs(distance) <= 3))
    return (profiles[1][:, :, None] * profiles[0][:, None]).astype(np.float32)


def fit_dod_direction(endpoints: np.ndarray) -> np.ndarray:
    """Fit DOD's direction, which joins the two means of a Gaussian mixture of all endpoints.

    The mixture is initialised from the endpoints' order along their principal axis, so it needs no seed.

    Args:
        endpoints: Array of shape (calipers, 2, 2), as (x, y) in pixels.

    Returns:
        A unit vector (x, y) whose larger component is positive.
    """
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and fine-tuning does not need it
    from sklearn.mixture import GaussianMixture

    spans = endpoints[:, 1] - endpoints[:, 0]
    principal_axis = np.linalg.eigh(spans.T @ spans)[1][:, -1]
    clusters = np.stack([order_endpoints(pair, principal_axis) for pair in endpoints], axis=1)
    mixture = GaussianMixture(
        n_components=2,
        weights_init=[0.5, 0.5],
        means_init=clusters.mean(axis=1),
        precisions_init=[np.linalg.inv(np.cov(cluster.T, bias=True) + np.eye(2)) for cluster in clusters],
        reg_covar=1,
        tol=0,
        max_iter=EM_ITERATION_COUNT,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # tol=0 fixes the iteration count
        first_mean, second_mean = mixture.fit(endpoints.reshape(-1, 2)).means_
    direction = (second_mean - first_mean) / np.linalg.norm(second_mean - first_mean)
    return direction * np.sign(direction[np.argmax(np.abs(direction))])


def order_endpoints(endpoints: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Sort `endpoints`, of shape (2, 2), by their projection on `direction`. A tie keeps the given order."""
    return endpoints[np.argsort(endpoints @ direction, kind="stable")]


def compute_saf_coefficients(optimum: float, steepness: float) -> tuple[float, float]:
    """Compute b, which puts SAF's minimum at `optimum` (x0), and c, which makes it zero for `steepness` (a).

    Raises:
        ValueError: If 2 * `steepness` * `optimum` is not between 0 and 1.
    """
    if not 0 < 2 * steepness * optimum < 1:
        raise ValueError(f"SAF requires 0 < 2 * steepness * optimum < 1, got {steepness=} and {optimum=}")
    return 1 / (steepness * optimum**2), log(SAF_OFFSET) / log(2 * steepness * optimum)


def compute_saf(mse: Tensor, optimum: float, steepness: float) -> Tensor:
    """Compute SAF elementwise. It is zero where `mse` equals `optimum`."""
    b, c = compute_saf_coefficients(optimum, steepness)
    mse = mse.clamp_min(1e-3 * optimum)  # SAF has a pole at 0
    return (steepness * mse + 1 / (b * mse)) ** c - SAF_OFFSET


def compute_pair_loss(predicted: Tensor, target: Tensor, steepness: float | None) -> tuple[Tensor, bool]:
    """Compute the paper's loss on pairs of heatmaps.

    Each optimum is computed from `target`, so it is correct for any heatmap size and for overlapping heatmaps.

    Args:
        predicted: Heatmaps of shape (calipers, 2, rows, columns).
        target: The reference heatmaps, of the same shape.
        steepness: SAF's a, or None for the mean squared error alone.

    Returns:
        The scalar loss, and whether SAF's gate was open.
    """
    loss = 2 * (predicted - target).square().mean()
    if steepness is None or loss.item() / 2 >= GATE_FACTOR * 2 * target.square().mean().item():
        return loss, False
    for mse, optimum in zip(_compute_saf_inputs(predicted), _compute_saf_inputs(target), strict=True):
        loss = loss + compute_saf(mse, optimum.item(), steepness)
    return loss, True


def _compute_saf_inputs(pairs: Tensor) -> Tensor:
    """Compute the MSE between the two heatmaps, and between each heatmap and zero."""
    first, second = pairs.unbind(1)
    return torch.stack([first - second, first, second]).square().mean((1, 2, 3))
