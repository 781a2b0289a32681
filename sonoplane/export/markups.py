"""Markups files (`.mrk.json`) that 3D Slicer opens. Points are LPS millimetres."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.geometry import Plane
from sonoplane.core.json_files import round_for_json, write_json
from sonoplane.core.measurement import Measurement

SCHEMA_URL = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
ELLIPSE_POINT_COUNT = 24
Markup = dict[str, Any]


def write_markups(path: Path, markups: Sequence[Markup]) -> None:
    """Write `markups` as a single markups file."""
    write_json(path, {"@schema": SCHEMA_URL, "markups": list(markups)})


def build_points_markup(name: str, points: Mapping[str, ArrayLike], markup_type: str = "Fiducial") -> Markup:
    """Build a markup whose control points are `points`, each of shape (3,), by label."""
    control_points = [{"label": label, "position": round_for_json(point, 4)} for label, point in points.items()]
    return {"type": markup_type, "name": name, "coordinateSystem": "LPS", "controlPoints": control_points}


def build_plane_markup(name: str, plane: Plane, width_mm: float) -> Markup:
    """Build a square plane markup with the side `width_mm`."""
    half_width = round_for_json(width_mm / 2, 2)
    return build_points_markup(name, {name: plane.center}, "Plane") | {
        "planeType": "pointNormal",
        "sizeMode": "absolute",
        "center": round_for_json(plane.center, 4),
        "normal": round_for_json(plane.normal, 8),
        "objectToBase": round_for_json(np.diag([-1, -1, 1, 1]).ravel(), 0),  # Slicer's identity, written in LPS
        "baseToNode": round_for_json(plane.to_frame().ravel(), 8),
        "size": [2 * half_width, 2 * half_width, 0.0],
        "planeBounds": [-half_width, half_width, -half_width, half_width],
    }


def build_caliper_markups(measurements: Mapping[str, Measurement]) -> list[Markup]:
    """Build a line, an open curve or a closed curve for each of `measurements`, whose points are in LPS.

    Slicer displays every length as millimetres, so a measurement without a scale has "(no scale)" in its name.
    """
    markups = []
    for name, measurement in measurements.items():
        title = name if measurement.scale else f"{name} (no scale)"
        path = measurement.sample_path(ELLIPSE_POINT_COUNT)
        markup_type = "ClosedCurve" if measurement.is_ellipse else "Line" if len(path) == 2 else "Curve"
        points = {f"{title}-{number}": point for number, point in enumerate(path, 1)}
        markups.append(build_points_markup(title, points, markup_type))
    return markups
