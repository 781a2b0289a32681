"""Statistics of the agreement between calipers or raters."""

import numpy as np
from numpy.typing import ArrayLike


def compute_nme(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Compute the normalized mean error of the multicentre benchmark, for endpoints of shape (2, d) in equal units.

    It is the mean distance between corresponding endpoints, in the better of the two orders, over the reference length.
    """
    distance = min(np.linalg.norm(endpoints - reference, axis=1).sum() for endpoints in (predicted, predicted[::-1]))
    return float(distance / (2 * max(float(np.linalg.norm(reference[1] - reference[0])), 1e-6)))


def compute_icc(ratings: ArrayLike) -> float | None:
    """Compute ICC(2,1): two-way random effects, absolute agreement, single rater.

    Args:
        ratings: Shape (cases, raters).

    Returns:
        The coefficient, or None for fewer than three cases or for constant ratings.
    """
    table = np.asarray(ratings, dtype=float)
    if len(table) < 3 or np.ptp(table) == 0:
        return None
    case_count, rater_count = table.shape
    case_mean_square = rater_count * table.mean(axis=1).var(ddof=1)
    rater_mean_square = case_count * table.mean(axis=0).var(ddof=1)
    residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
    error_mean_square = np.sum(residuals**2) / ((case_count - 1) * (rater_count - 1))
    rater_term = rater_count * (rater_mean_square - error_mean_square) / case_count
    denominator = case_mean_square + (rater_count - 1) * error_mean_square + rater_term
    return float((case_mean_square - error_mean_square) / denominator)
