"""The agent's environment: a plane that eight actions move, and the slices that the agent observes."""

from collections.abc import Mapping

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.atlas import Atlases, compute_initial_planes
from sonoplane.core.geometry import Plane, build_affine, build_rotation_from_z, compute_scale_factor, normalize_vectors
from sonoplane.core.volume import Volume
from sonoplane.inference.search.slices import build_orthogonal_frames, sample_orthogonal_slices

ACTION_COUNT = 8  # +alpha, +beta, +gamma, +distance, then the four negatives
ANGLE_STEP_DEG = 1.5  # rotates the plane by about 1 degree
DISTANCE_STEP_MM = 0.5  # atlas millimetres
MAX_STEP_COUNT = 75

# The three angles are measured from axes that are equally inclined to the initial normal. An angle from an axis along
# the normal would not rotate the plane at all.
_FRAME_TO_ANGLE_AXES = build_rotation_from_z(normalize_vectors([1, 1, 1]))


class Episode:
    """The state of a search: the plane `normal . p = distance`, for points p in `frame`.

    Attributes:
        volume: The scan.
        anatomy: Its definition.
        scale_factor: The organ's size relative to the atlas.
        frame: The 4 x 4 map from atlas millimetres to LPS, at the organ's centre and along the initial plane's axes.
        normal: A unit vector, shape (3,).
        distance: In atlas millimetres.
    """

    def __init__(
        self, volume: Volume, anatomy: Anatomy, initial_plane: Plane, center: np.ndarray, scale_factor: float
    ) -> None:
        self.volume, self.anatomy, self.scale_factor = volume, anatomy, scale_factor
        self.frame = build_affine(initial_plane.to_frame(scale_factor)[:3, :3], center)
        self.normal = np.array([0.0, 0.0, 1.0])
        self.distance = float(-initial_plane.compute_signed_distance(center)) / scale_factor

    @property
    def plane_frame(self) -> np.ndarray:
        """The 4 x 4 map from atlas millimetres along the current plane's axes to LPS."""
        return self.frame @ build_affine(build_rotation_from_z(self.normal), self.distance * self.normal)

    @property
    def plane(self) -> Plane:
        """The current plane in LPS."""
        return Plane.from_frame(self.plane_frame)

    def apply_action(self, action: int) -> None:
        """Move the plane by a step. `action` is in `range(ACTION_COUNT)`."""
        sign, parameter_index = (1, -1)[action // 4], action % 4
        if parameter_index == 3:
            self.distance += sign * DISTANCE_STEP_MM
            return
        angles = np.arccos(np.clip(_FRAME_TO_ANGLE_AXES @ self.normal, -1, 1))
        angles[parameter_index] += sign * np.radians(ANGLE_STEP_DEG)
        self.normal = normalize_vectors(_FRAME_TO_ANGLE_AXES.T @ np.cos(angles))

    def sample_slices(self, side: int) -> np.ndarray:
        """Sample the orthogonal slices at the current plane, shape (3, side, side)."""
        frames = build_orthogonal_frames(self.plane_frame, self.anatomy, side)
        return sample_orthogonal_slices(self.volume, frames, side=side)


def create_warm_episodes(
    volume: Volume,
    anatomy: Anatomy,
    atlases: Atlases,
    landmarks: Mapping[str, np.ndarray],
    fitted_planes: Mapping[str, Plane] | None = None,
) -> dict[str, Episode]:
    """Create an episode per plane, at the aligner's `fitted_planes` or else its atlas registered to LPS `landmarks`."""
    pose = anatomy.fit_pose(landmarks)
    center, scale_factor = pose[:3, 3], compute_scale_factor(pose)
    initial_planes = compute_initial_planes(anatomy, atlases, landmarks) | dict(fitted_planes or {})
    return {name: Episode(volume, anatomy, plane, center, scale_factor) for name, plane in initial_planes.items()}
