"""Parsing and validation of anatomy definitions."""

import re
from typing import Any

import numpy as np

from sonoplane.core.anatomy import DEFAULT_LANDMARK_STD, Anatomy
from sonoplane.core.cavity import MEASUREMENT_METHODS, CavityDefinition
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane
from sonoplane.core.names import normalize_name
from sonoplane.core.views import VIEWS

_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")  # the names become file names and column names


def parse_anatomy(name: str, definition: dict[str, Any], source: object) -> Anatomy:
    """Parse and validate an anatomy definition.

    Args:
        name: The name of the anatomy.
        definition: The JSON document of an `anatomy.json`.
        source: The name with which an error message starts.

    Raises:
        InputError: If `definition` is incomplete or inconsistent.
    """
    try:
        anatomy = _build_anatomy(name, definition)
        _validate_names(anatomy)
        _validate_geometry(anatomy)
        _validate_references(anatomy)
        if anatomy.cavity:
            _validate_cavity(anatomy, anatomy.cavity)
    except KeyError as error:
        raise InputError(f"{source}: the anatomy definition lacks {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{source}: invalid anatomy definition: {error}") from None
    return anatomy


def _build_anatomy(name: str, definition: dict[str, Any]) -> Anatomy:
    landmarks, planes = definition["landmarks"], definition["planes"]
    semi_axes_mm = np.array(definition["semi_axes_mm"], dtype=float).reshape(3)
    min_scale_factor, max_scale_factor = map(float, definition.get("size_range", (0.3, 3)))
    default_std_mm = DEFAULT_LANDMARK_STD * max(semi_axes_mm)
    return Anatomy(
        name=name,
        definition=definition,
        organ=str(definition.get("organ", name)),
        semi_axes_mm=semi_axes_mm,
        scale_factor_range=(min_scale_factor, max_scale_factor),
        mirror_axes=definition.get("mirror_axes", ""),
        midline=definition.get("midline"),
        landmarks={key: np.array(landmark["position"], dtype=float).reshape(3) for key, landmark in landmarks.items()},
        landmark_stds_mm=np.array(
            [float(landmark.get("spread_mm", default_std_mm)) for landmark in landmarks.values()]
        ),
        hints={key: str(landmark.get("hint", "")) for key, landmark in landmarks.items()},
        planes={
            key: Plane.from_vectors(plane["center"], plane["normal"], plane["x_axis"]) for key, plane in planes.items()
        },
        titles={key: str(plane.get("title", key)) for key, plane in planes.items()},
        views={key: plane["view"] for key, plane in planes.items() if "view" in plane},
        measurements=dict(definition.get("measurements", {})),
        between_landmarks=dict(definition.get("between_landmarks", {})),
        optional_landmarks=frozenset(key for key, landmark in landmarks.items() if landmark.get("optional")),
        structures=tuple(definition.get("structures", ())),
        cavity=CavityDefinition.from_dict(definition["cavity"]) if "cavity" in definition else None,
    )


def _validate_names(anatomy: Anatomy) -> None:
    for name in (anatomy.name, *anatomy.landmarks, *anatomy.planes, *anatomy.measurements, *anatomy.structures):
        if not _NAME_PATTERN.fullmatch(name):
            raise ValueError(
                f"the name {name!r} must be a letter followed by up to 39 letters, digits, hyphens or underscores"
            )
    for names in (anatomy.landmarks, anatomy.planes, anatomy.measurements):
        if len(set(map(normalize_name, names))) < len(names):
            raise ValueError(f"two of the names {', '.join(names)} differ only in case or punctuation")


def _validate_geometry(anatomy: Anatomy) -> None:
    if len(anatomy.required_landmarks) < 3 or not anatomy.planes:
        raise ValueError(
            "expected at least 3 required landmarks and 1 plane, "
            f"not {len(anatomy.required_landmarks)} and {len(anatomy.planes)}"
        )
    for key, values in (
        ("semi_axes_mm", anatomy.semi_axes_mm.tolist()),
        ("spread_mm", anatomy.landmark_stds_mm.tolist()),
        ("size_range", list(anatomy.scale_factor_range)),
    ):
        if not all(0 < value < np.inf for value in values):
            raise ValueError(f"{key} must be finite and above 0, not {values}")
    for name, position in anatomy.landmarks.items():
        if not np.isfinite(position).all():
            raise ValueError(f"the position of landmark {name} must be finite, not {position.tolist()}")
    for name, plane in anatomy.planes.items():
        if not np.isfinite(plane.to_frame()).all():
            raise ValueError(f"plane {name} must have finite vectors and a non-zero normal")
    if set(anatomy.mirror_axes) - set("xyz"):
        raise ValueError(f"mirror_axes may contain only x, y and z, not {anatomy.mirror_axes!r}")


def _validate_references(anatomy: Anatomy) -> None:
    for view in anatomy.views.values():
        if view not in VIEWS:
            raise ValueError(f"unknown view {view!r}; expected one of {', '.join(VIEWS)}")
    for name, plane in anatomy.measurements.items():
        if plane not in anatomy.planes:
            raise ValueError(f"measurement {name} is on the undefined plane {plane!r}")
    for name, landmark_names in anatomy.between_landmarks.items():
        if name not in anatomy.measurements or len(set(landmark_names) & anatomy.landmarks.keys()) != 2:
            raise ValueError(
                f"between_landmarks must map a measurement to two of the landmarks, not {name} to {landmark_names}"
            )
    if anatomy.optional_landmarks and not anatomy.structures:
        raise ValueError(f"the optional landmarks {sorted(anatomy.optional_landmarks)} need structures to segment")


def _validate_cavity(anatomy: Anatomy, cavity: CavityDefinition) -> None:
    if not anatomy.structures:
        raise ValueError("cavity needs structures to segment")
    for names, known_names in (
        (cavity.corners, anatomy.required_landmarks),
        ((cavity.coronal_plane, cavity.sagittal_plane, *cavity.fitted_planes), anatomy.planes),
        (cavity.measurements, anatomy.measurements),
        (cavity.measurements.values(), MEASUREMENT_METHODS),
    ):
        if unknown_names := sorted(set(names) - set(known_names)):
            raise ValueError(f"cavity names {unknown_names}; expected one of {', '.join(known_names)}")
