"""Sampling grids, heatmap decoding and caliper plausibility, on analytic shapes."""

import numpy as np
import pytest

from sonoplane.core.ellipse import Ellipse, build_rotation_2d
from sonoplane.core.measurement import Measurement
from sonoplane.inference.calipers.heatmaps import Heatmaps
from sonoplane.inference.calipers.sampling import ImageCrop, SamplingGrid
from sonoplane.quality.calipers import is_plausible_caliper


def render_gaussian(grid, center, sigma):
    return np.exp(-np.sum((grid.compute_points() - center) ** 2, axis=-1) / (2 * (sigma * grid.step) ** 2))


@pytest.mark.parametrize("step", [0.4, 1.0, 2.5, 5.0])
def test_centroid_on_any_grid_maps_back_to_its_pixel(step):
    rng = np.random.default_rng(2)
    rows, columns = np.indices((157, 201))
    for _ in range(5):
        x, y = rng.uniform(70, 90, 2)
        pixels = (255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 18)).round().astype(np.uint8)
        image_crop = ImageCrop(pixels, 0.311 / 0.237)
        center = [x, y] * image_crop.pixel_size + rng.normal(0, 3, 2)
        grid = SamplingGrid(center, step * build_rotation_2d(rng.uniform(0, 6)))
        samples = grid.sample_image(image_crop)
        centroid = np.tensordot(samples, np.indices(samples.shape)[::-1], ([0, 1], [1, 2])) / samples.sum()
        assert grid.to_image_points(centroid) / image_crop.pixel_size == pytest.approx([x, y], abs=0.2)
        np.testing.assert_array_equal(image_crop.pixels, pixels)


def test_heatmaps_are_decoded_to_sub_pixel_precision():
    rng = np.random.default_rng(3)
    for _ in range(20):
        contour = Ellipse(rng.uniform(-50, 50, 2), rng.uniform(45, 60), rng.uniform(25, 44), rng.uniform(-1.5, 1.5))
        rotation = build_rotation_2d(rng.uniform(-0.2, 0.2))
        grid = SamplingGrid.from_contour(contour).transform(rotation, rng.normal(0, 2, 2)).downsample()
        endpoints = {
            "major": contour.compute_diameter_endpoints(contour.angle),
            "minor": contour.compute_diameter_endpoints(contour.angle + np.pi / 2),
        }
        endpoint_heatmaps = {
            name: np.array([render_gaussian(grid, point, 1.5) for point in pair]) for name, pair in endpoints.items()
        }
        mask = 8 * (1 - contour.compute_relative_radius(grid.compute_points()))
        mask[0, 0], mask[16, 20] = 3, -3  # a spurious component and a hole
        heatmaps = Heatmaps(grid, endpoint_heatmaps, mask, {})
        assert heatmaps.fit_contour().perimeter == pytest.approx(contour.perimeter, rel=0.002)
        assert heatmaps.find_separate_endpoints("major")[0] == pytest.approx(endpoints["major"], abs=0.1 * grid.step)
        minor_length = Measurement(heatmaps.find_summed_endpoints("minor")[0]).compute_length()
        assert minor_length == pytest.approx(2 * contour.semi_b, abs=0.2 * grid.step)
        assert heatmaps.compute_heading("minor", "major", contour) == pytest.approx(np.exp(2j * contour.angle), abs=0.1)


@pytest.mark.parametrize("value", [-1.0, 1.0])
def test_constant_mask_has_no_contour(value):
    grid = SamplingGrid(np.zeros(2), np.eye(2)).downsample()
    assert Heatmaps(grid, {}, np.full(grid.shape, value), {}).fit_contour() is None


@pytest.mark.parametrize(
    ("endpoint", "expected"), [((22, 16), True), ((38, 11), False), ((20, 60), False), ((20, 10), False)]
)
def test_intracranial_caliper_follows_its_reference_direction_inside_the_head(endpoint, expected):
    contour = Ellipse(np.zeros(2), 50, 40, 0)
    assert is_plausible_caliper(np.array([(20, 10), endpoint]), np.array([0, 1]), contour) == expected
