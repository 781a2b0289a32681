"""Error metrics between planes. All are invariant to the sign of a normal."""

import numpy as np

from sonoplane.core.geometry import Plane


def compute_angle_deg(predicted: Plane, reference: Plane) -> float:
    """Compute the dihedral angle between two planes, from 0 to 90 degrees."""
    return float(np.degrees(np.arccos(min(1.0, abs(predicted.normal @ reference.normal)))))


def compute_offset_mm(predicted: Plane, reference: Plane) -> float:
    """Compute the distance from the centre of `reference` to the plane `predicted`."""
    return abs(float(predicted.compute_signed_distance(reference.center)))


def compute_distance_mm(predicted: Plane, reference: Plane, origin: np.ndarray) -> float:
    """Compute Dis of Yang 2021: the difference between the signed distances of the two planes from `origin`."""
    predicted = predicted.orient_towards(reference.normal)
    return abs(float(predicted.compute_signed_distance(origin) - reference.compute_signed_distance(origin)))


def compute_improvement(angles_deg: np.ndarray, distances_mm: np.ndarray) -> np.ndarray:
    """Compute ADI of Yang 2021 from the errors at each search step. It is positive where they are below step 0's."""
    return (angles_deg[0] - angles_deg) + (distances_mm[0] - distances_mm)


def compute_repeatability_deg(planes: list[Plane]) -> float:
    """Compute the mean angle between the normals of `planes` and their mean normal."""
    normal_sum = sum(plane.orient_towards(planes[0].normal).normal for plane in planes)
    mean_plane = Plane.from_vectors(planes[0].center, normal_sum)
    return float(np.mean([compute_angle_deg(plane, mean_plane) for plane in planes]))
