"""Cavity geometry on masks of known dimensions."""

import numpy as np
import pytest

from sonoplane.biometry.cavity import CavityGeometry
from sonoplane.core.cavity import find_corners, match_corners
from sonoplane.core.geometry import Plane, build_affine, sample_rotation, transform_points
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.core.segmentation import Segmentation
from sonoplane.core.volume import Volume
from sonoplane.export.images.curved_view import sample_curved_view

SHAPE, SPACING_MM = (130, 140, 150), np.array([0.45, 0.5, 0.55])
HALF_WIDTH_MM, LENGTH_MM, THICKNESS_MM, TOP_MM = 14, 40, 8, 15


def build_cavity(seed, indentation_mm=0.0, bend_radius_mm=1e4):
    """Return a triangular slab in a random pose, bent along an arc, with its pose and corners."""
    rng = np.random.default_rng(seed)
    pose = build_affine(sample_rotation(rng), rng.uniform(-50, 50, 3))
    index_to_world = build_affine(np.diag(SPACING_MM), pose[:3, 3] - SPACING_MM * SHAPE[::-1] / 2)
    indices = np.moveaxis(np.indices(SHAPE)[::-1], 0, -1)
    x, y, z = np.moveaxis(transform_points(np.linalg.inv(pose) @ index_to_world, indices), -1, 0)
    depth, height = np.hypot(y - bend_radius_mm, z) - bend_radius_mm, bend_radius_mm * np.arctan2(z, bend_radius_mm - y)
    labels = np.abs(x) < HALF_WIDTH_MM * (height - TOP_MM + LENGTH_MM) / LENGTH_MM
    labels &= (height < TOP_MM - indentation_mm * (1 - np.abs(x) / HALF_WIDTH_MM)) & (np.abs(depth) < THICKNESS_MM / 2)
    angles = np.array([TOP_MM, TOP_MM, TOP_MM - LENGTH_MM]) / bend_radius_mm
    corners = [
        [-HALF_WIDTH_MM, HALF_WIDTH_MM, 0],
        bend_radius_mm * (1 - np.cos(angles)),
        bend_radius_mm * np.sin(angles),
    ]
    return (
        Segmentation.from_array(labels, index_to_world, ["cavity"]),
        pose,
        transform_points(pose, np.transpose(corners)),
    )


def compute_length(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


@pytest.mark.parametrize("seed", range(3))
def test_corners_and_planes_match_the_mask(seed, uterus_anatomy):
    mask, pose, expected_corners = build_cavity(seed)
    corners = match_corners(find_corners(mask.points), expected_corners)
    assert np.linalg.norm(corners - expected_corners, axis=1).max() < 1.8
    landmarks = dict(zip(uterus_anatomy.cavity.corners, corners, strict=True))
    planes = uterus_anatomy.fit_planes(uterus_anatomy.fit_pose(landmarks, mask.points))
    for name in "SC":
        assert compute_angle_deg(planes[name], uterus_anatomy.planes[name].transform(pose)) < 1
        assert compute_offset_mm(planes[name], uterus_anatomy.planes[name].transform(pose)) < 0.3


@pytest.mark.parametrize(("indentation_mm", "bend_radius_mm"), [(0, 1e4), (-3, 1e4), (5, 1e4), (18, 1e4), (0, 28)])
def test_lengths_match_the_solid(indentation_mm, bend_radius_mm, uterus_anatomy):
    mask, _, corners = build_cavity(7, indentation_mm, bend_radius_mm)
    geometry = CavityGeometry(mask, uterus_anatomy, dict(zip(uterus_anatomy.cavity.corners, corners, strict=True)), {})
    assert compute_length(geometry.measure_width()) == pytest.approx(2 * HALF_WIDTH_MM, abs=0.1)
    assert compute_length(geometry.measure_indentation()) == pytest.approx(max(indentation_mm, 0), abs=1)
    assert compute_length(geometry.measure_midline()) == pytest.approx(LENGTH_MM - indentation_mm, abs=1.5)
    assert compute_length(geometry.measure_thickness()) == pytest.approx(THICKNESS_MM, abs=0.6)


def test_a_complete_septum_has_no_indentation_and_no_midline(uterus_anatomy):
    mask, pose, corners = build_cavity(0)
    indices = np.moveaxis(np.indices(SHAPE)[::-1], 0, -1)
    x = transform_points(np.linalg.inv(pose) @ mask.index_to_world, indices)[..., 0]
    divided = Segmentation.from_array(mask.to_array() * (np.abs(x) > 1.5), mask.index_to_world, ["cavity"])
    geometry = CavityGeometry(
        divided, uterus_anatomy, dict(zip(uterus_anatomy.cavity.corners, corners, strict=True)), {}
    )
    assert [geometry.apply_method(method) for method in ("indentation", "midline", "thickness")] == [None] * 3


def test_the_curved_view_flattens_a_bent_cavity(uterus_anatomy):
    mask, pose, corners = build_cavity(1, bend_radius_mm=22)
    midline = CavityGeometry(
        mask, uterus_anatomy, dict(zip(uterus_anatomy.cavity.corners, corners, strict=True)), {}
    ).measure_midline()
    volume, coronal = Volume(mask.to_array(), mask.index_to_world), uterus_anatomy.planes["C"].transform(pose)
    coronal = Plane(mask.points.mean(axis=0), coronal.normal, coronal.x_axis)
    curved, flat = (
        sample_curved_view(volume, midline, coronal, 0.5, 160) > 0.5,
        volume.sample_slice(coronal, 0.5, 160) > 0.5,
    )
    assert curved.sum() * 0.25 == pytest.approx(HALF_WIDTH_MM * LENGTH_MM, rel=0.08)
    assert curved.any(axis=1).sum() > 1.2 * flat.any(axis=1).sum()
    widths = curved.sum(axis=1)[curved.any(axis=1)]
    assert widths[3] > 5 * widths[-3]
