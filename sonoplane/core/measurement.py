"""A caliper or a circumference, on an image or in a volume."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.ellipse import Ellipse, compute_perimeter, sample_unit_circle
from sonoplane.core.errors import InputError
from sonoplane.core.json_files import round_for_json
from sonoplane.core.reasons import Reason

MILLIMETRE_SCALE = (1.0, 1.0, 1.0)  # the scale of LPS points


@dataclass(frozen=True, eq=False)
class Measurement:
    """A length or a circumference. Coordinates are (column, row) on an image and LPS in a volume.

    Attributes:
        points: The two endpoints of a caliper, or of an ellipse's first axis and then its second, shape (2 or 4, d).
        scale: Millimetres per unit along each coordinate, or None if no scale is trusted.
        confidence: From 0 to 1, or None for a manual measurement.
        plane: The name of the standard plane that contains it, in a volume.
        reason: Why it needs a review.
        waypoints: The points between the endpoints of a curved length, shape (n, d).
    """

    points: np.ndarray
    scale: tuple[float, ...] | None = None
    confidence: float | None = None
    plane: str | None = None
    reason: Reason | None = None
    waypoints: np.ndarray | None = None

    @classmethod
    def from_points(cls, points: ArrayLike, scale: tuple[float, ...] | None, plane: str | None = None) -> Self:
        """Validate a user's `points` and create a manual measurement.

        Raises:
            InputError: If `points` is not 2 or 4 finite points that span a length or an area.
        """
        try:
            endpoints = np.array(points, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"points is {points!r}; expected numbers") from error
        if endpoints.shape not in ((2, 2), (2, 3), (4, 2), (4, 3)) or not np.isfinite(endpoints).all():
            raise InputError(
                f"points is {endpoints.tolist()}; expected 2 endpoints, or the 4 endpoints of an ellipse's axes"
            )
        if np.linalg.matrix_rank(endpoints[1::2] - endpoints[::2], tol=1e-6) < len(endpoints) // 2:
            extent = "length" if len(endpoints) == 2 else "area"
            raise InputError(f"points is {endpoints.tolist()}, which spans no {extent}")
        return cls(endpoints, scale, plane=plane)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any], scale: tuple[float, ...] | None) -> Self:
        """Parse the geometry that `to_dict` wrote, as a manual measurement."""
        if "points" in document:
            return cls.from_points(document["points"], scale, document.get("plane"))
        ellipse = document["ellipse"]
        angle = np.radians(ellipse.get("angle_deg", 0))
        axes = np.array(ellipse.get("axes", [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]))
        endpoints = compute_axis_endpoints(ellipse["center"], axes.T * ellipse["semi_axes"])
        return cls.from_points(endpoints, scale, document.get("plane"))

    @property
    def is_ellipse(self) -> bool:
        return len(self.points) == 4

    @property
    def center(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @property
    def half_axes(self) -> np.ndarray:
        """Half of each axis as a column, shape (d, 1 or 2)."""
        return (self.points[1::2] - self.points[::2]).T / 2

    @property
    def mm(self) -> float | None:
        return None if self.scale is None else self.compute_length(self.scale)

    def compute_length(self, scale: ArrayLike = 1.0) -> float:
        """Compute the length or circumference, with each coordinate multiplied by `scale`."""
        if self.waypoints is not None:
            return float(np.linalg.norm(np.diff(self.sample_path(), axis=0) * scale, axis=1).sum())
        semi_axes = np.linalg.svd(self.half_axes.T * scale, compute_uv=False)
        return float(compute_perimeter(*semi_axes) if self.is_ellipse else 2 * semi_axes[0])

    def sample_path(self, point_count: int = 64) -> np.ndarray:
        """Return a polyline, shape (n, d): the endpoints and waypoints, or `point_count` points on the ellipse."""
        if self.waypoints is not None:
            return np.vstack([self.points[0], self.waypoints, self.points[1]])
        return self.center + sample_unit_circle(point_count) @ self.half_axes.T if self.is_ellipse else self.points

    def move_endpoints(self, points: np.ndarray) -> Self:
        """Return a copy with other `points`. The waypoints move by a linear blend of the two displacements."""
        if self.waypoints is None:
            return replace(self, points=points)
        first_shift, last_shift = points - self.points
        shifts = np.linspace(first_shift, last_shift, len(self.waypoints) + 2)[1:-1]
        return replace(self, points=points, waypoints=self.waypoints + shifts)

    def to_dict(self) -> dict[str, Any]:
        """Serialize to an entry of a result's `measurements`."""
        document: dict[str, Any] = {"mm": None if self.mm is None else round(self.mm, 2)}
        if self.is_ellipse:
            document["ellipse"] = self._serialize_ellipse()
        else:
            document["points"] = round_for_json(self.points, 3)
        if self.waypoints is not None:
            document["waypoints"] = round_for_json(self.waypoints, 3)
        if self.confidence is not None:
            document["confidence"] = round(self.confidence, 2)
        if self.plane:
            document["plane"] = self.plane
        if self.reason:
            document["doubt"] = self.reason.text
        return document

    def _serialize_ellipse(self) -> dict[str, Any]:
        axes, semi_axes, _ = np.linalg.svd(self.half_axes, full_matrices=False)
        document = {"center": round_for_json(self.center, 3), "semi_axes": round_for_json(semi_axes, 3)}
        if len(self.center) == 3:
            return document | {"axes": round_for_json(axes.T, 8)}
        angle = Ellipse.from_axes(self.center, self.half_axes).angle
        return document | {"angle_deg": round_for_json(np.degrees(angle), 3)}


def compute_axis_endpoints(center: ArrayLike, half_axes: np.ndarray) -> np.ndarray:
    """Return the `points` of an elliptical measurement, shape (4, d), from `half_axes` as columns, shape (d, 2)."""
    return np.asarray(center) + np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]) @ half_axes.T
