"""A 2D image or cine in 8-bit grayscale, with its ultrasound regions and their scales.

Pixel coordinates are (column, row), from the centre of the first pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import PIL.Image

from sonoplane.core.errors import InputError
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import Reason

MAX_PIXEL_ASPECT = 8
Scale = tuple[float, float]  # the column spacing and the row spacing, in millimetres


@dataclass(frozen=True)
class UltrasoundRegion:
    """A rectangle of pixels with a uniform scale. `right` and `bottom` are exclusive bounds."""

    left: int
    top: int
    right: int
    bottom: int
    mm_per_pixel: Scale | None = None

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return whether each of `points`, pixel coordinates of shape (..., 2), lies in the region."""
        return ((points >= np.array([self.left, self.top]) - 0.5) & (points < [self.right, self.bottom])).all(axis=-1)


@dataclass(frozen=True, eq=False)
class Image:
    """A single frame or a cine.

    Attributes:
        frames: uint8 arrays of shape (rows, columns).
        regions: The ultrasound regions, which are the same in every frame.
        scale_source: The origin of the regions' scales, or None if they have no scale.
        reasons: The reader's reasons to review the scale.
        pixel_aspect: The row spacing divided by the column spacing, for regions without a scale.
        origin: The LPS position of the first pixel in millimetres, shape (3,), if the file defines it.
        directions: The LPS directions of increasing column and row, shape (3, 2).
    """

    frames: Sequence[np.ndarray]
    regions: Sequence[UltrasoundRegion]
    scale_source: str | None = None
    reasons: tuple[Reason, ...] = ()
    pixel_aspect: float = 1.0
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    directions: np.ndarray = field(default_factory=lambda: np.eye(3, 2))

    @classmethod
    def from_frames(
        cls, frames: Sequence[np.ndarray], scale: Scale | None = None, scale_source: str | None = None
    ) -> "Image":
        """Build an image with a single region that covers the whole frame."""
        row_count, column_count = frames[0].shape
        return cls(frames, [UltrasoundRegion(0, 0, column_count, row_count, scale)], scale_source if scale else None)

    def apply_scale(self, mm_per_pixel: float | Sequence[float]) -> "Image":
        """Return a copy in which a user-supplied scale replaces that of every region.

        Args:
            mm_per_pixel: The column and row spacings, or the column spacing alone, which keeps the pixel aspect.

        Raises:
            InputError: If `mm_per_pixel` is not a valid scale.
        """
        try:
            spacing = np.array(mm_per_pixel, dtype=float).ravel().tolist()
        except (TypeError, ValueError):
            spacing = []
        scales = [
            (*spacing, spacing[0] * self.get_pixel_aspect(region)) if len(spacing) == 1 else tuple(spacing)
            for region in self.regions
        ]
        if not all(map(is_valid_scale, scales)):
            raise InputError(
                f"mm per pixel {mm_per_pixel!r}: expected a positive number, or a column spacing and a row spacing"
            )
        regions = [replace(region, mm_per_pixel=(x, y)) for region, (x, y) in zip(self.regions, scales, strict=True)]
        return replace(self, regions=regions, scale_source="given", reasons=())

    def get_pixel_aspect(self, region: UltrasoundRegion) -> float:
        """Return the row spacing divided by the column spacing in `region`."""
        return region.mm_per_pixel[1] / region.mm_per_pixel[0] if region.mm_per_pixel else self.pixel_aspect

    def find_region(self, measurement: Measurement) -> UltrasoundRegion | None:
        """Find the region whose scale applies to a `measurement` in pixel coordinates, or None if there is none.

        A caliper must lie entirely in the region. An ellipse may extend beyond the region that contains its centre,
        as a head extends beyond a narrow sector, but not into another region.
        """
        path = measurement.sample_path()
        for region in self.regions:
            outside_points = path[~region.contains_points(path)]
            if measurement.is_ellipse:
                is_excluded = any(other.contains_points(outside_points).any() for other in self.regions)
            else:
                is_excluded = len(outside_points) > 0
            if region.contains_points(measurement.center) and not is_excluded:
                return region
        return None

    def to_lps(self, points: np.ndarray, scale: Sequence[float] | None) -> np.ndarray:
        """Convert pixel coordinates, shape (..., 2), to LPS millimetres. Without a `scale`, a pixel is 1 mm."""
        return self.origin + (points * (scale or 1.0)) @ self.directions.T


def is_valid_scale(spacing: Sequence[float]) -> bool:
    """Return whether `spacing` is two positive millimetre values whose ratio is at most `MAX_PIXEL_ASPECT`."""
    return (
        len(spacing) == 2
        and all(0 < value < 1e6 for value in spacing)
        and max(spacing) <= MAX_PIXEL_ASPECT * min(spacing)
    )


def to_grayscale(frame: np.ndarray) -> np.ndarray:
    """Convert a frame of shape (rows, columns[, channels]) to uint8 grayscale. Other dtypes are rescaled to 0-255."""
    if frame.ndim == 3:
        frame = frame[..., :3] if frame.shape[2] >= 3 else frame[..., 0]
    if frame.dtype != np.uint8:
        frame = np.nan_to_num(frame.astype(np.float32), nan=0, posinf=0, neginf=0)
        frame -= frame.min()
        frame = np.rint(frame / (frame.max() or 1) * 255).astype(np.uint8)
    return np.asarray(PIL.Image.fromarray(np.ascontiguousarray(frame)).convert("L"))
