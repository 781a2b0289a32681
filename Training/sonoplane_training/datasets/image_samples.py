"""Training samples of the heatmap networks, and the random sampling grids of whole frames and whole organs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sonoplane.core.ellipse import build_rotation_2d
from sonoplane.inference.calipers.heatmaps import render_soft_mask
from sonoplane.inference.calipers.sampling import SamplingGrid
from sonoplane.readers.labels import NO_VIEW
from sonoplane_training.datasets.image_cases import CaseSampler, ImageCase


@dataclass(frozen=True, eq=False)
class ImageSample:
    """A network input with its labels.

    Attributes:
        pixels: Intensities from 0 to 1, of shape (rows, columns).
        views: The candidate views, of which exactly one is correct.
        mask: 1 inside the organ's contour, at the heatmaps' resolution; None if the contour is unknown.
        calipers: Endpoints of shape (2, 2), as (column, row) in `pixels`, by measurement name.
        absent_calipers: The calipers whose heatmaps must be zero.
    """

    pixels: np.ndarray
    views: tuple[str, ...]
    mask: np.ndarray | None
    calipers: dict[str, np.ndarray]
    absent_calipers: tuple[str, ...]


@dataclass(frozen=True)
class HeatmapTask:
    """The outputs of a heatmap network, and the sampling of its inputs.

    Attributes:
        caliper_names: Each has two output channels, in this order. The last channel is the contour's mask.
        class_names: In the order of the logits.
        draw_sample: Draws a randomly augmented sample from a case.
        heatmap_sigma: The standard deviation of the target heatmaps, in heatmap pixels.
        batch_size: The samples per training step.
    """

    caliper_names: tuple[str, ...]
    class_names: tuple[str, ...]
    draw_sample: Callable[[ImageCase, np.random.Generator], ImageSample]
    heatmap_sigma: float = 1.5
    batch_size: int = 16

    @property
    def output_counts(self) -> tuple[int, int]:
        """The network's heatmap count and class count."""
        return 2 * len(self.caliper_names) + 1, len(self.class_names)

    def draw_samples(self, sampler: CaseSampler, rng: np.random.Generator, sample_count: int) -> list[ImageSample]:
        """Draw `sample_count` cases from `sampler`, and a sample from each."""
        return [self.draw_sample(case, rng) for case in sampler.sample_cases(rng, sample_count)]


def jitter_grid(
    grid: SamplingGrid, rng: np.random.Generator, angle: float, log_zoom_std: float, shift_std_px: float
) -> SamplingGrid:
    """Rotate `grid` by `angle` radians, mirror it with probability 0.5, and zoom and shift it at random."""
    scale_factors = np.exp(log_zoom_std * rng.normal() + 0.05 * rng.normal(size=2)) * [rng.choice([-1, 1]), 1]
    return grid.transform(build_rotation_2d(angle) * scale_factors, shift_std_px * rng.normal(size=2))


def build_sample(case: ImageCase, grid: SamplingGrid) -> ImageSample:
    """Resample the image and the labels of `case` on `grid`."""
    mask = None if case.contour is None else render_soft_mask(case.contour, grid.downsample())
    calipers = {name: grid.to_grid_points(endpoints) for name, endpoints in case.calipers.items()}
    return ImageSample(grid.sample_image(case.image), case.views, mask, calipers, case.absent_calipers)


def draw_frame_grid(case: ImageCase, rng: np.random.Generator, angle: float) -> SamplingGrid:
    """Draw a grid like those of inference: on the whole frame or on the organ, rotated by `angle` radians."""
    if rng.random() < 0.4:
        return jitter_grid(SamplingGrid.from_image(case.image).transform(1.05 * np.eye(2)), rng, angle, 0.17, 7)
    if case.contour is not None:
        return jitter_grid(SamplingGrid.from_contour(case.contour), rng, angle, 0.1, 4)
    if case.calipers:
        return jitter_grid(SamplingGrid.from_line(next(iter(case.calipers.values()))), rng, angle, 0.15, 6)
    return jitter_grid(SamplingGrid.from_image_center(case.image), rng, angle, 0.12, 6)


def draw_negative_sample(case: ImageCase, rng: np.random.Generator, caliper_names: tuple[str, ...]) -> ImageSample:
    """Fill the scan sector of `case` with magnified tissue or with noise, as the public data has few negatives."""
    frame_grid = jitter_grid(SamplingGrid.from_image(case.image), rng, 0.2 * rng.normal(), 0.1, 5)
    sector_mask = frame_grid.sample_image(case.image) > 0.02
    tissue_grid = jitter_grid(frame_grid.transform(0.14 * np.eye(2)), rng, 0.5 * rng.normal(), 0.2, 120)
    pixels = tissue_grid.sample_image(case.image)
    if rng.random() < 0.4:
        pixels = rng.uniform(0, 0.3) * rng.rayleigh(size=sector_mask.shape) * (pixels if rng.random() < 0.5 else 1)
    return ImageSample(pixels * sector_mask, (NO_VIEW,), np.zeros(frame_grid.downsample().shape), {}, caliper_names)
