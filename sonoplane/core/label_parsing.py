"""Parsing of volume labels in memory: a subset of a result document, or Slicer markups."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import TO_LPS, Plane, transform_points
from sonoplane.core.json_files import FORMAT_VERSION
from sonoplane.core.labels import Labels
from sonoplane.core.names import normalize_name

_MAX_COORDINATE = 1e9
_MIN_SINGULAR_VALUE_RATIO = 0.04  # second to first; below it, the landmarks are too collinear to determine a pose

_NamedPoints = list[tuple[str, np.ndarray]]


def parse_label_mapping(mapping: Mapping[str, Any], anatomy: Anatomy) -> Labels:
    """Parse a label document, Slicer markups or a mapping from landmark names to LPS points.

    Raises:
        InputError: If `mapping` is malformed or lacks a required landmark of `anatomy`.
    """
    document = mapping if {"landmarks", "markups"} & set(mapping) else {"landmarks": mapping}
    return parse_labels(document, "the landmarks", anatomy, anatomy.required_landmarks)


def parse_labels(
    document: Mapping[str, Any], source: str, anatomy: Anatomy, required_landmarks: Collection[str]
) -> Labels:
    """Parse a label document or Slicer markups into LPS millimetres, without the segmentation.

    Args:
        document: The JSON document.
        source: The name with which an error message starts.
        anatomy: Defines the names that are read. They match regardless of case and separators.
        required_landmarks: The names that must be present, unless the document has the status `not-found`.

    Raises:
        InputError: If `document` is malformed, labels another anatomy or lacks a required landmark.
    """
    try:
        return _parse_document(document, anatomy, required_landmarks)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{source}: not a valid label file or Slicer markups file ({error!r})") from None


def parse_plane(fields: Mapping[str, Any], name: str) -> Plane:
    """Parse `center`, `normal` and the optional `x_axis`, or raise an InputError that names the plane `name`."""
    if not isinstance(fields, Mapping) or not {"center", "normal"} <= set(fields):
        raise InputError(f"plane {name} needs a center and a normal")
    center, normal = (parse_vector(fields[key], f"the {key} of plane {name}") for key in ("center", "normal"))
    if not np.linalg.norm(normal) > 0:
        raise InputError(f"the normal of plane {name} has no length: {normal.tolist()}")
    x_axis = None if fields.get("x_axis") is None else parse_vector(fields["x_axis"], f"the x_axis of plane {name}")
    return Plane.from_vectors(center, normal, x_axis)


def parse_vector(values: Any, field_name: str) -> np.ndarray:
    """Return `values` as a finite vector of shape (3,), or raise an InputError that names `field_name`."""
    try:
        vector = np.array(values, dtype=float).reshape(3)
    except (TypeError, ValueError, OverflowError):
        vector = np.full(3, np.nan)
    if not (np.abs(vector) < _MAX_COORDINATE).all():
        raise InputError(f"{field_name} must be three numbers, not {values!r}")
    return vector


def _parse_document(document: Mapping[str, Any], anatomy: Anatomy, required_landmarks: Collection[str]) -> Labels:
    if document.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"label format {document['format']!r}, but this SonoPlane reads {FORMAT_VERSION}")
    if normalize_name(document.get("anatomy", anatomy.name)) != normalize_name(anatomy.name):
        raise InputError(f"labels the anatomy {document['anatomy']!r}, not {anatomy.name!r}")
    if document.get("status") == "not-found" and not document.get("landmarks"):
        return Labels()
    if "markups" in document:
        return Labels(_match_landmarks(_parse_markups(document["markups"]), anatomy, required_landmarks))
    positions = {name: point for name, point in document.get("landmarks", {}).items() if point is not None}
    points = [(name, parse_vector(point, f"landmark {name}")) for name, point in positions.items()]
    plane_fields = _select_entries(document.get("planes", {}), anatomy.planes)
    planes = {name: parse_plane(fields, name) for name, fields in plane_fields.items()}
    lengths = {name: fields for name, fields in document.get("measurements", {}).items() if "points" in fields}
    caliper_endpoints = {
        name: _parse_endpoints(fields["points"], name)
        for name, fields in _select_entries(lengths, anatomy.measurements).items()
    }
    labels = Labels(_match_landmarks(points, anatomy, required_landmarks), planes, caliper_endpoints)
    return labels.transform(_get_transform_to_lps(document.get("coordinate_system", "LPS")))


def _select_entries(entries: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the `entries` whose keys match `names`, with the spelling and order of `names`."""
    normalized = {normalize_name(key): value for key, value in entries.items()}
    return {name: normalized[normalize_name(name)] for name in names if normalize_name(name) in normalized}


def _parse_endpoints(points: list[Any], name: str) -> np.ndarray:
    if len(points) != 2:
        raise InputError(f"measurement {name} needs two points, not {len(points)}")
    return np.array([parse_vector(point, f"each endpoint of {name}") for point in points])


def _parse_markups(markups: list[dict[str, Any]]) -> _NamedPoints:
    points = []
    for markup in markups:
        if markup.get("coordinateUnits", "mm") != "mm":
            raise InputError(f"coordinateUnits is {markup['coordinateUnits']!r}; save the points in mm")
        to_lps = _get_transform_to_lps(markup.get("coordinateSystem", "LPS"))
        for point in markup.get("controlPoints", []):
            if point.get("positionStatus", "defined") == "defined":
                label = point.get("label", "")
                points.append((label, transform_points(to_lps, parse_vector(point["position"], f"point {label}"))))
    return points


def _match_landmarks(
    points: _NamedPoints, anatomy: Anatomy, required_landmarks: Collection[str]
) -> dict[str, np.ndarray]:
    """Assign `points` to the landmarks of `anatomy`, and reject missing, duplicate and collinear landmarks."""
    landmarks = {}
    for name in anatomy.landmarks:
        matches = [point for label, point in points if normalize_name(label) == normalize_name(name)]
        if not matches and name not in required_landmarks:
            continue
        if len(matches) != 1:
            point_names = ", ".join(repr(label) for label, _ in points) or "none"
            cause = "occurs more than once" if matches else "is missing"
            raise InputError(f"landmark {name!r} {cause} (points: {point_names})")
        landmarks[name] = matches[0]
    if not set(anatomy.required_landmarks) <= landmarks.keys():
        return landmarks
    required_points = np.array([landmarks[name] for name in anatomy.required_landmarks])
    singular_values = np.linalg.svd(required_points - required_points.mean(axis=0), compute_uv=False)
    if singular_values[1] <= _MIN_SINGULAR_VALUE_RATIO * singular_values[0]:
        raise InputError(
            f"the landmarks {', '.join(anatomy.required_landmarks)} are collinear or coincident, "
            "so they do not determine the planes"
        )
    return landmarks


def _get_transform_to_lps(coordinate_system: str) -> np.ndarray:
    key = coordinate_system.strip().upper()
    if key not in TO_LPS:
        raise InputError(f"coordinate system {coordinate_system!r} is neither LPS nor RAS")
    return TO_LPS[key]
