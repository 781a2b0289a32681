"""The status rules for a single standard plane."""

import numpy as np

from sonoplane.core.geometry import Plane
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.core.reasons import PLANE_PREFIX, Reason, ReasonCode
from sonoplane.core.search import PlaneErrorEstimate

MAX_AGENT_TILT_DEG, MAX_AGENT_TILT_STD_DEG = 10.0, 5.0
MAX_AGENT_OFFSET = 0.1  # in organ radii
MAX_REFERENCE_ANGLE_DEG = 5.0
MAX_REFERENCE_OFFSET = 0.06  # in organ radii


def check_agent_estimate(name: str, estimate: PlaneErrorEstimate | None) -> list[Reason]:
    """Return a reason if the agent, which sees only the slices, estimates a large error for the plane `name`."""
    if estimate and (
        np.degrees(estimate.tilt_std_rad) > MAX_AGENT_TILT_STD_DEG
        or np.degrees(np.hypot(estimate.tilt_rad, estimate.tilt_std_rad)) > MAX_AGENT_TILT_DEG
        or np.hypot(estimate.offset, estimate.offset_std) > MAX_AGENT_OFFSET
    ):
        return [Reason(ReasonCode.PLANE_NOT_STANDARD, PLANE_PREFIX + name, {"plane": name})]
    return []


def check_reference_plane(name: str, plane: Plane, reference: Plane, radius_mm: float) -> list[Reason]:
    """Return a reason if `plane` is far from the `reference` that the tissue implies, in an organ of `radius_mm`."""
    angle_deg, offset = compute_angle_deg(plane, reference), compute_offset_mm(plane, reference) / radius_mm
    if angle_deg > MAX_REFERENCE_ANGLE_DEG or offset > MAX_REFERENCE_OFFSET:
        return [Reason(ReasonCode.PLANE_MISALIGNED, PLANE_PREFIX + name, {"plane": name})]
    return []


def check_initial_plane(plane: Plane, center: np.ndarray, radius_mm: float, organ: str) -> list[Reason]:
    """Return a reason not to search from `plane` if it misses the sphere of `radius_mm` about the LPS `center`."""
    is_outside = abs(plane.compute_signed_distance(center)) > radius_mm
    return [Reason(ReasonCode.START_OUTSIDE_ORGAN, values={"organ": organ})] if is_outside else []
