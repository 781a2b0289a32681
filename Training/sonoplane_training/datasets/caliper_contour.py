"""Training data of the network that refines a coarse head contour."""

from collections.abc import Sequence

import numpy as np

from sonoplane.core.ellipse import Ellipse
from sonoplane.inference.calipers.contour_band import BAND_SHAPE, compute_band_points, sample_band
from sonoplane_training.datasets.image_cases import BRAIN_VIEWS, CaseSampler, ImageCase

BATCH_SIZE = 24


def build_contour_sampler(cases: Sequence[ImageCase]) -> CaseSampler:
    """Weight the heads that have an exact contour equally."""
    return CaseSampler(
        (1, [case for case in cases if case.contour and not case.is_contour_coarse and case.views[0] in BRAIN_VIEWS])
    )


def perturb_contour(contour: Ellipse, rng: np.random.Generator) -> Ellipse:
    """Add errors like those of the view network, and start the contour at either end of its major axis."""
    error = rng.uniform(0.01, 0.045)
    linear = (np.eye(2) + error * rng.normal(size=(2, 2))) * np.exp(0.035 * rng.normal())
    perturbed = Ellipse.from_axes(contour.center + error * contour.radius * rng.normal(size=2), linear @ contour.axes)
    if rng.random() < 0.5:
        return Ellipse(perturbed.center, perturbed.semi_a, perturbed.semi_b, perturbed.angle + np.pi)
    return perturbed


def compute_contour_offsets(reference: Ellipse, initial: Ellipse) -> np.ndarray:
    """Compute how many band columns `reference` lies outside `initial`, at every fourth band row, by secant steps."""
    offsets = np.zeros((BAND_SHAPE[0] // 4, 1))
    for _ in range(3):
        radii, next_radii = reference.compute_relative_radius(
            compute_band_points(initial, offsets + np.array([0, 1]))
        ).T
        offsets += ((1 - radii) / (next_radii - radii))[:, None]
    return offsets[:, 0]


def draw_contour_batch(sampler: CaseSampler, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw bands of shape (batch, rows, columns) along perturbed contours, and target offsets (batch, rows / 4)."""
    bands, offsets = [], []
    for case in sampler.sample_cases(rng, BATCH_SIZE):
        assert case.contour is not None
        initial_contour, row_step = perturb_contour(case.contour, rng), rng.choice([-1, 1])
        bands.append(sample_band(case.image, initial_contour)[::row_step])
        offsets.append(compute_contour_offsets(case.contour, initial_contour)[::row_step])
    return np.array(bands), np.array(offsets)
