"""The heatmaps of a 2D network, and the contours and caliper endpoints in them, to sub-pixel precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonoplane.core.ellipse import Ellipse, fit_ellipse, sample_unit_circle
from sonoplane.core.filters import apply_maximum_filter, fill_holes, interpolate_image, label_components
from sonoplane.inference.arrays import compute_sigmoid, compute_softmax
from sonoplane.inference.calipers.sampling import ImageCrop, SamplingGrid
from sonoplane.inference.runtime import ModelSet

LOGIT_SCALE = 4  # converts the mask output to logits
Flip = tuple[int, int]  # the signs of x and y
NO_FLIPS: list[Flip] = [(1, 1)]
HORIZONTAL_FLIPS: list[Flip] = [(1, 1), (-1, 1)]
ALL_FLIPS: list[Flip] = [(1, 1), (-1, 1), (1, -1), (-1, -1)]


@dataclass(frozen=True, eq=False)
class Heatmaps:
    """A network's outputs, averaged over flips of its input. The methods return image coordinates.

    Attributes:
        grid: The position of the outputs on the image.
        endpoint_heatmaps: A heatmap per endpoint, shape (2, rows, columns), by caliper name.
        mask: Positive inside the organ's contour, shape (rows, columns).
        class_probabilities: By class name.
    """

    grid: SamplingGrid
    endpoint_heatmaps: dict[str, np.ndarray]
    mask: np.ndarray
    class_probabilities: dict[str, float]

    def fit_contour(self) -> Ellipse | None:
        """Fit an ellipse to the boundary of the mask's largest component, except where that leaves the grid."""
        components = label_components(self.mask > 0)
        if not components.any():
            return None
        component = components == 1 + np.argmax(np.bincount(components.ravel())[1:])
        center, rays = np.argwhere(component).mean(axis=0)[::-1], sample_unit_circle(64)
        radii = np.arange(0, max(component.shape), 0.5)
        # Holes and other components change sign, so that a ray crosses zero only at this component's boundary.
        level_set = np.where(fill_holes(component), np.abs(self.mask), -np.abs(self.mask))
        profiles = interpolate_image(level_set, center + radii[:, None, None] * rays)
        exit_indices = np.argmin(profiles > 0, axis=0)
        inside, outside = profiles[[exit_indices - 1, exit_indices], np.arange(len(rays))]
        boundary = center + (radii[exit_indices] + 0.5 * outside / (inside - outside))[:, None] * rays
        boundary = boundary[np.isfinite(boundary[:, 0])]
        if len(boundary) < len(rays) / 2 or component.sum() < 12:
            return None
        return fit_ellipse(self.grid.to_image_points(boundary))

    def compute_mask_error(self, contour: Ellipse) -> float:
        """Compute the area in which the mask is uncertain or disagrees with `contour`, relative to the contour's."""
        expected = render_soft_mask(contour, self.grid)
        return float(np.abs(compute_sigmoid(LOGIT_SCALE * self.mask) - expected).sum() / max(expected.sum(), 1))

    def find_separate_endpoints(self, name: str, search_mask: np.ndarray | bool = True) -> tuple[np.ndarray, float]:
        """Find the peak of each heatmap of the caliper `name`, among the grid points where `search_mask` is true.

        Returns:
            The endpoints, shape (2, 2), and the height of the lower peak.
        """
        peaks = (_find_peak(heatmap, search_mask) for heatmap in self.endpoint_heatmaps[name])
        points, heights = zip(*peaks, strict=True)
        return self.grid.to_image_points(np.array(points)), min(heights)

    def find_summed_endpoints(self, name: str) -> tuple[np.ndarray, float]:
        """Find the two highest peaks of the summed heatmaps of the caliper `name`.

        If a caliper is orthogonal to the direction by which dynamic orientation determination (DOD) orders its
        endpoints, each heatmap responds at both endpoints. Their sum is still correct.

        Returns:
            The endpoints, shape (2, 2), and the height of the lower peak.
        """
        heatmap = self.endpoint_heatmaps[name].sum(axis=0)
        first, _ = _find_peak(heatmap)
        rows, columns = np.indices(heatmap.shape)
        is_candidate = (heatmap >= apply_maximum_filter(heatmap)) & (np.hypot(columns - first[0], rows - first[1]) > 3)
        second, height = _find_peak(heatmap, is_candidate)
        return self.grid.to_image_points(np.array([first, second])), height

    def compute_heading(self, orthogonal_name: str, parallel_name: str, contour: Ellipse) -> complex:
        """Estimate the direction of the diameter `parallel_name` from its heatmaps and those of `orthogonal_name`.

        Returns:
            A complex number whose argument is twice the diameter's angle. Its modulus is about 1 if all four peaks are
            distinct and consistent.
        """
        points = self.grid.compute_points()
        offsets = (points - contour.center) @ np.array([1, 1j])
        is_near_contour = np.abs(contour.compute_relative_radius(points) - 1) < 0.3
        weights = [
            is_near_contour * self.endpoint_heatmaps[name].sum(axis=0).clip(0) ** 2
            for name in (parallel_name, orthogonal_name)
        ]
        return complex(np.sum((weights[0] - weights[1]) * np.exp(2j * np.angle(offsets))) / (np.sum(weights) + 1))


def predict_heatmaps(
    model_set: ModelSet, network_name: str, image_crop: ImageCrop, grid: SamplingGrid, flips: Sequence[Flip]
) -> Heatmaps:
    """Run a network on `grid` under each of `flips`, and average the outputs after flipping them back."""
    pixels = grid.sample_image(image_crop)
    outputs, logits = model_set.run_network(network_name, np.array([pixels[None, ::y, ::x] for x, y in flips]))
    outputs = np.array([output[:, ::y, ::x] for output, (x, y) in zip(outputs, flips, strict=True)])
    endpoint_heatmaps = {}
    for index, (name, direction) in enumerate(model_set.get_setting(network_name, "pairs").items()):
        # A flip that reverses the DOD direction swaps the two endpoints.
        orders = np.where(np.array(flips) @ np.square(direction) < 0, -1, 1)
        pairs = outputs[:, 2 * index : 2 * index + 2]
        endpoint_heatmaps[name] = np.mean([pair[::order] for pair, order in zip(pairs, orders, strict=True)], axis=0)
    class_names = model_set.get_setting(network_name, "classes")
    class_probabilities = dict(zip(class_names, compute_softmax(logits).mean(axis=0).tolist(), strict=True))
    return Heatmaps(grid.downsample(), endpoint_heatmaps, outputs[:, -1].mean(axis=0), class_probabilities)


def render_soft_mask(contour: Ellipse, grid: SamplingGrid) -> np.ndarray:
    """Render the training target of the mask on `grid`: 1 inside `contour`, with an edge about a grid step wide."""
    relative_radii = contour.compute_relative_radius(grid.compute_points())
    return compute_sigmoid(2.5 * contour.radius / grid.step * (1 - relative_radii))


def _find_peak(heatmap: np.ndarray, search_mask: np.ndarray | bool = True) -> tuple[np.ndarray, float]:
    """Return the (column, row) centroid of the top of the highest peak, and its height clipped to [0, 1]."""
    row, column = np.unravel_index(np.argmax(np.where(search_mask, heatmap, -np.inf)), heatmap.shape)
    height = float(heatmap[row, column])
    weights = (np.pad(heatmap, 3)[row : row + 7, column : column + 7] - 0.35 * height).clip(0) + 1e-9
    offsets = np.arange(-3, 4) / weights.sum()
    centroid = np.array([column + weights.sum(axis=0) @ offsets, row + weights.sum(axis=1) @ offsets])
    return centroid, min(max(height, 0.0), 1.0)
