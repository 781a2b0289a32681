"""Completes the definition of a new anatomy with the mean landmarks and planes of its labels."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sonoplane.core.anatomy import DEFAULT_LANDMARK_STD, Anatomy
from sonoplane.core.anatomy_parsing import parse_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane, build_affine, compute_scale_factor, fit_similarity
from sonoplane.core.json_files import read_json, round_for_json
from sonoplane.core.labels import Labels
from sonoplane.core.model_directory import DEFINITION_FILE_NAME
from sonoplane.readers.label_discovery import LabelledScan
from sonoplane.readers.labels import read_labels

_PLACEHOLDER_LANDMARK = {"position": [0, 0, 0]}
_PLACEHOLDER_PLANE = {"center": [0, 0, 0], "normal": [0, 0, 1], "x_axis": [1, 0, 0]}


def complete_definition(path: Path, scans: Sequence[LabelledScan]) -> Anatomy:
    """Load the anatomy that the file `path` defines and is named after.

    A landmark without "position", or a plane without "normal", gets its mean over the labels of `scans`.
    """
    name, definition = path.parent.name if path.name == DEFINITION_FILE_NAME else path.stem, read_json(path)
    try:
        landmarks, planes = definition["landmarks"], definition["planes"]
        undefined_landmarks = [key for key, fields in landmarks.items() if "position" not in fields]
        undefined_planes = [key for key, fields in planes.items() if "normal" not in fields]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f'{path}: needs "landmarks" and "planes", each with an entry for every name') from None
    provisional_definition = copy.deepcopy(definition)
    provisional_definition["landmarks"] |= {key: landmarks[key] | _PLACEHOLDER_LANDMARK for key in undefined_landmarks}
    provisional_definition["planes"] |= {key: planes[key] | _PLACEHOLDER_PLANE for key in undefined_planes}
    anatomy = parse_anatomy(name, provisional_definition, path)
    if not undefined_landmarks and not undefined_planes:
        return anatomy

    defined_landmarks = [key for key in landmarks if key not in undefined_landmarks]
    cases = _transform_to_atlas(_read_landmark_labels(scans, anatomy), anatomy, defined_landmarks)
    for key in undefined_landmarks:
        landmarks[key] = _compute_mean_landmark([case.landmarks[key] for case in cases], anatomy) | landmarks[key]
    for key in undefined_planes:
        planes[key] |= _compute_mean_plane(key, cases).to_dict()
    return parse_anatomy(name, definition, path)


def _read_landmark_labels(scans: Sequence[LabelledScan], anatomy: Anatomy) -> list[Labels]:
    """Read the valid labels that have landmarks. The invalid ones are reported once the definition is complete."""
    cases, error_message = [], "no label file has landmarks"
    for scan in scans:
        try:
            cases.append(read_labels(scan.label_path, anatomy))
        except InputError as error:
            error_message = str(error)
    if not (cases := [case for case in cases if case.landmarks]):
        raise InputError(error_message)
    return cases


def _transform_to_atlas(cases: list[Labels], anatomy: Anatomy, defined_landmarks: list[str]) -> list[Labels]:
    """Register to the defined landmarks or, without any, to the frame of the first plane at the median scale."""
    if len(defined_landmarks) >= 3:
        target = np.array([anatomy.landmarks[key] for key in defined_landmarks])
        return [
            case.transform(fit_similarity(np.array([case.landmarks[key] for key in defined_landmarks]), target))
            for case in cases
        ]
    if defined_landmarks:
        raise InputError(
            f'"position" is given for the landmarks {", ".join(defined_landmarks)}; give it for at least 3, or for none'
        )
    transforms = [fit_similarity(case.points, cases[0].points) for case in cases]
    registered_cases = [case.transform(transform) for case, transform in zip(cases, transforms, strict=True)]
    scale_factor = np.median([1 / compute_scale_factor(transform) for transform in transforms])
    first_plane = _compute_mean_plane(next(iter(anatomy.planes)), registered_cases)
    to_atlas = build_affine(scale_factor * np.eye(3)) @ np.linalg.inv(first_plane.to_frame())
    return [case.transform(to_atlas) for case in registered_cases]


def _compute_mean_landmark(points: list[np.ndarray], anatomy: Anatomy) -> dict[str, Any]:
    std_mm = max(float(np.sqrt(np.var(points, axis=0).mean())), DEFAULT_LANDMARK_STD * anatomy.radius_mm)
    return {"position": round_for_json(np.mean(points, axis=0), 2), "spread_mm": round(std_mm, 2)}


def _compute_mean_plane(name: str, cases: list[Labels]) -> Plane:
    planes = [case.planes[name] for case in cases if name in case.planes]
    if not planes:
        raise InputError(f"no label file has the plane {name}")
    normal = np.sum([plane.orient_towards(planes[0].normal).normal for plane in planes], axis=0)
    x_axis = np.sum([plane.x_axis * np.sign(plane.x_axis @ planes[0].x_axis) for plane in planes], axis=0)
    return Plane.from_vectors(np.mean([plane.center for plane in planes], axis=0), normal, x_axis)
