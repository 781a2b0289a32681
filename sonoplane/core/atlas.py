"""The plane-specific atlases of Yang 2021, and the registration that derives planes from landmarks."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane, build_affine, compute_nearest_rotation, compute_scale_factor
from sonoplane.core.json_files import round_for_json
from sonoplane.core.label_parsing import parse_label_mapping
from sonoplane.core.labels import Labels
from sonoplane.core.plane_errors import compute_angle_deg, compute_distance_mm

MAX_CANDIDATE_COUNT = 120  # the selection takes quadratic time
_LANDMARK_ROTATION_WEIGHT = 0.3  # relative to the weight of a plane normal
Atlases = dict[str, Labels]  # for each plane, the landmarks and that plane of a single case, in atlas space


def fit_label_pose(labels: Labels, anatomy: Anatomy) -> np.ndarray:
    """Fit the 4 x 4 pose of a labelled volume.

    A few landmarks constrain the rotation only weakly, so the mask, or else the labelled planes, refine it.
    """
    pose = anatomy.fit_pose(labels.landmarks, labels.segmentation.points if labels.segmentation else None)
    if not labels.planes or labels.segmentation:
        return pose
    pairs = [(anatomy.planes[name].normal, plane) for name, plane in labels.planes.items()]
    scale_factor = compute_scale_factor(pose)
    normal_covariance = sum(
        np.outer(plane.orient_towards(pose[:3, :3] @ atlas_normal).normal, atlas_normal)
        for atlas_normal, plane in pairs
    )
    rotation = compute_nearest_rotation(_LANDMARK_ROTATION_WEIGHT * pose[:3, :3] / scale_factor + normal_covariance)
    linear = scale_factor * rotation
    atlas_points = np.array([anatomy.landmarks[name] for name in labels.landmarks])
    weights = anatomy.get_landmark_stds_mm(labels.landmarks) ** -2
    return build_affine(linear, np.average(labels.points - atlas_points @ linear.T, 0, weights))


def select_atlases(cases: Sequence[Labels], anatomy: Anatomy) -> Atlases:
    """Select, for each plane, the case that best predicts the other cases after registration (Algorithm 1)."""
    atlases = {}
    aligned_cases = [case.transform(np.linalg.inv(fit_label_pose(case, anatomy))) for case in cases]
    for name, defined_plane in anatomy.planes.items():
        candidates = [case for case in aligned_cases if name in case.planes][:MAX_CANDIDATE_COUNT]
        atlas = min(candidates, key=partial(_compute_total_error, anatomy, name, candidates))
        # The definition sets the display orientation of a plane, whatever the signs in the label.
        plane = atlas.planes[name].orient_towards(defined_plane.normal)
        oriented_plane = Plane.from_vectors(plane.center, plane.normal, defined_plane.x_axis)
        atlases[name] = Labels(atlas.landmarks, {name: oriented_plane})
    return atlases


def compute_initial_planes(anatomy: Anatomy, atlases: Atlases, landmarks: Mapping[str, np.ndarray]) -> dict[str, Plane]:
    """Register each plane's atlas to the LPS `landmarks` of a volume, and centre the plane on the organ."""
    center = anatomy.fit_pose(landmarks)[:3, 3]
    return {name: _register_plane(anatomy, name, atlas, landmarks).center_on(center) for name, atlas in atlases.items()}


def serialize_atlases(atlases: Atlases) -> dict[str, Any]:
    """Serialize to the value of the manifest setting `atlases`."""
    return {
        name: {
            "landmarks": {key: round_for_json(point, 4) for key, point in atlas.landmarks.items()},
            "planes": {name: atlas.planes[name].to_dict()},
        }
        for name, atlas in atlases.items()
    }


def parse_atlases(document: dict[str, Any], anatomy: Anatomy) -> Atlases:
    """Parse the output of `serialize_atlases`."""
    return {name: parse_label_mapping(document[name], anatomy) for name in anatomy.planes}


def _register_plane(anatomy: Anatomy, name: str, case: Labels, landmarks: Mapping[str, np.ndarray]) -> Plane:
    """Map the plane `name` of `case` into the coordinates of `landmarks`."""
    return case.planes[name].transform(anatomy.register_landmarks(case.landmarks, landmarks))


def _compute_total_error(anatomy: Anatomy, name: str, cases: Sequence[Labels], atlas: Labels) -> float:
    """Sum the angle and distance errors of the plane `name` of all `cases`, after registration to `atlas`."""
    reference = atlas.planes[name]
    planes = (_register_plane(anatomy, name, case, atlas.landmarks) for case in cases)
    return sum(
        compute_angle_deg(plane, reference) + compute_distance_mm(plane, reference, np.zeros(3)) for plane in planes
    )
