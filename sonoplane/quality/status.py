"""The status of a result and of its components."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from sonoplane.core.reasons import CALIPER_PREFIX, PLANE_PREFIX, Reason

Status = Literal["ok", "review", "not-found"]


def derive_status(is_found: bool, reasons: Sequence[Reason]) -> Status:
    """Return `ok` exactly when the anatomy was found and there is no reason for review."""
    if not is_found:
        return "not-found"
    return "review" if reasons else "ok"


def derive_component_status(reasons: Iterable[Reason], subjects: Collection[str]) -> Status:
    """Return the status of a plane or measurement. Only reasons about other planes and measurements do not affect it.

    Args:
        reasons: Those of the whole result.
        subjects: The component's subject and, for a measurement in a volume, that of its plane.
    """
    applicable = [
        reason
        for reason in reasons
        if reason.subject in subjects or not reason.subject.startswith((PLANE_PREFIX, CALIPER_PREFIX))
    ]
    return derive_status(True, applicable)
