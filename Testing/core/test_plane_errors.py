import numpy as np
import pytest

from sonoplane.core.geometry import Plane
from sonoplane.core.plane_errors import (
    compute_angle_deg,
    compute_distance_mm,
    compute_improvement,
    compute_offset_mm,
    compute_repeatability_deg,
)


@pytest.mark.parametrize("sign", [1, -1])
def test_metrics_are_invariant_to_the_sign_of_a_normal(sign):
    reference = Plane.from_vectors([10, 0, 2], [0, 0, 1])
    predicted = Plane.from_vectors([0, 0, 5], sign * np.array([0.5, 0, np.sqrt(0.75)]))
    assert compute_angle_deg(predicted, reference) == pytest.approx(30)
    assert compute_offset_mm(predicted, reference) == pytest.approx(5 - 3 * np.sqrt(0.75))
    assert compute_distance_mm(predicted, reference, np.zeros(3)) == pytest.approx(5 * np.sqrt(0.75) - 2)
    assert compute_repeatability_deg([reference, predicted]) == pytest.approx(15)


def test_improvement_is_positive_when_the_errors_decrease():
    assert compute_improvement(np.array([20, 12]), np.array([5, 2])).tolist() == [0, 11]
