"""The filters agree with scipy.ndimage."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

from sonoplane.core import filters


@pytest.fixture(params=range(3))
def values(request):
    rng = np.random.default_rng(request.param)
    return rng.normal(size=rng.integers(10, 20, 3))


def test_smoothing_matches_scipy(values):
    np.testing.assert_allclose(filters.smooth_array(values, np.ones(9)), ndimage.uniform_filter(values, 9), atol=1e-12)


def test_morphology_matches_scipy(values):
    np.testing.assert_array_equal(filters.label_components(values > 1), ndimage.label(values > 1)[0])
    np.testing.assert_array_equal(filters.fill_holes(values[0] > -0.5), ndimage.binary_fill_holes(values[0] > -0.5))
    np.testing.assert_array_equal(filters.apply_maximum_filter(values), ndimage.maximum_filter(values, 3))


def test_interpolation_matches_scipy(values):
    image, points = values[0], np.random.default_rng(0).uniform(-2, 22, (30, 40, 2))
    expected = ndimage.map_coordinates(image, [points[..., 1], points[..., 0]], order=1, cval=np.nan)
    np.testing.assert_allclose(filters.interpolate_image(image, points), expected, atol=1e-9)
    expected = ndimage.zoom(image, (4 - 3 / len(image), 1), mode="mirror")
    np.testing.assert_allclose(filters.upsample_rows(image, 4), expected, atol=1e-6)


def test_volume_pipeline_and_its_export_do_not_import_scipy():
    script = "import sys, sonoplane.pipelines.volume, sonoplane.export.volume_files; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
