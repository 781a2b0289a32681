"""The beam geometry of a convex, mechanically swept probe, and scan conversion."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sonoplane.core.geometry import build_affine

BEAM_GRID_SHAPE = (88, 128, 176)  # fans per sweep, beams per fan, samples per beam


@dataclass(frozen=True)
class Probe:
    """In probe coordinates, beams start at the origin around +z. A fan extends along x and is swept along y.

    Attributes:
        near_mm: The depth of the first sample.
        far_mm: The depth of the last sample.
        fan_rad: Half the opening angle of a fan.
        sweep_rad: Half the sweep angle.
        blur: The width of the point spread function, relative to that of a transabdominal probe.
    """

    near_mm: float
    far_mm: float
    fan_rad: float
    sweep_rad: float
    blur: float = 1.0

    @property
    def sample_spacing_mm(self) -> float:
        return (self.far_mm - self.near_mm) / (BEAM_GRID_SHAPE[2] - 1)

    def compute_sample_points(self) -> np.ndarray:
        """Compute the position of every sample in probe millimetres, shape (3, n)."""
        fan_count, beam_count, sample_count = BEAM_GRID_SHAPE
        sweep = np.linspace(-self.sweep_rad, self.sweep_rad, fan_count, dtype=np.float32)[:, None, None]
        fan = np.linspace(-self.fan_rad, self.fan_rad, beam_count, dtype=np.float32)[:, None]
        depth = np.linspace(self.near_mm, self.far_mm, sample_count, dtype=np.float32)
        directions = np.broadcast_arrays(np.sin(fan), np.cos(fan) * np.sin(sweep), np.cos(fan) * np.cos(sweep))
        return (np.stack(directions) * depth).reshape(3, -1)

    def convert_scan(self, intensities: np.ndarray, spacing_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Resample `intensities` of `BEAM_GRID_SHAPE` onto an isotropic Cartesian grid.

        Returns:
            The uint8 voxels, indexed [k, j, i], and the 4 x 4 matrix from (i, j, k) to probe millimetres.
        """
        half_extents = 0.86 * self.far_mm * np.sin([self.fan_rad, self.sweep_rad])
        corner = np.array([-half_extents[0], -half_extents[1], self.near_mm * np.cos(self.fan_rad)])
        x, y, z = (
            np.arange(start, stop, spacing_mm, dtype=np.float32)
            for start, stop in zip(corner, [*half_extents, self.far_mm], strict=True)
        )
        axial_distance = np.hypot(y, z[:, None])[..., None]  # along the central beam of a fan
        sweep = np.broadcast_to(np.arctan2(y, z[:, None])[..., None], (len(z), len(y), len(x)))
        fractions = (
            sweep / (2 * self.sweep_rad) + 0.5,
            np.arctan2(x, axial_distance) / (2 * self.fan_rad) + 0.5,
            (np.sqrt(x * x + axial_distance * axial_distance) - self.near_mm) / (self.far_mm - self.near_mm),
        )
        indices = [fraction * (count - 1) for fraction, count in zip(fractions, BEAM_GRID_SHAPE, strict=True)]
        voxels = ndimage.map_coordinates(intensities, indices, order=1, output=np.uint8)
        return voxels, build_affine(spacing_mm * np.eye(3), corner)


def sample_transabdominal_probe(radius_mm: float, rng: np.random.Generator) -> tuple[Probe, np.ndarray]:
    """Sample a probe whose field of view covers an organ of `radius_mm`, and the organ centre in probe millimetres."""
    depth_mm = radius_mm * rng.uniform(1.9, 3.2)
    probe = Probe(
        near_mm=depth_mm - radius_mm * rng.uniform(1.0, 1.35),
        far_mm=depth_mm + radius_mm * rng.uniform(1.1, 1.6),
        fan_rad=np.arcsin(min(0.7, radius_mm * rng.uniform(1.15, 1.5) / depth_mm)),
        sweep_rad=np.arcsin(min(0.65, radius_mm * rng.uniform(1.0, 1.35) / depth_mm)),
    )
    return probe, np.array([0, 0, depth_mm]) + rng.normal(0, 0.06 * radius_mm, 3)


def sample_transvaginal_probe(depth_mm: float, rng: np.random.Generator) -> Probe:
    """Sample a probe with a small radius and a wide fan, for an organ centred at `depth_mm`."""
    return Probe(
        near_mm=rng.uniform(9, 11),
        far_mm=depth_mm + rng.uniform(26, 42),
        fan_rad=np.radians(rng.uniform(58, 82)),
        sweep_rad=np.radians(rng.uniform(45, 60)),
        blur=rng.uniform(0.55, 0.85),
    )
