"""Image filters on arrays. They avoid scipy.ndimage, whose import would add about 0.3 s to every command."""

import numpy as np
import SimpleITK as sitk
from numpy.lib.stride_tricks import sliding_window_view


def label_components(mask: np.ndarray) -> np.ndarray:
    """Number the face-connected components of a boolean `mask` from 1. The background is 0."""
    return sitk.GetArrayFromImage(sitk.ConnectedComponent(sitk.GetImageFromArray(mask.astype(np.uint8))))


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fill the background components of a boolean `mask` that do not touch its border."""
    return sitk.GetArrayFromImage(sitk.BinaryFillhole(sitk.GetImageFromArray(mask.astype(np.uint8)))) > 0


def apply_maximum_filter(values: np.ndarray) -> np.ndarray:
    """Return the maximum over a box of three samples per axis around each element."""
    image = sitk.GetImageFromArray(values.astype(float))
    return sitk.GetArrayFromImage(sitk.GrayscaleDilate(image, [1] * values.ndim, sitk.sitkBox))


def smooth_array(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Convolve every axis of `values` with a symmetric 1D `kernel` of odd length, normalized to sum to 1.

    The border is reflected. On small arrays, matrix products are faster than SimpleITK's DiscreteGaussian and Mean.
    """
    for size in values.shape:
        padded = np.pad(np.eye(size), [(len(kernel) // 2,) * 2, (0, 0)], "symmetric")
        weights = sliding_window_view(padded, len(kernel), axis=0) @ (kernel / kernel.sum())
        values = np.tensordot(values, weights.astype(values.dtype), (0, 1))
    return values


def upsample_rows(values: np.ndarray, factor: int) -> np.ndarray:
    """Interpolate a 2D array from n to `factor` * (n - 1) + 1 rows with a cubic spline."""
    size = values.shape[1], factor * (len(values) - 1) + 1
    image = sitk.GetImageFromArray(values)
    return sitk.GetArrayFromImage(
        sitk.Resample(image, size, sitk.Transform(), sitk.sitkBSpline, (0, 0), (1, 1 / factor))
    )


def interpolate_image(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate a 2D array bilinearly.

    Args:
        values: Shape (rows, columns).
        points: (column, row) coordinates, shape (m, n, 2).

    Returns:
        Shape (m, n), with NaN for points outside `values`.
    """
    offsets = points - np.moveaxis(np.indices(points.shape[:2])[::-1], 0, -1)
    displacements = sitk.GetImageFromArray(offsets, isVector=True)
    warped = sitk.Warp(sitk.GetImageFromArray(values), displacements, outputSize=displacements.GetSize())
    is_inside = np.all((points >= 0) & (points <= np.array(values.shape[::-1]) - 1), axis=-1)
    return np.where(is_inside, sitk.GetArrayViewFromImage(warped), np.nan)
