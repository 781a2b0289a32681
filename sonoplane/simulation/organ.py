"""The interface between the simulator and the model of an individual organ."""

from abc import ABC, abstractmethod

import numpy as np

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane, normalize_vectors
from sonoplane.simulation.probe import Probe, sample_transabdominal_probe
from sonoplane.simulation.shapes import Shape
from sonoplane.simulation.tissue import Tissue


class SimulatedOrgan(ABC):
    """A randomly sampled organ. Its coordinates are reference millimetres: organ axes, at a fixed reference size.

    Attributes:
        center: The centre of the organ, shape (3,).
        typical_beam_direction: The most frequent direction of insonation, up to its sign.
        radius_mm: The approximate radius at the reference size.
        scale_factor: The size of the individual relative to the reference size.
        axis_scales: The factor from reference millimetres to millimetres along each axis, shape (3,).
        weeks: The gestational age of a fetal organ.
        landmarks: The position of each landmark, shape (3,).
        planes: The standard planes.
    """

    center = np.zeros(3)
    typical_beam_direction = np.array([1.0, 0.0, 0.0])
    radius_mm: float
    scale_factor: float
    axis_scales: np.ndarray
    weeks: float | None = None
    landmarks: dict[str, np.ndarray]
    planes: dict[str, Plane]

    def sample_probe(self, rng: np.random.Generator) -> tuple[Probe, np.ndarray, np.ndarray]:
        """Sample a probe, the 3 x 3 rotation from organ axes to probe axes, and `center` in probe millimetres."""
        probe, center_in_probe = sample_transabdominal_probe(self.radius_mm * self.scale_factor, rng)
        typical_direction = self.typical_beam_direction * rng.choice([-1, 1]) + rng.normal(0, 0.25, 3)
        beam_direction = normalize_vectors(typical_direction if rng.random() < 0.55 else rng.normal(size=3))
        return probe, build_probe_rotation(beam_direction, rng.normal(size=3)), center_in_probe

    def build_structures(self) -> dict[str, Shape]:
        """Build the solids of the structures that the anatomy segments."""
        return {}

    @abstractmethod
    def paint_tissue(self, tissue: Tissue) -> None:
        """Paint the organ over the surrounding `tissue`."""

    @abstractmethod
    def compute_calipers(self) -> dict[str, np.ndarray]:
        """Compute each measurement as a polyline of shape (n, 3): two endpoints, a closed contour or a curve."""


def build_probe_rotation(beam_direction: np.ndarray, fan_direction: np.ndarray) -> np.ndarray:
    """Build the 3 x 3 rotation that maps `beam_direction` to +z and `fan_direction` into the probe's x-z plane."""
    return Plane.from_vectors([0, 0, 0], beam_direction, fan_direction).to_frame()[:3, :3].T


def check_parameter_range(name: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise an InputError if the phantom parameter `name` is set and outside the closed interval."""
    if value is not None and not minimum <= value <= maximum:
        raise InputError(f"the phantom parameter {name} must be from {minimum} to {maximum}, not {value}")
