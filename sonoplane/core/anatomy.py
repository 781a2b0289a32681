"""The landmarks, planes and extent of an organ, in its atlas space.

Atlas space has its origin at the centre of the organ. A pose is the 4 x 4 similarity transform from atlas space to a
volume's LPS millimetres, and its scale factor is the size of the organ relative to the definition.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from sonoplane.core.cavity import CavityDefinition, fit_plane, refine_cavity_pose
from sonoplane.core.geometry import Plane, build_affine, fit_similarity, transform_points
from sonoplane.core.model_directory import DENSE_POSE_ALIGNER, SEGMENTATION_ALIGNER

DEFAULT_ANATOMY = "fetal-brain"
DEFAULT_LANDMARK_STD = 0.03  # in organ radii


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A parsed anatomy definition. Coordinates are atlas millimetres.

    Attributes:
        name: The identifier, which is also the name of its model set.
        definition: The JSON document from which it was parsed.
        organ: The name of the organ in messages.
        semi_axes_mm: The semi-axes of an origin-centred ellipsoid that approximates the organ, shape (3,).
        scale_factor_range: The minimum and maximum plausible scale factor of a pose.
        mirror_axes: The subset of "xyz" along which the organ is mirror-symmetric.
        midline: The name of the plane x = 0, if the tissue is symmetric enough about it to refine a pose.
        landmarks: The position of each landmark, shape (3,).
        landmark_stds_mm: The standard deviation of each landmark's position, in the order of `landmarks`.
        hints: For each landmark, the instructions for positioning it manually.
        planes: The standard planes.
        titles: The display title of each plane.
        views: For the planes that have a 2D view, the view whose models measure it.
        measurements: The name of the plane of each measurement.
        between_landmarks: The two landmark names of each measurement whose endpoints are landmarks.
        optional_landmarks: The landmarks that are reported only if they are visible.
        structures: The names of the segmented structures, in label order.
        cavity: Set if the structures form a triangular cavity, which then determines the planes.
    """

    name: str
    definition: dict[str, Any]
    organ: str
    semi_axes_mm: np.ndarray
    scale_factor_range: tuple[float, float]
    mirror_axes: str
    midline: str | None
    landmarks: dict[str, np.ndarray]
    landmark_stds_mm: np.ndarray
    hints: dict[str, str]
    planes: dict[str, Plane]
    titles: dict[str, str]
    views: dict[str, str]
    measurements: dict[str, str]
    between_landmarks: dict[str, list[str]]
    optional_landmarks: frozenset[str]
    structures: tuple[str, ...]
    cavity: CavityDefinition | None

    @property
    def aligner(self) -> str:
        return SEGMENTATION_ALIGNER if self.structures else DENSE_POSE_ALIGNER

    @property
    def required_landmarks(self) -> list[str]:
        return [name for name in self.landmarks if name not in self.optional_landmarks]

    @property
    def radius_mm(self) -> float:
        """The largest semi-axis."""
        return float(self.semi_axes_mm.max())

    @property
    def points(self) -> np.ndarray:
        """The landmark positions, shape (n, 3)."""
        return np.array(list(self.landmarks.values()))

    @property
    def symmetries(self) -> list[np.ndarray]:
        """The 4 x 4 transforms of atlas space under which the organ is invariant, the identity first."""
        signs = [(1, -1) if axis in self.mirror_axes else (1,) for axis in "xyz"]
        return [build_affine(np.diag(diagonal)) for diagonal in product(*signs)]

    @property
    def rotational_symmetries(self) -> list[np.ndarray]:
        """The symmetries that are not reflections. Poses that differ by such a symmetry are indistinguishable."""
        return [symmetry for symmetry in self.symmetries if np.linalg.det(symmetry) > 0]

    def match_symmetric_landmarks(self, symmetry: np.ndarray) -> np.ndarray:
        """Return, for each landmark, the index of the landmark that the 4 x 4 `symmetry` maps to its position."""
        mapped_points = self.points @ symmetry[:3, :3]
        return np.linalg.norm(self.points[:, None] - mapped_points, axis=2).argmin(axis=1)

    def order_landmarks(self, landmarks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return `landmarks` in the order of the definition."""
        return {name: landmarks[name] for name in self.landmarks if name in landmarks}

    def get_landmark_stds_mm(self, names: Iterable[str]) -> np.ndarray:
        """Return the standard deviation of each named landmark about its atlas position."""
        return self.landmark_stds_mm[[list(self.landmarks).index(name) for name in names]]

    def register_landmarks(self, source: Mapping[str, np.ndarray], target: Mapping[str, np.ndarray]) -> np.ndarray:
        """Fit the 4 x 4 similarity transform between the common landmarks of two sets, weighted by inverse variance."""
        names = [name for name in self.landmarks if name in source and name in target]
        source_points, target_points = (np.array([points[name] for name in names]) for points in (source, target))
        return fit_similarity(source_points, target_points, self.get_landmark_stds_mm(names) ** -2)

    def fit_pose(self, landmarks: Mapping[str, np.ndarray], mask_points: np.ndarray | None = None) -> np.ndarray:
        """Fit the 4 x 4 transform from atlas space to `landmarks`, refined by a cavity's `mask_points`, (n, 3)."""
        pose = self.register_landmarks(self.landmarks, landmarks)
        if self.cavity is None or mask_points is None:
            return pose
        atlas_corners, corners = self.cavity.stack_corners(self.landmarks), self.cavity.stack_corners(landmarks)
        return refine_cavity_pose(pose, atlas_corners, corners, fit_plane(mask_points))

    def compute_residuals_mm(self, landmarks: Mapping[str, np.ndarray]) -> np.ndarray:
        """Compute each landmark's distance from its atlas position after registration, in atlas millimetres."""
        atlas_points = transform_points(np.linalg.inv(self.fit_pose(landmarks)), list(landmarks.values()))
        return np.linalg.norm(atlas_points - [self.landmarks[name] for name in landmarks], axis=1)

    def fit_planes(self, pose: np.ndarray) -> dict[str, Plane]:
        """Return the planes that the mask determines, for a `pose` that `fit_pose` refined with mask points."""
        return {name: self.planes[name].transform(pose) for name in (self.cavity.fitted_planes if self.cavity else ())}
