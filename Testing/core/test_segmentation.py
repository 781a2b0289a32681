import json

import numpy as np
import pytest
import SimpleITK as sitk

from sonoplane.core.geometry import build_affine, sample_rotation, transform_points
from sonoplane.core.segmentation import Segmentation, rasterize_masks, select_main_components
from sonoplane.core.volume import Volume
from sonoplane.evaluation.overlap import compute_dice
from sonoplane.export.segmentation import write_segmentation
from sonoplane.readers.masks import read_mask


def sample_oblique_grid(rng, shape):
    """Return an oblique, anisotropic and possibly mirrored grid that is centred on the origin."""
    linear = sample_rotation(rng) * rng.uniform(0.5, 0.9, 3) * rng.choice([-1, 1])
    return build_affine(linear, -linear @ (np.array(shape[::-1]) - 1) / 2)


def compute_radii(index_to_world, shape, center):
    return np.linalg.norm(
        transform_points(index_to_world, np.moveaxis(np.indices(shape)[::-1], 0, -1)) - center, axis=3
    )


@pytest.mark.parametrize("seed", range(5))
def test_labels_and_grid_round_trip_through_json_and_nrrd(seed, tmp_path):
    rng, labels = np.random.default_rng(seed), np.zeros((12, 15, 19), np.uint8)
    labels[seed:9, 3:, 2:11] = rng.integers(3, size=labels[seed:9, 3:, 2:11].shape)
    mask = Segmentation.from_array(labels, sample_oblique_grid(rng, labels.shape), ["cavity", "polyp"])
    write_segmentation(tmp_path / "a.seg.nrrd", mask)
    from_json = Segmentation.from_dict(json.loads(json.dumps(mask.to_dict())))
    for restored in (from_json, read_mask(tmp_path / "a.seg.nrrd", mask.structures)):
        np.testing.assert_array_equal(restored.to_array(), labels)
        np.testing.assert_allclose(restored.index_to_world, mask.index_to_world, atol=1e-9)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.seg.nrrd", ("polyp",)).to_array(), labels == 2)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask.to_image()), labels)


@pytest.mark.parametrize("seed", range(5))
def test_a_ball_keeps_its_volume_and_position_on_another_grid(seed):
    rng, shape = np.random.default_rng(seed), (50, 54, 58)
    source_grid, target_grid, center = (
        sample_oblique_grid(rng, shape),
        sample_oblique_grid(rng, shape),
        rng.uniform(-2, 2, 3),
    )
    radii = compute_radii(source_grid, shape, center)
    soft_mask = Volume(np.clip(8.5 - radii, 0, 1).astype(np.float32), source_grid)
    mask = rasterize_masks({"ball": soft_mask}, 0.5, Volume(np.zeros(shape, np.uint8), target_grid))
    assert mask.volumes_ml["ball"] == pytest.approx(4 / 3 * np.pi * 0.8**3, rel=0.02)
    np.testing.assert_allclose(mask.points.mean(axis=0), center, atol=0.05)
    reference = Segmentation.from_array(radii < 8, source_grid, ["ball"])
    assert compute_dice(mask, reference, "ball") > 0.95
    # Two balls whose centres are a radius apart overlap by 5/16 of their volume.
    shifted = reference.transform(build_affine(np.eye(3), [8, 0, 0]))
    assert compute_dice(mask, shifted, "ball") == pytest.approx(5 / 16, abs=0.02)


def test_both_halves_of_a_divided_cavity_are_kept_and_outlier_components_are_removed():
    expected = np.zeros((20, 20, 80), bool)
    expected[2:18, 8:12, 2:8] = expected[2:16, 8:12, 12:18] = True
    with_outliers = expected.copy()
    with_outliers[0, 0, 0] = with_outliers[4:14, 8:12, 70:76] = True
    np.testing.assert_array_equal(select_main_components(with_outliers, 0), expected)
