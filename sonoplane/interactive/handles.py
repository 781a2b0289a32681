"""The handles with which a measurement is dragged. Points have d coordinates, in any Cartesian system.

An ellipse's handles lie midway between the endpoints of its axes, because the calipers of its diameters occupy those
endpoints and each point must be selectable.
"""

import numpy as np

from sonoplane.core.ellipse import build_rotation_2d
from sonoplane.core.measurement import Measurement, compute_axis_endpoints

_MIN_DISPLACEMENT = 1e-3  # a smaller displacement is rounding error


def compute_handles(measurement: Measurement) -> np.ndarray:
    """Return the endpoints of a caliper, shape (2, d), or four consecutive points on an ellipse, shape (4, d)."""
    return measurement.sample_path(4) if measurement.is_ellipse else measurement.points


def compute_endpoints_from_handles(handles: np.ndarray) -> np.ndarray:
    """Return the axis endpoints of the ellipse that has these `handles`. Both have shape (4, d)."""
    half_diagonals = (handles[:2] - handles[2:]).T / 2
    return compute_axis_endpoints(handles.mean(axis=0), half_diagonals @ build_rotation_2d(-np.pi / 4))


def update_handles(previous_handles: np.ndarray, dragged_handles: np.ndarray) -> np.ndarray:
    """Return the handles of an ellipse after a drag, shape (4, d).

    If a single handle moved, its two neighbours move half as far, so that the ellipse passes through that handle and
    the opposite handle.
    """
    displacements = dragged_handles - previous_handles
    if np.count_nonzero(np.linalg.norm(displacements, axis=1) > _MIN_DISPLACEMENT) != 1:
        return dragged_handles
    return dragged_handles + (np.roll(displacements, 1, axis=0) + np.roll(displacements, -1, axis=0)) / 2


def compute_endpoints_from_clicks(clicks: np.ndarray) -> np.ndarray:
    """Return the axis endpoints of an ellipse, shape (4, d).

    Args:
        clicks: Shape (3, d): the endpoints of the first axis, then a point whose distance from that axis is the
            second semi-axis.
    """
    center, axis = clicks[:2].mean(axis=0), clicks[1] - clicks[0]
    perpendicular = clicks[2] - center - axis * ((clicks[2] - center) @ axis) / max(axis @ axis, 1e-12)
    return np.array([*clicks[:2], center - perpendicular, center + perpendicular])
