"""Random initial states for the agent, and the error that defines its reward."""

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane, build_rotation, compute_scale_factor, normalize_vectors, transform_points
from sonoplane.inference.search.episode import Episode
from sonoplane_training.datasets.volume_cases import VolumeCase

MAX_INITIAL_TILT_DEG = 28
MAX_INITIAL_OFFSET_MM = 20  # in atlas millimetres: 10 mm on an organ of half the atlas's size


def draw_episode(case: VolumeCase, plane_name: str, anatomy: Anatomy, rng: np.random.Generator) -> Episode:
    """Draw an episode that starts at a random tilt and offset from the true plane."""
    scale_factor, true_plane = compute_scale_factor(case.pose), case.get_plane(plane_name, anatomy)
    tilt_fraction, offset_fraction = rng.random(2) * (1 if rng.random() < 0.7 else 0.25)
    tilt_axis = normalize_vectors(np.cross(true_plane.normal, rng.normal(size=3)))
    rotation = build_rotation(np.radians(MAX_INITIAL_TILT_DEG * tilt_fraction) * tilt_axis)
    normal = rotation @ true_plane.normal
    offset_mm = rng.choice([-MAX_INITIAL_OFFSET_MM, MAX_INITIAL_OFFSET_MM]) * offset_fraction * scale_factor
    initial_plane = Plane.from_vectors(true_plane.center + offset_mm * normal, normal, rotation @ true_plane.x_axis)
    organ_center = transform_points(case.pose, rng.normal(0, 0.7, 3))
    return Episode(case.volume, anatomy, initial_plane, organ_center, scale_factor)


def compute_parameter_error(episode: Episode, true_plane: Plane) -> float:
    """Compute the Euclidean distance between the four parameters of the episode's plane and those of `true_plane`.

    The reward of an action is the sign of the decrease of this distance.
    """
    target = true_plane.transform(np.linalg.inv(episode.frame)).orient_towards(episode.normal)
    return float(np.linalg.norm([*(episode.normal - target.normal), episode.distance - target.normal @ target.center]))
