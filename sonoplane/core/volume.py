"""A 3D scan and its geometry. `Volume.sample_grid` produces every network input and slice, in training too."""

import hashlib
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk

from sonoplane.core.geometry import Plane, build_affine, transform_points
from sonoplane.core.reasons import Reason

DEFAULT_SCALE_SOURCE = "voxel spacing"
_BinSizes = tuple[int, int, int]  # the voxel counts along i, j and k that a pyramid level averages
_FULL_RESOLUTION = (1, 1, 1)
_MIN_MULTITHREADED_POINT_COUNT = 50_000  # for smaller grids, the thread overhead exceeds the gain


@dataclass(eq=False)
class Volume:
    """A voxel grid in LPS space, with a lazily built resolution pyramid. It pickles without the pyramid.

    Attributes:
        voxels: Indexed [k, j, i]. In a preprocessed volume, a read-only copy that is valid while the volume exists.
        index_to_world: 4 x 4 matrix from (i, j, k) to LPS millimetres. It may shear and reflect.
        background: The voxel value that represents no signal.
        is_spacing_known: False if the spacing is a placeholder.
        scale_source: The origin of the spacing.
        reasons: The reader's reasons to review a result.
        is_resampled: Whether the reader chose the grid, so that a user-supplied spacing cannot apply to it.
        is_preprocessed: False for raw voxels, which are referenced instead of copied and may have colour channels,
            non-finite values or padding. `read_volume` validates and preprocesses a raw volume.
    """

    voxels: np.ndarray = field(repr=False)
    index_to_world: np.ndarray
    background: float = 0.0
    _: KW_ONLY
    is_spacing_known: bool = True
    scale_source: str = DEFAULT_SCALE_SOURCE
    reasons: tuple[Reason, ...] = ()
    is_resampled: bool = False
    is_preprocessed: bool = True

    def __post_init__(self) -> None:
        self._levels: dict[_BinSizes, tuple[sitk.Image, np.ndarray]] = {}
        self._source_image: sitk.Image | None = None
        if self.is_preprocessed:
            self.voxels = sitk.GetArrayViewFromImage(self._get_level_image(_FULL_RESOLUTION)[0])

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @classmethod
    def from_image(
        cls,
        image: sitk.Image,
        scale_source: str = DEFAULT_SCALE_SOURCE,
        reasons: tuple[Reason, ...] = (),
        is_resampled: bool = False,
    ) -> "Volume":
        """Wrap a 3D SimpleITK image, or the first volume of a 4D image, as a raw volume."""
        if image.GetDimension() == 4:
            image = image[..., 0]
        volume = cls(
            sitk.GetArrayViewFromImage(image),
            build_affine(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()),
            scale_source=scale_source,
            reasons=reasons,
            is_resampled=is_resampled,
            is_preprocessed=False,
        )
        volume._source_image = image  # in older SimpleITK releases, an array view does not keep its image alive
        return volume

    @property
    def spacing(self) -> np.ndarray:
        """The voxel spacing along i, j and k in millimetres."""
        return np.linalg.norm(self.index_to_world[:3, :3], axis=0)

    @property
    def center(self) -> np.ndarray:
        """The centre of the grid in LPS millimetres."""
        return transform_points(self.index_to_world, (np.array(self.voxels.shape[2::-1]) - 1) / 2)

    @cached_property
    def digest(self) -> str:
        """A hash of the voxels, which identifies the scan under any file name without disclosing its data."""
        return hashlib.sha256(self.voxels.data).hexdigest()[:16]

    @cached_property
    def bounding_cube(self) -> tuple[np.ndarray, float]:
        """The LPS centre and the side in millimetres of the smallest grid-aligned cube that contains the signal."""
        voxels, world_to_index = self.get_level(float((self.spacing * self.voxels.shape[::-1]).max()) / 48)
        intensities = voxels.astype(np.float32) - self.background
        low, high = np.zeros(3), np.array(intensities.shape)
        if (intensities > 0).any():
            indices = np.argwhere(intensities >= 0.08 * np.percentile(intensities[intensities > 0], 99))
            low, high = indices.min(0), indices.max(0)
        index_to_world = np.linalg.inv(world_to_index)
        sides_mm = (high - low + 1)[::-1] * np.linalg.norm(index_to_world[:3, :3], axis=0)
        return transform_points(index_to_world, (low + high)[::-1] / 2), float(sides_mm.max())

    def sample_grid(self, frame: np.ndarray, shape: tuple[int, int, int], detail_mm: float | None = None) -> np.ndarray:
        """Sample the intensity above the background on a regular grid, by trilinear interpolation.

        Args:
            frame: 4 x 4 transform to LPS millimetres. The grid is centred on its origin and has unit spacing in it.
            shape: The point counts along z, y and x.
            detail_mm: Voxels are first averaged to about this size, so that speckle does not alias. The default is
                the grid spacing along x.

        Returns:
            A float32 array of `shape`, which is 0 outside the volume.
        """
        bin_sizes = self._compute_bin_sizes(detail_mm or float(np.linalg.norm(frame[:3, 0])))
        image, world_to_index = self._get_level_image(bin_sizes)
        grid_to_index = world_to_index @ frame
        corner = transform_points(grid_to_index, -(np.array(shape[::-1]) - 1) / 2)
        resampler = sitk.ResampleImageFilter()
        resampler.SetSize([int(count) for count in shape[::-1]])
        resampler.SetTransform(sitk.AffineTransform(grid_to_index[:3, :3].ravel().tolist(), corner.tolist()))
        resampler.SetDefaultPixelValue(self.background)
        resampler.SetOutputPixelType(sitk.sitkFloat32)
        if shape[0] * shape[1] * shape[2] < _MIN_MULTITHREADED_POINT_COUNT:
            resampler.SetNumberOfWorkUnits(1)
        sampled = resampler.Execute(image)
        return np.maximum(sitk.GetArrayViewFromImage(sampled) - np.float32(self.background), 0)

    def sample_slice(self, plane: Plane, step_mm: float, size: int) -> np.ndarray:
        """Sample a (size, size) image about the centre of `plane`, with its x axis rightwards and its y axis up."""
        return self.sample_grid(plane.to_frame(step_mm), (1, size, size))[0, ::-1]

    def has_signal(self, points: np.ndarray) -> np.ndarray:
        """Return, for LPS `points` of shape (n, 3), whether the nearest voxel exists and is above the background."""
        indices = np.round(transform_points(np.linalg.inv(self.index_to_world), points)).astype(int)[:, ::-1]
        clipped = indices.clip(0, np.subtract(self.voxels.shape, 1))
        return (indices == clipped).all(axis=1) & (self.voxels[tuple(clipped.T)] > self.background)

    def get_level(self, detail_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the pyramid level that `sample_grid` interpolates at `detail_mm`, and its world-to-index matrix."""
        image, world_to_index = self._get_level_image(self._compute_bin_sizes(detail_mm))
        return sitk.GetArrayViewFromImage(image), world_to_index

    def to_image(self) -> sitk.Image:
        """Return a copy of the voxels as a SimpleITK image with this volume's geometry."""
        return build_image(self.voxels, self.index_to_world)

    def _compute_bin_sizes(self, detail_mm: float) -> _BinSizes:
        ratio = np.clip(1.3 * detail_mm / self.spacing, 1, self.voxels.shape[::-1])
        i, j, k = (2 ** np.log2(ratio).astype(int)).tolist()
        return i, j, k

    def _get_level_image(self, bin_sizes: _BinSizes) -> tuple[sitk.Image, np.ndarray]:
        """Return the cached voxels averaged over blocks of `bin_sizes`, and their world-to-index matrix."""
        if bin_sizes not in self._levels:
            self._levels[bin_sizes] = self._build_level(bin_sizes)
        return self._levels[bin_sizes]

    def _build_level(self, bin_sizes: _BinSizes) -> tuple[sitk.Image, np.ndarray]:
        """Halve the next finer level, so that only the first reduction reads every voxel."""
        if bin_sizes == _FULL_RESOLUTION:
            return sitk.GetImageFromArray(self.voxels), np.linalg.inv(self.index_to_world)
        i, j, k = (max(1, size // 2) for size in bin_sizes)
        image, world_to_index = self._get_level_image((i, j, k))
        factors = np.array(bin_sizes) // (i, j, k)
        coarse_image = sitk.BinShrink(image, factors.tolist())
        coarse_image.SetOrigin((0.0, 0.0, 0.0))
        coarse_image.SetSpacing((1.0, 1.0, 1.0))
        return coarse_image, build_affine(np.diag(1 / factors), (1 / factors - 1) / 2) @ world_to_index


def build_image(voxels: np.ndarray, index_to_world: np.ndarray) -> sitk.Image:
    """Build a SimpleITK image of `voxels`, indexed [k, j, i] or [k, j, i, channel], on the grid `index_to_world`."""
    spacing = np.linalg.norm(index_to_world[:3, :3], axis=0)
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((index_to_world[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(index_to_world[:3, 3].tolist())
    return image
