import numpy as np
import pytest
from core.strategies import ELLIPSES, PROPERTY_SETTINGS, ROTATIONS, generate_vectors
from hypothesis import given

from sonoplane import InputError
from sonoplane.core.ellipse import Ellipse
from sonoplane.core.measurement import Measurement, compute_axis_endpoints


@pytest.mark.parametrize("angle_deg", [0, 30, 45, 90])
def test_circumference_is_computed_in_millimetres_for_anisotropic_pixels(angle_deg):
    ellipse_mm = Ellipse(np.array([70.0, 60.0]), 50, 40, np.radians(angle_deg))
    ellipse_px = ellipse_mm.scale_coordinates([1 / 0.237, 1 / 0.311])
    measurement = Measurement(compute_axis_endpoints(ellipse_px.center, ellipse_px.axes), (0.237, 0.311))
    assert measurement.mm == pytest.approx(283.62, abs=0.005)


@PROPERTY_SETTINGS
@given(ELLIPSES, ROTATIONS, generate_vectors(0.1, 0.5))
def test_measurement_round_trips_through_json_in_2d_and_3d(ellipse, rotation, scale):
    endpoints = compute_axis_endpoints(ellipse.center, ellipse.axes)
    for points in (endpoints, endpoints[:2], endpoints @ rotation[:2]):
        original = Measurement(points, tuple(scale[: points.shape[1]]))
        restored = Measurement.from_dict(original.to_dict(), original.scale)
        assert (restored.mm, *restored.center) == pytest.approx((original.mm, *original.center), abs=0.01)


@pytest.mark.parametrize(
    "points", [[[1, 1], [1, 1]], [[1, 1]], [[0, 0], [np.nan, 1]], [[0, 0], [4, 0], [1, 0], [3, 0]], "ab", [[1], [1, 2]]]
)
def test_invalid_points_are_rejected(points):
    with pytest.raises(InputError, match=r"^points is "):
        Measurement.from_points(points, None)
