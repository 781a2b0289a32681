"""The random positions of training crops for the localizer and the segmenter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonoplane.core.geometry import (
    Plane,
    build_affine,
    build_rotation,
    compute_scale_factor,
    normalize_vectors,
    sample_rotation,
    transform_points,
)
from sonoplane.inference.alignment.grids import CROP_SHAPE
from sonoplane_training.datasets.segmentation_cases import CaseGroups, SegmentationCase
from sonoplane_training.datasets.volume_augmentation import draw_symmetry

LOCALIZER_SHAPE = (64, 64, 64)
REAL_FRACTION, REAL_NEGATIVE_FRACTION = 0.75, 0.35


@dataclass(frozen=True)
class Crop:
    """The position and geometric augmentation of a sample.

    Attributes:
        frame: 4 x 4 matrix from voxel offsets about the crop's centre to LPS.
        boundary: Everything on the positive side of this plane is removed, as if outside the field of view.
        mirrors_boundary: Instead of being removed, that side holds the mirror image of the other side.
        presence: The target of the presence logit, or None if it is not trained.
        indentation: (centre x, top z, half width, depth, length) in crop voxels, of a fundal indentation to add.
    """

    case: SegmentationCase
    frame: np.ndarray
    boundary: Plane | None = None
    presence: float | None = None
    indentation: tuple[float, ...] = (0, 0, 1, 0, 1)
    mirrors_boundary: bool = False


class CropSampler:
    """Draws positive and negative crops from a set of cases."""

    def __init__(self, cases: Sequence[SegmentationCase]) -> None:
        self._positives = CaseGroups([case for case in cases if case.labels.has_organ], REAL_FRACTION)
        self._aligned = CaseGroups([case for case in cases if case.pose is not None], REAL_FRACTION)
        self._negatives = CaseGroups([case for case in cases if not case.labels.has_organ], REAL_NEGATIVE_FRACTION)

    def draw_localizer_crop(self, rng: np.random.Generator) -> Crop:
        """Draw a crop at any rotation, at about the step that the engine would choose or a coarser one."""
        is_negative = bool(self._negatives) and rng.random() < 0.1
        case = (self._negatives if is_negative else self._positives).draw_case(rng)
        step_mm = compute_scale_factor(case.localizer_grid[0]) * np.exp(
            rng.normal(0.03, 0.2) + 0.5 * (rng.random() < 0.08)
        )
        linear = step_mm * sample_rotation(rng) * rng.choice([-1, 1]) * np.exp(rng.normal(0, 0.08, 3))
        if is_negative or rng.random() < 0.2:
            center = _draw_position(case, rng)
        else:
            center = case.organ_points.mean(axis=0) + step_mm * rng.uniform(-16, 16, 3)
        if not is_negative and rng.random() < 0.06:
            return Crop(
                case, build_affine(linear, center), _exclude_organ(case, rng), 0.0, mirrors_boundary=rng.random() < 0.6
            )
        return Crop(case, build_affine(linear, center), _truncate_scan(case, rng))

    def draw_segmenter_crop(self, rng: np.random.Generator) -> Crop:
        """Draw a crop near the aligned one, or one without the organ."""
        if rng.random() < 0.18:
            return self._draw_negative_crop(rng)
        case = self._aligned.draw_case(rng)
        is_misaligned = rng.random() < 0.15  # as when the localizer mistakes a horn for the tip
        angles = rng.normal(0, 0.25 if is_misaligned else 0.11, 3)
        in_plane = build_rotation([0, rng.uniform(0, 2 * np.pi) * is_misaligned, 0])
        # The cavity's thickness (y) varies more between patients than its contour does.
        scales = np.exp(rng.normal(0.02, 0.1) + rng.normal([0, 0.05, 0], [0.09, 0.17, 0.07]))
        linear = draw_symmetry(case.anatomy, rng)[:3, :3] @ (scales[:, None] * (in_plane @ build_rotation(angles)))
        frame = case.crop_frame @ build_affine(linear, rng.normal(0, [2.5, 2, 3.5]))
        boundary = _truncate_scan(case, rng)
        if case.anatomy.cavity and case.has_required_landmarks and not (case.is_simulated or is_misaligned):
            return Crop(case, frame, boundary, 1.0, _draw_indentation(case, frame, rng))
        return Crop(case, frame, boundary, 1.0)

    def _draw_negative_crop(self, rng: np.random.Generator) -> Crop:
        """Draw from a scan without the organ, or from a scan with the organ removed."""
        is_negative = bool(self._negatives) and rng.random() < 0.5
        case = (self._negatives if is_negative else self._aligned).draw_case(rng)
        boundary = None if is_negative else _exclude_organ(case, rng)
        center = _draw_position(case, rng)
        if boundary:
            center -= 2 * max(float(boundary.compute_signed_distance(center)), 0) * boundary.normal
        step_mm = compute_scale_factor(case.localizer_grid[0]) * np.exp(rng.normal(-0.85, 0.35))
        frame = build_affine(step_mm * sample_rotation(rng), center)
        offsets = transform_points(np.linalg.inv(frame), case.organ_points)
        # A crop that misses the organ needs no boundary, which would otherwise be a cue for absence.
        misses_organ = (np.abs(offsets) > 0.55 * np.array(CROP_SHAPE[::-1])).any(axis=1).all()
        return Crop(case, frame, None if misses_organ else boundary, 0.0, mirrors_boundary=rng.random() < 0.75)


def _draw_position(case: SegmentationCase, rng: np.random.Generator) -> np.ndarray:
    """Draw an LPS position in the field of view."""
    frame, shape = case.localizer_grid
    positions = transform_points(frame, rng.triangular(-0.42, 0, 0.42, (8, 3)) * shape[::-1])
    return positions[np.argmax(case.intensities.volume.has_signal(positions))]


def _exclude_organ(case: SegmentationCase, rng: np.random.Generator) -> Plane:
    """Draw a boundary that removes the whole organ and keeps much of the scan."""
    center = case.organ_points.mean(axis=0)
    positions = [_draw_position(case, rng) for _ in range(3)]
    normal = normalize_vectors(center - max(positions, key=lambda position: float(np.linalg.norm(position - center))))
    margin_mm = (2 if case.masks else 8) * compute_scale_factor(case.localizer_grid[0])
    return Plane.from_vectors(((case.organ_points @ normal).min() - margin_mm) * normal, normal)


def _truncate_scan(case: SegmentationCase, rng: np.random.Generator) -> Plane | None:
    """For one crop in five, draw a boundary that passes near the organ or removes up to a sixth of its extent."""
    if not len(case.organ_points) or rng.random() > 0.2:
        return None
    normal = normalize_vectors(rng.normal(size=3))
    heights = case.organ_points @ normal
    return Plane.from_vectors((heights.max() + np.ptp(heights) * rng.uniform(-0.17, 0.5)) * normal, normal)


def _draw_indentation(case: SegmentationCase, frame: np.ndarray, rng: np.random.Generator) -> tuple[float, ...]:
    """For some real cavities, draw a warp that makes them arcuate or septate."""
    assert case.anatomy.cavity
    corners = transform_points(np.linalg.inv(frame), case.anatomy.cavity.stack_corners(case.labels.landmarks))
    (center_x, _, top_z), half_width = corners[:2].mean(axis=0), abs(corners[1, 0] - corners[0, 0]) / 2
    length = max(top_z - corners[2, 2], 1)
    depth = length * rng.uniform(0.1, 0.55) * (rng.random() < 0.2 and half_width > 0.36 * length)
    return center_x, top_z, max(half_width, 1), depth, length
