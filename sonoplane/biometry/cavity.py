"""The measurements of a triangular cavity, from its mask. Lengths are in the volume's LPS millimetres."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.cavity import build_cavity_frame, fit_plane
from sonoplane.core.filters import interpolate_image, smooth_array
from sonoplane.core.geometry import Plane, build_affine, transform_points
from sonoplane.core.segmentation import MASK_VALUE, Segmentation

GRID_SIDE = 112  # grid points along the longest side of the mask
MIDLINE_POINT_COUNT = 25
MIDLINE_DEGREE = 3
MIN_COLUMN_COUNT = 6  # of a sagittal section that has a thickness
CHORD_ANGLES = np.radians(np.arange(-48, 49, 8))  # from the coronal normal
CENTRAL_FRACTION = 0.6  # of the line between the horns, below which the indentation is sought


class CavityGeometry:
    """Each `measure_` method returns the points of a length, shape (n, 3), or None if the mask does not define it."""

    def __init__(
        self, mask: Segmentation, anatomy: Anatomy, landmarks: Mapping[str, np.ndarray], planes: Mapping[str, Plane]
    ) -> None:
        """`planes` may lack the coronal or the sagittal plane, which then follows from the mask."""
        assert anatomy.cavity
        self.corners = anatomy.cavity.stack_corners(landmarks)
        self._coronal = planes.get(anatomy.cavity.coronal_plane) or fit_plane(mask.points)
        self._frame = build_cavity_frame(self.corners, self._coronal)
        x_axis, _, z_axis, origin = self._frame[:3].T
        sagittal = planes.get(anatomy.cavity.sagittal_plane) or Plane.from_vectors(origin, x_axis)
        self._sagittal = Plane.from_vectors(sagittal.project_points(mask.points.mean(axis=0)), sagittal.normal, z_axis)
        self._mask = mask.build_mask()
        self._points = transform_points(np.linalg.inv(self._frame), mask.points)
        self._step_mm = float(np.ptp(self._points, axis=0).max()) / GRID_SIDE

    def apply_method(self, method: str) -> np.ndarray | None:
        """Apply one of `MEASUREMENT_METHODS`."""
        return {
            "width": self.measure_width,
            "indentation": self.measure_indentation,
            "midline": self.measure_midline,
            "thickness": self.measure_thickness,
        }[method]()

    def measure_width(self) -> np.ndarray:
        """Return the line between the horns, in the coronal plane."""
        return self._coronal.project_points(self.corners[:2])

    def measure_indentation(self) -> np.ndarray | None:
        """Return the drop from the line between the horns to the lowest fundal point; 0 for a convex fundus."""
        if self._fundus is None:
            return None
        x, z = self._fundus
        return transform_points(self._frame, [[x, 0, 0], [x, 0, min(z, 0)]])

    def measure_midline(self) -> np.ndarray | None:
        """Return a smooth curve through the centroids of the cross-sections, from the fundus to the tip."""
        tip = transform_points(np.linalg.inv(self._frame), self.corners[2])
        if self._fundus is None or self._fundus[1] - tip[2] < 4 * self._step_mm:
            return None
        fundus_x, fundus_z = self._fundus
        x, y, z = self._points[(self._points[:, 2] > tip[2]) & (self._points[:, 2] < fundus_z)].T
        if len(z) <= MIDLINE_DEGREE:
            return None
        fractions = np.linspace(0, 1, MIDLINE_POINT_COUNT)
        positions = (fundus_z - z) / (fundus_z - tip[2])
        # Each cross-section has the same weight, and the curve is constrained to end at the tip.
        bins = np.minimum(positions * MIDLINE_POINT_COUNT, MIDLINE_POINT_COUNT - 1).astype(int)
        weights = np.bincount(bins)[bins] ** -0.5
        basis, curve_basis = ((1 - t[:, None]) ** np.arange(1, MIDLINE_DEGREE + 1) for t in (positions, fractions))
        curve_y = tip[1] + curve_basis @ np.linalg.lstsq(basis * weights[:, None], (y - tip[1]) * weights, None)[0]
        # Sideways, the curve also starts at the fundus, and is a parabola.
        bulge, residuals = positions * (1 - positions) * weights, x - fundus_x - positions * (tip[0] - fundus_x)
        amplitude = bulge @ (residuals * weights) / max(bulge @ bulge, 1e-12)
        curve_x = fundus_x + fractions * (tip[0] - fundus_x) + amplitude * fractions * (1 - fractions)
        curve_z = fundus_z + fractions * (tip[2] - fundus_z)
        return transform_points(self._frame, np.column_stack([curve_x, curve_y, curve_z]))

    def measure_thickness(self) -> np.ndarray | None:
        """Return the maximum over the sagittal section of the shortest chord through each point."""
        side, step_mm = round(1.6 * GRID_SIDE), self._step_mm
        section = self._mask.sample_grid(self._sagittal.to_frame(step_mm), (1, side, side))[0] / MASK_VALUE
        columns = np.flatnonzero(section.max(axis=0) > 0.5)[::2]
        if len(columns) < MIN_COLUMN_COUNT:
            return None
        heights = section[:, columns].sum(axis=0)
        centers = np.column_stack([columns, np.arange(side) @ section[:, columns] / heights])
        directions = np.column_stack([np.sin(CHORD_ANGLES), np.cos(CHORD_ANGLES)])
        offsets = np.arange(-np.ceil(heights.max()), heights.max() + 1)
        points = centers[:, None, None] + directions[:, None] * offsets[:, None]
        profiles = np.nan_to_num(interpolate_image(section, points.reshape(-1, len(offsets), 2))).reshape(
            points.shape[:3]
        )
        chords = profiles.sum(axis=2)
        thicknesses = smooth_array(chords.min(axis=1), np.ones(5))
        index = thicknesses.argmax()
        half_chord = thicknesses[index] / 2 * directions[chords[index].argmin()]
        endpoints = centers[index] - (side - 1) / 2 + np.array([-half_chord, half_chord])
        return transform_points(self._sagittal.to_frame(step_mm), np.pad(endpoints, [(0, 0), (0, 1)]))

    @cached_property
    def _fundus(self) -> tuple[float, float] | None:
        """The cavity frame's (x, z) of the deepest indentation, or of the middle of a convex fundus.

        It is None if the horns are not joined, as with a complete septum.
        """
        half_width = CENTRAL_FRACTION * float(np.linalg.norm(np.diff(self.measure_width(), axis=0))) / 2
        low, high = self._points.min(axis=0), self._points.max(axis=0)
        center, step_mm = (low + high) / 2 * [0, 1, 1], self._step_mm
        _, height, depth = np.ceil((high - low) / step_mm).astype(int) + 8
        width = 2 * int(half_width / step_mm) + 1
        frame = self._frame @ build_affine(step_mm * np.eye(3), center)
        silhouette = self._mask.sample_grid(frame, (depth, height, width)).max(axis=1) / MASK_VALUE
        if not (silhouette.max(axis=0) > 0.5).all():
            return None
        # Summing the partial coverage about each column's top sample gives the contour with subsample precision.
        top_rows = depth - 1 - (silhouette[::-1] > 0.5).argmax(axis=0)
        rows = np.arange(depth)[:, None]
        coverage = (silhouette * (np.abs(rows - top_rows) <= 2)).sum(axis=0)
        contour = center[2] + step_mm * (smooth_array(top_rows - 2.5 + coverage, np.ones(3)) - (depth - 1) / 2)
        center_index = width // 2
        # A skewed but convex contour is lowest at one end, which is no indentation.
        depths = np.minimum(np.maximum.accumulate(contour), np.maximum.accumulate(contour[::-1])[::-1]) - contour
        index = int(np.where(depths > 0, contour, np.inf).argmin()) if depths.max() > step_mm else center_index
        return (index - center_index) * step_mm, float(contour[index])
