"""The cases that the segmentation networks train on, with their voxels cached on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.cavity import find_corners
from sonoplane.core.geometry import build_affine, compute_scale_factor
from sonoplane.core.labels import Labels
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.grids import build_crop_frame, build_localizer_grid
from sonoplane_training.loop import to_tensor

_SUBSAMPLED_POINT_COUNT = 400


@dataclass(eq=False)
class DeviceVolume:
    """A volume whose block-averaged levels are copied to the device on first use."""

    volume: Volume
    device: str
    _levels: dict[tuple[int, ...], tuple[Tensor, Tensor]] = field(default_factory=dict)  # by shape

    def sample_points(self, points: Tensor, detail_mm: float) -> Tensor:
        """Interpolate as `Volume.sample_grid` does, at LPS `points` of shape (z, y, x, 3)."""
        voxels, world_to_index = self.volume.get_level(detail_mm)
        if voxels.shape not in self._levels:
            self._levels[voxels.shape] = self._upload_level(voxels, world_to_index)
        intensities, matrix = self._levels[voxels.shape]
        grid = torch.addmm(matrix[3], points.reshape(-1, 3), matrix[:3]).reshape(1, *points.shape)
        return functional.grid_sample(intensities.float(), grid, align_corners=False)[0, 0]

    def _upload_level(self, voxels: np.ndarray, world_to_index: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the voxels above the background, and the transposed matrix from LPS to `grid_sample` coordinates."""
        values = voxels if voxels.dtype == np.uint8 else voxels.astype(np.float32)
        values = np.maximum(values - values.dtype.type(self.volume.background), 0)
        size = np.array(voxels.shape[::-1])
        to_unit_cube = build_affine(np.diag(2 / size), 1 / size - 1) @ world_to_index
        return torch.tensor(values, device=self.device)[None, None], to_tensor(to_unit_cube[:3].T, self.device)


class SegmentationCase:
    """One scan. Without a mask and landmarks, it is a scan that does not contain the organ."""

    def __init__(self, volume: Volume, labels: Labels, anatomy: Anatomy, device: str, *, is_simulated: bool) -> None:
        self.labels, self.anatomy, self.is_simulated = labels, anatomy, is_simulated
        self.intensities = DeviceVolume(volume, device)
        segmentation = labels.segmentation
        self.masks = (
            [DeviceVolume(segmentation.build_mask(name), device) for name in segmentation.structures]
            if segmentation
            else []
        )

    @cached_property
    def has_required_landmarks(self) -> bool:
        """Whether the labels have every landmark that the anatomy requires."""
        return set(self.anatomy.required_landmarks) <= self.labels.landmarks.keys()

    @cached_property
    def pose(self) -> np.ndarray | None:
        """The atlas pose. With unnamed corners it is only correct up to a rotation within the coronal plane."""
        landmarks, cavity, segmentation = self.labels.landmarks, self.anatomy.cavity, self.labels.segmentation
        if not self.has_required_landmarks:
            if cavity is None or segmentation is None:
                return None
            landmarks = dict(zip(cavity.corners, find_corners(segmentation.points), strict=True))
        return self.anatomy.fit_pose(landmarks, segmentation.points if segmentation else None)

    @cached_property
    def organ_points(self) -> np.ndarray:
        """A sample of the mask's points, or else the labelled landmarks, shape (n, 3)."""
        if self.labels.segmentation is None:
            landmarks = self.labels.landmarks
            required = [landmarks[name] for name in self.anatomy.required_landmarks if name in landmarks]
            return np.reshape(required or list(landmarks.values()), (-1, 3))
        points = self.labels.segmentation.points
        return points[:: max(1, len(points) // _SUBSAMPLED_POINT_COUNT)]

    @cached_property
    def crop_frame(self) -> np.ndarray:
        """The frame in which the engine would crop this case."""
        assert self.pose is not None
        return build_crop_frame(
            self.labels.segmentation.points if self.labels.segmentation else self.organ_points, self.pose
        )

    @cached_property
    def localizer_grid(self) -> tuple[np.ndarray, tuple[int, int, int]]:
        """The frame and shape (z, y, x) of the grid on which the engine would run the localizer."""
        volume = self.intensities.volume
        return build_localizer_grid(volume) or (
            build_affine(np.eye(3) * compute_scale_factor(volume.index_to_world), volume.center),
            (16,) * 3,
        )


class CaseGroups:
    """Draws cases, so that many phantoms do not outweigh a few real scans."""

    def __init__(self, cases: Sequence[SegmentationCase], real_fraction: float) -> None:
        self.real = [case for case in cases if not case.is_simulated]
        self.simulated = [case for case in cases if case.is_simulated]
        self._real_fraction = real_fraction

    def __len__(self) -> int:
        return len(self.real) + len(self.simulated)

    def draw_case(self, rng: np.random.Generator) -> SegmentationCase:
        """Draw a real case with probability `real_fraction`, if there are both real and simulated ones."""
        is_real = bool(self.real) and (not self.simulated or rng.random() < self._real_fraction)
        group = self.real if is_real else self.simulated
        return group[rng.integers(len(group))]
