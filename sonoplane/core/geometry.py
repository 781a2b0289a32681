"""Planes, rotations and 4 x 4 affine transforms. Points are rows, and lengths are in millimetres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.json_files import round_for_json


def normalize_vectors(vectors: ArrayLike) -> np.ndarray:
    """Scale `vectors` to unit length along their last axis."""
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def build_affine(linear: ArrayLike, translation: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    """Build the 4 x 4 matrix that applies the 3 x 3 matrix `linear` and then `translation`."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = translation
    return matrix


TO_LPS = {"LPS": np.eye(4), "RAS": build_affine(np.diag([-1.0, -1.0, 1.0]))}  # by source coordinate system


def transform_points(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply a 4 x 4 affine `matrix` to `points` of shape (..., 3)."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def compute_scale_factor(matrix: np.ndarray) -> float:
    """Compute the geometric mean of the factors by which a 3 x 3 or 4 x 4 `matrix` scales lengths."""
    return float(abs(np.linalg.det(matrix[:3, :3])) ** (1 / 3))


def build_rotation(rotation_vector: ArrayLike) -> np.ndarray:
    """Build the 3 x 3 rotation about `rotation_vector` by its norm in radians."""
    x, y, z = np.asarray(rotation_vector, dtype=float)
    angle = np.sqrt(x * x + y * y + z * z)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross


def build_rotation_from_z(direction: np.ndarray) -> np.ndarray:
    """Build the smallest 3 x 3 rotation that maps +z to `direction`, a unit vector other than -z."""
    x, y, z = direction
    k = 1 / (1 + z)
    return np.array([[1 - k * x * x, -k * x * y, x], [-k * x * y, 1 - k * y * y, y], [-x, -y, z]])


def compute_nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Compute the proper rotation (never a reflection) that is nearest to a 3 x 3 `matrix`."""
    u, _, vt = np.linalg.svd(matrix)
    return u @ np.diag([1, 1, np.sign(np.linalg.det(u @ vt))]) @ vt


def sample_rotation(rng: "np.random.Generator") -> np.ndarray:  # quoted, because numpy.random is slow to import
    """Sample a uniformly distributed 3 x 3 rotation."""
    return compute_nearest_rotation(rng.normal(size=(3, 3)))


def compute_rotation_angle_deg(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the angle of the relative rotation between two 3 x 3 or 4 x 4 poses, ignoring their scales."""
    relative = compute_nearest_rotation(first[:3, :3].T @ second[:3, :3])
    return float(np.degrees(np.arccos(np.clip((np.trace(relative) - 1) / 2, -1, 1))))


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Fit the rotation, isotropic scale and translation between corresponding points (Kabsch algorithm).

    Args:
        source: Points of shape (n, 3).
        target: The corresponding points, shape (n, 3).
        weights: Relative weights of shape (n,); uniform by default.

    Returns:
        The 4 x 4 transform from `source` to `target`.
    """
    weights = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_mean, target_mean = weights @ source, weights @ target
    source, target = source - source_mean, target - target_mean
    rotation = compute_nearest_rotation((target * weights[:, None]).T @ source)
    # The ratio of standard deviations is symmetric; the least-squares scale is biased low for a noisy source.
    scale = np.sqrt((weights @ (target**2).sum(axis=1)) / (weights @ (source**2).sum(axis=1)))
    return build_affine(scale * rotation, target_mean - scale * rotation @ source_mean)


@dataclass(frozen=True, eq=False)
class Plane:
    """An oriented plane in 3D.

    Attributes:
        center: A point on the plane, shape (3,).
        normal: A unit vector, shape (3,).
        x_axis: A unit vector orthogonal to `normal`, shape (3,).
    """

    center: np.ndarray
    normal: np.ndarray
    x_axis: np.ndarray

    @classmethod
    def from_vectors(cls, center: ArrayLike, normal: ArrayLike, x_axis: ArrayLike | None = None) -> "Plane":
        """Build a plane from unnormalized vectors. An `x_axis` that is None or parallel to `normal` is replaced."""
        normal = normalize_vectors(normal)
        x_axis = np.zeros(3) if x_axis is None else np.asarray(x_axis, dtype=float)
        if np.linalg.norm(np.cross(x_axis, normal)) <= 1e-6 * np.linalg.norm(x_axis):
            x_axis = np.eye(3)[np.argmin(np.abs(normal))]
        return cls(np.asarray(center, dtype=float), normal, normalize_vectors(x_axis - (x_axis @ normal) * normal))

    @classmethod
    def from_frame(cls, frame: np.ndarray) -> "Plane":
        """Build the plane z = 0 of a 4 x 4 coordinate `frame`."""
        return cls.from_vectors(frame[:3, 3], np.cross(frame[:3, 0], frame[:3, 1]), frame[:3, 0])

    @property
    def y_axis(self) -> np.ndarray:
        return np.cross(self.normal, self.x_axis)

    def to_frame(self, scale: float = 1.0) -> np.ndarray:
        """Return the right-handed 4 x 4 transform from (x, y, normal) coordinates, in units of `scale` millimetres."""
        return build_affine(scale * np.column_stack([self.x_axis, self.y_axis, self.normal]), self.center)

    def transform(self, matrix: np.ndarray) -> "Plane":
        """Return the image of this plane under a 4 x 4 affine `matrix`, which may shear or reflect."""
        linear = matrix[:3, :3]
        normal = np.linalg.solve(linear.T, self.normal)
        return Plane.from_vectors(transform_points(matrix, self.center), normal, linear @ self.x_axis)

    def compute_signed_distance(self, points: ArrayLike) -> np.ndarray:
        """Compute the distance of `points`, shape (..., 3), from the plane. It is positive along the normal."""
        return (np.asarray(points) - self.center) @ self.normal

    def project_points(self, points: ArrayLike) -> np.ndarray:
        """Project `points`, shape (..., 3), orthogonally onto the plane."""
        return np.asarray(points) - np.multiply.outer(self.compute_signed_distance(points), self.normal)

    def center_on(self, point: np.ndarray) -> "Plane":
        """Return the same plane with the projection of `point` as its centre."""
        return Plane(self.project_points(point), self.normal, self.x_axis)

    def orient_towards(self, direction: np.ndarray) -> "Plane":
        """Return the same plane with its normal within 90 degrees of `direction`."""
        return self if self.normal @ direction >= 0 else Plane(self.center, -self.normal, self.x_axis)

    def to_dict(self) -> dict[str, Any]:
        """Serialize to JSON values."""
        return {
            "center": round_for_json(self.center, 4),
            "normal": round_for_json(self.normal, 8),
            "x_axis": round_for_json(self.x_axis, 8),
        }
