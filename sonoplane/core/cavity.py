"""The geometry of a flat, triangular cavity with two horns and a tip, such as the uterine cavity.

Its atlas space has x from horn to horn, y along the coronal normal, and z from the tip towards the horns.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.ellipse import sample_unit_circle
from sonoplane.core.geometry import Plane, build_affine, compute_scale_factor, normalize_vectors

CORNER_RADIUS_MM = 1.5
MEASUREMENT_METHODS = ("width", "indentation", "midline", "thickness")
_SUPPORT_DIRECTION_COUNT = 72


@dataclass(frozen=True)
class CavityDefinition:
    """The `cavity` entry of an anatomy definition: the names of its landmarks, planes and measurements."""

    horns: tuple[str, str]
    tip: str
    coronal_plane: str
    sagittal_plane: str
    fitted_planes: tuple[str, ...]  # derived from the mask; the other planes are derived from their atlases
    measurements: dict[str, str]  # from a measurement name to one of MEASUREMENT_METHODS

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "CavityDefinition":
        """Parse the `cavity` entry. Raises KeyError, TypeError or ValueError if it is malformed."""
        first_horn, second_horn = fields["horns"]
        return cls(
            (first_horn, second_horn),
            fields["tip"],
            fields["coronal_plane"],
            fields["sagittal_plane"],
            tuple(fields["fitted_planes"]),
            dict(fields["measurements"]),
        )

    @property
    def corners(self) -> tuple[str, str, str]:
        return *self.horns, self.tip

    def stack_corners(self, landmarks: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return both horns and then the tip, shape (3, 3)."""
        return np.array([landmarks[name] for name in self.corners])


def fit_plane(points: np.ndarray) -> Plane:
    """Return the least-squares plane of `points`, shape (n, 3), through their centroid."""
    return Plane.from_vectors(points.mean(axis=0), np.linalg.eigh(np.cov(points.T))[1][:, 0])


def find_corners(points: np.ndarray, radius_mm: float = CORNER_RADIUS_MM) -> np.ndarray:
    """Find the corners of the maximum-area triangle in the projection of a mask onto its least-squares plane.

    Args:
        points: The voxel centres of the mask in millimetres, shape (n, 3).
        radius_mm: Each corner is the mean of the points within this in-plane distance of a vertex.

    Returns:
        The corners in arbitrary order, shape (3, 3).
    """
    plane = fit_plane(points)
    projected = (points - plane.center) @ np.column_stack([plane.x_axis, plane.y_axis])
    support = projected[np.unique((sample_unit_circle(_SUPPORT_DIRECTION_COUNT) @ projected.T).argmax(axis=1))]
    if len(support) < 3:
        return np.repeat(plane.center[None], 3, axis=0)
    triangles = support[list(combinations(range(len(support)), 3))]
    vertices = triangles[np.abs(np.linalg.det(triangles[:, 1:] - triangles[:, :1])).argmax()]
    for index in 2 * [0, 1, 2]:  # coordinate ascent finds the hull vertices between the sampled directions
        start, end = np.delete(vertices, index, axis=0)
        vertices[index] = projected[np.abs((projected - start) @ ((end - start)[::-1] * [1, -1])).argmax()]
    return np.array(
        [points[np.linalg.norm(projected - vertex, axis=1) < radius_mm].mean(axis=0) for vertex in vertices]
    )


def compute_opposite_sides(corners: np.ndarray) -> np.ndarray:
    """Return the length of the side opposite each of three `corners`, shape (3, 3)."""
    return np.linalg.norm(np.roll(corners, 1, axis=0) - np.roll(corners, -1, axis=0), axis=1)


def match_corners(corners: np.ndarray, reference: np.ndarray, weights: ArrayLike = 1.0) -> np.ndarray:
    """Return the permutation of `corners` that is nearest to `reference`, both (3, 3). NaN rows are ignored."""
    orders = [list(order) for order in permutations(range(3))]
    costs = [np.nansum(np.linalg.norm(corners[order] - reference, axis=1) * weights) for order in orders]
    return corners[orders[np.argmin(costs)]]


def build_cavity_frame(corners: np.ndarray, coronal: Plane) -> np.ndarray:
    """Return the rigid 4 x 4 frame with the cavity's atlas axes, and its origin in `coronal` between the horns."""
    first_horn, second_horn, tip = coronal.project_points(corners)
    origin, x_axis = (first_horn + second_horn) / 2, normalize_vectors(second_horn - first_horn)
    z_axis = np.cross(x_axis, coronal.normal)
    z_axis *= 1 if z_axis @ (origin - tip) >= 0 else -1
    return build_affine(np.column_stack([x_axis, np.cross(z_axis, x_axis), z_axis]), origin)


def refine_cavity_pose(pose: np.ndarray, atlas_corners: np.ndarray, corners: np.ndarray, coronal: Plane) -> np.ndarray:
    """Return a pose of the same scale that maps atlas y = 0 to `coronal` and atlas x = 0 midway between the horns."""
    atlas_to_frame = build_affine(compute_scale_factor(pose) * np.eye(3)) @ build_affine(
        np.eye(3), -atlas_corners[:2].mean(axis=0)
    )
    return build_cavity_frame(corners, coronal) @ atlas_to_frame
