"""A label map on the voxel grid of a volume."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import SimpleITK as sitk

from sonoplane.core.filters import label_components
from sonoplane.core.geometry import build_affine, transform_points
from sonoplane.core.limits import check_volume_size
from sonoplane.core.volume import Volume, build_image

MASK_VALUE = 255
MASK_PADDING = 8  # voxels; block averaging in `Volume.sample_grid` drops the incomplete last block of each axis
MIN_POINT_COUNT, MAX_POINT_COUNT = 40, 150_000
MIN_COMPONENT_FRACTION = 0.25  # of the largest component; a complete septum divides a cavity in two


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Only the bounding box of the labelled voxels is stored, so a segmentation is cheap to copy and serialize.

    Attributes:
        labels: uint8 array indexed [k, j, i]. 0 is background, and n is `structures[n - 1]`.
        offset: The grid index (i, j, k) of `labels[0, 0, 0]`.
        grid_size: The voxel counts of the whole grid along i, j and k.
        index_to_world: 4 x 4 matrix from an index of the whole grid to LPS millimetres.
        structures: The structure names.
    """

    labels: np.ndarray
    offset: tuple[int, ...]
    grid_size: tuple[int, ...]
    index_to_world: np.ndarray
    structures: tuple[str, ...]

    @classmethod
    def from_array(cls, labels: np.ndarray, index_to_world: np.ndarray, structures: Sequence[str]) -> "Segmentation":
        """Build a segmentation from the labels of a whole grid, indexed [k, j, i]."""
        return cls(labels, (0, 0, 0), labels.shape[::-1], index_to_world, tuple(structures)).crop_to_labels()

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Segmentation":
        """Deserialize the output of `to_dict`. Raises ValueError, KeyError or TypeError if it is malformed."""
        size, offset, grid_size = (tuple(map(int, document[key])) for key in ("size", "offset", "grid_size"))
        check_volume_size("the segmentation", grid_size)
        if min(offset) < 0 or min(size) < 1 or (np.add(offset, size) > grid_size).any():
            raise ValueError(f"segmentation offset {offset} and size {size} exceed grid_size {grid_size}")
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(document["labels"]), prod(size))
        except zlib.error as error:
            raise ValueError(f"segmentation labels cannot be decompressed ({error})") from None
        index_to_world = np.array(document["index_to_lps"], dtype=float).reshape(4, 4)
        labels = np.frombuffer(data, np.uint8).reshape(size[::-1])
        return cls(labels, offset, grid_size, index_to_world, tuple(document["structures"]))

    def to_dict(self) -> dict[str, Any]:
        """Serialize to JSON values. The labels are zlib-compressed and base64-encoded."""
        return {
            "structures": list(self.structures),
            "grid_size": list(self.grid_size),
            "index_to_lps": self.index_to_world.tolist(),
            "offset": list(self.offset),
            "size": list(self.labels.shape[::-1]),
            "labels": base64.b64encode(zlib.compress(self.labels.tobytes())).decode("ascii"),
        }

    @property
    def is_empty(self) -> bool:
        return not self.labels.any()

    @property
    def box_to_world(self) -> np.ndarray:
        """4 x 4 matrix from an index of `labels` to LPS millimetres."""
        return self.index_to_world @ build_affine(np.eye(3), self.offset)

    @property
    def volumes_ml(self) -> dict[str, float]:
        voxel_ml = abs(float(np.linalg.det(self.index_to_world[:3, :3]))) / 1000
        return {
            name: voxel_ml * int(np.count_nonzero(self.labels == value))
            for value, name in enumerate(self.structures, 1)
        }

    @cached_property
    def points(self) -> np.ndarray:
        """The voxel centres of the main components in LPS, shape (n, 3), subsampled to about `MAX_POINT_COUNT`."""
        stride = max(1, round((np.count_nonzero(self.labels) / MAX_POINT_COUNT) ** (1 / 3)))
        indices = np.argwhere(select_main_components(self.labels[::stride, ::stride, ::stride] > 0, 0))[:, ::-1]
        return transform_points(self.box_to_world, stride * indices)

    def crop_to_labels(self) -> "Segmentation":
        """Return a copy whose array is the bounding box of the labelled voxels, or a single voxel if empty."""
        occupied = [np.flatnonzero(self.labels.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1))]
        box = [slice(int(indices[0]), int(indices[-1]) + 1) if len(indices) else slice(0, 1) for indices in occupied]
        offset = tuple(start + bounds.start for start, bounds in zip(self.offset, box[::-1], strict=True))
        return replace(self, labels=self.labels[tuple(box)].astype(np.uint8), offset=offset)

    def transform(self, matrix: np.ndarray) -> "Segmentation":
        """Return the same voxels with their grid moved by a 4 x 4 `matrix`."""
        return replace(self, index_to_world=matrix @ self.index_to_world)

    def build_mask(self, structure: str | None = None) -> Volume:
        """Return a volume that is `MASK_VALUE` in `structure` (default: in any structure) and 0 elsewhere."""
        selected = self.labels > 0 if structure is None else self.labels == self.structures.index(structure) + 1
        voxels = np.pad(selected * np.uint8(MASK_VALUE), MASK_PADDING)
        return Volume(voxels, self.box_to_world @ build_affine(np.eye(3), [-MASK_PADDING] * 3))

    def to_array(self) -> np.ndarray:
        """Return the labels of the whole grid, indexed [k, j, i]."""
        padding_before = np.array(self.offset[::-1])
        padding_after = self.grid_size[::-1] - padding_before - self.labels.shape
        return np.pad(self.labels, np.column_stack([padding_before, padding_after]))

    def to_image(self) -> sitk.Image:
        """Return the labels of the whole grid as a SimpleITK image."""
        return build_image(self.to_array(), self.index_to_world)


def select_main_components(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of the strongest connected component above `threshold` and of comparable components near it."""
    components = label_components(probabilities > threshold)
    indices = np.argwhere(components)
    if components.max() <= 1:
        return components > 0
    values = components[tuple(indices.T)]
    masses = np.bincount(values, probabilities[tuple(indices.T)].astype(float) ** 2)
    strongest = indices[values == masses.argmax()]
    radius = np.linalg.norm(np.ptp(strongest, axis=0))
    selected = [
        value
        for value in np.flatnonzero(masses >= MIN_COMPONENT_FRACTION * masses.max())
        if np.linalg.norm(indices[values == value].mean(axis=0) - strongest.mean(axis=0)) <= radius
    ]
    return np.isin(components, selected)


def rasterize_masks(masks: Mapping[str, Volume], threshold: float, volume: Volume) -> Segmentation:
    """Resample soft masks onto the grid of `volume`.

    Args:
        masks: A soft mask per structure, all on the same grid.
        threshold: A voxel gets the label of its highest mask if that value exceeds `threshold`.
        volume: The volume whose grid the result has.
    """
    first_mask, grid_size = next(iter(masks.values())), volume.voxels.shape[::-1]
    box_corners = np.array(list(np.ndindex(2, 2, 2))) * first_mask.voxels.shape[::-1] - 0.5
    indices = transform_points(np.linalg.inv(volume.index_to_world) @ first_mask.index_to_world, box_corners)
    low, high = np.clip([indices.min(axis=0), indices.max(axis=0) + 1], 0, np.subtract(grid_size, 1)).astype(int)
    frame, (width, height, depth) = volume.index_to_world @ build_affine(np.eye(3), (low + high) / 2), high - low + 1
    labels, maximum = np.zeros((depth, height, width), np.uint8), np.float32(threshold)
    for value, mask in enumerate(masks.values(), 1):
        resampled = mask.sample_grid(frame, (depth, height, width), float(mask.spacing.min()))
        labels[resampled > maximum] = value
        maximum = np.maximum(maximum, resampled)
    return Segmentation(labels, tuple(low.tolist()), grid_size, volume.index_to_world, tuple(masks)).crop_to_labels()
