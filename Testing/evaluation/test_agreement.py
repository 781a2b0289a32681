import numpy as np
import pytest

from sonoplane.evaluation.agreement import compute_icc, compute_nme


def test_icc_matches_shrout_and_fleiss():
    ratings = [(9, 2, 5, 8), (6, 1, 3, 2), (8, 4, 6, 8), (7, 1, 2, 6), (10, 5, 6, 9), (6, 2, 4, 7)]
    assert compute_icc(ratings) == pytest.approx(0.2898, abs=5e-5)


def test_nme_accepts_endpoints_in_either_order():
    assert compute_nme(np.array([[100, 4], [-6, 0]]), np.array([[0, 0], [100, 0]])) == pytest.approx(0.05)
