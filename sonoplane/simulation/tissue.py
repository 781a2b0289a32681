"""The acoustic properties of tissue at a set of sample points."""

from dataclasses import dataclass

import numpy as np

from sonoplane.simulation.shapes import Shape, compute_occupancy, compute_surface_weight, to_column

FLUID_SCATTER = 0.015


@dataclass
class Tissue:
    """Mutable acoustic properties, each of shape (n,).

    Attributes:
        points: The sample positions in the organ's reference millimetres, shape (3, n).
        scatter: The diffuse echo amplitude; 1 is placenta.
        reflectivity: The specular echo amplitude of interfaces at normal incidence.
        absorption: Nepers per millimetre, in excess of the scanner's time gain compensation.
    """

    points: np.ndarray
    scatter: np.ndarray
    reflectivity: np.ndarray
    absorption: np.ndarray

    @property
    def _properties(self) -> tuple[np.ndarray, ...]:
        return self.scatter, self.reflectivity, self.absorption

    def blend_tissue(self, indices: np.ndarray, other: "Tissue", fraction: np.ndarray) -> None:
        """Interpolate the samples at `indices` by `fraction` towards `other`, which has only those samples."""
        for values, other_values in zip(self._properties, other._properties, strict=True):
            values[indices] += fraction * (other_values - values[indices])

    def paint_shape(
        self, shape: Shape, scatter: float, reflectivity: float = 0.0, edge_mm: float = 0.6, absorption: float = 0.0
    ) -> None:
        """Overwrite the tissue in a solid.

        Args:
            shape: The solid.
            scatter: Replaces the scatter inside the solid.
            reflectivity: The reflectivity of its surface. Interfaces inside the solid are erased.
            edge_mm: The width of the transition at its surface.
            absorption: Is added to the absorption inside the solid.
        """
        margin = 1 + edge_mm
        is_in_box = (self.points > to_column(shape.low - margin)) & (self.points < to_column(shape.high + margin))
        indices = np.flatnonzero(is_in_box[0] & is_in_box[1] & is_in_box[2])
        distance = shape.compute_distance(self.points[:, indices])
        occupancy = compute_occupancy(distance, edge_mm)
        surface_reflectivity = reflectivity * compute_surface_weight(distance)
        self.scatter[indices] += occupancy * (scatter - self.scatter[indices])
        self.reflectivity[indices] = self.reflectivity[indices] * (1 - occupancy) + surface_reflectivity
        self.absorption[indices] += absorption * occupancy
