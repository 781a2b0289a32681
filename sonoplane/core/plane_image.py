"""A plane of a volume as a 2D image, on which the 2D models can measure."""

from dataclasses import dataclass

import numpy as np

from sonoplane.core.geometry import Plane
from sonoplane.core.image import to_grayscale
from sonoplane.core.volume import Volume

PLANE_IMAGE_SIZE = 320  # pixels per side
FIELD_OF_VIEW = 1.45  # the side of the image, in organ lengths
_CENTER_PIXEL = (PLANE_IMAGE_SIZE - 1) / 2


@dataclass(frozen=True, eq=False)
class PlaneImage:
    """A square slice about the centre of a plane, with its x axis rightwards and its y axis up.

    Attributes:
        plane: In LPS millimetres.
        step_mm: The pixel spacing.
        pixels: uint8 array of shape (PLANE_IMAGE_SIZE, PLANE_IMAGE_SIZE).
    """

    plane: Plane
    step_mm: float
    pixels: np.ndarray

    @classmethod
    def from_volume(cls, volume: Volume, plane: Plane, organ_length_mm: float) -> "PlaneImage":
        """Sample `plane` over `FIELD_OF_VIEW` times `organ_length_mm`."""
        step_mm = FIELD_OF_VIEW * organ_length_mm / PLANE_IMAGE_SIZE
        intensities = volume.sample_slice(plane, step_mm, PLANE_IMAGE_SIZE)
        return cls(plane, step_mm, to_grayscale(np.minimum(intensities, np.percentile(intensities, 99.9))))

    @property
    def _pixel_axes(self) -> np.ndarray:
        """The LPS displacements to the next column and the next row, shape (2, 3)."""
        return self.step_mm * np.array([self.plane.x_axis, -self.plane.y_axis])

    def to_lps(self, points: np.ndarray) -> np.ndarray:
        """Convert (column, row) `points`, shape (..., 2), to LPS millimetres."""
        return self.plane.center + (points - _CENTER_PIXEL) @ self._pixel_axes

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Project LPS `points`, shape (..., 3), to (column, row) coordinates."""
        return (points - self.plane.center) @ self._pixel_axes.T / self.step_mm**2 + _CENTER_PIXEL
