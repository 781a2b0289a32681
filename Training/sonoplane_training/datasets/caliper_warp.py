"""A warp that resizes a single structure in a real image, since the public data has almost no abnormal sizes."""

from dataclasses import dataclass, replace

import numpy as np

from sonoplane.core.ellipse import Ellipse
from sonoplane.inference.calipers.sampling import ImageCrop


@dataclass(frozen=True, eq=False)
class CaliperWarp:
    """An invertible warp that scales and shifts a caliper along its axis, and compresses the tissue beyond it.

    Points and distances are in the coordinates of `ImageCrop`.

    Attributes:
        endpoints: The caliper before the warp, of shape (2, 2).
        scale_factor: Multiplies the caliper's length.
        shift: Moves the caliper towards its second endpoint.
        margin: The distance beyond the endpoints at which the displacement reaches zero.
        lateral_radius: The distance from the caliper's axis over which the displacement decays.
        lateral_warp: A perpendicular warp, which is applied first.
    """

    endpoints: np.ndarray
    scale_factor: float
    shift: float
    margin: float
    lateral_radius: float
    lateral_warp: "CaliperWarp | None" = None

    @classmethod
    def from_head(
        cls, contour: Ellipse, endpoints: np.ndarray, scale_factor: float, anchor_weight: float
    ) -> "CaliperWarp":
        """Build a warp inside a head. With `anchor_weight` 1 the endpoint nearer the skull is fixed; 0 is symmetric."""
        endpoints = endpoints[np.argsort(contour.compute_relative_radius(endpoints))]
        displacement = (scale_factor - 1) * float(np.linalg.norm(endpoints[1] - endpoints[0])) / 2
        margin = 0.14 * contour.radius + 0.25 * abs(displacement)
        return cls(endpoints, scale_factor, -anchor_weight * displacement, margin, 0.45 * contour.radius)

    def add_lateral_scaling(self, scale_factor: float) -> "CaliperWarp":
        """Return a warp that also scales the structure by `scale_factor` perpendicular to its caliper."""
        center, (x, y) = self.endpoints.mean(axis=0), (self.endpoints[1] - self.endpoints[0]) / 2
        endpoints = center + 0.8 * np.array([[y, -x], [-y, x]])
        return replace(self, lateral_warp=replace(self, endpoints=endpoints, scale_factor=scale_factor, shift=0))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Map points of shape (..., 2) from the original image to the warped image."""
        return self._displace(self.lateral_warp.apply(points) if self.lateral_warp else points, is_inverse=False)

    def apply_inverse(self, points: np.ndarray) -> np.ndarray:
        """Map points of shape (..., 2) from the warped image to the original image."""
        points = self._displace(points, is_inverse=True)
        return self.lateral_warp.apply_inverse(points) if self.lateral_warp else points

    def sample_image(self, image: ImageCrop, points: np.ndarray, step: float, darkening: float = 0.0) -> np.ndarray:
        """Sample the warped image.

        Args:
            image: The original image.
            points: Positions in the warped image, of shape (..., 2).
            step: The approximate distance between `points`, for anti-aliasing.
            darkening: The fraction by which the structure darkens, like the fluid of a dilated ventricle.

        Returns:
            Intensities from 0 to 1, of shape (...).
        """
        source_points = self.apply_inverse(points)
        axial, lateral, half_length, _ = self._to_caliper_frame(source_points)
        axial_weight = np.clip(5 * (0.9 - np.abs(axial) / half_length), 0, 1)
        structure_mask = axial_weight * np.exp(-((1.4 * lateral / self.lateral_radius) ** 4))
        return image.sample_points(source_points, step) * (1 - darkening * structure_mask)

    def _to_caliper_frame(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
        """Return the axial and lateral coordinates of `points`, and the caliper's half length and direction."""
        span = (self.endpoints[1] - self.endpoints[0]).astype(points.dtype)
        half_length = float(np.linalg.norm(span)) / 2
        direction = span / (2 * half_length)
        (x, y), (cosine, sine) = self.endpoints.mean(axis=0).tolist(), direction
        dx, dy = points[..., 0] - x, points[..., 1] - y
        return dx * cosine + dy * sine, dy * cosine - dx * sine, half_length, direction

    def _displace(self, points: np.ndarray, is_inverse: bool) -> np.ndarray:
        """Apply a piecewise linear map with four knots along the caliper's axis."""
        axial, lateral, half_length, direction = self._to_caliper_frame(points)
        weight = np.exp(-((lateral / self.lateral_radius) ** 4))
        first_shift, second_shift = (self.shift + sign * (self.scale_factor - 1) * half_length for sign in (-1, 1))
        start = -half_length + min(first_shift, 0) - self.margin
        stop = half_length + max(second_shift, 0) + self.margin
        original_knots = (start, -half_length, half_length, stop)
        warped_knots = (start, -half_length + weight * first_shift, half_length + weight * second_shift, stop)
        knots, targets = (warped_knots, original_knots) if is_inverse else (original_knots, warped_knots)
        displacement = np.zeros_like(axial)
        for index in range(3):
            width, target_width = knots[index + 1] - knots[index], targets[index + 1] - targets[index]
            displacement += np.clip((axial - knots[index]) / width, 0, 1) * (target_width - width)
        return points + displacement[..., None] * direction


def draw_abnormal_warp(name: str, endpoints: np.ndarray, contour: Ellipse, rng: np.random.Generator) -> CaliperWarp:
    """Draw a warp of the caliper `name` in the head `contour`.

    Vp grows to at most 0.65 head radii (20 mm at 22 weeks) and CM to 0.5; TCD mostly shrinks.
    """
    if name in ("Vp", "CM"):
        relative_length = np.linalg.norm(endpoints[1] - endpoints[0]) / contour.radius
        scale_factor = rng.uniform(0.7, max(1.0, min(4.0, (0.65 if name == "Vp" else 0.5) / relative_length)))
        anchor_weight = rng.uniform(0, 0.8) if name == "Vp" else rng.uniform(0.6, 1)
    else:
        scale_factor, anchor_weight = rng.uniform(0.55, 1.3) if name == "TCD" else rng.uniform(0.75, 1.2), 0
    warp = CaliperWarp.from_head(contour, endpoints, scale_factor, anchor_weight)
    return warp.add_lateral_scaling(scale_factor ** rng.uniform(0.4, 1)) if rng.random() < 0.5 else warp
