"""The sampling of 2D network inputs from an image, shared with training.

Image coordinates are (x, y) in column spacings from the centre of the first pixel. Where pixels are not square, y is
scaled so that a unit has the same length along both axes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from sonoplane.core.ellipse import Ellipse, build_rotation_2d

FRAME_SHAPE = (128, 160)  # the rows and columns of a grid on a whole image or a whole organ
DETAIL_SHAPE = (80, 80)  # those of a grid on a single caliper
HEATMAP_STRIDE = 4  # input pixels per heatmap pixel


class ImageCrop:
    """An 8-bit grayscale image that can be sampled at any step without aliasing. Outside its pixels it is 0.

    Attributes:
        pixel_size: The width and height of a pixel in image coordinates.
        size: The width and height of the image in image coordinates.
        center: Its centre in image coordinates.
    """

    def __init__(self, pixels: np.ndarray, pixel_aspect: float = 1.0) -> None:
        """Wrap `pixels`, shape (rows, columns). `pixel_aspect` is the row spacing divided by the column spacing."""
        self.pixel_size = np.array([1.0, pixel_aspect])
        self.size = np.array(pixels.shape[::-1]) * self.pixel_size
        self.center = (self.size - self.pixel_size) / 2
        self._pyramid = [np.pad(pixels, 2)]

    @property
    def pixels(self) -> np.ndarray:
        """A view of the pixels, shape (rows, columns)."""
        return self._pyramid[0][2:-2, 2:-2]

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return whether each of `points`, shape (..., 2), lies within the image."""
        return np.all(np.abs(points - self.center) <= self.size / 2, axis=-1)

    def sample_points(self, points: np.ndarray, step: float) -> np.ndarray:
        """Interpolate intensities from 0 to 1 at `points`, shape (..., 2), which lie about `step` apart."""
        level = max(0, int(np.log2(step / 0.75)))
        while len(self._pyramid) <= level:
            halved = PIL.Image.fromarray(self._pyramid[-1][2:-2, 2:-2]).reduce(2)
            self._pyramid.append(np.pad(np.asarray(halved), 2))
        pixels, scale = self._pyramid[level], 0.5**level
        row_count, column_count = pixels.shape
        x, y = (
            np.clip(
                points[..., axis].astype(np.float32) * float(scale / self.pixel_size[axis]) + scale / 2 + 1.5, 0, limit
            )
            for axis, limit in enumerate((column_count - 2, row_count - 2))
        )
        left, top = np.floor(x), np.floor(y)
        indices, values = top.astype(np.intp) * column_count + left.astype(np.intp), pixels.ravel()
        x, y = x - left, y - top
        upper = values.take(indices) * (1 - x) + values.take(indices + 1) * x
        lower = values.take(indices + column_count) * (1 - x) + values.take(indices + column_count + 1) * x
        return (upper + (lower - upper) * y) / 255


@dataclass(frozen=True, eq=False)
class SamplingGrid:
    """A regular grid on an image. Grid coordinates are (column, row) from its first point.

    Attributes:
        center: In image coordinates, shape (2,).
        axes: A 2 x 2 matrix whose columns are the steps to the next column and the next row, in image coordinates.
        shape: The numbers of rows and columns.
    """

    center: np.ndarray
    axes: np.ndarray
    shape: tuple[int, int] = FRAME_SHAPE

    @classmethod
    def from_box(cls, center: np.ndarray, size: ArrayLike, angle: float = 0.0) -> Self:
        """Create the smallest grid that contains a box of `size` (width, height), rotated by `angle` radians."""
        return cls(center, build_rotation_2d(angle) * np.max(np.divide(size, FRAME_SHAPE[::-1])))

    @classmethod
    def from_image(cls, image_crop: ImageCrop) -> Self:
        """Create a grid on the whole image."""
        return cls.from_box(image_crop.center, image_crop.size)

    @classmethod
    def from_image_center(cls, image_crop: ImageCrop) -> Self:
        """Create a grid on the central region of the image, where the anatomy typically lies."""
        return cls.from_box(image_crop.center, 0.78 * image_crop.size)

    @classmethod
    def from_contour(cls, contour: Ellipse) -> Self:
        """Create an axis-aligned grid with a margin around `contour`."""
        return cls.from_box(contour.center, 2.5 * np.linalg.norm(contour.axes, axis=1))

    @classmethod
    def from_line(cls, endpoints: np.ndarray) -> Self:
        """Create an axis-aligned grid with a margin around the line between `endpoints`, shape (2, 2)."""
        extent = np.abs(endpoints[1] - endpoints[0])
        return cls.from_box(endpoints.mean(axis=0), extent + 0.7 * np.linalg.norm(extent))

    @classmethod
    def from_head(cls, contour: Ellipse, midline_angle: float) -> Self:
        """Create a grid that a head fills, with its rows along the midline. `midline_angle` is in radians."""
        return cls.from_box(contour.center, 2.15 * np.array([contour.semi_a, contour.semi_b]), midline_angle)

    @classmethod
    def from_caliper(cls, endpoints: np.ndarray, organ_radius: float) -> Self:
        """Create a detail grid whose central column runs along a caliper's `endpoints`, shape (2, 2)."""
        x, y = endpoints[1] - endpoints[0]
        side = 1.35 * np.hypot(x, y) + 0.5 * organ_radius
        return cls(endpoints.mean(axis=0), build_rotation_2d(np.arctan2(-x, y)) * side / DETAIL_SHAPE[0], DETAIL_SHAPE)

    @property
    def step(self) -> float:
        """The geometric mean of the row and column steps, in image coordinates."""
        return float(np.sqrt(abs(np.linalg.det(self.axes))))

    def transform(self, linear: np.ndarray, shift: ArrayLike = (0.0, 0.0)) -> "SamplingGrid":
        """Apply a 2 x 2 `linear` map about the centre, and a `shift`, both in grid coordinates."""
        return SamplingGrid(self.center + self.axes @ np.asarray(shift), self.axes @ linear, self.shape)

    def downsample(self, stride: int = HEATMAP_STRIDE) -> "SamplingGrid":
        """Return the same extent at `stride` times the step: by default, the grid of a network's heatmaps."""
        return SamplingGrid(self.center, self.axes * stride, (self.shape[0] // stride, self.shape[1] // stride))

    def to_image_points(self, points: np.ndarray) -> np.ndarray:
        """Convert `points`, shape (..., 2), from grid to image coordinates."""
        return (points - _compute_grid_center(self.shape)) @ self.axes.T + self.center

    def to_grid_points(self, points: np.ndarray) -> np.ndarray:
        """Convert `points`, shape (..., 2), from image to grid coordinates."""
        return (points - self.center) @ np.linalg.inv(self.axes).T + _compute_grid_center(self.shape)

    def compute_points(self) -> np.ndarray:
        """Compute the image coordinates of all grid points, shape (rows, columns, 2)."""
        matrix = np.column_stack([self.axes, self.center]).astype(np.float32)
        return np.moveaxis((matrix @ _build_homogeneous_offsets(self.shape)).reshape(2, *self.shape), 0, -1)

    def sample_image(self, image_crop: ImageCrop) -> np.ndarray:
        """Sample intensities from 0 to 1 at all grid points, shape (rows, columns)."""
        return image_crop.sample_points(self.compute_points(), self.step)


def _compute_grid_center(shape: tuple[int, int]) -> np.ndarray:
    return (np.array(shape[::-1]) - 1) / 2


@cache
def _build_homogeneous_offsets(shape: tuple[int, int]) -> np.ndarray:
    """Return (x, y, 1) for each grid point, relative to the centre, shape (3, rows * columns)."""
    rows, columns = np.indices(shape).reshape(2, -1)
    x, y = _compute_grid_center(shape)
    return np.array([columns - x, rows - y, np.ones(len(rows))], dtype=np.float32)
