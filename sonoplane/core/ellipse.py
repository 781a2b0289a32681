"""Ellipses in 2D, for circumferences. Points are rows of (x, y), and angles are radians from +x towards +y."""

from dataclasses import dataclass
from math import pi, sqrt

import numpy as np
from numpy.typing import ArrayLike


def compute_perimeter(semi_a: float, semi_b: float) -> float:
    """Compute the perimeter of an ellipse from its semi-axes, by Ramanujan's second approximation."""
    h = ((semi_a - semi_b) / (semi_a + semi_b)) ** 2
    return pi * (semi_a + semi_b) * (1 + 3 * h / (10 + sqrt(4 - 3 * h)))


def build_rotation_2d(angle: float) -> np.ndarray:
    """Build the 2 x 2 rotation by `angle` radians. Its columns are the rotated axes."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def sample_unit_circle(point_count: int) -> np.ndarray:
    """Return equally spaced unit vectors, shape (point_count, 2), starting half a step after +x."""
    angles = (np.arange(point_count) + 0.5) * 2 * pi / point_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


@dataclass(frozen=True, eq=False)
class Ellipse:
    """An ellipse, in the units of its coordinates.

    Attributes:
        center: Shape (2,).
        semi_a: The semi-major axis.
        semi_b: The semi-minor axis.
        angle: The direction of the major axis in radians.
    """

    center: np.ndarray
    semi_a: float
    semi_b: float
    angle: float

    @classmethod
    def from_axes(cls, center: ArrayLike, axes: np.ndarray) -> "Ellipse":
        """Build the image of the unit circle under the 2 x 2 map `axes`, whose columns are conjugate semi-diameters."""
        u, lengths, _ = np.linalg.svd(axes)
        angle = (np.arctan2(u[1, 0], u[0, 0]) + pi / 2) % pi - pi / 2
        return cls(np.asarray(center, dtype=float), float(lengths[0]), float(lengths[1]), float(angle))

    @classmethod
    def from_diameters(cls, first: np.ndarray, second: np.ndarray) -> "Ellipse":
        """Build the ellipse whose axes are two diameters, each as (2, 2) endpoints, after orthogonalizing them."""
        half_axes = np.column_stack([first[1] - first[0], second[1] - second[0]]) / 2
        lengths = np.linalg.norm(half_axes, axis=0)
        u, _, vt = np.linalg.svd(half_axes / lengths)
        basis = u @ vt
        center = basis @ [first.mean(axis=0) @ basis[:, 0], second.mean(axis=0) @ basis[:, 1]]
        return cls.from_axes(center, basis * lengths)

    @property
    def axes(self) -> np.ndarray:
        """The semi-major and semi-minor axis vectors, as the columns of a 2 x 2 matrix."""
        return build_rotation_2d(self.angle) * [self.semi_a, self.semi_b]

    @property
    def radius(self) -> float:
        """The radius of the circle with the same area."""
        return sqrt(self.semi_a * self.semi_b)

    @property
    def perimeter(self) -> float:
        return compute_perimeter(self.semi_a, self.semi_b)

    def sample_contour(self, point_count: int = 64) -> np.ndarray:
        """Return points on the contour, shape (point_count, 2)."""
        return self.center + sample_unit_circle(point_count) @ self.axes.T

    def compute_relative_radius(self, points: np.ndarray) -> np.ndarray:
        """Compute the elliptical radius of `points`, shape (..., 2): 0 at the centre and 1 on the contour."""
        return np.linalg.norm((points - self.center) @ np.linalg.inv(self.axes).T, axis=-1)

    def compute_diameter_endpoints(self, angle: float) -> np.ndarray:
        """Compute the endpoints, shape (2, 2), of the diameter in the direction `angle`."""
        direction = build_rotation_2d(angle)[:, 0]
        return self.center + np.outer([-1, 1], direction) / self.compute_relative_radius(self.center + direction)

    def average_with(self, other: "Ellipse") -> "Ellipse":
        """Return the ellipse with the mean centre and the mean symmetric shape matrix of this ellipse and `other`."""
        shape_matrices = [ellipse.axes @ build_rotation_2d(-ellipse.angle) for ellipse in (self, other)]
        return Ellipse.from_axes((self.center + other.center) / 2, np.mean(shape_matrices, axis=0))

    def scale_coordinates(self, factors: ArrayLike) -> "Ellipse":
        """Return the ellipse after x and y are multiplied by `factors`, for example from pixels to millimetres."""
        factors = np.broadcast_to(factors, 2)
        return Ellipse.from_axes(self.center * factors, factors[:, None] * self.axes)


def fit_ellipse(points: np.ndarray, weights: np.ndarray | None = None) -> Ellipse | None:
    """Fit an ellipse by algebraic least squares.

    Args:
        points: Shape (n, 2). Their mean must lie inside the ellipse.
        weights: Factors on the residuals, shape (n,); uniform by default.

    Returns:
        The ellipse, or None if the points are degenerate or their best-fitting conic is not an ellipse.
    """
    if len(points) < 5:
        return None
    mean, std = points.mean(axis=0), points.std(axis=0).max()
    if not std > 0:
        return None
    x, y = ((points - mean) / std).T
    weights = np.ones(len(points)) if weights is None else weights
    design_matrix = np.column_stack([x * x, x * y, y * y, x, y]) * weights[:, None]
    (xx, xy, yy, *linear), _, rank, _ = np.linalg.lstsq(design_matrix, weights, rcond=1e-9)
    quadratic = np.array([[xx, xy / 2], [xy / 2, yy]])
    eigenvalues, eigenvectors = np.linalg.eigh(quadratic)
    if rank < 5 or eigenvalues[0] <= 1e-6:
        return None
    center = -np.linalg.solve(quadratic, linear) / 2
    axes = std * eigenvectors * np.sqrt((1 + center @ quadratic @ center) / eigenvalues)
    return Ellipse.from_axes(mean + std * center, axes)
