"""Scan conversion from the beams of a mechanically swept probe to a Cartesian grid."""

from dataclasses import dataclass

import numpy as np

MAX_GRID_VOXEL_COUNT = 300**3
MAX_GRID_SIDE = 512
_MAX_ANGLE_COUNT = 1024  # of beams in a fan, or of fans


@dataclass(frozen=True)
class BeamGeometry:
    """Fans of beams from a common apex, swept about an axis.

    In a fan, a sample is at x = r sin(beam), depth = r cos(beam). With w = depth - axis_depth_mm, the sweep maps it to
    y = -w sin(fan), z = axis_depth_mm + w cos(fan).

    Attributes:
        radii_mm: The distance r of each sample from the apex.
        beam_angles: The angle of each beam in its fan, in radians. The spacing may be uneven.
        fan_angles: The sweep angle of each fan, in radians. The spacing may be uneven.
        axis_depth_mm: The depth of the sweep axis below the apex.
    """

    radii_mm: np.ndarray
    beam_angles: np.ndarray
    fan_angles: np.ndarray
    axis_depth_mm: float

    @property
    def is_plausible(self) -> bool:
        """Whether the angles are monotonic, and all angles and distances are in the range of a real probe."""
        for angles in (self.beam_angles, self.fan_angles):
            if len(angles) > _MAX_ANGLE_COUNT:
                return False
            steps = np.diff(angles) * np.sign(angles[-1] - angles[0])
            if np.abs(angles).max() > 2 or np.ptp(angles) < 0.02 or not 0 < steps.min() <= steps.max() < 0.3:
                return False
        first_radius, last_radius = self.radii_mm[[0, -1]]
        return (
            0 <= first_radius < last_radius - 1
            and last_radius < 1000
            and -1000 < self.axis_depth_mm < self.endpoint_depths_mm.max() - 1
        )

    @property
    def endpoint_depths_mm(self) -> np.ndarray:
        """The depths of the first and the last sample of each beam, shape (2, beams)."""
        return np.outer(self.radii_mm[[0, -1]], np.cos(self.beam_angles))


def resample_to_cartesian(samples: np.ndarray, geometry: BeamGeometry) -> tuple[np.ndarray, np.ndarray, float]:
    """Resample beams onto an isotropic grid.

    Each fan is resampled first, and then the sweep: two 2D interpolations are much faster than one in 3D.

    Args:
        samples: uint8 intensities, indexed [fan, beam, sample].
        geometry: The positions of the samples.

    Returns:
        The uint8 voxels, indexed [z, y, x]; the (x, y, z) position of the first voxel; and the spacing. Both are in
        millimetres, in the coordinates of `geometry`.
    """
    axis_depth_mm, depths_mm = geometry.axis_depth_mm, geometry.endpoint_depths_mm
    min_w, max_w = max(depths_mm.min() - axis_depth_mm, 0), depths_mm.max() - axis_depth_mm
    boundary_xyz = (
        np.outer(geometry.radii_mm[[0, -1]], np.sin(geometry.beam_angles)),
        np.outer([min_w, max_w], -np.sin(geometry.fan_angles)),
        np.outer([min_w, max_w], np.cos(geometry.fan_angles)) + axis_depth_mm,
    )
    origin = np.array([coordinates.min() for coordinates in boundary_xyz])
    extents = np.array([np.ptp(coordinates) for coordinates in boundary_xyz])
    spacing = float(
        max(
            geometry.radii_mm[1] - geometry.radii_mm[0],
            (extents.prod() / MAX_GRID_VOXEL_COUNT) ** (1 / 3),
            max(*extents, max_w - min_w) / MAX_GRID_SIDE,
        )
    )
    x, y, z, w = (
        start + spacing * np.arange(int(extent / spacing) + 2)
        for start, extent in [*zip(origin, extents, strict=True), (min_w, max_w - min_w)]
    )

    depth = w[:, None] + axis_depth_mm
    cartesian_fans = _interpolate_bilinear(
        np.ascontiguousarray(samples.transpose(1, 2, 0)),
        _compute_fractional_indices(geometry.beam_angles, np.arctan2(x, depth)),
        _compute_fractional_indices(geometry.radii_mm, np.hypot(x, depth)),
    )
    z_from_axis = z[:, None] - axis_depth_mm
    voxels = _interpolate_bilinear(
        np.ascontiguousarray(cartesian_fans.transpose(2, 0, 1)),
        _compute_fractional_indices(geometry.fan_angles, np.arctan2(-y, z_from_axis)),
        _compute_fractional_indices(w, np.hypot(y, z_from_axis)),
    )
    return voxels, origin, spacing


def _interpolate_bilinear(values: np.ndarray, first_indices: np.ndarray, second_indices: np.ndarray) -> np.ndarray:
    """Interpolate `values` along their first two axes at 2D arrays of fractional indices. NaN indices give 0."""
    output = np.zeros((*first_indices.shape, values.shape[2]), np.uint8)
    for row, is_inside in enumerate(np.isfinite(first_indices + second_indices)):
        indices = np.array([first_indices[row, is_inside], second_indices[row, is_inside]])
        i, j = lower_indices = np.minimum(indices.astype(int), np.array(values.shape[:2])[:, None] - 2)
        i_weight, j_weight = (indices - lower_indices).astype(np.float32)[..., None]
        lower_values = (1 - j_weight) * values[i, j] + j_weight * values[i, j + 1]
        upper_values = (1 - j_weight) * values[i + 1, j] + j_weight * values[i + 1, j + 1]
        output[row, is_inside] = np.rint((1 - i_weight) * lower_values + i_weight * upper_values)
    return output


def _compute_fractional_indices(axis_coordinates: np.ndarray, query_coordinates: np.ndarray) -> np.ndarray:
    """Return NaN for `query_coordinates` outside the range of `axis_coordinates`."""
    order = np.argsort(axis_coordinates)
    return np.interp(query_coordinates, axis_coordinates[order], order, left=np.nan, right=np.nan)
