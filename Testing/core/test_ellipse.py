import numpy as np
import pytest
from core.strategies import ELLIPSES, PROPERTY_SETTINGS
from hypothesis import given
from hypothesis import strategies as st

from sonoplane.core.ellipse import Ellipse, fit_ellipse


def get_parameters(ellipse):
    return np.hstack([ellipse.center, ellipse.semi_a, ellipse.semi_b, ellipse.angle])


@PROPERTY_SETTINGS
@given(ELLIPSES, st.integers(20, 40))
def test_fit_recovers_an_ellipse_from_at_least_half_of_its_contour(ellipse, point_count):
    fitted = fit_ellipse(ellipse.sample_contour(40)[:point_count])
    assert get_parameters(fitted) == pytest.approx(get_parameters(ellipse))


@PROPERTY_SETTINGS
@given(ELLIPSES)
def test_ellipse_is_recovered_from_its_axes(ellipse):
    diameters = [ellipse.compute_diameter_endpoints(ellipse.angle + offset) for offset in (0, np.pi / 2)]
    assert Ellipse.from_diameters(*diameters).compute_relative_radius(ellipse.sample_contour()) == pytest.approx(1)


@PROPERTY_SETTINGS
@given(ELLIPSES)
def test_ellipse_is_the_average_of_its_scaled_copies(ellipse):
    average = ellipse.scale_coordinates(0.8).average_with(ellipse.scale_coordinates(1.2))
    assert average.compute_relative_radius(ellipse.sample_contour()) == pytest.approx(1)


@pytest.mark.parametrize("points", [np.empty((0, 2)), np.ones((9, 2)), np.outer(np.arange(9.0), [1, 2])])
def test_fit_returns_none_for_degenerate_points(points):
    assert fit_ellipse(points) is None
