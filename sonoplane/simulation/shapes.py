"""Solids as approximate signed distance functions, negative inside. Points are columns, shape (3, n), in mm."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.geometry import Plane, transform_points


@dataclass(frozen=True)
class Shape:
    """A solid.

    Attributes:
        compute_distance: Maps points of shape (3, n) to their signed distances, shape (n,).
        low: The minimum corner of its bounding box, shape (3,).
        high: The maximum corner of its bounding box, shape (3,).
    """

    compute_distance: Callable[[np.ndarray], np.ndarray]
    low: np.ndarray
    high: np.ndarray

    def sample_section(self, plane: Plane, half_width_mm: float) -> np.ndarray:
        """Return the points of a fine square grid about the centre of `plane` that lie in the solid, shape (n, 3)."""
        offsets = np.linspace(-half_width_mm, half_width_mm, 401)
        grid = plane.center + offsets[:, None, None] * plane.x_axis + offsets[:, None] * plane.y_axis
        points = grid.reshape(-1, 3)
        return points[self.compute_distance(points.T.astype(np.float32)) <= 0]

    def cast_ray(self, origin: np.ndarray, direction: np.ndarray, level_mm: float = 0.0) -> np.ndarray:
        """Return the first point of a ray from an interior `origin` whose signed distance exceeds `level_mm`."""
        ray = origin + np.arange(0, 50, 0.02)[:, None] * direction
        return ray[np.argmax(self.compute_distance(ray.T.astype(np.float32)) > level_mm)]


def to_column(values: ArrayLike) -> np.ndarray:
    """Convert a vector to a float32 array of shape (n, 1)."""
    return np.asarray(values, dtype=np.float32)[:, None]


def compute_column_norms(vectors: np.ndarray) -> np.ndarray:
    """Compute the Euclidean norm of each column of `vectors`."""
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))


def transform_point_columns(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4 x 4 affine `matrix` to `points` of shape (3, n)."""
    return np.ascontiguousarray(transform_points(matrix.astype(np.float32), points.T).T)


def build_ellipsoid(center: ArrayLike, radii: ArrayLike) -> Shape:
    """Build an axis-aligned ellipsoid."""
    center_column, semi_axes = to_column(center), to_column(radii)

    def compute_distance(points: np.ndarray) -> np.ndarray:
        scaled = (points - center_column) / semi_axes
        level = compute_column_norms(scaled) + 1e-6
        return (level - 1) * level / (compute_column_norms(scaled / semi_axes) + 1e-6)

    return Shape(compute_distance, (center_column - semi_axes)[:, 0], (center_column + semi_axes)[:, 0])


def build_tube(nodes: ArrayLike, x_scale: float = 1.0) -> Shape:
    """Build a tube through `nodes`, rows of (x, y, z, radius), and scale it by `x_scale` about x = 0."""
    table = np.array(nodes, dtype=np.float32)
    inverse_scale = to_column([1 / x_scale, 1, 1])

    def compute_distance(points: np.ndarray) -> np.ndarray:
        points = points * inverse_scale
        distance = np.full(points.shape[1], np.inf, dtype=np.float32)
        for start, end in pairwise(table):
            axis, offsets = (end - start)[:3], points - start[:3, None]
            fraction = np.clip(axis @ offsets / (axis @ axis), 0, 1)
            radius = start[3] + fraction * (end[3] - start[3])
            np.minimum(distance, compute_column_norms(offsets - axis[:, None] * fraction) - radius, out=distance)
        return distance

    low, high = (table[:, :3] - table[:, 3:]).min(axis=0), (table[:, :3] + table[:, 3:]).max(axis=0)
    return Shape(compute_distance, low / inverse_scale[:, 0], high / inverse_scale[:, 0])


def build_union(*shapes: Shape) -> Shape:
    """Build the union of `shapes`."""
    return Shape(
        lambda points: np.minimum.reduce([shape.compute_distance(points) for shape in shapes]),
        np.min([shape.low for shape in shapes], axis=0),
        np.max([shape.high for shape in shapes], axis=0),
    )


def compute_occupancy(distance: np.ndarray, edge_mm: float = 0.6) -> np.ndarray:
    """Map a signed `distance` to 1 inside and 0 outside, with a linear ramp of width `edge_mm`."""
    return np.clip(0.5 - distance / edge_mm, 0, 1)


def compute_surface_weight(distance: np.ndarray, half_width_mm: float = 0.6) -> np.ndarray:
    """Map a signed `distance` to 1 on the surface, falling linearly to 0 at `half_width_mm` on both sides."""
    return np.clip(1 - np.abs(distance) / half_width_mm, 0, 1)
